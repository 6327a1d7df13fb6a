"""An operator's labelled words within a longer message, wherever the detector would cut it."""

from collections.abc import Sequence

from fanfold.conversation.language.text import Clause, Span, Text
from fanfold.intents.labelled import AS_TAUGHT, Labelled
from fanfold.intents.request import Request

_MOST_CLAUSES = 3


def labelled_parts(text: Text, labelled: Labelled, taken: Sequence[Span]) -> dict[Span, Request]:
    """The runs of clauses that have one intent, and that stand by themselves or in a list."""
    if not labelled.wordings or labelled.intents_of(text.source) is not None or _is_hedged(text):
        return {}
    clauses, parts = [each for each in text.clauses if not each.opener], dict[Span, Request]()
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
            if len(intents := labelled.intents_of(words) or ()) == 1:
                parts[span] = Request(words, intents[0], AS_TAUGHT)
    return parts


def _is_apart(before: Clause, clause: Clause) -> bool:
    return clause.sentence != before.sentence or clause.adds


def _is_hedged(text: Text) -> bool:
    """Whether any of it refuses, takes back or sets a condition, which may bear on the rest."""
    return any(
        each.refuses
        or each.opener in ("no", "cancel", "correction")
        or (bool(each.joiner) and not each.adds)
        or text.language.has("values.conditions", each.plain)
        for each in text.clauses
    )
