"""Values that a request carries over from earlier in the conversation."""

import re
from collections.abc import Sequence
from itertools import takewhile

from fanfold.abl.expressions.values import Json, to_text
from fanfold.abl.program import Field
from fanfold.conversation.gather.fields import kind_of
from fanfold.conversation.gather.matching import CUED, FieldMatch, is_turned_down
from fanfold.conversation.gather.mentions import Mentions
from fanfold.conversation.gather.profile import profile_of
from fanfold.conversation.gather.scoring import surroundings
from fanfold.conversation.language import Language, plain
from fanfold.conversation.reading.drafts import Draft, History
from fanfold.conversation.reading.menus import place_in
from fanfold.conversation.reading.other_values import is_only_a_remark, wants_another
from fanfold.conversation.reading.same_details import (
    asks_just_the_same,
    is_identifier,
    is_to_change,
    said_in,
)
from fanfold.conversation.routing.values import Slot
from fanfold.conversation.state.requests import TrackedRequest


def referred_matches(language: Language, draft: Draft, history: History) -> dict[str, FieldMatch]:
    """Resolve what "both", "the first one" or "it" means, after answers about several things."""
    matches: dict[str, FieldMatch] = {}
    for field in draft.profile.fields if not draft.follow_up else ():
        name = field.name
        if not field.pattern or name in draft.own or name in draft.shared:
            continue
        values = _values_of(history.served, name)
        latest = next((each for each in reversed(history.recent) if name in each.values), None)
        if latest is None or latest.values[name] not in values:
            continue
        if len(values) < 2:
            earlier = [*history.before, *history.served]
            if match := _across_turns(language, draft.words, field, earlier):
                matches[name] = match
        elif (place := _place(language, draft.words, field, len(values))) is not None:
            matches[name] = FieldMatch((values[place],), (), CUED)
        elif language.has("values.plurals", draft.words):
            matches[name] = FieldMatch(values, (), CUED)
        elif not language.has("values.others", draft.words):
            matches[name] = FieldMatch(values, (), CUED, choices=True)
    return matches


def _values_of(requests: Sequence[TrackedRequest], name: str) -> tuple[Json, ...]:
    had = (each.values[name] for each in requests if name in each.values)
    return tuple({to_text(value): value for value in had}.values())


def _across_turns(
    language: Language, words: str, field: Field, served: Sequence[TrackedRequest]
) -> FieldMatch | None:
    """What a word points back to, where the last turn had one value. "It" is that value.

    "They" are those that one thing was asked for, turn after turn. "Both" needs there to be two.
    """
    alike = [*takewhile(lambda each: each.to == served[-1].to, reversed(served))]
    followed = _values_of(alike[::-1], field.name)
    if len(followed) > 1 and language.has("values.they", words):
        return FieldMatch(followed, (), CUED)
    values = _values_of(served, field.name)
    place = _place(language, words, field, len(values))
    if not language.has("values.pairs", words) and (place is None or len(values) < 2):
        return None
    if len(values) != 2:
        return FieldMatch(values if len(values) > 2 else (), (), CUED, choices=True)
    return FieldMatch(values if place is None else (values[place],), (), CUED)


def _place(language: Language, words: str, field: Field, count: int) -> int | None:
    """The index in "the first one", "the last order" or "the second"."""
    nouns = {
        *profile_of(field, language).words,
        *map(language.stem, language.entries("values.one")),
    }
    for found in re.finditer(rf"{language.cues('values.definite').pattern} (\w+)( \w+)?", words):
        *_, ordinal, noun = found.groups()
        place = place_in(ordinal, count, language, digits=False)
        if place is not None and (noun is None or language.stem(noun.strip()) in nouns):
            return place
    return None


def fill_from_history(
    mentions: Mentions, request: TrackedRequest, draft: Draft, history: History
) -> None:
    """Give each field that is still open the value last used, where that is what is meant."""
    language = mentions.text.language
    history = history._replace(known=_still_known(mentions, draft, history))
    for slot in draft.profile.slots:
        if slot.name in request.values:
            continue
        another = wants_another(draft, slot.field, language)
        value = (
            None
            if another and not is_only_a_remark(draft, slot.field, language)
            else _last_used(draft, slot, history, language)
        )
        if value is not None and (
            _is_ruled_out(mentions, draft, slot.field, value)
            or _is_too_unsure(mentions, draft, slot)
        ):
            value = None
        if another and value is None:
            request.choices[slot.name] = []
        request.values[slot.name] = value


def _still_known(mentions: Mentions, draft: Draft, history: History) -> dict[str, Json]:
    """The caller's values, less one that it took from words that are another field's."""
    used = [span for match in draft.own.values() for span in match.spans]
    mistaken = {
        field.name
        for field in draft.profile.fields
        for each in mentions.of(field)
        if each.value == history.known.get(field.name)
        if any(start < each.end and each.start < end for start, end in used)
    }
    return {name: value for name, value in history.known.items() if name not in mistaken}


def _is_too_unsure(mentions: Mentions, draft: Draft, slot: Slot) -> bool:
    """Whether an action that nobody approves would take a detail that may not be meant again."""
    text, language, profile = mentions.text, mentions.text.language, draft.profile
    if not profile.acts_unasked or slot.caller or is_identifier(slot.field, language):
        return False
    words = said_in(text, text.whole, [s for match in draft.own.values() for s in match.spans])
    given = [each for each in profile.fields if each.name in draft.own]
    if given and not any(is_identifier(each, language) for each in given):  # it is amended
        return is_to_change(language, words, slot.field)
    if not (given or language.has("values.same", words)):
        return True
    return not asks_just_the_same(language, words, slot.field, given, profile.subject)


def _last_used(draft: Draft, slot: Slot, history: History, language: Language) -> Json:
    """The earlier value that carries over to this request, or None."""
    like, profile = last_like(draft, history), draft.profile
    if draft.follow_up and like is not None and slot.name in like.values:
        return like.values[slot.name]
    if slot.caller and history.known.get(slot.name) is not None:
        return history.known[slot.name]
    last = next(
        (each for each in reversed(history.recent) if each.values.get(slot.name) is not None), None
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
            and last is history.recent[-1]
            and (sole or (refers and not profile.acts_unasked))
        )
    return last.values[slot.name] if carried or slot.caller else None


def last_like(draft: Draft, history: History) -> TrackedRequest | None:
    """The latest earlier request for the same intent or target."""
    request = draft.request
    names = (request.intent, request.target)
    alike = (
        each
        for each in reversed(history.recent)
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
