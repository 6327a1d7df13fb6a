"""The values that belong to each request of a message."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from fanfold.abl.expressions.values import Json, has_value, to_text
from fanfold.abl.program import Field
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.fields import kind_of, value_of
from fanfold.conversation.gather.locale import CustomerLocale, locale_of
from fanfold.conversation.gather.matching import CUED, FieldMatch, is_turned_down, match_fields
from fanfold.conversation.gather.mentions import Mention, Mentions, mentions_in
from fanfold.conversation.gather.profile import profile_of
from fanfold.conversation.gather.scoring import Expectation, surroundings
from fanfold.conversation.gather.storing import compute
from fanfold.conversation.gather.values import Invalid, read_value
from fanfold.conversation.language import Language, plain
from fanfold.conversation.language.text import Span, Text, gaps
from fanfold.conversation.reading.profiles import IntentProfile
from fanfold.conversation.routing.values import Slot
from fanfold.conversation.rules.sensitive import hide_as_written
from fanfold.conversation.state.requests import TrackedRequest

MOST_VALUES = 10
"""Of one field, in one request. With more, the customer is asked."""


@dataclass(eq=False)
class Draft:
    """A request whose values are being read. A `follow_up` takes what it lacks from the last."""

    request: TrackedRequest
    profile: IntentProfile
    follow_up: bool = False
    span: Span | None = None
    words: str = ""
    own: dict[str, FieldMatch] = field(default_factory=dict)
    shared: dict[str, FieldMatch] = field(default_factory=dict)


async def read_values(
    ctx: AgentContext, message: str, drafts: Sequence[Draft], rivals: Sequence[Field] = ()
) -> list[TrackedRequest]:
    """The requests with their values. One with several values for a field becomes several.

    A field takes, in order: the value in the request's own words, one that the message gives once
    for all of its requests, and the one last used.
    """
    fields = [field for draft in drafts for field in draft.profile.fields]
    if not fields:
        return [draft.request for draft in drafts]
    mentions = mentions_in(ctx, message)
    callers = {
        slot.name: slot.field for draft in drafts for slot in draft.profile.slots if slot.caller
    }
    known = {name: value_of(ctx, field) for name, field in callers.items()}
    written = " ".join(
        [ctx.turn_input, message, *(e.text for e in ctx.thread.history if e.role == "user")]
    )
    memory = _Memory(known, [*ctx.agenda.recent, *ctx.routing.resumed], written)
    requests = await compute(fields, partial(_read, mentions, drafts, rivals, memory), message)
    secret = {field.name for field in fields if field.sensitive}
    for request in requests:
        for name in secret & request.values.keys():
            found = [request.values[name], request.rejected.get(name), request.choices.get(name)]
            hide_as_written(ctx.scope, found, message)
    return requests


async def revise(
    ctx: AgentContext, request: TrackedRequest, slots: Iterable[Slot], raw: Mapping[str, Json]
) -> None:
    """Give a request other values, by slot. Its words follow, so that they name no old value."""
    fields = [slot.field for slot in slots if slot.name in raw]
    before, locale = dict(request.values), locale_of(ctx)

    def state() -> None:
        for each in fields:
            _state(request, each, raw[each.name], locale)

    await compute(fields, state)
    for each in fields:
        old, new = before.get(each.name), request.values[each.name]
        if each.sensitive:
            hide_as_written(ctx.scope, [raw[each.name], new], ctx.turn_input)
        if old is not None and new is not None:
            pattern = rf"(?<!\w){re.escape(to_text(old))}(?!\w)"
            request.text = re.sub(
                pattern, to_text(new).replace("\\", r"\\"), request.text, flags=re.I
            )
    request.exact = True


class _Memory(NamedTuple):
    """The caller's fields, the requests before, and all that the customer has `written`."""

    known: Mapping[str, Json]
    recent: Sequence[TrackedRequest]
    written: str


