"""Whether what a customer said is a stored name, address or number, allowing for small slips."""

import re
import unicodedata

from fanfold.abl.expressions.names import name_score
from fanfold.abl.expressions.values import Json, to_text

_MATCH, _RETRY, _MISSING = 70, 50, -1
_MAX_LENGTH = 500  # comparing is quadratic, and is meant for names and addresses
_WORD = r"[^\W\d_]+(?:['’-][^\W\d_]+)*\.?"
_NAME = re.compile(rf"{_WORD}(?:,? +{_WORD}){{0,4}}")


def result(said: Json, stored: Json, kind: Json = "auto") -> str:
    points = score(said, stored, kind)
    if points == _MISSING:
        return "missing"
    return "match" if points >= _MATCH else "retry" if points >= _RETRY else "mismatch"


def score(said: Json, stored: Json, kind: Json = "auto") -> int:
    """The similarity from 0 to 100, or -1 if a side is empty or too long.

    Numbers, and an email's domain, must be exact.
    """
    first, second = _plain(said), _plain(stored)
    if not first or not second or max(len(first), len(second)) > _MAX_LENGTH:
        return _MISSING
    kind = _plain(kind)
    if kind not in ("name", "email", "address", "phone", "digits", "text"):
        kind = "email" if "@" in second else "name" if _NAME.fullmatch(second) else "text"
    if kind == "email":
        first = first.replace(" at ", "@").replace(" dot ", ".").replace(" ", "")
        (first, _, domain), (second, _, expected) = first.partition("@"), second.partition("@")
        if domain != expected:
            return 0
    digits, wanted = re.findall(r"\d", first), re.findall(r"\d", second)
    if digits != wanted:
        one_off = len(digits) == len(wanted) and sum(map(str.__ne__, digits, wanted)) == 1
        return _RETRY if one_off else 0
    if kind in ("phone", "digits"):
        return 100 if wanted else _MISSING
    words, others = re.findall(r"\w+", first), re.findall(r"\w+", second)
    if not words or not others:
        return _MISSING
    if kind == "name":
        return name_score(first, second)
    return _likeness("".join(words), "".join(others))


def _likeness(first: str, second: str) -> int:
    """Four letters alike in five is the least that matches."""
    from rapidfuzz.distance import Indel

    return max(round(100 - 150 * Indel.normalized_distance(first, second)), 0)


def _plain(value: Json) -> str:
    text = unicodedata.normalize("NFKD", to_text(value)[: 2 * _MAX_LENGTH].casefold())
    return "".join(char for char in text if not unicodedata.combining(char)).strip()
