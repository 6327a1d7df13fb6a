"""More requests for the asker, each with its own values: "Friday, and 1041 on Monday"."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from fanfold.abl.expressions.values import to_text
from fanfold.conversation.gather.matching import FieldMatch
from fanfold.conversation.language.text import Clause
from fanfold.conversation.moves import Repeat
from fanfold.conversation.reading.questions import OpenQuestion
from fanfold.conversation.reading.reply_values import adds_a_value
from fanfold.conversation.reading.segments import Segment
from fanfold.conversation.reading.values import MOST_VALUES


@dataclass
class Additions:
    """The `clauses` whose values are not the open request's. Those that `ask` for something that
    is no repeat of it are new requests.
    """

    moves: list[Repeat] = field(default_factory=list)
    clauses: list[Clause] = field(default_factory=list)
    ask: list[Clause] = field(default_factory=list)


@dataclass
class _Group:
    """Clauses that go together, and the values that they give."""

    clauses: list[Clause]
    matches: dict[str, FieldMatch]


def find_additions(segment: Segment, own: Sequence[Clause]) -> Additions:
    found = Additions()
    statements = [each for each in own if each.opener is None]
    for question in segment.questions:
        if question.kind not in ("field", "confirmation", "menu") or question.asker == "agent":
            continue
        groups = _groups(segment, question, [c for c in statements if c not in found.clauses])
        for group in groups:
            if question.kind == "menu":
                _add_to_menu(segment, question, group, found)
                continue
            if _starts_afresh(segment, question, group, groups):
                found.clauses += group.clauses
                found.ask += group.clauses
                continue
            if not _is_another(segment, question, group, groups):
                continue
            if len(segment.questions) > 1 and not _suits_best(segment, question, group):
                continue
            found.clauses += group.clauses
            first = group.clauses[0]
            rest = frozenset().union(*map(segment.rest, group.clauses))
            repeats = _repeats(segment, question, group)
            if repeats and not first.refuses and rest <= question.topic | question.action:
                found.moves += repeats
            elif first.asks:
                found.ask += group.clauses
    return found


def _add_to_menu(segment: Segment, menu: OpenQuestion, group: _Group, found: Additions) -> None:
    """A value that is added with words of its own is for what they say, and not for the pick."""
    said = [each for each in group.clauses if segment.has_value(each)]
    rest = frozenset().union(*map(segment.rest, said))
    had = {to_text(value).casefold() for each in menu.parts for value in each.values.values()}
    new = any(_texts(group, name) - had for name in _identifiers(menu))
    if not (rest and new and said[0].adds) or segment.text.is_correction(segment.clauses):
        return
    group = _Group(said, group.matches)
    repeats = _repeats(segment, menu, group)
    found.clauses += said
    if repeats and repeats[0].place is not None and rest <= menu.topic and not said[0].asks:
        found.moves += repeats
    elif not said[0].refuses:
        found.ask += said


def _groups(segment: Segment, question: OpenQuestion, clauses: Sequence[Clause]) -> list[_Group]:
    """A fragment belongs to the clause before, unless it gives one of that one's values anew."""
    identifiers, groups = _identifiers(question), list[_Group]()
    for clause in clauses:
        given = segment.matches(question, [clause.span])
        last = groups[-1] if groups and clause.fragment else None
        group = _Group([clause], given)
        places = {_place(segment, question, each) for each in (last or group, group)} - {None}
        if last is None or len(places) > 1 or (given.keys() & last.matches.keys()) - identifiers:
            groups.append(group)
        else:
            last.clauses.append(clause)
            last.matches = segment.matches(question, [(last.clauses[0].start, clause.end)])
    return [group for group in groups if group.matches]


def _starts_afresh(
    segment: Segment, question: OpenQuestion, group: _Group, groups: Sequence[_Group]
) -> bool:
    """Whether the group is a whole request, after a calling-off or in place of an answer."""
    first = group.clauses[0]
    if not first.asks or segment.rest(first).isdisjoint(question.subject):
        return False
    if any(each.opener == "cancel" and each.start < first.start for each in segment.clauses):
        return True
    had = [each.values for each in (question, *question.later)]
    return (
        question.kind == "field"
        and len(groups) == 1 < len(group.matches)
        and not (first.adds or segment.text.is_correction(segment.clauses))
        and any(
            _texts(group, name).isdisjoint(to_text(each.get(name)).casefold() for each in had)
            for name in _identifiers(question) & group.matches.keys() & question.values.keys()
        )
    )


def _is_another(
    segment: Segment, question: OpenQuestion, group: _Group, groups: Sequence[_Group]
) -> bool:
    """Whether the group is about another thing than the open request, and no correction of it."""
    first, before = group.clauses[0], groups[: groups.index(group)]
    adds = adds_a_value(segment, question, first)
    if not adds and segment.text.is_correction(segment.clauses):
        return False
    keys = _identifiers(question) & group.matches.keys()
    if not _identifiers(question):
        had = {*question.values, *(name for each in before for name in each.matches)}
        fresh = not segment.text.is_correction(group.clauses)
        return adds and fresh and len(group.matches.keys() & had) > 1
    for name in keys:
        named = _texts(group, name)
        elsewhere = set().union(*(_texts(each, name) for each in groups if each is not group))
        if name not in question.values:
            placed = _place(segment, question, group) is not None and elsewhere - named
            earlier = set().union(*(_texts(each, name) for each in before))
            return bool(placed) or (bool(earlier - named) and (adds or first.asks))
        current = to_text(question.values[name]).casefold()
        if current not in named and len(group.matches) > 1:
            later = {to_text(each.values.get(name)).casefold() for each in question.later}
            return adds or bool(before) or current in elsewhere or named <= later
    return False


def _suits_best(segment: Segment, question: OpenQuestion, group: _Group) -> bool:
    within = [(group.clauses[0].start, group.clauses[-1].end)]
    others = (each for each in segment.questions if each is not question)
    return all(len(segment.matches(each, within)) < len(group.matches) for each in others)


def _repeats(segment: Segment, question: OpenQuestion, group: _Group) -> list[Repeat]:
    """One for each item of the group's list. None if its values are in doubt."""
    lists = {name: match for name, match in group.matches.items() if not match.single}
    if len(lists) > 1 or any(
        match.choices or match.alternatives or len(match.values) > MOST_VALUES
        for match in lists.values()
    ):
        return []
    values = {name: match.values[0] for name, match in group.matches.items()}
    items: list[dict[str, Any]] = [{n: value} for n, m in lists.items() for value in m.values]
    words, place = segment.words(group.clauses), _place(segment, question, group)
    return [Repeat(question.asker, words, values | item, place) for item in items or [{}]]


def _place(segment: Segment, question: OpenQuestion, group: _Group) -> int | None:
    named = segment.named(question.parts, group.clauses)
    return named[0].place if len(named) == 1 else None


def _identifiers(question: OpenQuestion) -> set[str]:
    return {each.name for each in question.fields if each.pattern}


def _texts(group: _Group, name: str) -> set[str]:
    match = group.matches.get(name)
    return {to_text(value).casefold() for value in match.values} if match else set()
