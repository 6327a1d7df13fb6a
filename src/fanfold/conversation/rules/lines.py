"""The built-in lines of constraints and guardrails, as ABL templates."""

RULE_LINES = {
    "constraint_blocked": "I can't go ahead with that.",
    "guardrail_blocked": "I can't help with that.",
}