def _read(
    mentions: Mentions, drafts: Sequence[Draft], rivals: Sequence[Field], memory: _Memory
) -> list[TrackedRequest]:
    text, at = mentions.text, 0
    for draft in drafts:
        words = draft.request.text
        quoted = re.compile(re.escape(words), re.IGNORECASE)
        if found := quoted.search(text.source, at) or quoted.search(text.source):
            draft.span, at = found.span(), found.start() + 1
        draft.words = plain(words)
        draft.own = _own_matches(mentions, draft, rivals, memory)
    for draft in drafts:
        _take_arguments(draft, drafts, memory)
    requests: list[TrackedRequest] = []
    places = []
    for index, draft in enumerate(drafts):
        draft.shared = _shared_matches(mentions, draft, drafts[:index], drafts, rivals)
        places.append(len(requests))
        for number, request in enumerate(_variants(mentions, draft)):
            request.split_from = places[-1] if number else None
            _complete(mentions, request, draft, memory)
            for slot in draft.profile.slots:  # the customer is not told of a model's mistake
                if request.rejected.get(slot.name) in _arguments(draft, slot):
                    del request.rejected[slot.name]
            request.exact |= sum(other.profile.slots == draft.profile.slots for other in drafts) > 1
            requests.append(request)
    for request in requests:
        request.needs = [places[need] if 0 <= need < len(places) else -1 for need in request.needs]
    return requests


def _own_matches(
    mentions: Mentions, draft: Draft, rivals: Sequence[Field], memory: _Memory
) -> dict[str, FieldMatch]:
    """Words that a model has put in its own way give only values that the customer wrote."""
    fields, expected = draft.profile.fields, draft.profile.expectation(rivals)
    if draft.follow_up and (earlier := _last_like(draft, memory)):
        expected = replace(expected, filled=earlier.values)
    if draft.span is not None:
        return match_fields(mentions, fields, expected, [draft.span])
    reworded = Mentions(mentions.locale.text(draft.request.text), mentions.locale)
    return {
        name: replace(match, spans=())
        for name, match in match_fields(reworded, fields, expected).items()
        if all(_was_written(value, memory) for value in match.values)
    }


def _take_arguments(draft: Draft, drafts: Sequence[Draft], memory: _Memory) -> None:
    """A call's argument counts as its words, but replaces a value only if the customer wrote it."""
    for slot in draft.profile.slots:
        argued = _arguments(draft, slot)
        if not argued:
            continue
        match = draft.own.get(slot.name)
        in_words = match is not None and to_text(argued[0]) in map(to_text, match.values)
        if match is not None and in_words and not (match.single or match.choices):
            # The values of a list that no other call has taken stay with this one.
            others = [
                each
                for each in drafts
                if each is not draft and each.request.target == draft.request.target
            ]
            elsewhere = {to_text(value) for each in others for value in _arguments(each, slot)}
            elsewhere.discard(to_text(argued[0]))
            first = all(drafts.index(each) > drafts.index(draft) for each in others)
            left = tuple(
                v
                for v in match.values
                if to_text(v) not in elsewhere and (first or to_text(v) == to_text(argued[0]))
            )
            draft.own[slot.name] = (
                match if left == match.values else FieldMatch(left, (), match.score)
            )
        elif (
            in_words
            or _was_written(argued[0], memory)
            or (match is None and memory.known.get(slot.name) is None)
        ):
            draft.own[slot.name] = FieldMatch(
                (argued[0],), match.spans[:1] if match and match.single else (), CUED
            )
        draft.request.exact = True


def _arguments(draft: Draft, slot: Slot) -> list[Json]:
    given = (draft.request.arguments.get(name) for name in slot.feeds)
    return [value for value in given if has_value(value)]


def _shared_matches(
    mentions: Mentions,
    draft: Draft,
    before: Sequence[Draft],
    drafts: Sequence[Draft],
    rivals: Sequence[Field],
) -> dict[str, FieldMatch]:
    """What the rest of the message gives for the fields that the request's own words do not."""
    language, profile = mentions.text.language, draft.profile
    lacking = [field for field in profile.fields if field.name not in draft.own]
    if (
        not lacking
        or draft.span == mentions.text.whole
        or language.has("values.others", draft.words)
    ):
        return {}
    refers = language.has("values.pronouns", draft.words)
    claimed = [span for each in drafts for match in each.own.values() for span in match.spans]
    free = list(gaps(mentions.text.whole, [*claimed, draft.span or (0, 0)]))
    shared = match_fields(mentions, profile.fields, profile.expectation(rivals), free)
    shared = {
        field.name: shared[field.name]
        for field in lacking
        if field.name in shared
        and (field.pattern or not _in_another(shared[field.name], draft, drafts))
    }
    for each in lacking:
        counts = kind_of(each) == "number" and not any(
            s.caller for s in profile.slots if s.field is each
        )
        if (
            (counts or (profile.acts_unasked and not each.pattern))
            and not language.has("values.sameness", draft.words)
            and not (refers and not counts)
        ):
            continue
        if refers and draft.span and (last := _just_before(mentions, each, draft.span, claimed)):
            shared[each.name] = FieldMatch((last.value,), (), CUED)
            continue
        givers = [
            other for other in drafts if other is not draft and _match_for(other, each, mentions)
        ]
        nearest = [other for other in before if any(other is giver for giver in givers)][-1:]
        matches = [
            m
            for other in (nearest if refers and nearest else givers)
            if (m := _match_for(other, each, mentions))
        ]
        values = tuple(dict.fromkeys(to_text(v) for match in matches for v in match.values))
        if (
            len({match.values for match in matches if not isinstance(match.values[0], list | dict)})
            > 1
        ):
            shared[each.name] = FieldMatch(values, (), CUED, choices=True)
        elif matches:
            shared[each.name] = replace(matches[0], spans=())
    return shared


