"""A report on a project's traffic: the same data on the command line and over HTTP."""

import asyncio
import math
import time
from array import array
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from fanfold.engine.store import Store
from fanfold.engine.traffic import StoredTurn

MOST_MISSES = 100
_MISS_CHARS = 300
_MOST_PERIODS = 50
_DAY = 86_400
_WEEK = 7 * _DAY
_WIDTHS = (60, 600, 3600, _DAY, _WEEK)
_A_MONDAY = 4 * _DAY
_LONGEST_AXIS = 400 * _DAY


@dataclass(frozen=True)
class Latency:
    """Percentiles of latency. Each is the time of a real turn, and None if there was none."""

    p50: float | None
    p95: float | None


@dataclass(frozen=True)
class Period:
    start: str
    end: str
    turns: int
    escalations: int
    tool_failures: int
    cost_usd: float | None
    latency_ms: Latency


@dataclass(frozen=True)
class Miss:
    text: str
    count: int


@dataclass(frozen=True)
class Report:
    """A report on traffic.

    `requests` counts by status, and `intents` by name and then status. A request that has no intent
    or target is in the first alone. A cost is None if any price in it is unknown.
    """

    turns: int
    conversations: int
    requests: dict[str, int]
    intents: dict[str, dict[str, int]]
    escalations: int
    tool_failures: dict[str, int]
    cost_usd: float | None
    latency_ms: Latency
    misses: list[Miss]
    series: list[Period]


class _Turns:
    """As columns, which take far less memory than rows."""

    def __init__(self) -> None:
        self.at = array("d")
        self.latency_ms = array("d")
        self.escalated = array("b")
        self.cost_usd: list[float | None] = []
        self.conversations: set[str] = set()
        self.failed_tools: list[str | None] = []

    def extend(self, batch: Sequence[StoredTurn]) -> None:
        at, latency_ms, _, cost_usd, escalated, conversations, failed = zip(*batch, strict=True)
        self.at.extend(at)
        self.latency_ms.extend(latency_ms)
        self.escalated.extend(escalated)
        self.cost_usd += cost_usd
        self.conversations.update(conversations)
        self.failed_tools += failed


async def make_report(store: Store, age: float | None = None) -> Report:
    """Report on the last `age` seconds, or on all time."""
    now = time.time()
    since = 0.0 if age is None else now - age
    turns, counts, misses = await asyncio.gather(
        _turns(store, since), store.request_counts(since=since), _misses(store, since)
    )
    statuses, by_intent = Counter[str](), defaultdict[str, Counter[str]](Counter)
    for name, status, count in sorted(counts, key=str):
        statuses[status] += count
        if name is not None:
            by_intent[name][status] += count
    busiest = sorted(by_intent, key=lambda name: -by_intent[name].total())
    start = since if now - since <= _LONGEST_AXIS or not turns.at else turns.at[0]
    return Report(
        turns=len(turns.at),
        conversations=len(turns.conversations),
        requests=dict(statuses.most_common()),
        intents={name: dict(by_intent[name].most_common()) for name in busiest},
        escalations=sum(turns.escalated),
        tool_failures=dict(_by_tool(turns.failed_tools).most_common()),
        cost_usd=_cost(turns.cost_usd),
        latency_ms=_latency(turns.latency_ms),
        misses=misses,
        series=_series(turns, start, max(now, turns.at[-1])) if turns.at else [],
    )


async def _turns(store: Store, since: float) -> _Turns:
    turns = _Turns()
    async for batch in store.turns(since=since):
        turns.extend(batch)
    return turns


def _by_tool(failed: Sequence[str | None]) -> Counter[str]:
    return Counter(" ".join(filter(None, failed)).split())


def _cost(costs: Sequence[float | None]) -> float | None:
    return None if None in costs else round(math.fsum(filter(None, costs)), 12)


def _latency(times: Sequence[float]) -> Latency:
    if not (times := sorted(times)):
        return Latency(None, None)
    return Latency(*(round(times[math.ceil(len(times) * share) - 1], 1) for share in (0.5, 0.95)))


def _series(turns: _Turns, start: float, end: float) -> list[Period]:
    """Periods of one width, with none left out. Days and weeks begin at midnight, UTC."""
    least = (end - start) / _MOST_PERIODS
    width = next((each for each in _WIDTHS if each >= least), math.ceil(least / _WEEK) * _WEEK)
    periods = []
    for at in range(int(start - (start - _A_MONDAY) % min(width, _WEEK)), int(end) + 1, width):
        first, stop = bisect_left(turns.at, at), bisect_left(turns.at, at + width)
        periods.append(
            Period(
                start=_iso(at),
                end=_iso(at + width),
                turns=stop - first,
                escalations=sum(turns.escalated[first:stop]),
                tool_failures=_by_tool(turns.failed_tools[first:stop]).total(),
                cost_usd=_cost(turns.cost_usd[first:stop]),
                latency_ms=_latency(turns.latency_ms[first:stop]),
            )
        )
    return periods


def _iso(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat()


async def _misses(store: Store, since: float) -> list[Miss]:
    """Texts that differ only in case, spaces or their last marks are one, in its latest form."""
    counts, written = Counter[str](), dict[str, str]()
    async for batch in store.requests(since=since, kind="missed"):
        for request in batch:
            text = " ".join(request.text.split())
            text = text if len(text) <= _MISS_CHARS else f"{text[:_MISS_CHARS]}…"
            key = text.casefold().rstrip(".?! ")
            counts[key] += 1
            written.setdefault(key, text)
    return [Miss(written[key], count) for key, count in counts.most_common(MOST_MISSES)]
