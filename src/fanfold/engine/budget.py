"""A limit on what a run's model calls may cost, kept by reserving an estimate before each."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from fanfold.engine.errors import Suspended
from fanfold.engine.usage import Usage

_OVERRUN = 1.1
_Waiting: TypeAlias = Callable[[], AbstractContextManager[None]]


class OverBudget(Suspended):
    """The budget is spent. No more calls may start. Those under way finish."""

    stops_queue = True


class Estimate(NamedTuple):
    """The cost of one call, in dollars: the `least` that it can be, and the `most`."""

    least: float
    most: float


@dataclass(slots=True)
class CallKind:
    """A class of similar calls. `dearest` is None until one of them has been paid for."""

    dearest: float | None = None
    first: asyncio.Lock = field(default_factory=asyncio.Lock)

    def paid(self, dollars: float | None) -> None:
        self.dearest = max(self.dearest or 0, dollars or 0)


class Budget:
    """`usage` is the run's, earlier executions included. `refused_at` names the first step that
    was not given its call.
    """

    def __init__(self, limit: float, usage: Usage) -> None:
        self.limit = limit
        self.refused_at: str | None = None
        self._usage = usage
        self._reserved = Estimate(0, 0)
        self._under_way = 0
        self._kinds: dict[Hashable, CallKind] = defaultdict(CallKind)
        self._line = asyncio.Lock()
        self._released = asyncio.Event()

    @asynccontextmanager
    async def reserve(
        self, step: str, key: Hashable, estimate: Estimate, waiting: _Waiting
    ) -> AsyncIterator[CallKind]:
        """Wait until the call fits; charge it inside. Raises `OverBudget` if it never will.

        The first call with a `key` goes alone, since only its bill shows what the others cost.
        """
        kind = self._kinds[key]
        with waiting():
            await kind.first.acquire()
        if not (is_first := kind.dearest is None):
            kind.first.release()
        try:
            with waiting():
                held = await self._admit(step, kind, estimate)
            try:
                yield kind
            finally:
                self._add(held, -1)
                self._released.set()
        finally:
            if is_first:
                kind.first.release()

    def _add(self, cost: Estimate, calls: int) -> None:
        self._under_way += calls
        sums = (held + calls * each for held, each in zip(self._reserved, cost, strict=True))
        self._reserved = Estimate(*sums) if self._under_way else Estimate(0, 0)

    async def _admit(self, step: str, kind: CallKind, estimate: Estimate) -> Estimate:
        """Decide whether a call may start.

        Calls go side by side while they are likely to stay within the limit, and at their worst
        within a tenth over it. After that they go one at a time.
        """
        ceiling = self.limit * _OVERRUN
        async with self._line:
            while (spent := self._usage.cost_usd) is not None and spent < self.limit:
                cost = Estimate(*(max(kind.dearest or 0, each) for each in estimate))
                held = self._reserved
                if self._under_way:
                    fits = (
                        spent + held.least < self.limit and spent + held.most + cost.most <= ceiling
                    )
                elif not (fits := spent + cost.least <= ceiling):
                    break
                if fits:
                    self._add(cost, 1)
                    return cost
                self._released.clear()
                await self._released.wait()
        self.refused_at = self.refused_at or step
        raise OverBudget
