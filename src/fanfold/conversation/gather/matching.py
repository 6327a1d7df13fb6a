"""Giving the mentions in a message to the fields that they suit best. No words serve two fields."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from fanfold.abl.expressions.values import Json, to_text
from fanfold.abl.program import Field
from fanfold.conversation.gather.bystanders import is_left_alone, without_bystanders
from fanfold.conversation.gather.fields import kind_of, label
from fanfold.conversation.gather.mentions import Mention, Mentions
from fanfold.conversation.gather.profile import profile_of, roles_of
from fanfold.conversation.gather.quantities import with_units
from fanfold.conversation.gather.ranges import joined, one_end, words_around
from fanfold.conversation.gather.scoring import (
    Candidate,
    Expectation,
    is_denied,
    score,
    surroundings,
)
from fanfold.conversation.language.retractions import retraction
from fanfold.conversation.language.text import Clause, Span, Text

_DASH = re.compile(r"[-–]| ?(?:-?>|→) ?")
_TIE = 0.5
_CLEAR_LEAD = 1.0
_ASKED_FOR = 1.0
CUED = 2.0
"""The score of a mention that has more for it than being a number."""


@dataclass(frozen=True, slots=True)
class FieldMatch:
    """The distinct `values` that a text gives for a field, and where.

    They are all meant, unless they are `choices` that cannot be told apart. `alternatives` were
    written with "or".
    """

    values: tuple[Json, ...]
    spans: tuple[Span, ...]
    score: float
    choices: bool = False
    alternatives: bool = False

    @property
    def single(self) -> bool:
        return len(self.values) == 1


def match_fields(
    mentions: Mentions,
    fields: Sequence[Field],
    expected: Expectation,
    within: Sequence[Span] | None = None,
) -> dict[str, FieldMatch]:
    """Find what the text, or its parts `within`, gives for each of the fields."""
    text = mentions.text
    found = [
        (field, mention)
        for field in fields
        for mention in _mentions(mentions, field, asked=field.name in expected.asked)
        if within is None or any(start <= mention.start < end for start, end in within)
    ]
    if not found:
        return {}
    roles, scored, previous_end = roles_of(fields, text.language), [], 0
    counts = " ".join(label(field) for field in fields if kind_of(field) == "number")
    expected = replace(expected, units=text.language.stems(counts)) if counts else expected
    ranged = False  # "between 2 and 4" is "from 2 to 4"
    for group in _overlapping(found):
        around = surroundings(text, group[0][1].span, previous_end)
        dashed = previous_end and _DASH.fullmatch(text.source, previous_end, group[0][1].start)
        if (dashed and len(set(roles.values())) > 1) or (
            ranged and text.language.cues("roles.onward").fullmatch(around.before)
        ):
            around = replace(around, before=text.language.entries("roles.target_before")[0])
        ranged = bool(text.language.cues("roles.ranges", at_end=True).search(around.before))
        previous_end = max(mention.end for _, mention in group)
        if is_denied(text, around, group[0][0]):
            # In "Friday instead of Monday", Monday is what a change starts from.
            former = (
                text.language.has("values.formers", around.before) and "target" in roles.values()
            )
            starts = [each for each in group if former and roles.get(each[0].name) == "source"]
            scored += [[Candidate(*each, CUED) for each in starts]] if starts else []
        else:
            scored.append(
                [Candidate(*each, score(text, *each, around, roles, expected)) for each in group]
            )
    scored = joined(text, _carry_along_lists(text, scored), expected.asked)
    assigned = _assign(text, scored, expected)
    if expected.acts:
        assigned = without_bystanders(text, assigned, expected)
    assigned |= {f: _summed(mentions, each) for f, each in assigned.items() if f.conversion}
    chosen = {field: _choose(text, field, each) for field, each in assigned.items() if each}
    taken = [span for match in chosen.values() if match for span in match.spans]
    return {
        field.name: _with_minors(mentions, field, measured, taken)
        for field, match in chosen.items()
        if match and (measured := _measured(mentions, field, match, taken))
    }


def _summed(mentions: Mentions, candidates: list[Candidate]) -> list[Candidate]:
    """One candidate for all of "2 lb 8 oz". Its first part decides, as in "not 2 lb 8 oz"."""
    summed = []
    for each in candidates:
        mention = each.mention
        if (whole := mentions.quantity_at(mention.span)) and len(whole.parts) > 1:
            if mention.start > whole.start:
                continue
            mention = mention._replace(start=whole.start, end=whole.end, value=whole.size)
        summed.append(each._replace(mention=mention))
    return summed


def _measured(
    mentions: Mentions, field: Field, match: FieldMatch, taken: Sequence[Span]
) -> FieldMatch | None:
    """Several values keep their units, since one may be picked when the text is gone.

    A field that converts nothing takes a part of "5 ft 11 in" only if other fields take the rest.
    """
    if kind_of(field) != "number":
        return match
    found = [each for span in match.spans if (each := mentions.quantity_at(span))]
    if field.conversion is None:
        others = [span for span in taken if span not in match.spans]
        torn = any(
            each.is_compound and sum(map(each.covers, others)) < len(each.parts) - 1
            for each in found
        )
        return None if torn else match
    if match.single:
        return match
    text = mentions.text
    written = with_units(found, field.conversion.unit, text.source, text.language)
    if written is None or len(written) != len(match.values):
        return None
    return replace(match, values=tuple(written))


def _with_minors(
    mentions: Mentions, field: Field, match: FieldMatch, taken: Sequence[Span]
) -> FieldMatch:
    """A count of people is in doubt if children are counted beside it, and no field is for them."""
    text, language = mentions.text, mentions.text.language
    if not match.single or field.range or "people" not in profile_of(field, language).kinds:
        return match
    minors = sum(
        each.value
        for each in mentions.of(field)
        if kind_of(field) == "number" and each.span not in taken
        if language.has("values.minors", surroundings(text, each.span, 0).unit or "")
    )
    (count,) = match.values
    return replace(match, values=(count, count + minors), choices=True) if minors else match


def _mentions(mentions: Mentions, field: Field, *, asked: bool) -> list[Mention]:
    """With the counts that have no numeral, as "a night" and "just me", or another unit."""
    found, text = mentions.of(field, asked=asked), mentions.text
    language, profile = text.language, profile_of(field, text.language)
    if kind_of(field) != "number" or "money" in profile.kinds:
        return found
    units = profile.words & language.units
    larger = {
        name: count
        for unit in units
        for name, count in language.conversions.get(unit, {}).items()
        if name not in units
    }
    counts = {mention.end: mention for mention in found}
    for word, after in pairwise(text.words):
        unit, mention = language.stem(after.text), counts.get(word.end)
        if (
            mention is None
            and language.cues("values.articles").fullmatch(word.text)
            and unit in {*units, *larger}
        ):
            mention = counts[word.end] = Mention(word.start, word.end, 1, -0.5)
        if mention is not None and unit in larger:
            counts[word.end] = Mention(mention.start, after.end, mention.value * larger[unit], 1.5)
    if "people" in profile.kinds and not any(each.value == 1 for each in found):
        alone = (each for each in text.clauses if language.has("values.one_person", each.plain))
        counts |= {each.end: Mention(each.end - 1, each.end, 1, CUED) for each in alone}
    return list(counts.values())


def _overlapping(found: list[tuple[Field, Mention]]) -> Iterator[list[tuple[Field, Mention]]]:
    """The readings of each place in the text. A longer name or code hides those inside it."""
    groups: list[list[tuple[Field, Mention]]] = []
    for each in sorted(found, key=lambda each: (each[1].start, -each[1].end)):
        if groups and each[1].start < max(mention.end for _, mention in groups[-1]):
            groups[-1].append(each)
        else:
            groups.append([each])
    for group in groups:
        longest = max((m.end - m.start for _, m in group if not m.money), default=0)
        yield [(field, m) for field, m in group if m.money or m.end - m.start == longest]


def _carry_along_lists(text: Text, scored: list[list[Candidate]]) -> list[list[Candidate]]:
    """The cue before a list, as in "from 1040 and 1041", speaks for its later items too."""
    for at in range(1, len(scored)):
        before = {each.field: each for each in scored[at - 1]}
        scored[at] = [
            each._replace(score=max(each.score, earlier.score))
            if (earlier := before.get(each.field))
            and each.score > 0
            and _link(text, earlier, each) in ("and", "or", "instead")
            else each
            for each in scored[at]
        ]
    return scored


def _assign(
    text: Text, scored: list[list[Candidate]], expected: Expectation
) -> dict[Field, list[Candidate]]:
    """A mention that suits several fields alike goes to the only one that is left without."""
    assigned: dict[Field, list[Candidate]] = {}
    contested: list[list[Candidate]] = []
    for group in scored:
        best = max(each.score for each in group)
        takers = [each for each in group if each.score > 0 and best - each.score < _TIE]
        if len(takers) == 1:
            assigned.setdefault(takers[0].field, []).append(takers[0])
        elif takers:
            contested.append(takers)
    for takers in contested:  # in "Ely to Leeds", the cue before one decides the other
        free = [each for each in takers if each.field not in assigned]
        if len(free) > 1 and not text.language.has("values.corrections", text.plain_in(text.whole)):
            free = [each for each in free if each.field.name not in expected.filled]
        if len(free) == 1:
            assigned[free[0].field] = free
    return assigned


def _choose(text: Text, field: Field, candidates: list[Candidate]) -> FieldMatch | None:
    """Of a field's mentions, those that are meant."""
    candidates = sorted(candidates, key=lambda each: each.mention.start)
    candidates = [each for each in candidates if not is_left_alone(text, each)] or candidates
    if len(candidates) > 1 and (run := retraction(text, text.clauses)):
        candidates = [c for c in candidates if c.mention.start > run[0].start] or candidates
    spans = tuple(each.mention.span for each in candidates)
    if field.list or field.range or field.preferences:
        words = words_around(text, spans[0][0])
        value = shaped(field, [each.mention.value for each in candidates], words)
        return None if value is None else FieldMatch((value,), spans, candidates[0].score)
    lists, alternatives = [[candidates[0]]], False
    for earlier, each in pairwise(candidates):
        link = _link(text, earlier, each)
        if link == "instead":
            lists[-1][-1] = each
        elif link is None:
            lists.append([each])
        else:
            lists[-1].append(each)
            alternatives |= link == "or"
    lists, choices = _meant(text, lists)
    meant = {each.mention.value: each for items in lists for each in items}
    spans = tuple(each.mention.span for each in meant.values())
    best = max(each.score for each in meant.values())
    several = len(meant) > 1
    return FieldMatch(tuple(meant), spans, best, choices and several, alternatives and several)


