"""Choosing the proposed lines that do no harm."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from fanfold.intents.cases import Case
from fanfold.intents.pieces import plain
from fanfold.project.learning.proposals import Reason
from fanfold.project.learning.trial import Result, Results, Score, Trial

_RETRIES = 3
_ALIKE = 0.45
_NEAR = 0.85
_TRIMMED = 0.15


@dataclass(frozen=True)
class Selection:
    """The lines to add, in order; why each other is left out; and the scores without and with."""

    added: list[Case]
    left_out: Mapping[Case, Reason]
    before: Score
    after: Score


def select(
    trial: Trial, taught: Sequence[Case], new: Sequence[Case], trusted: Collection[Case]
) -> Selection:
    """`trusted` are the lines, old or new, that the team wrote or labelled. It blocks.

    What is left out is tried again beside what was added, until a round adds nothing. A second
    run would begin with that very round, and so adds nothing either.
    """
    held_out, added = trial.held_out([*taught, *new]), list[Case]()
    left_out: dict[Case, Reason] = {}
    while rest := [case for case in new if case not in added]:
        so_far = [*taught, *added]
        doubtful = trial.doubtful(so_far, rest).difference(trusted)
        tried = [case for case in rest if case not in doubtful]
        kept = _harmless(trial, so_far, tried, held_out, trusted)
        left_out = {e: "doubtful" if e in doubtful else "harmful" for e in rest if e not in kept}
        if not kept:
            break
        added += kept
    scores = (trial.cross_validate(each, held_out) for each in (taught, [*taught, *added]))
    return Selection(added, left_out, *map(Score.of, scores))


def _harmless(
    trial: Trial,
    taught: Sequence[Case],
    new: list[Case],
    held_out: Sequence[Case],
    trusted: Collection[Case],
) -> list[Case]:
    """All of `new`; or what is left without those nearest to the harm; or, at last, the trusted."""
    retry = 0
    while new:
        before, after = (trial.cross_validate(e, held_out) for e in (taught, [*taught, *new]))
        if harmed := _harmed(before, after, [case for case in taught if case in trusted]):
            retry += 1
            blamed = _nearest_rivals(trial, harmed, new, _NEAR**retry)
            new = [e for e in new if e not in blamed and (retry <= _RETRIES or e in trusted)]
        elif (fewer := _leaving_it_sure(trial, taught, new, trusted)) != new:
            new = fewer
        else:
            break
    return new


def _leaving_it_sure(
    trial: Trial, taught: Sequence[Case], new: list[Case], trusted: Collection[Case]
) -> list[Case]:
    """`new`, less as many of the worst supported as would make a detector never sure.

    A cascade's model gets only the hard messages, and too many of those would do that.
    """
    sure = trial.can_be_sure(taught)
    while new and sure and not sure <= trial.can_be_sure([*taught, *new]):
        given = trial.support([*taught, *new])
        ranked = sorted(new, key=lambda e: (e in trusted, given[e].lead if e in given else 1))
        worst = set(ranked[: math.ceil(_TRIMMED * len(new))])
        new = [case for case in new if case not in worst]
    return new


def _harmed(before: Results, after: Results, trusted: Sequence[Case]) -> list[Case]:
    """The lines that went wrong, if they outnumber those that came right; or the trusted ones that
    went wrong, or became sure and wrong, if they do so by more than chance.
    """

    def changed(cases: Iterable[Case], good: Callable[[Result], bool]) -> tuple[list[Case], int]:
        moved = [case for case in cases if good(before[case]) != good(after[case])]
        lost = [case for case in moved if good(before[case])]
        return lost, len(moved) - len(lost)

    own = [case for case in dict.fromkeys(trusted) if case in before]
    for good in (lambda e: e.right, lambda e: e.right or not e.sure):
        lost, gained = changed(own, good)
        if len(lost) - gained > math.sqrt(len(lost) + gained):  # a sign test's standard error
            return lost
    lost, gained = changed(before, lambda each: each.right)
    return lost if len(lost) > gained else []


def _nearest_rivals(
    trial: Trial, harmed: Sequence[Case], new: Sequence[Case], share: float
) -> set[Case]:
    """The new lines that are like a harmed one and have other intents: the nearest to each, and
    those with that `share` of its likeness. If none is like any, all are suspect.
    """
    near, far = (trial.embed([plain(case.text) for case in each]) for each in (harmed, new))
    blamed = set[Case]()
    for case, likeness in zip(harmed, near @ far.T, strict=True):
        rivals = [at for at, each in enumerate(new) if set(each.intents) != set(case.intents)]
        least = share * max([_ALIKE, *likeness[rivals]])
        blamed.update(new[at] for at in rivals if likeness[at] >= least)
    return blamed or set(new)
