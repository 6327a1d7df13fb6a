"""The one fan-out: groups, maps, plans and a model's batch of tool calls all run through it."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from typing import Generic, TypeVar

from fanfold.engine.errors import RunAborted, Suspended
from fanfold.engine.outcomes import Failure, Outcome, StepFailed, Success, owning_cancellation

T = TypeVar("T")
Item = TypeVar("Item")

NOT_STARTED = Failure("", "not_started", "NotStarted", "not started, as another branch failed", 0)


async def fan_out(
    items: Sequence[Item],
    work: Callable[[Item], Awaitable[T]],
    *,
    limit: int | None = None,
    needs: Mapping[int, Collection[int]] | None = None,
    stop_on_failure: bool = False,
) -> list[Outcome[T]]:
    """Do `work` on every item, at most `limit` at once, and give the outcomes in that order.

    `needs` maps an item's index to the indexes that must end before it starts, and must have no
    cycle. With `stop_on_failure`, branches under way finish, and the rest are `NOT_STARTED`.
    There are never more tasks than branches under way, and none outlives this call. Only
    cancellation and `RunAborted` escape, and either cancels every branch. `Suspended` is raised
    only once all that does not wait has ended.
    """
    return await _FanOut(items, work, limit or len(items), needs or {}, stop_on_failure).run()


class _FanOut(Generic[Item, T]):
    def __init__(
        self,
        items: Sequence[Item],
        work: Callable[[Item], Awaitable[T]],
        limit: int,
        needs: Mapping[int, Collection[int]],
        stop_on_failure: bool,
    ) -> None:
        self._items = items
        self._work = work
        self._spare_workers = limit
        self._stop_on_failure = stop_on_failure
        self._stopped = False
        self._outcomes: list[Outcome[T]] = [NOT_STARTED] * len(items)
        self._unmet = {index: set(needed) for index, needed in needs.items() if needed}
        self._needed_by: defaultdict[int, list[int]] = defaultdict(list)
        for index, needed in sorted(self._unmet.items()):
            for other in needed:
                self._needed_by[other].append(index)
        self._ready = deque(index for index in range(len(items)) if index not in self._unmet)
        self._group = asyncio.TaskGroup()
        self._pauses: list[Suspended] = []

    async def run(self) -> list[Outcome[T]]:
        try:
            async with self._group:
                self._hire(len(self._ready))
        except ExceptionGroup as aborted:
            raise aborted.exceptions[0] from aborted.exceptions[0].__cause__
        if self._pauses:
            pause = min(self._pauses, key=lambda each: (not each.stops_queue, each.due))
            pause.outcomes = self._outcomes
            raise pause
        return self._outcomes

    def _hire(self, wanted: int) -> None:
        for _ in range(min(wanted, self._spare_workers)):
            self._spare_workers -= 1
            self._group.create_task(self._worker())

    async def _worker(self) -> None:
        task = asyncio.current_task()
        assert task is not None
        while self._ready and not self._stopped:
            index = self._ready.popleft()
            try:
                outcome = self._outcomes[index] = await self._settle(self._items[index])
            except Suspended as waiting:
                self._pauses.append(waiting.with_traceback(None))
                self._stopped |= waiting.stops_queue
                continue
            if task.cancelling():  # the work swallowed its cancellation
                raise asyncio.CancelledError
            self._stopped |= self._stop_on_failure and isinstance(outcome, Failure)
            if index in self._needed_by:
                self._hire(self._unblock(index) - 1)
        self._spare_workers += 1

    async def _settle(self, item: Item) -> Outcome[T]:
        try:
            return Success(await owning_cancellation(self._work(item)))
        except RunAborted:
            raise
        except StepFailed as exc:
            return exc.failure
        except Exception as exc:
            return Failure.of("", exc)

    def _unblock(self, ended: int) -> int:
        """Queue the items that waited only for `ended`, and say how many."""
        before = len(self._ready)
        for index in self._needed_by.pop(ended):
            self._unmet[index].discard(ended)
            if not self._unmet[index]:
                self._ready.append(index)
        return len(self._ready) - before
