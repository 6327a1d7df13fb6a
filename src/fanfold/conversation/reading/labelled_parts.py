"""An operator's labelled words within a longer message, wherever the detector would cut it."""

from collections.abc import Sequence

from fanfold.conversation.language.text import Clause, Span, Text
from fanfold.intents.labelled import AS_TAUGHT, Labelled
from fanfold.intents.request import DetectedRequest

_MOST_CLAUSES = 3


def labelled_parts(
    text: Text, labelled: Labelled, taken: Sequence[Span]
) -> dict[Span, DetectedRequest]:
    """The runs of clauses with one intent or none, which stand by themselves or in a list."""
    if not labelled.wordings or labelled.intents_of(text.source) is not None:
        return {}
    clauses, parts = (
        [each for each in text.clauses if not each.opener],
        dict[Span, DetectedRequest](),
    )
    begins = [at == 0 or _is_apart(clauses[at - 1], each) for at, each in enumerate(clauses)]
    ends = [*begins[1:], True]
    for length in range(_MOST_CLAUSES, 0, -1):
        for at in range(len(clauses) - length + 1):
            first, last = clauses[at], at + length - 1
            start, end = span = first.start, clauses[last].end
            overlaps = any(start < other[1] and other[0] < end for other in (*taken, *parts))
            if overlaps or not (begins[at] and ends[last]):
                continue
            words = text.source[start:end]
            if first.adds and words.lower().startswith(first.joiner):
                words = words[len(first.joiner) :].lstrip(" ,")
            intents = labelled.intents_of(words)
            if intents is None or len(intents) > 1:
                continue
            others = (each for each in text.clauses if not start <= each.start < end)
            if not intents:
                parts[span] = DetectedRequest(words, None, 0.0)
            elif not any(_qualifies(text, each) for each in others):
                parts[span] = DetectedRequest(words, intents[0], AS_TAUGHT)
    return parts


def _is_apart(before: Clause, clause: Clause) -> bool:
    return clause.sentence != before.sentence or clause.adds


def _qualifies(text: Text, clause: Clause) -> bool:
    """Whether it refuses, takes back or sets a condition, which may bear on any other clause."""
    language = text.language
    contrasts = not clause.adds and clause.joiner not in ("", *language.entries("clauses.reasons"))
    return (
        clause.refuses
        or contrasts
        or clause.opener in ("no", "cancel", "correction")
        or language.cues("values.conditions").match(clause.plain) is not None
    )


def is_followed(
    text: Text, span: Span, part: DetectedRequest, requests: Sequence[DetectedRequest]
) -> bool:
    """Whether a reading has this labelled part already, and has taken no other request into it."""
    same = [each.text for each in requests if each.category == part.category]
    if part.category is None:
        return any(part.text in each for each in same)
    asked = [
        text.source[each.start : each.end]
        for each in text.clauses
        if each.asks and not each.opener and not span[0] <= each.start < span[1]
    ]
    merged = any(part.text in each and other in each for each in same for other in asked)
    return bool(same) and not merged
