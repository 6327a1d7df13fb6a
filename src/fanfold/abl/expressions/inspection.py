"""The functions that look into text: for guardrails, and for fuzzy matching."""

import re
import unicodedata
from difflib import SequenceMatcher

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
MATCH_THRESHOLD = 0.85
_MATCH_LENGTH = 500  # comparing is quadratic, and is meant for names and addresses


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


def match_score(said: Json, stored: Json, kind: Json = None) -> float:
    """Likeness from 0 to 1, ignoring case, accents and punctuation, and a name's word order."""
    first, second = (_comparable(value, ordered=kind != "name") for value in (said, stored))
    if not first or not second:
        return 0
    if re.findall(r"\d", first) != re.findall(r"\d", second):
        return 0  # a near miss in a number is another number
    return round(SequenceMatcher(None, first, second, autojunk=False).ratio(), 4)


def match_result(said: Json, stored: Json, kind: Json = None) -> Json:
    score = match_score(said, stored, kind)
    return {"matched": score >= MATCH_THRESHOLD, "score": score}


def _comparable(value: Json, *, ordered: bool) -> str:
    text = unicodedata.normalize("NFKD", to_text(value)[:_MATCH_LENGTH].casefold())
    words = re.findall(r"\w+", "".join(c for c in text if not unicodedata.combining(c)))
    return "".join(words if ordered else sorted(words))
