"""A timeline as rows: a tree of names, a bar on a shared axis, a duration and remarks."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from rich.text import Text

from fanfold.cli.output import counted
from fanfold.cli.views.drawing import Screen, bar, duration, fitted, line, look
from fanfold.engine.timeline import Span, Timeline

_WIDE = 12
_FAILURES_SHOWN = 5
_SLOWEST_SHOWN = 3
_LONGEST_ERROR = 400
_STATUS_WORDS = {"timeout": "timed out", "in_doubt": "in doubt", "escalating": "escalated"}


@dataclass(frozen=True, slots=True)
class _Row:
    """`stem` draws the tree before the name, and `under` carries it on past the row's `errors`."""

    stem: str
    under: str
    name: str
    status: str
    times: Sequence[tuple[float, float]]
    took: str
    is_group: bool
    remarks: Sequence[str]
    errors: Sequence[str] = ()


def waterfall(timeline: Timeline, screen: Screen, *, everything: bool) -> Iterator[Text]:
    rows = list(_Tree(timeline.now_ms, everything).rows(timeline.root, None))
    if not rows:
        return
    width = screen.width
    names = min(max(len(row.stem) + line(row.name).cell_len for row in rows), width * 2 // 5)
    spare = width - names - 13
    wanted = max(line(", ".join(row.remarks)).cell_len for row in rows)
    remarks = min(wanted + 2, spare // 2) if wanted and spare >= 40 else 0
    cells = max(min(spare - remarks, 60), 4)
    axis = "0".ljust(cells - len(end := duration(timeline.now_ms))) + end
    yield Text(" " * (names + 3) + axis if len(axis) == cells else "", "dim")
    for row in rows:
        mark, colour = look(row.status)
        drawn = bar(row.times, timeline.now_ms, cells, "─" if row.is_group else "█")
        label = fitted(Text.assemble((row.stem, "dim"), line(row.name)), names)
        text = Text.assemble((f"{mark} ", colour), label, (f" {drawn} ", colour), f"{row.took:>8}")
        below = [line(error, "red") for error in row.errors]
        if (remark := line(", ".join(row.remarks), "dim")).cell_len > width - text.cell_len - 2:
            below.insert(0, remark)
        elif remark:
            text.append("  ").append(remark)
        yield text
        for each in filter(None, below):
            for part in each.wrap(screen, max(width - len(row.under) - 4, 10)):
                part.rstrip()
                yield Text.assemble((f"  {row.under}  ", "dim"), part)


@dataclass(frozen=True, slots=True)
class _Tree:
    now_ms: float
    everything: bool

    def rows(self, parent: Span, indent: str | None) -> Iterator[_Row]:
        shown, rest = self._chosen(parent)
        for place, span in enumerate(shown, 1):
            stem, under = _branch(indent, last=place == len(shown) and not rest)
            name = span.name
            # A map's item, or any group of one, would only repeat the row below it.
            while span.kind == "group" and span.width is None and len(span.children) == 1:
                span = span.children[0]
                name = name if name == span.name else f"{name} {span.name}"
            if span.kind == "memory" and span.status == "ok":
                continue
            yield self._row(span, name, stem, under)
            yield from self.rows(span, under)
        if rest:
            yield self._summary(rest, *_branch(indent, last=True))

    def _chosen(self, parent: Span) -> tuple[list[Span], list[Span]]:
        """Of a wide fan-out, the first failures and the slowest get rows of their own."""
        spans = parent.children
        if self.everything or parent.width is None or len(spans) <= _WIDE:
            return spans, []
        failed = [span for span in spans if span.outcome != "ok"][:_FAILURES_SHOWN]
        slowest = sorted(spans, key=lambda span: -span.duration_ms(self.now_ms))[:_SLOWEST_SHOWN]
        paths = {span.path for span in (*failed, *slowest)}
        return [s for s in spans if s.path in paths], [s for s in spans if s.path not in paths]

    def _row(self, span: Span, name: str, stem: str, under: str) -> _Row:
        return _Row(
            stem,
            under + ("│" if span.children else ""),
            name,
            span.outcome,
            span.times(self.now_ms),
            duration(span.duration_ms(self.now_ms)),
            span.kind == "group",
            list(_remarks(span)),
            [error[:_LONGEST_ERROR] for error in _errors(span)],
        )

    def _summary(self, spans: list[Span], stem: str, under: str) -> _Row:
        counts = Counter(span.outcome for span in spans)
        remarks = [f"{count:,} {_STATUS_WORDS.get(name, name)}" for name, count in counts.items()]
        remarks.append(f"median {duration(median(s.duration_ms(self.now_ms) for s in spans))}")
        if retries := sum(len(each.retries) for span in spans for each in span.walk()):
            remarks.append(f"{retries:,} retried")
        status = next((name for name in counts if name != "ok"), "ok")
        times = [each for span in spans for each in span.times(self.now_ms)]
        return _Row(stem, under, f"{len(spans):,} more", status, times, "", False, remarks)


def _branch(indent: str | None, *, last: bool) -> tuple[str, str]:
    if indent is None:
        return "", ""
    return (f"{indent}└ ", f"{indent}  ") if last else (f"{indent}├ ", f"{indent}│ ")


def _remarks(span: Span) -> Iterator[str]:
    details, status = span.details, span.outcome
    if span.kind == "group":
        if span.width is not None:
            yield f"{span.width:,} wide"
        if tokens := sum(each.tokens for each in span.walk()):
            yield counted(tokens, "token")
        return
    if span.kind == "ask" and status in ("ok", "waiting"):
        yield "answered" if status == "ok" else "waits for an answer"
        return
    if status not in ("ok", "failed"):
        yield _STATUS_WORDS.get(status, status)
    if span.tokens:
        yield counted(span.tokens, "token")
    if isinstance(waited := details.get("waitedMs"), int | float) and waited >= 1:
        yield f"waited {duration(waited)}" + " on a rate limit" * bool(details.get("rateLimited"))
    if len(span.stretches) > 1:
        yield "started again"


def _errors(span: Span) -> Iterator[str]:
    for retry in span.retries:
        yield f"attempt {retry['attempt']} failed, and was tried again: {retry['error']}"
    if fell_back := span.details.get("fellBack"):
        yield f"fell back: {fell_back}"
    if error := span.details.get("error"):
        inner = (each.details.get("error") for each in span.walk() if each is not span)
        if not any(each and each in error for each in inner):
            yield error
