"""The two ends of a range, which may come together or in a message each."""

import re
from collections.abc import Collection, Mapping
from itertools import pairwise

from fanfold.abl.expressions.values import Json, has_value, is_number
from fanfold.conversation.gather.scoring import Candidate
from fanfold.conversation.language.text import Text

_AT_MOST = re.compile(
    r"\b(?:under|below|up to|at (?:the )?most|max(?:imum)?|tops|or less|before|by|until"
    r"|(?<!no )(?<!not )less than|not? (?:more|later) than|(?:not|nothing) (?:over|above))\b",
    re.IGNORECASE,
)
_AT_LEAST = re.compile(
    r"\b(?:over|above|at least|min(?:imum)?|(?:more|not? less) than|after|from|or more)\b",
    re.IGNORECASE,
)
_LINK = re.compile(
    r"(?: ?[^\W\d]{1,20})?(?: ?[-–—] ?| {1,3}(?:(?:up )?to|through|till|until|(?P<and>and)) {1,3})"
    r"(?:the\s+)?(?:[$€£¥₹]\s?|[A-Z]{3}\s)?",
    re.IGNORECASE,
)
_TWO_FIGURES = re.compile(rf"\d{_LINK.pattern}\d", re.IGNORECASE)
_BETWEEN = re.compile(r"\bbetween\s+(?:the\s+)?(?:[$€£¥₹]\s?|[A-Z]{3}\s)?$", re.IGNORECASE)
_SCALES = {"hundred": 100, "k": 10**3, "thousand": 10**3, "million": 10**6}
_SCALE = re.compile(rf"(?<![a-z])(?:{'|'.join(_SCALES)})\b", re.IGNORECASE | re.ASCII)


def one_end(value: Json, text: str) -> Json:
    """A lone value is the low end, unless the words make it a limit."""
    return {"high" if _AT_MOST.search(text) else "low": value}


def words_around(text: Text, at: int) -> str:
    """The clause at this offset, with an opener that may be part of it: "no more than 5"."""
    clause = text.clause_at(at)
    before = text.clause_at(max(clause.start - 1, 0))
    return text.source[(before if before.opener else clause).start : clause.end]


def joined(
    text: Text, scored: list[list[Candidate]], asked: Collection[str]
) -> list[list[Candidate]]:
    """Give both ends of a written range one score, as a cue at either end speaks for both."""
    for first, second in pairwise(scored):
        highs = {each.field: at for at, each in enumerate(second) if each.field.range}
        for at, low in enumerate(first):
            if low.field in highs and _are_ends(text, low, high := second[highs[low.field]]):
                # Unless it was asked for, a unit that rules the last end out is another field's.
                meant = high.score > 0 or low.field.name in asked
                score = max(low.score, high.score) if meant else high.score
                score += score > 0  # its shape wins it from a field for a single value
                first[at] = _scaled(text, low, high)._replace(score=score)
                second[highs[low.field]] = high._replace(score=score)
    return scored


def completed(raw: Json, earlier: Json, text: str) -> Json:
    """The candidate's ends, with the one that an `earlier` message gave if it lacks one too."""
    if not isinstance(raw, Mapping):
        raw = one_end(raw, text)
    elif raw.get("low") == raw.get("high") and not _TWO_FIGURES.search(text):
        raw = one_end(raw.get("low"), text)  # a model has made two ends of one value
    ends, had = _ends(raw), _ends(earlier)
    if len(ends) != 1 or len(had) != 1:
        return ends
    if ends.keys() == had.keys() == {"low"} and ends != had and not _AT_LEAST.search(text):
        return had | {"high": ends["low"]}
    return had | ends


def _ends(value: Json) -> dict[str, Json]:
    ends = value if isinstance(value, Mapping) else {}
    return {end: ends[end] for end in ("low", "high") if has_value(ends.get(end))}


def _are_ends(text: Text, low: Candidate, high: Candidate) -> bool:
    link = _LINK.fullmatch(text.source, low.mention.end, high.mention.start)
    return link is not None and (
        not link["and"] or _BETWEEN.search(text.source[: low.mention.start]) is not None
    )


def _scaled(text: Text, low: Candidate, high: Candidate) -> Candidate:
    """In "2 to 3 thousand", the scale is that of both ends."""
    scale = _SCALE.search(text.source, high.mention.start, high.mention.end)
    if scale is None or not is_number(low.mention.value):
        return low
    value = low.mention.value * _SCALES[scale[0].lower()]
    fits = value <= high.mention.value
    return low._replace(mention=low.mention._replace(value=value)) if fits else low
