"""The built-in lines of gathering, as ABL templates."""

GATHER_LINES = {
    "gather_prompt": "Please provide: {{fields}}",
    "gather_confirm_inferred": "I have {{value}} as the {{field}}. Is that right?",
    "gather_correction_applied": "I've updated the {{fields}}.",
    "gather_date_not_in_future": "That date is in the past.",
    "gather_date_not_in_past": "That date is in the future.",
    "gather_invalid_value": "That doesn't look right.",
    "gather_invalid_number": "I need a number.",
    "gather_invalid_currency": "I need an amount.",
    "gather_invalid_boolean": "I need a yes or a no.",
    "gather_invalid_date": "I couldn't read that as a date.",
    "gather_invalid_email": "That doesn't look like an email address.",
    "gather_invalid_phone": "That doesn't look like a phone number.",
    "gather_invalid_option": "Please choose from: {{options}}.",
}
