"""The lines that fanfold itself says. A locale or an agent's MESSAGES may replace any of them."""

from functools import cache

from fanfold.abl import compile_template
from fanfold.abl.expressions.compiled import Template

LINES = {
    # One agent's work
    "conversation_complete": "This conversation is complete.",
    "error_default": "Sorry, something went wrong. Please try again.",
    "max_iterations": "I couldn't finish that. Please try again, or ask in another way.",
    "session_expired": "It has been a while, so I have started afresh.",
    "input_expected": "Please go on.",
    "correction_prompt": "What would you like to change?",
    "tool_confirmation_request": (
        "Shall I go ahead with this: {{summary}}{{#if details}} ({{details}}){{/if}}?"
    ),
    "tool_confirmation_several": 'Please answer each by its number, such as "1 yes" or "2 no".',
    "tool_confirmation_expired": "That was a while ago, so I need to ask again.",
    "tool_confirmation_done": "Done: {{summary}}.",
    "tool_confirmation_declined": "All right, I won't go ahead with that.",
    "tool_confirmation_yes": "Yes",
    "tool_confirmation_no": "No",
    "reply_stale": "That question is no longer open.",
    "reply_missed": "I haven't acted on your last message, as this had not reached you yet:",
    "constraint_blocked": "I can't go ahead with that.",
    "guardrail_blocked": "I can't help with that.",
    # Files
    "attachment_prompt": "Please send the file.",
    "attachment_wrong_kind": "I can't use that kind of file.",
    "attachment_timed_out": "The time for sending the file ran out, but you can still send it.",
    "attachment_unused": "I haven't used the file that you sent.",
    # Gathering
    "gather_prompt": "Please provide: {{fields}}",
    "gather_choice": "{{prompt}} Do you mean {{others}} or {{last}}?",
    "gather_correction_refused": "It is too late to change the {{fields}}.",
    "request_already_done": "What I have already done stands, so this would be a new request.",
    "gather_confirm_inferred": "I have {{value}} as the {{field}}. Is that right?",
    "gather_correction_applied": "I've updated the {{fields}}.",
    "gather_correction_dependents_cleared": "So I need to ask again for: {{fields}}.",
    "gather_date_not_in_future": "That date is in the past.",
    "gather_date_not_in_past": "That date is in the future.",
    "gather_invalid_value": "That doesn't look right.",
    "gather_invalid_number": "I need a number.",
    "gather_invalid_unit": "I can't use that unit. Please give the {{field}} in {{unit}}.",
    "gather_unclear_quantity": "I couldn't read that as one amount.",
    "gather_invalid_currency": "I need an amount.",
    "gather_invalid_boolean": "I need a yes or a no.",
    "gather_invalid_date": "I couldn't read that as a date.",
    "gather_invalid_email": "That doesn't look like an email address.",
    "gather_invalid_phone": "That doesn't look like a phone number.",
    "gather_invalid_option": "Please choose from: {{options}}.",
    "gather_not_in_table": '"{{value}}" is not a valid value for {{field}}.',
    "gather_not_in_table_sensitive": "That is not a valid value for {{field}}.",
    "gather_source_refused": "I can't take the {{field}} from a message.",
    "gather_suggestion": 'Did you mean "{{value}}" for {{field}}?',
    "gather_range_high": "I have the {{field}} from {{value}}. What is the upper end?",
    "gather_range_low": "I have the {{field}} up to {{value}}. What is the lower end?",
    # Routing
    "greeting": "Hello! How can I help?",
    "courtesy": "Glad to help. Just write if you need anything else.",
    "capabilities": "I can help with:\n{{options}}",
    "request_this": "that",
    "request_earlier": "your earlier message",
    "request_answer": 'About "{{request}}": {{answer}}',
    "article_sources": "Sources: {{titles}}",
    "nothing_open": "There is nothing open to call off.",
    "request_unknown": "I can't help with {{about}}.",
    "request_failed": "Sorry, I couldn't finish {{about}}.",
    "request_timed_out": "Sorry, {{about}} took too long, so I couldn't finish it.",
    "request_refused": "I can't do {{about}} right now.",
    "request_needs_answer": "For {{about}} I need to ask you more. Please send it by itself.",
    "request_needs_details": (
        "Please ask about {{about}} again, with the answer to this: {{question}}"
    ),
    "request_in_doubt": (
        "I couldn't confirm whether {{about}} went through, so I haven't tried it again."
    ),
    "request_repeated": (
        "You had asked for this before, so it has been done only once: {{summary}}."
        "{{#unless asking}} Tell me if you want it done a second time.{{/unless}}"
    ),
    "request_retry": "I haven't finished your earlier request. Shall I try it again?",
    "request_blocked": 'I didn\'t start {{about}}, since it depends on "{{need}}".',
    "request_left_out": "I haven't done {{about}}. Please send it again by itself.",
    "request_called_off": "All right, I won't go on with {{about}}.",
    "request_pending": "I am waiting for an answer, and will write as soon as I have it.",
    "request_escalated": "I can't settle {{about}} myself.",
    "request_done": 'Done: "{{request}}".',
    "request_values": 'About "{{request}}":\n{{values}}',
    "request_question": '{{index}}. About "{{request}}": {{question}}',
    "answer_unclear": "I'm not sure which question that answers. You can start with its number.",
    "guess_header": "I'm not sure what you need with {{about}}. Is it one of these?",
    "delegate_failed": "Sorry, I couldn't complete that part.",
    "handoff_unavailable": "That service isn't available right now.",
    "invalid_handoff": "I can't pass you on for that right now.",
    "escalation_format": "I'm passing this to a person.",
    "escalation_offer": "Would you like me to pass you to a person?",
    "escalation_offer_yes": "Talk to a person",
    "escalation_offer_no": "No, thanks",
    "escalation_hint": "If you would rather talk to a person, just say so.",
    "escalation_unavailable": "I can't pass you to a person right now.",
    "escalation_marked": "This needs a person, so I have marked it for one.",
    "escalation_waiting": "This conversation is waiting for a person. Your message has been kept.",
    "escalation_failed": "I couldn't reach a person just now, but I can still help.",
    "multi_intent_all_failed": (
        "I couldn't finish any of that. Please try again, or ask one thing at a time."
    ),
    "multi_intent_sequential_start": (
        "Let's take your requests one at a time, starting with: {{request}}"
    ),
    "multi_intent_sequential_transition": "Next, your other request: {{request}}",
    "multi_intent_queued_follow_up": "Next: {{next_intent}}. Would you like me to help with that?",
    "multi_intent_queued_notice": 'I have noted "{{request}}" and will come back to it.',
    "multi_intent_queue_declined_ack": "All right, I'll leave that.",
    "multi_intent_queue_expired": 'It has been a while, so please ask again about "{{request}}".',
    "multi_intent_disambiguate_header": "Which would you like me to help with first?",
    "multi_intent_disambiguate_option": "{{index}}. {{choice}}",
    "multi_intent_disambiguation_reprompt": 'Please pick an option by its number, or say "cancel".',
    "multi_intent_disambiguation_paused": 'Paused. Say "resume" to see the options again.',
    "multi_intent_disambiguation_cancelled": "All right, I have cancelled that.",
}


@cache
def built_in(key: str) -> Template:
    return compile_template(LINES[key])
