"""The functions that look into text for guardrails."""

import re

from fanfold.abl.expressions.operators import MAX_SIZE
from fanfold.abl.expressions.regex import Regex
from fanfold.abl.expressions.values import Json, to_text

URL = r"(?i)\b(?:https?://|www\.)\S"
CODE = r"```|~~~|<script\b|<code\b"
PII = {
    "email": r"[\pL\pN._%+-]+@[\pL\pN-]+(?:\.[\pL\pN-]+)+",
    "credit_card": r"\b(?:\d[ -]?){12,18}\d\b",
    "ssn": r"\b\d{3}-\d{2}-\d{4}\b",
    "phone": r"\+\d(?:[ .()-]{0,2}\d){6,14}|(?:\(\d{3}\)|\b\d{3})[ .-]?\d{3}[ .-]?\d{4}\b",
}


def sentence_count(text: Json) -> int:
    return sum(1 for part in re.split(r"[.!?](?:\s|$)", to_text(text)) if part.strip(".!? \n"))


def detect_pii(text: Json) -> Json:
    kinds = [kind for kind, source in PII.items() if Regex(source).search(to_text(text))]
    return {"hasPII": bool(kinds), "types": kinds}


def redact_pii(text: Json) -> str:
    redacted = to_text(text)
    for kind, source in PII.items():
        redacted = Regex(source).replace(redacted, f"[REDACTED_{kind.upper()}]", MAX_SIZE)
    return redacted