def _meant(text: Text, lists: list[list[Candidate]]) -> tuple[list[list[Candidate]], bool]:
    """Those of the lists that are asked for, and whether they are only choices."""

    def clause(items: list[Candidate]) -> Clause:
        return text.clause_at(items[0].mention.start)

    def best(items: list[Candidate]) -> float:
        return max(each.score for each in items)

    asked = [each for each in lists if clause(each).asks and best(each) >= _ASKED_FOR]
    if asked:
        added = [
            each
            for each in lists
            if clause(each).adds
            and not clause(each).story
            and each[0].mention.start > asked[0][0].mention.start
        ]
        lists = [
            each for each in lists if each in asked or (each in added and best(each) >= _ASKED_FOR)
        ]
    elif not lists[0][0].field.pattern:  # of close rivals, that in the sentence which asks
        sentences = {each.sentence for each in text.clauses if each.asks}
        top = max(map(best, lists))
        close = [each for each in lists if top - best(each) < _CLEAR_LEAD]
        lists = [each for each in close if clause(each).sentence in sentences] or lists
    # Each clause may name a thing of its own, but a request has one amount or count.
    apart = bool(asked) and (kind_of(lists[0][0].field) != "number" or clause(lists[-1]).adds)
    groups: dict[object, list[list[Candidate]]] = {}
    for each in lists:
        groups.setdefault(clause(each).start if apart else None, []).append(each)
    kept, choices = [], False
    for rivals in groups.values():
        top = max(map(best, rivals))
        close = [each for each in rivals if top - best(each) < _CLEAR_LEAD]
        choices |= len({frozenset(c.mention.value for c in each) for each in close}) > 1
        kept += close
    return kept, choices


