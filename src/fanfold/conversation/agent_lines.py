"""The built-in lines of a single agent's work, as ABL templates."""

AGENT_LINES = {
    "conversation_complete": "This conversation is complete.",
    "error_default": "Sorry, something went wrong. Please try again.",
}
