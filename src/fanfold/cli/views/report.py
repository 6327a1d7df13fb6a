"""A report on traffic, as `fanfold report` prints it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta

from rich.text import Text

from fanfold.cli.output import counted, dollars
from fanfold.cli.views.drawing import Screen, duration, fitted, line, look
from fanfold.project.report import Report

_MISSES_SHOWN = 15
_BAR = 16
_WIDEST_NAME = 32


def print_report(report: Report) -> None:
    parts = (_totals(report), _intents(report), _series(report), _failures(report), _misses(report))
    blocks = [Text("\n").join(rows) for part in parts if (rows := list(part))]
    Screen().print(Text("\n\n").join(blocks), soft_wrap=True)


def _totals(report: Report) -> Iterator[Text]:
    turns, conversations = (
        counted(report.turns, "turn"),
        counted(report.conversations, "conversation"),
    )
    yield Text(f"{turns} in {conversations}", "bold")
    if total := sum(report.requests.values()):
        yield Text(
            f"  requests     {total:,}, {report.requests.get('answered', 0) / total:.0%} answered"
        )
    yield Text(f"  escalations  {report.escalations:,}")
    latency = report.latency_ms
    yield Text(f"  latency      median {_time(latency.p50)}, 95% within {_time(latency.p95)}")
    unknown = "unknown, as a model has no price; give it one under [models.NAME]"
    yield Text(f"  cost         {dollars(report.cost_usd) or unknown}")


def _intents(report: Report) -> Iterator[Text]:
    rest = Counter(report.requests)
    for counts in report.intents.values():
        rest -= Counter(counts)
    named = [*report.intents.items(), *([("(no intent)", rest)] if rest else [])]
    if named:
        heads = ["Intent", "requests", *report.requests]
        yield from _table(heads, [_fates(name, counts, report) for name, counts in named])


def _fates(name: str, counts: Mapping[str, int], report: Report) -> list[Text]:
    cells = (
        Text(f"{counts[status]:,}", look(status)[1]) if counts.get(status) else Text("-", "dim")
        for status in report.requests
    )
    return [line(name), Text(f"{sum(counts.values()):,}"), *cells]


def _series(report: Report) -> Iterator[Text]:
    """Periods with no turns are left out."""
    first, most = report.series[0], max(period.turns for period in report.series)
    width = datetime.fromisoformat(first.end) - datetime.fromisoformat(first.start)
    shape = "%Y-%m-%d %H:%M" if width < timedelta(days=1) else "%Y-%m-%d"
    periods = [period for period in report.series if period.turns]
    rows = [
        (
            f"{datetime.fromisoformat(period.start):{shape}}",
            f"{period.turns:,}",
            f"{period.escalations:,}",
            _time(period.latency_ms.p50),
            _time(period.latency_ms.p95),
            dollars(period.cost_usd) or "unknown",
        )
        for period in periods
    ]
    heads = ["From (UTC)", "turns", "escalated", "median", "95%", "cost"]
    head, *lines = _table(heads, [list(map(Text, row)) for row in rows])
    yield head
    for period, row in zip(periods, lines, strict=True):
        yield Text.assemble(row, "  ", ("█" * max(round(_BAR * period.turns / most), 1), "cyan"))


def _failures(report: Report) -> Iterator[Text]:
    if report.tool_failures:
        yield Text("Failed tool calls", "bold")
    for tool, count in report.tool_failures.items():
        yield Text.assemble(f"{count:>7,}  ", line(tool))


def _misses(report: Report) -> Iterator[Text]:
    if not report.misses:
        return
    yield Text("Missed most often", "bold")
    for miss in report.misses[:_MISSES_SHOWN]:
        yield Text.assemble(f"{miss.count:>7,}  ", line(miss.text))
    more = "--json has more. " if len(report.misses) > _MISSES_SHOWN else ""
    yield Text(f"  {more}Label them under Review in the console of `fanfold serve`.", "dim")


def _table(heads: Sequence[str], rows: Sequence[Sequence[Text]]) -> Iterator[Text]:
    """The first column is set to the left, and the others to the right."""
    every = [[Text(head, "bold") for head in heads], *rows]
    widths = [max(cell.cell_len for cell in column) for column in zip(*every, strict=True)]
    for name, *cells in every:
        for cell, width in zip(cells, widths[1:], strict=True):
            cell.align("right", width)
        yield Text("  ").join([fitted(name, min(widths[0], _WIDEST_NAME)), *cells])


def _time(ms: float | None) -> str:
    return "-" if ms is None else duration(ms)
