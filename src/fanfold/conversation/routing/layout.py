"""A plan, and the edges between its tasks: none for parallel, a chain, or a graph."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from fanfold.conversation.ledger import DropReason
from fanfold.conversation.routing.strategies import STRATEGIES, fans_out
from fanfold.conversation.state.requests import TrackedRequest
from fanfold.conversation.state.thread import StrategyName
from fanfold.intents.request import Relationship


@dataclass(frozen=True, slots=True)
class PlannedTask:
    """A task of a plan.

    `requests` are indexes of requests, `needs` of earlier tasks, and `follows` that of the task
    before it in its branch.
    """

    requests: tuple[int, ...]
    needs: tuple[int, ...] = ()
    follows: int | None = None


@dataclass(frozen=True, slots=True)
class Dropped:
    """A request that the plan drops. `told` says that the reply names it."""

    index: int
    reason: DropReason
    told: bool = False


@dataclass(frozen=True, slots=True)
class Plan:
    """What is run, queued, asked or dropped.

    Beside ABL's strategies, `strategy` may be `single`, `none`, `guess` (a menu of readings of one
    request) or `model` (the agent decides for the `deferred` requests). `fault` says why a graph
    could not be followed.
    """

    strategy: StrategyName
    reason: str
    relationship: Relationship | None = None
    tier: str | None = None
    tasks: tuple[PlannedTask, ...] = ()
    queued: tuple[int, ...] = ()
    menu: tuple[int, ...] = ()
    deferred: tuple[int, ...] = ()
    dropped: tuple[Dropped, ...] = ()
    fault: str | None = None


def arrange(
    strategy: StrategyName,
    why: str,
    live: Sequence[int],
    requests: Sequence[TrackedRequest],
    relationship: Relationship,
    no_fan_out: str | None,
) -> Plan:
    """Make tasks of the `live` requests, lowering a fan-out that cannot be one to a chain."""
    order = _in_order({i: set(request.needs) for i, request in enumerate(requests)})
    plan = Plan(strategy, why, relationship)
    if order is None:
        order = list(live)
        if strategy == "graph":
            fault = "a request needs itself, is in a cycle, or needs one that does not exist"
            plan = replace(plan, strategy="sequential", reason=fault, fault=fault)
    order = [index for index in order if index in live]
    lowered = no_fan_out or _why_lowered(plan, [requests[index] for index in live])
    if fans_out(plan.strategy) and lowered:
        plan = replace(plan, strategy="sequential", reason=lowered)
    if STRATEGIES[plan.strategy].uses_needs:
        return _graph(plan, order, requests)
    if fans_out(plan.strategy):
        return replace(plan, tasks=_branches(live, requests, {}))
    chain = [PlannedTask((index,), (at - 1,) if at else ()) for at, index in enumerate(order)]
    return replace(plan, tasks=tuple(chain))


def with_split_requests(plan: Plan, requests: Sequence[TrackedRequest]) -> Plan:
    """Put each request that was split from another where that one is.

    A task's specialist then runs once for each distinct set of values.
    """

    def family(indexes: Iterable[int]) -> tuple[int, ...]:
        return tuple(
            other
            for index in indexes
            for other, request in enumerate(requests)
            if other == index
            or (request.split_from == index and request.status is None and request.to)
        )

    tasks: list[PlannedTask] = []
    runs_of: list[range] = []
    for task in plan.tasks:
        runs: dict[str, list[int]] = {}
        for index in family(task.requests):
            request = requests[index]
            detour = request.to is not None and request.to.detour
            key = [
                request.target,
                request.refusal is None,
                *(() if detour else sorted(request.values.items())),
            ]
            runs.setdefault(repr(key), []).append(index)
        needs, first = tuple(run for need in task.needs for run in runs_of[need]), len(tasks)
        for members in runs.values():
            tasks.append(
                PlannedTask(tuple(members), needs, None if len(tasks) == first else len(tasks) - 1)
            )
        runs_of.append(range(first, len(tasks)))
    dropped = tuple(
        replace(each, index=index) for each in plan.dropped for index in family([each.index])
    )
    menu = plan.menu if plan.strategy == "guess" else family(plan.menu)
    return replace(
        plan,
        tasks=tuple(tasks),
        queued=family(plan.queued),
        menu=menu,
        deferred=family(plan.deferred),
        dropped=dropped,
    )


def _why_lowered(plan: Plan, requests: Sequence[TrackedRequest]) -> str | None:
    if any(request.to is not None and not request.to.returns for request in requests):
        return "a permanent handoff cannot be a branch"
    dependent = plan.strategy == "graph" and plan.relationship == "dependent"
    if dependent and not any(request.needs for request in requests):
        return "the requests are dependent, but none says which it needs"
    return None


def _graph(plan: Plan, order: Sequence[int], requests: Sequence[TrackedRequest]) -> Plan:
    """A request that needs a dropped one is dropped with it."""
    kept: list[int] = []
    for index in order:
        if set(requests[index].needs) <= set(kept):
            kept.append(index)
    orphans = [Dropped(index, "need_dropped", told=True) for index in order if index not in kept]
    needs = {index: requests[index].needs for index in kept}
    return replace(plan, tasks=_branches(kept, requests, needs), dropped=tuple(orphans))


def _branches(
    order: Sequence[int], requests: Sequence[TrackedRequest], needs: Mapping[int, Sequence[int]]
) -> tuple[PlannedTask, ...]:
    """Requests share a branch if they have the same target, guard and needs."""
    groups: dict[tuple[str | None, bool, tuple[int, ...]], list[int]] = {}
    places: dict[object, int] = {}
    task_of: dict[int, int] = {}
    for index in order:
        needed = tuple(sorted({task_of[other] for other in needs.get(index, ())}))
        key = (requests[index].target, requests[index].refusal is None, needed)
        groups.setdefault(key, []).append(index)
        task_of[index] = places.setdefault(key, len(places))
    return tuple(PlannedTask(tuple(members), key[2]) for key, members in groups.items())


def _in_order(needs: Mapping[int, set[int]]) -> list[int] | None:
    """The order written, but with each request after those it needs. None if that cannot be."""
    order: dict[int, None] = {}
    while len(order) < len(needs):
        ready = (i for i, needed in needs.items() if i not in order and needed <= order.keys())
        if (index := next(ready, None)) is None:
            return None
        order[index] = None
    return list(order)
