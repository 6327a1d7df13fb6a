"""Proposed example lines, made from lessons: one for each wording that is new."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, get_args

from fanfold.conversation.language import Language
from fanfold.conversation.language.text import Text
from fanfold.intents.labelled import has_words, wording_of
from fanfold.intents.windows import LONG
from fanfold.project.learning.examples_file import ExampleLine
from fanfold.project.learning.lessons import Lesson, Source

MOST_LINES = 5000
_AGREEMENT = 2 / 3

Reason: TypeAlias = Literal[
    "needs_label",
    "unknown_intent",
    "disputed",
    "contradicts_line",
    "doubtful",
    "harmful",
    "too_wide",
]


@dataclass(frozen=True)
class Proposal:
    """A masked lesson that `count` conversations give. It has a `reason` if it is left out."""

    lesson: Lesson
    count: int
    reason: Reason | None = None


async def propose(
    lessons: Sequence[Lesson],
    lines: Sequence[ExampleLine],
    intents: Collection[str],
    language: Language,
    mask: Callable[[Lesson], Awaitable[str | None]],
) -> tuple[list[Proposal], int]:
    """Labels first, then the commonest; and the number of wordings that there is no room for."""
    written = {line.ref for line in lines}
    known: defaultdict[str, set[str]] = defaultdict(set)
    for line in lines:
        known[wording_of(line.case.text)].update(line.case.intents)
    fresh = [each for each in _by_wording(lessons) if not any(e.ref in written for e in each)]
    ranked = sorted(
        (_elect(each, intents) for each in fresh),
        key=lambda each: (each.lesson.source != "label", -each.count),
    )
    proposals, room = list[Proposal](), MOST_LINES - len(lines)
    ranked = [e for e in ranked if known.get(wording_of(e.lesson.text)) != set(e.lesson.intents)]
    for at, proposal in enumerate(ranked):
        if room <= 0:
            return proposals, len(ranked) - at
        lesson = replace(proposal.lesson, text=await mask(proposal.lesson) or "")
        wording, reason = wording_of(lesson.text), proposal.reason
        if not _stands_alone(lesson, language) or known.get(wording) == set(lesson.intents):
            continue
        if reason is None and wording in known:
            reason = "contradicts_line"
        if reason is None:
            known[wording], room = set(lesson.intents), room - 1
        proposals.append(Proposal(lesson, proposal.count, reason))
    return proposals, 0


def _by_wording(lessons: Sequence[Lesson]) -> Iterator[list[Lesson]]:
    groups: defaultdict[str, list[Lesson]] = defaultdict(list)
    for lesson in lessons:
        groups[wording_of(lesson.text)].append(lesson)
    return iter(groups.values())


def _elect(lessons: Sequence[Lesson], intents: Collection[str]) -> Proposal:
    """The lesson that speaks for those of one wording. A conversation has one vote."""
    voting = [each for each in lessons if not each.needs_label] or lessons
    votes = Counter(own for _, own in dict.fromkeys((e.conversation, e.intents) for e in voting))
    [(commonest, count)] = votes.most_common(1)
    backed = (each for each in voting if each.intents == commonest or each.source == "label")
    lesson = min(backed, key=lambda each: get_args(Source).index(each.source))
    if not all(name in intents for name in lesson.intents):
        return Proposal(lesson, count, "unknown_intent")
    if lesson.needs_label:
        return Proposal(lesson, count, "needs_label")
    agreed = lesson.source == "label" or count >= _AGREEMENT * votes.total()
    return Proposal(lesson, count, None if agreed else "disputed")


def _stands_alone(lesson: Lesson, language: Language) -> bool:
    """Whether its words ask for something by themselves, as "yes" and "and 1039?" do not."""
    if not has_words(wording := wording_of(lesson.text)) or len(lesson.text) > LONG:
        return False
    text = Text(wording, language)
    words = text.words_in(text.whole, [each.span for each in text.clauses if each.opener])
    return lesson.source == "label" or bool(language.content(words) - language.light_words)
