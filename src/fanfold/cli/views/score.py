"""A detector's score, as `fanfold eval` prints it."""

from collections.abc import Iterable, Iterator

from rich.text import Text

from fanfold.cli.output import counted
from fanfold.cli.views.drawing import Screen, line
from fanfold.intents.scoring import TRUSTED_ACCURACY, Confusion, Score

_CONFUSIONS_SHOWN = 8
_MISSES_SHOWN = 15


def print_score(score: Score) -> None:
    parts = (_accuracy(score), _confusions(score), _misses(score), _sweep(score), _advice(score))
    blocks = [Text("\n").join(rows) for part in parts if (rows := list(part))]
    Screen().print(Text("\n\n").join(blocks))


def _accuracy(score: Score) -> Iterator[Text]:
    yield Text(counted(score.cases, "case"), "bold")
    yield Text(f"  exact set of intents  {_share(score.exact_set_accuracy)}")
    yield Text(f"  micro F1              {_share(score.micro_f1)}")
    right = score.settled_accuracy
    of_those = "" if right is None else f", and {right:.1%} of those right"
    yield Text(f"  sure of               {_share(score.settled)}{of_those}")


def _confusions(score: Score) -> Iterator[Text]:
    if score.confusions:
        yield Text("Most confused", "bold")
    for each in score.confusions[:_CONFUSIONS_SHOWN]:
        yield Text.assemble(f"{each.count:>6}  ", line(_confusion(each)))


def _confusion(each: Confusion) -> str:
    if each.expected is None:
        return f"{each.found} was found, but not asked for"
    return f"{each.expected} was " + (f"taken for {each.found}" if each.found else "missed")


def _misses(score: Score) -> Iterator[Text]:
    if score.misses:
        yield Text("Missed messages", "bold")
    for miss in score.misses[:_MISSES_SHOWN]:
        yield Text.assemble((f"  line {miss.line}: ", "dim"), line(f"{miss.text:.300}"))
        told = f"expected {_names(miss.expected)}; found {_names(miss.found)}"
        yield Text.assemble("    ", line(told, "yellow"))
    if (more := len(score.misses) - _MISSES_SHOWN) > 0:
        yield Text(f"  and {more:,} more; --json has them all", "dim")


def _sweep(score: Score) -> Iterator[Text]:
    yield Text("Threshold  exact set  micro F1  cleared  of those right", "bold")
    for row in score.sweep:
        cells = (
            f"{row.threshold:9.2f}",
            _share(row.exact_set_accuracy).rjust(9),
            _share(row.micro_f1).rjust(8),
            _share(row.cleared).rjust(7),
            _share(row.cleared_accuracy).rjust(14),
        )
        best = row.threshold == score.recommended.confidence_threshold
        yield Text("  ".join(cells), "green" if best else "")


def _advice(score: Score) -> Iterator[Text]:
    best = score.recommended
    yield Text("Recommended for fanfold.toml", "bold")
    yield Text(f"  [multi_intent]\n  confidence_threshold = {best.confidence_threshold}")
    if (short := best.short_circuit_threshold) is None:
        yield Text(f"  # No threshold clears cases that are {TRUSTED_ACCURACY:.0%} right.")
    else:
        yield Text(f"  [pipeline.short_circuit]\n  confidence_threshold = {short}")


def _share(share: float | None) -> str:
    return "-" if share is None else f"{share:6.1%}"


def _names(names: Iterable[str]) -> str:
    return " + ".join(names) or "nothing"
