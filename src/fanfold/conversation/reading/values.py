"""The values that belong to each request of a message."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from fanfold.abl.expressions.values import Json, clear_path, has_value, set_path, to_text
from fanfold.abl.program import Field
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.checking import compute
from fanfold.conversation.gather.fields import value_of
from fanfold.conversation.gather.locale import CustomerLocale, locale_of
from fanfold.conversation.gather.matching import CUED, FieldMatch, match_fields
from fanfold.conversation.gather.mentions import Mentions, as_written, mentions_in
from fanfold.conversation.gather.profile import swapped
from fanfold.conversation.gather.sources import is_written
from fanfold.conversation.gather.storing import hide_wording
from fanfold.conversation.gather.values import Invalid, read_value
from fanfold.conversation.language import plain
from fanfold.conversation.language.text import Span, Text
from fanfold.conversation.reading.carried_values import (
    fill_from_history,
    last_like,
    referred_matches,
)
from fanfold.conversation.reading.checked_values import check_values
from fanfold.conversation.reading.drafts import Draft, History
from fanfold.conversation.reading.same_details import parts_of_list
from fanfold.conversation.reading.shared_values import ditto_clause, shared_matches, with_ditto
from fanfold.conversation.routing.values import Slot
from fanfold.conversation.rules.sensitive import hide_as_written
from fanfold.conversation.state.requests import TrackedRequest

MOST_VALUES = 10
"""Of one field, in one request. With more, the customer is asked."""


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
    own_slots = {slot.name: slot for draft in drafts for slot in draft.profile.slots if slot.caller}
    callers = {name: slot.field for name, slot in own_slots.items()}
    known = {name: value_of(ctx, field) for name, field in callers.items()}
    written = " ".join(
        [ctx.turn_input, message, *(e.text for e in ctx.thread.history if e.role == "user")]
    )
    recent = [*ctx.agenda.recent, *ctx.routing.resumed]
    history = History(known, recent, ctx.agenda.last_served, ctx.agenda.served_before, written)
    requests = await compute(fields, partial(_read, mentions, drafts, rivals, history), message)
    secret = {field.name: field for field in fields if field.sensitive}
    for request in requests:
        for name in secret.keys() & request.values.keys():
            found = [request.values[name], request.rejected.get(name), request.choices.get(name)]
            hide_as_written(ctx.scope, found, message)
            await hide_wording(ctx, secret[name], request.values[name])
        for name in await check_values(ctx, request, own_slots.values()):
            _unset(request, name)
    _forget_untaken(ctx, mentions, callers.values(), requests)
    return requests


def _forget_untaken(
    ctx: AgentContext,
    mentions: Mentions,
    fields: Iterable[Field],
    requests: Sequence[TrackedRequest],
) -> None:
    """The caller reads the whole message for its own fields. It keeps no value from it that its
    requests have found to be something else, such as an amount.
    """
    for field in fields:
        taken = [each.values[field.name] for each in requests if field.name in each.values]
        value = value_of(ctx, field)
        if value in taken or all(each.value != value for each in mentions.of(field)):
            continue
        clear_path(ctx.thread.variables, field.name)
        if (kept := next(filter(has_value, taken), None)) is not None:
            set_path(ctx.thread.variables, field.name, kept)


async def revise(
    ctx: AgentContext, request: TrackedRequest, slots: Iterable[Slot], raw: Mapping[str, Json]
) -> None:
    """Give a request other values, by slot. Its words follow, so that they name no old value."""
    slots = [slot for slot in slots if slot.name in raw]
    fields = [slot.field for slot in slots]
    before, locale = dict(request.values), locale_of(ctx)

    def state() -> list[tuple[Json, Json]]:
        mentions = Mentions(locale.text(request.text), locale)
        for each in fields:
            if raw[each.name] is None:
                _unset(request, each.name)
            else:
                _state(request, each, raw[each.name], locale)
        return [
            (as_written(mentions, each, before.get(each.name)), raw[each.name])
            for each in fields
            if request.values[each.name] is not None
        ]

    changes = await compute(fields, state)
    for each in fields:
        if each.sensitive:
            hide_as_written(ctx.scope, [raw[each.name], request.values[each.name]], ctx.turn_input)
            await hide_wording(ctx, each, request.values[each.name])
    for name in await check_values(ctx, request, slots):
        _unset(request, name)
    request.text, request.summary, request.exact = reworded(request.text, changes), "", True


def reworded(text: str, changes: Iterable[tuple[Json, Json]]) -> str:
    """The text with each new value in place of its old one, all at once so that two may swap."""
    pairs = [(to_text(old), to_text(new)) for old, new in changes if None not in (old, new)]
    pattern = "|".join(f"({re.escape(old)})" for old, _ in pairs) or "(?!)"
    return re.sub(
        rf"(?<!\w)(?:{pattern})(?!\w)",
        lambda found: pairs[(found.lastindex or 1) - 1][1],
        text,
        flags=re.IGNORECASE,
    )


def _read(
    mentions: Mentions, drafts: Sequence[Draft], rivals: Sequence[Field], history: History
) -> list[TrackedRequest]:
    """The blocking part of `read_values`."""
    text, at, ditto = mentions.text, 0, ditto_clause(mentions.text)
    for draft in drafts:
        words = draft.request.text
        quoted = re.compile(re.escape(words), re.IGNORECASE)
        if found := quoted.search(text.source, at) or quoted.search(text.source):
            draft.span, at = found.span(), found.start() + 1
        draft.words = plain(words)
        if ditto and draft.span and draft.span[0] < ditto.start < draft.span[1]:
            draft.span = draft.span[0], ditto.start
        draft.own = _own_matches(mentions, draft, rivals, history)
    for draft in drafts:
        _take_arguments(draft, drafts, history)
    requests: list[TrackedRequest] = []
    places = []
    for index, draft in enumerate(drafts):
        draft.shared = shared_matches(mentions, draft, drafts[:index], drafts, rivals)
        draft.shared |= referred_matches(mentions.text.language, draft, history)
        places.append(len(requests))
        listed = with_ditto(mentions, draft, ditto) if ditto else draft
        for number, request in enumerate(_variants(mentions, listed)):
            request.split_from = _first_of_its_kind(mentions, drafts[: index + 1], places, number)
            fill_from_history(mentions, request, draft, history)
            for slot in draft.profile.slots:  # the customer is not told of a model's mistake
                if request.rejected.get(slot.name) in _arguments(draft, slot):
                    del request.rejected[slot.name]
            request.exact |= sum(other.profile.slots == draft.profile.slots for other in drafts) > 1
            requests.append(request)
    for request in requests:
        request.needs = [places[need] if 0 <= need < len(places) else -1 for need in request.needs]
    return requests


def _first_of_its_kind(
    mentions: Mentions, drafts: Sequence[Draft], places: Sequence[int], number: int
) -> int | None:
    """The request that the last draft's is one more of: in a list, or as "my other order" is."""
    *before, draft = drafts
    same = before and draft.request.intent and before[-1].request.intent == draft.request.intent
    if same and not draft.own and mentions.text.language.has("values.others", draft.words):
        return places[-2]
    return places[-1] if number else None