def _link(text: Text, one: Candidate, other: Candidate) -> Literal["and", "or", "instead"] | None:
    """How the words between two mentions join them, if they say nothing else."""
    language = text.language
    start, end = one.mention.end, other.mention.start
    gap, later = text.plain_in((start, end)), text.clause_at(end)
    rest = language.cues("values.corrections").sub(" ", gap).split()
    bare = not language.content(rest) - profile_of(one.field, language).words
    listed = language.has("values.lists", gap)
    retracts = any(
        each.opener in ("no", "cancel", "correction") or language.has("values.rethinks", each.plain)
        for each in text.clauses_in((start, end))
        if each.opener
    )
    replaces = (retracts and not later.adds and (bare or not later.asks or later.fragment)) or (
        later.start >= start and not listed and language.has("values.replaces", later.plain)
    )
    # In "I work on Monday, but Thursday would suit", the first is only the reason for the second.
    earlier = text.clause_at(one.mention.start)
    replaces |= (
        later.joiner == "but"
        and later is not earlier
        and not earlier.asks
        and not one.field.pattern
    )
    replaces |= not earlier.asks and language.has("values.successions", gap)
    replaces |= bool(language.cues("openers.correction", at_end=True).search(gap)) and not listed
    if replaces or (
        language.has("values.corrections", gap)
        and (
            bare
            or (later.story < 1 and not later.adds and language.has("values.restatements", gap))
        )
    ):
        return "instead"
    if language.has("values.comparisons", gap) and earlier.asks:
        return "and"
    if (
        not bare
        or later.joiner == "but"
        or len(rest) > 4
        or (language.has("values.not_in_lists", gap) and not listed)
    ):
        return None
    if language.has("values.alternatives", gap):
        return "or"
    between = text.source[start:end]
    return (
        "and"
        if listed
        or between.isspace()
        or (re.search("[,&+/]", between) and later.fragment)
        or between.strip() in ("&", "+", "/", ",")
        else None
    )


def shaped(field: Field, values: list[Json], text: str) -> Json:
    """The field's candidate, or None if `values` are too many or too few to make one."""
    values = values if field.range and len(values) == 2 else list(dict.fromkeys(values))
    if field.list or field.preferences:
        return values or None
    if field.range and len(values) == 2:
        return {"low": values[0], "high": values[1]}
    if len(values) != 1:
        return None
    return one_end(values[0], text) if field.range else values[0]


def is_turned_down(mentions: Mentions, field: Field, value: Json) -> bool:
    """Whether the text names this value of the field only to say that it is not the one."""
    same = (
        each
        for each in mentions.of(field)
        if to_text(each.value).casefold() == to_text(value).casefold()
    )
    return any(
        is_denied(mentions.text, surroundings(mentions.text, each.span, 0), field) for each in same
    )