def _just_before(
    mentions: Mentions, field: Field, span: Span, claimed: Sequence[Span]
) -> Mention | None:
    """What "that one" means, if the last identifier before it is no other request's."""
    last = next((each for each in reversed(mentions.of(field)) if each.end <= span[0]), None)
    if last is None or last.span in claimed or not field.pattern:
        return None
    found = match_fields(
        mentions, [field], Expectation(), [mentions.text.clause_at(last.start).span]
    )
    return last if field.name in found and found[field.name].values == (last.value,) else None


def _match_for(draft: Draft, field: Field, mentions: Mentions) -> FieldMatch | None:
    """Another request's value for a field of the same name, or with the same pattern."""
    for other in draft.profile.fields:
        alike = other.pattern and field.pattern and other.pattern.source == field.pattern.source
        language = mentions.text.language
        related = (
            alike
            and profile_of(other, language).words & profile_of(field, language).words
            and not profile_of(field, language).role
        )
        if other.name in draft.own and (other.name == field.name or related):
            return draft.own[other.name]
    return None


def _in_another(match: FieldMatch, draft: Draft, drafts: Sequence[Draft]) -> bool:
    spans = [each.span for each in drafts if each is not draft and each.span and each.profile.slots]
    return any(start <= match.spans[0][0] < end for start, end in spans)


def _variants(mentions: Mentions, draft: Draft) -> Iterator[TrackedRequest]:
    """The request once for each value of a list. Lists of one length go together, item by item."""
    matches, fields = (
        draft.shared | draft.own,
        {field.name: field for field in draft.profile.fields},
    )
    lists = {
        name: match
        for name, match in matches.items()
        if not (match.single or match.choices or (match.alternatives and draft.profile.acts))
        if len(match.values) <= MOST_VALUES
    }
    lengths = {len(match.values) for match in lists.values()}
    count = lengths.pop() if len(lengths) == 1 else 1
    template = draft.request.model_copy(deep=True) if count > 1 else draft.request
    for number in range(count):
        request = template.model_copy(deep=True) if number else draft.request
        request.values, request.stated, request.choices, request.rejected = {}, [], {}, {}
        for name, match in matches.items():
            if match.single or (count > 1 and name in lists):
                _state(
                    request,
                    fields[name],
                    match.values[0 if match.single else number],
                    mentions.locale,
                )
            else:
                request.values[name], request.choices[name] = None, list(match.values[:MOST_VALUES])
        if count > 1:
            request.exact = True
            if draft.span and len(lists) == 1:
                request.text = (
                    _with_one_item(mentions.text, draft.span, next(iter(lists.values())), number)
                    or request.text
                )
        request.exact |= bool(draft.shared) or draft.follow_up
        yield request


def _with_one_item(text: Text, span: Span, match: FieldMatch, number: int) -> str:
    """The request's words with one item in place of its list."""
    if len(match.spans) != len(match.values):
        return ""
    first, last, own = min(match.spans), max(match.spans), match.spans[number]
    source = text.source
    return source[span[0] : first[0]] + source[own[0] : own[1]] + source[last[1] : span[1]]


def _state(request: TrackedRequest, field: Field, raw: Json, locale: CustomerLocale) -> None:
    request.choices.pop(field.name, None)
    request.rejected.pop(field.name, None)
    request.stated = list(dict.fromkeys([*request.stated, field.name]))
    try:
        request.values[field.name] = read_value(field, raw, locale)
    except Invalid:
        request.values[field.name], request.rejected[field.name] = None, raw


