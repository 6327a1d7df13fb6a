"""The printed result of `fanfold learn`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich.text import Text

from fanfold.cli.output import counted, one_line
from fanfold.cli.views.drawing import Screen
from fanfold.project.learning.learner import Learned, Removal
from fanfold.project.learning.proposals import MOST_LINES, Proposal, Reason

if TYPE_CHECKING:
    from fanfold.project.learning.trial import TrialScore

_ADDED_SHOWN, _LEFT_OUT_SHOWN = 40, 5
_REASONS: dict[Reason, str] = {
    "needs_label": "only anonymous visitors said so; label them under Review in the console",
    "unknown_intent": "the project has no such intent",
    "disputed": "conversations disagree on them; a label settles it",
    "contradicts_line": "a line gives these words other intents; correct it if it is wrong",
    "doubtful": "the other lines speak against them; a label settles it",
    "harmful": "held-out lines score worse with them",
    "too_wide": "they would take over requests that help articles answered",
}
_REMOVALS: dict[Removal, str] = {
    "erased": "their conversations were erased",
    "withdrawn": "they were taken back, labelled otherwise or marked unhelpful",
    "sensitive": "they hold a value that has become sensitive",
}


def print_learned(learned: Learned) -> None:
    parts = (
        _added(learned),
        _reached(learned),
        _left_out(learned),
        _removed(learned),
        _scores(learned),
        _end(learned),
    )
    blocks = [Text("\n").join(rows) for part in parts if (rows := list(part))]
    Screen().print(Text("\n\n").join(blocks), soft_wrap=True)


def _added(learned: Learned) -> Iterator[Text]:
    if learned.added:
        yield Text(counted(len(learned.added), "new line"), "bold")
        yield from _rows(learned.added, _ADDED_SHOWN)


def _reached(learned: Learned) -> Iterator[Text]:
    if not (reached := learned.reached):
        return
    yield Text.assemble(
        (f"{counted(len(reached), 'missed request')} would be placed too", "bold"),
        ": label any that is wrong under Review, and run this again",
    )
    names = [one_line(", ".join(each.intents)) for each in reached[:_ADDED_SHOWN]]
    width = max(map(len, names))
    for name, each in zip(names, reached, strict=False):
        yield Text(f"  {name:<{width}}  {one_line(each.text)}")
    if len(reached) > _ADDED_SHOWN:
        yield Text(f"  and {len(reached) - _ADDED_SHOWN:,} more, which --json lists", "dim")


def _left_out(learned: Learned) -> Iterator[Text]:
    for reason, why in _REASONS.items():
        if own := [each for each in learned.left_out if each.reason == reason]:
            yield Text.assemble((f"{len(own):,} left out", "bold"), f": {why}")
            yield from _rows(own, _LEFT_OUT_SHOWN)
    if learned.no_room:
        yield Text(
            f"{learned.no_room:,} not tried: the file is to hold {MOST_LINES:,} lines at most"
        )


def _rows(proposals: Sequence[Proposal], most: int) -> Iterator[Text]:
    shown = proposals[:most]
    names = [one_line(", ".join(each.lesson.intents)) or "(no intent)" for each in shown]
    width = max(map(len, names))
    for name, each in zip(names, shown, strict=True):
        said = (f"{each.lesson.source:<10}", "dim")
        times = (f"  ({each.count:,} times)" if each.count > 1 else "", "dim")
        yield Text.assemble(f"  {name:<{width}}  ", said, f"  {one_line(each.lesson.text)}", times)
    if len(proposals) > most:
        yield Text(f"  and {len(proposals) - most:,} more, which --json lists", "dim")


def _removed(learned: Learned) -> Iterator[Text]:
    verb = "removed" if learned.written else "to remove"
    for why, count in Counter(learned.removed.values()).items():
        yield Text.assemble((f"{counted(count, 'line')} {verb}", "bold"), f": {_REMOVALS[why]}")
    if learned.elsewhere:
        lines = counted(learned.elsewhere, "line")
        yield Text(f"{lines} kept unchecked: they were learned from another store or project")


def _scores(learned: Learned) -> Iterator[Text]:
    if learned.before is None or learned.after is None or not learned.before.lines:
        return
    head = f"On {counted(learned.before.lines, 'held-out line')}"
    yield Text(f"{head:<26}{'before':>7}{'after':>8}", "bold")
    columns = _shares(learned.before), _shares(learned.after)
    names = "exact set of intents", "sure of", "of those, right"
    for name, before, after in zip(names, *columns, strict=True):
        yield Text(f"  {name:<24}{before:>7}{after:>8}")
    (was_sure, was_wrong), (sure, wrong) = learned.before.sure_counts, learned.after.sure_counts
    if was_sure and wrong * was_sure > was_wrong * sure:
        yield Text(
            f"It is sure and wrong on {wrong} of {sure} lines, and was on {was_wrong} of "
            f"{was_sure}. On so few, that is within chance."
        )


def _shares(score: "TrialScore") -> list[str]:
    shares = score.accuracy, score.settled, score.settled_accuracy
    return ["-" if share is None else f"{share:.1%}" for share in shares]


def _end(learned: Learned) -> Iterator[Text]:
    if learned.written:
        yield Text("Wrote examples.jsonl. Read the new lines before you share it.")
    elif learned.added or learned.removed:
        yield Text("Nothing was written. Add --write to change examples.jsonl.")
    elif learned.left_out:
        yield Text("There is nothing to write.")
    else:
        yield Text(
            "Nothing new to learn. Lines come from what a model routed, a customer picked or "
            "corrected, or an operator labelled."
        )
