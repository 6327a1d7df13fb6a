"""Whether one more thing takes the details of another, in an action that nobody approves.

"Move 1042 to Friday, and 1041 too" gives both that day. Any more words about 1041 may want another.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from fanfold.abl.program import Field
from fanfold.conversation.gather.fields import label
from fanfold.conversation.gather.matching import FieldMatch
from fanfold.conversation.gather.mentions import Mentions
from fanfold.conversation.gather.profile import profile_of
from fanfold.conversation.language import Language
from fanfold.conversation.language.text import Clause, Span, Text
from fanfold.conversation.moves import Repeat
from fanfold.conversation.reading.drafts import Draft
from fanfold.conversation.reading.segments import Segment

_IDLE_CUES = (
    "values.changes",
    "clauses.emphasis",
    "values.follow_ups",
    "values.kin",
    "values.every",
)


def is_identifier(field: Field, language: Language) -> bool:
    return field.pattern is not None and not profile_of(field, language).timely


def said_in(text: Text, span: Span, values: Sequence[Span]) -> str:
    """Return a text's plain words, less those values and any opener such as "thanks"."""
    return text.plain_in(span, [*values, *(each.span for each in text.clauses if each.opener)])


def is_to_change(language: Language, words: str, detail: Field) -> bool:
    """Whether the words name the detail, as "change the day" does and "the same day" does not."""
    named = language.stems(label(detail)) & language.stems(words)
    return bool(named) and not language.has("values.same", words)


def asks_just_the_same(
    language: Language, words: str, detail: Field, fields: Sequence[Field], subject: Collection[str]
) -> bool:
    """Whether the words say no more than what the request is: its `subject` and other `fields`."""
    if language.has("values.denials", words) or is_to_change(language, words, detail):
        return False
    if language.has("values.own_needs", words) and not language.has("values.same", words):
        return False
    for cues in _IDLE_CUES:
        words = language.cues(cues).sub(" ", words)
    others = (profile_of(each, language).words for each in fields if each is not detail)
    return not language.stems(words).difference(subject, language.stems(label(detail)), *others)


class Part(NamedTuple):
    """The words about one item of a list, and the list's details that it `lacks`."""

    span: Span
    lacks: list[str]


def parts_of_list(mentions: Mentions, draft: Draft, lists: Mapping[str, FieldMatch]) -> list[Part]:
    """Return a part for each identifier in a request, or none if all take the same details."""
    text, language, profile = mentions.text, mentions.text.language, draft.profile
    key = next((f for f in profile.fields if f.name in lists and is_identifier(f, language)), None)
    if not (profile.acts_unasked and draft.span and key):
        return []
    items = lists[key.name]
    if len(items.spans) != len(items.values):
        return []
    named = [each for each in mentions.of(key) if draft.span[0] <= each.start < draft.span[1]]
    values = [*(each.span for each in named), *(s for m in draft.own.values() for s in m.spans)]
    given = {
        each: match.spans[0][0]
        for each in profile.fields
        if (match := draft.own.get(each.name)) and match.single and match.spans
        if not is_identifier(each, language)
    }
    firsts = {each.value: each.span for each in reversed(named)}
    again = {each.span for each in named}.difference(firsts.values())

    def takes(detail: Field, item: Span, about: Span) -> bool:
        if language.has("values.one_of_them", text.clause_at(given[detail]).plain):
            return False
        if again and item not in again:  # "1041 and 1042, Monday for 1041" has singled one out
            return False
        if about[0] <= given[detail] < about[1]:
            return True
        start = about[0]
        if given[detail] > item[0]:  # what leads up to the first item is said of the whole list
            lead = said_in(text, (max(start, text.clause_at(item[0]).start), item[0]), values)
            start = start if language.has("values.others", lead) else item[0]
        words = said_in(text, (start, about[1]), values)
        return asks_just_the_same(language, words, detail, profile.fields, profile.subject)

    parts = [
        Part(about, [each.name for each in given if not takes(each, item, about)])
        for item, about in zip(items.spans, _stretches(text, draft.span, items.spans), strict=True)
    ]
    return parts if any(part.lacks for part in parts) else []


def without_other_details(segment: Segment, repeat: Repeat, own: Sequence[Clause]) -> Repeat:
    """The repeat, with None for each detail of the open request that it may not be meant to take.

    `own` are the clauses that ask for nothing else.
    """
    text, language = segment.text, segment.language
    question = next(each for each in segment.questions if each.asker == repeat.asker)
    keys = [each for each in question.fields if is_identifier(each, language)]
    named = [(key, each) for key in keys for each in segment.ranker.mentions.of(key)]
    item = next(
        (each.span for key, each in named if each.value == repeat.values.get(key.name)), None
    )
    if not question.acts_unasked or item is None:
        return repeat
    items = [each.span for _, each in named]
    start, end = _stretches(text, segment.span, items)[items.index(item)]
    about = max(start, text.clause_at(item[0]).start), end
    apart = [each.span for each in segment.clauses if each not in own]
    words = said_in(text, about, [*segment.matched, *apart])
    lacking = {
        each.name: None
        for each in question.fields
        if each not in keys
        if not asks_just_the_same(language, words, each, question.fields, question.subject)
    }
    return replace(repeat, values=lacking | repeat.values)


def _stretches(text: Text, within: Span, items: Sequence[Span]) -> list[Span]:
    """For each identifier, the words about it: from its clause up to the next one's."""
    order = sorted(set(items))
    starts = [within[0]]
    for before, item in pairwise(order):
        start = text.clause_at(item[0]).start
        starts.append(start if start >= before[1] else item[0])
    spans = dict(zip(order, zip(starts, [*starts[1:], within[1]], strict=True), strict=True))
    return [spans[item] for item in items]