def _complete(mentions: Mentions, request: TrackedRequest, draft: Draft, memory: _Memory) -> None:
    """Give each field that is still open the value last used, where that is what is meant."""
    language = mentions.text.language
    for slot in draft.profile.slots:
        if slot.name in request.values:
            continue
        another = language.has("values.others", draft.words) and not draft.follow_up
        value = (
            None
            if another and not _only_a_remark(draft, slot, language)
            else _last_used(draft, slot, memory, language)
        )
        if value is not None and _is_ruled_out(mentions, draft, slot.field, value):
            value = None
        if another and value is None:
            request.choices[slot.name] = []
        request.values[slot.name] = value


def _only_a_remark(draft: Draft, slot: Slot, language: Language) -> bool:
    """Whether "another" and the like speak of no thing that the request is about."""
    after = re.finditer(rf"{language.cues('values.others').pattern}((?: \w+){{0,2}})", draft.words)
    about = draft.profile.topic | profile_of(slot.field, language).words
    nouns = [match[match.re.groups].split() for match in after]
    return all(
        words and words[0] != "one" and not language.content(words) & about for words in nouns
    )


def _last_used(draft: Draft, slot: Slot, memory: _Memory, language: Language) -> Json:
    like, profile = _last_like(draft, memory), draft.profile
    if draft.follow_up and like is not None and slot.name in like.values:
        return like.values[slot.name]
    if slot.caller and memory.known.get(slot.name) is not None:
        return memory.known[slot.name]
    last = next(
        (each for each in reversed(memory.recent) if each.values.get(slot.name) is not None), None
    )
    if last is None:
        return None
    same, refers = (
        language.has("values.sameness", draft.words),
        language.has("values.pronouns", draft.words),
    )
    if last is like:  # the same request again: with something changed, it keeps the rest
        fresh = profile.acts_unasked or language.has("clauses.adds", draft.words)
        carried = same or (bool(draft.own) and not fresh) or (refers and not profile.acts)
        carried |= slot.field.pattern is not None and bool(draft.own) and not profile.acts_unasked
    elif (
        slot.field.pattern is not None
        and not profile_of(slot.field, language).timely
        and not re.search(r"\d:\d", to_text(last.values[slot.name]))
    ):
        carried = refers or not profile.acts_unasked
    else:
        sole = len(profile.slots) == 1 and not profile.acts
        carried = same or (
            kind_of(slot.field) != "number"
            and last is memory.recent[-1]
            and (sole or (refers and not profile.acts_unasked))
        )
    return last.values[slot.name] if carried or slot.caller else None


def _last_like(draft: Draft, memory: _Memory) -> TrackedRequest | None:
    request = draft.request
    names = (request.intent, request.target)
    alike = (
        each
        for each in reversed(memory.recent)
        if (each.intent or each.target) in names or (each.target and each.target == request.intent)
    )
    return next(alike, None)


def _is_ruled_out(mentions: Mentions, draft: Draft, field: Field, value: Json) -> bool:
    """Whether the words deny the value, or give another that does not fit: "order 12"."""
    text, span = mentions.text, draft.span or mentions.text.whole
    if is_turned_down(mentions, field, value):
        return True
    used = [span for match in draft.own.values() for span in match.spans]
    unplaced = (
        each
        for each in mentions.of(field)
        if span[0] <= each.start < span[1] and each.fit >= CUED and text.clause_at(each.start).asks
        if not any(start < each.end and each.start < end for start, end in used)
    )
    if any(each.value != value for each in unplaced):
        return True
    own = profile_of(field, text.language).words
    return field.pattern is not None and any(
        (around := surroundings(text, (word.start, word.end), 0)).label in own
        and around.unit not in text.language.units
        and word.text != plain(to_text(value))
        for word in text.words
        if span[0] <= word.start < span[1] and any(map(str.isdecimal, word.text))
        if not any(
            start <= word.start < end or word.start <= start < word.end for start, end in used
        )
    )


def _was_written(value: Json, memory: _Memory) -> bool:
    letters = [re.escape(letter) for letter in to_text(value)[:200] if letter.isalnum()]
    pattern = r"(?<![^\W_])" + r"[\W_]{0,2}".join(letters) + r"(?![^\W_])"
    return bool(letters) and re.search(pattern, memory.written, re.IGNORECASE) is not None
