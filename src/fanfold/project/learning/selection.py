"""The selection of the proposed lines that do no harm."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from fanfold.intents.cases import Case
from fanfold.intents.pieces import plain
from fanfold.project.learning.proposals import Reason
from fanfold.project.learning.trial import LineResult, Results, Trial, TrialScore
from fanfold.project.learning.unmatched import UnmatchedRequests

_RETRIES = 3
_ALIKE = 0.45
_NEAR = 0.85
_TRIMMED = 0.15


@dataclass(frozen=True)
class Selection:
    """The lines to add, in order; why each other is left out; and the scores without and with.

    `reached` are the missed requests that the lines would place, with the intents that they get.
    """

    added: list[Case]
    left_out: Mapping[Case, Reason]
    before: TrialScore
    after: TrialScore
    reached: list[Case]


def select(
    trial: Trial,
    taught: Sequence[Case],
    new: Sequence[Case],
    trusted: Collection[Case],
    unmatched: UnmatchedRequests,
) -> Selection:
    """`trusted` are the lines, old or new, that the team wrote or labelled. It blocks.

    What is left out is tried again beside what was added, until a round adds nothing. A second
    run would begin with that very round, and so seldom adds anything.
    """
    held_out, added = trial.held_out([*taught, *new]), list[Case]()
    first = trial.cross_validate(taught, held_out)
    left_out: dict[Case, Reason] = {}
    while rest := [case for case in new if case not in added]:
        so_far = [*taught, *added]
        doubtful = trial.doubtful(so_far, rest).difference(trusted)
        kept, wide = [case for case in rest if case not in doubtful], set[Case]()
        while kept := _harmless(trial, so_far, kept, first, trusted):
            if not (captured := trial.captured(so_far, kept, unmatched.answered)):
                break
            wide |= _captors(trial, captured, kept)
            kept = [case for case in kept if case not in wide]
        left_out = {
            e: "doubtful" if e in doubtful else "too_wide" if e in wide else "harmful"
            for e in rest
            if e not in kept
        }
        if not kept:
            break
        added += kept
    last = trial.cross_validate([*taught, *added], held_out)
    reached = trial.captured(taught, added, unmatched.missed)
    return Selection(added, left_out, TrialScore.of(first), TrialScore.of(last), reached)


def _harmless(
    trial: Trial,
    taught: Sequence[Case],
    new: list[Case],
    first: Results,
    trusted: Collection[Case],
) -> list[Case]:
    """All of `new`; or what is left without those nearest to the harm; or, at last, the trusted.

    `first` has the held-out lines' results before any round.
    """
    retry, own = 0, [case for case in taught if case in trusted]
    while new:
        before, after = (trial.cross_validate(e, list(first)) for e in (taught, [*taught, *new]))
        if harmed := _harmed(before, after, own) or _wrongly_sure(first, after):
            retry += 1
            blamed = _nearest_rivals(trial, harmed, new, _NEAR**retry)
            new = [e for e in new if e not in blamed and (retry <= _RETRIES or e in trusted)]
        elif (fewer := _leaving_it_sure(trial, taught, new, trusted)) != new:
            new = fewer
        else:
            break
    return new


def _wrongly_sure(before: Results, after: Results) -> list[Case]:
    """The lines that are settled wrongly, if that has become likelier."""
    if not TrialScore.of(after).is_less_reliable(TrialScore.of(before)):
        return []
    wrong = [case for case, result in after.items() if result.sure and not result.right]
    return [case for case in wrong if after[case] != before[case]] or wrong


def _captors(trial: Trial, captured: Sequence[Case], new: Sequence[Case]) -> set[Case]:
    """For each captured text, the nearest of the new lines that have an intent which it gained."""
    near, far = (trial.embed([plain(case.text) for case in each]) for each in (captured, new))
    blamed = set[Case]()
    for case, likeness in zip(captured, near @ far.T, strict=True):
        ranks = [
            (not set(each.intents).isdisjoint(case.intents), alike)
            for each, alike in zip(new, likeness, strict=True)
        ]
        blamed.add(new[ranks.index(max(ranks))])
    return blamed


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

    def changed(
        cases: Iterable[Case], good: Callable[[LineResult], bool]
    ) -> tuple[list[Case], int]:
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
