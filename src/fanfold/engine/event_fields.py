"""Redacting fanfold's own records, such as events, without damaging their structure.

A record's keys and labels come from fanfold or the project's author. Hiding one that happens to
equal a sensitive value would break its readers, and give the value away. A field that is not
listed here counts as data, and is redacted throughout.
"""

from typing import Any

from fanfold.engine.redaction import Redactor

_LABELS = frozenset(
    """action agent attempt attempts category code condition confidence conversation corrected count
    declaredStrategy errorType field fields finish guardrail id index intent kind level misses model
    name needs outcome priority question rateLimited reasonCode relationship role run run_id
    servedBy skipped source status step strategy target targets then tier to tool tool_call_id type
    variable whenOutcome failedTools hidden offered resumeMessageSource""".split()  # noqa: SIM905
)
_LABEL_ENDINGS = ("Count", "Fields", "Ms", "Seconds", "_ms", "_tokens")
_RECORDS = frozenset(
    """actions agent_traces error facts failure history intents messages moves prompt questions
    reply requests routes tool_calls tools""".split()  # noqa: SIM905
)
_BY_NAME = frozenset({"context", "evaluatedContext", "formats", "rejected", "values", "voice"})


def redact_record(record: Any, redact: Redactor) -> Any:
    """Return a record, or a list of them, with its data redacted."""
    if not redact.active:
        return record
    if isinstance(record, list):
        return [redact_record(item, redact) for item in record]
    if not isinstance(record, dict):
        return redact(record)
    return {key: _field(key, value, redact) for key, value in record.items()}


def _field(key: str, value: Any, redact: Redactor) -> Any:
    is_label = key in _LABELS or key.endswith(_LABEL_ENDINGS)
    if key == "usage" or (is_label and _is_flat(value)):
        return value
    if key in _BY_NAME and isinstance(value, dict):
        return redact.by_name(value)
    return redact_record(value, redact) if key in _RECORDS else redact(value)


def _is_flat(value: Any) -> bool:
    return all(map(_is_flat, value)) if isinstance(value, list) else not isinstance(value, dict)