def _own_matches(
    mentions: Mentions, draft: Draft, rivals: Sequence[Field], history: History
) -> dict[str, FieldMatch]:
    """Words that a model has put in its own way give only values that the customer wrote."""
    fields, expected = draft.profile.fields, draft.profile.expectation(rivals)
    if draft.follow_up and (earlier := last_like(draft, history)):
        expected = replace(expected, filled=earlier.values)
        turned = swapped(mentions.text, fields, earlier.values)
        if turned and not match_fields(mentions, fields, expected):
            return {name: FieldMatch((value,), (), CUED) for name, value in turned.items()}
    if draft.span is not None:
        return match_fields(mentions, fields, expected, [draft.span])
    reworded = Mentions(mentions.locale.text(draft.request.text), mentions.locale)
    return {
        name: replace(match, spans=())
        for name, match in match_fields(reworded, fields, expected).items()
        if all(is_written(value, history.written) for value in match.values)
    }


def _take_arguments(draft: Draft, drafts: Sequence[Draft], history: History) -> None:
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
            listed = set(map(to_text, match.values))
            first = not any(
                to_text(value) in listed
                for each in others
                if drafts.index(each) < drafts.index(draft)
                for value in _arguments(each, slot)
            )
            left = tuple(
                v
                for v in match.values
                if to_text(v) not in elsewhere and (first or to_text(v) == to_text(argued[0]))
            )
            draft.lists[slot.name] = match
            draft.own[slot.name] = (
                match if left == match.values else FieldMatch(left, (), match.score)
            )
        elif (
            in_words
            or is_written(argued[0], history.written)
            or (match is None and history.known.get(slot.name) is None)
        ):
            draft.own[slot.name] = FieldMatch(
                (argued[0],), match.spans[:1] if match and match.single else (), CUED
            )
        draft.request.exact = True


