"""Values that a request takes from elsewhere in the same message."""

from collections.abc import Sequence
from dataclasses import replace

from fanfold.abl.expressions.values import to_text
from fanfold.abl.program import Field
from fanfold.conversation.gather.fields import kind_of
from fanfold.conversation.gather.matching import CUED, FieldMatch, match_fields
from fanfold.conversation.gather.mentions import Mention, Mentions
from fanfold.conversation.gather.profile import profile_of
from fanfold.conversation.gather.scoring import Expectation
from fanfold.conversation.language.text import Clause, Span, Text, gaps
from fanfold.conversation.reading.drafts import Draft
from fanfold.conversation.reading.other_values import wants_another


def shared_matches(
    mentions: Mentions,
    draft: Draft,
    before: Sequence[Draft],
    drafts: Sequence[Draft],
    rivals: Sequence[Field],
) -> dict[str, FieldMatch]:
    """Find in the rest of the message the values that the request's own words lack."""
    language, profile = mentions.text.language, draft.profile
    lacking = [
        field
        for field in profile.fields
        if field.name not in draft.own and not wants_another(draft, field, language)
    ]
    if not lacking or draft.span == mentions.text.whole:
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
    for each in (field for field in lacking if not _names_another(mentions, draft, field)):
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


def _names_another(mentions: Mentions, draft: Draft, field: Field) -> bool:
    """Whether the request's own words hold a date or an option that was not taken for the field."""
    start, end = draft.span or (0, 0)
    used = [span for match in draft.own.values() for span in match.spans]
    return field.pattern is None and any(
        start <= each.start < end and each.fit >= CUED and each.span not in used
        for each in mentions.of(field)
    )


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
    """Whether the match lies in the words of another request that takes values, or fits nothing."""
    others = (each for each in drafts if each is not draft)
    spans = [
        e.span
        for e in others
        if e.span and (e.profile.slots or (not e.request.intent and not e.request.to))
    ]
    return any(start <= match.spans[0][0] < end for start, end in spans)


def ditto_clause(text: Text) -> Clause | None:
    """The last clause, if it asks for all that came before once more: "same for 1041"."""
    said = [each for each in text.clauses if each.opener is None]
    asks_again = len(said) > 1 and text.language.has("values.same_for", said[-1].plain)
    return said[-1] if asks_again else None


def with_ditto(mentions: Mentions, draft: Draft, ditto: Clause) -> Draft:
    """The draft with the clause's values added to those that it has."""
    if draft.span is None or draft.span[0] >= ditto.start:
        return draft
    had = draft.shared | draft.own
    given = match_fields(mentions, draft.profile.fields, draft.profile.expectation(), [ditto.span])
    more = {
        name: FieldMatch(tuple(dict.fromkeys([*had[name].values, *match.values])), (), CUED)
        for name, match in given.items()
        if name in had and not had[name].choices
    }
    return replace(draft, own=draft.own | more)
