"""The built-in lines of a single agent's work, as ABL templates."""

from fanfold.conversation.gather.lines import GATHER_LINES
from fanfold.conversation.rules.lines import RULE_LINES

AGENT_LINES = {
    "conversation_complete": "This conversation is complete.",
    "error_default": "Sorry, something went wrong. Please try again.",
    "max_iterations": "I couldn't finish that. Please try again, or ask in another way.",
    "session_expired": "It has been a while, so I have started afresh.",
    "input_expected": "Please go on.",
    "correction_prompt": "What would you like to change?",
    "tool_confirmation_request": (
        "Shall I go ahead with {{action}}{{#if details}} ({{details}}){{/if}}?"
    ),
    "tool_confirmation_several": 'Please answer each by its number, such as "1 yes" or "2 no".',
    "tool_confirmation_expired": "That was a while ago, so I need to ask again.",
    "tool_confirmation_done": "I have gone ahead with {{action}}.",
    "tool_confirmation_declined": "All right, I won't go ahead with {{action}}.",
    "tool_confirmation_yes": "Yes",
    "tool_confirmation_no": "No",
    **GATHER_LINES,
    **RULE_LINES,
}