def _arguments(draft: Draft, slot: Slot) -> list[Json]:
    """What the request's routing call gave for the slot."""
    given = (draft.request.arguments.get(name) for name in slot.feeds)
    return [value for value in given if has_value(value)]


def _variants(mentions: Mentions, draft: Draft) -> Iterator[TrackedRequest]:
    """The request once for each value of a list. Lists of one length go together, item by item."""
    matches = draft.shared | draft.own
    fields = {field.name: field for field in draft.profile.fields}
    lists = {
        name: match
        for name, match in matches.items()
        if not (match.single or match.choices or (match.alternatives and draft.profile.acts))
        if len(match.values) <= MOST_VALUES
    }
    # In "1041 and 1042: Monday for 1042, Friday for 1041" the later order counts.
    if len(lists) > 1:
        lists = {name: _in_written_order(match) for name, match in lists.items()}
        matches |= lists
    lengths = {len(match.values) for match in lists.values()}
    count = lengths.pop() if len(lengths) == 1 else 1
    template = draft.request.model_copy(deep=True) if count > 1 else draft.request
    parts = parts_of_list(mentions, draft, lists) if count > 1 else []
    for number in range(count):
        request = template.model_copy(deep=True) if number else draft.request
        request.key = "" if number else request.key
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
        request.exact |= count > 1
        written = (lists if count > 1 else {}) | draft.lists
        if draft.span and len(written) == 1 and not request.choices.keys() & written.keys():
            ((name, whole),) = written.items()
            item = matches[name].values[number if name in lists else 0]
            if text := _with_one_item(mentions.text, draft.span, whole, whole.values.index(item)):
                request.whole_text, request.text = request.text, text
            elif number:
                request.text = reworded(request.text, [(whole.values[0], item)])
        if parts:
            words = mentions.text.source[slice(*parts[number].span)]
            request.whole_text, request.text = template.text, words.strip(" ,;")
            for name in parts[number].lacks:
                _unset(request, name)
        request.exact |= bool(draft.shared) or draft.follow_up
        yield request


def _in_written_order(match: FieldMatch) -> FieldMatch:
    if len(match.spans) != len(match.values):
        return match
    spans, values = zip(*sorted(zip(match.spans, match.values, strict=True)), strict=True)
    return replace(match, values=values, spans=spans)


def _with_one_item(text: Text, span: Span, match: FieldMatch, number: int) -> str:
    """The request's words with one item in place of its list."""
    if len(match.spans) != len(match.values):
        return ""
    first, last, own = min(match.spans), max(match.spans), match.spans[number]
    source = text.source
    end, clause = source[last[1] : span[1]], text.clause_at(first[0])
    if not plain(end) and clause.end <= sorted(match.spans)[1][0]:  # "Is 1042 paid? Is 1038?"
        end = source[first[1] : clause.end] + end
    return source[span[0] : first[0]] + source[own[0] : own[1]] + end


def _state(request: TrackedRequest, field: Field, raw: Json, locale: CustomerLocale) -> None:
    """Record a value as stated by the customer, or as rejected if the field does not take it."""
    request.choices.pop(field.name, None)
    request.rejected.pop(field.name, None)
    request.stated = list(dict.fromkeys([*request.stated, field.name]))
    try:
        request.values[field.name] = read_value(field, raw, locale)
    except Invalid:
        request.values[field.name], request.rejected[field.name] = None, raw


def _unset(request: TrackedRequest, name: str) -> None:
    """The field is to be asked for, whatever value it had or the request's words hold."""
    request.values[name], request.choices[name] = None, []
    request.stated = [each for each in request.stated if each != name]
