"""Whether what a customer said is a stored name, address or number, allowing for small slips."""

import re
import unicodedata
from difflib import SequenceMatcher

from fanfold.abl.expressions.values import Json, to_text

_MATCH, _RETRY, _MISSING = 70, 50, -1
_MAX_LENGTH = 500  # comparing is quadratic, and is meant for names and addresses


def result(said: Json, stored: Json, kind: Json = "auto") -> str:
    points = score(said, stored, kind)
    if points == _MISSING:
        return "missing"
    return "match" if points >= _MATCH else "retry" if points >= _RETRY else "mismatch"


def score(said: Json, stored: Json, kind: Json = "auto") -> int:
    """From 0 to 100, or -1 if a side is empty. Numbers, and an email's domain, must be exact."""
    first, second = _plain(said), _plain(stored)
    if not first or not second:
        return _MISSING
    if kind == "email" or (kind == "auto" and "@" in second):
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
    if kind == "name" and len(words) == len(others):
        # Each word must be near its own, or a long surname would carry a wrong first name.
        return min(map(_likeness, sorted(words), sorted(others)), default=_MISSING)
    return _likeness("".join(words), "".join(others)) if words and others else _MISSING


def _likeness(first: str, second: str) -> int:
    """Four letters alike in five is the least that matches."""
    ratio = SequenceMatcher(None, first, second, autojunk=False).ratio()
    return max(round(100 - 150 * (1 - ratio)), 0)


def _plain(value: Json) -> str:
    text = unicodedata.normalize("NFKD", to_text(value)[:_MAX_LENGTH].casefold())
    return "".join(char for char in text if not unicodedata.combining(char)).strip()
