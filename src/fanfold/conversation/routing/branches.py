"""Executing a plan as a fan-out."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import replace

from fanfold.conversation import events
from fanfold.conversation.context import AgentContext
from fanfold.conversation.moves import Given
from fanfold.conversation.routing.effects import (
    apply_on_return,
    settle_task,
    take_effect,
    trace_clashes,
)
from fanfold.conversation.routing.merge import say_results
from fanfold.conversation.routing.naming import line_about, name_of
from fanfold.conversation.routing.results import as_data
from fanfold.conversation.routing.returns import write
from fanfold.conversation.routing.strategies import STRATEGIES
from fanfold.conversation.routing.task import TaskOptions, run_task
from fanfold.conversation.routing_state import Executed, TaskResult
from fanfold.conversation.state.outcomes import Failed, Reroute
from fanfold.conversation.state.thread import ActivePlan, Task, Thread
from fanfold.engine import event_types
from fanfold.engine.fanout import fan_out
from fanfold.engine.outcomes import Failure
from fanfold.engine.scope import Scope


async def run_branches(ctx: AgentContext, answers: Mapping[int, Given]) -> Executed:
    """Run tasks at once, each on its own copies. They take effect together at the end."""
    plan, runtime, writer = ctx.agenda.plan, ctx.settings.runtime, ctx.scope.run.writer
    scope, began = _numbered(ctx.scope, "fan_out", "fan-outs"), writer.elapsed_ms
    scopes = [_numbered(scope, t.to.target, f"branch {t.to.target}") for t in plan.tasks]
    deadline = asyncio.get_running_loop().time() + 2 * runtime.timeout
    returns = STRATEGIES[plan.strategy].applies_returns
    heads: dict[int, int] = {}
    branches: dict[int, list[int]] = {}
    for index, task in enumerate(plan.tasks):
        heads[index] = index if task.follows is None else heads[task.follows]
        branches.setdefault(heads[index], []).append(index)
    targets = [
        plan.tasks[head].to.target
        for head, members in branches.items()
        if any(plan.tasks[index].status == "pending" or index in answers for index in members)
    ]
    scope.emit(event_types.fan_out_start, taskCount=len(targets), targets=targets)
    ended: dict[int, list[TaskResult]] = {head: [] for head in branches}
    told: set[int] = set()

    async def run_branch(head: int) -> None:
        """The branch's specialist runs once for each set of values."""
        for index in branches[head]:
            task, needed = plan.tasks[index], _needed(plan, index)
            if index in answers or plan.is_ready(task):
                ctx.routing.taken.add(task.to.index)
                caller = copy(ctx)  # the same agent, so what is cached of it holds
                caller.scope, caller.thread = scopes[index].child("caller"), _after(ctx, needed)
                own = TaskOptions(
                    branch=scopes[index],
                    deadline=deadline,
                    earlier=needed,
                    withheld=_withheld(ended.values(), needed),
                    recheck=bool(needed),
                    returns=returns,
                    may_ask=runtime.branch_questions == "ask",
                )
                result = _blocked(ctx, task) or await run_task(
                    caller, task, own, answers.get(index)
                )
                ended[head].append(result)
                settle_task(ctx, result)
        if not ended[head]:
            return
        outcome = as_data(_combined(ended[head]))
        scopes[head].emit(
            events.fan_out_task_complete,
            target=outcome["target"],
            status=outcome["status"],
            error=outcome["error"],
            durationMs=outcome["durationMs"],
            failedTools=_failed_tools(ended[head]),
        )
        if runtime.progressive:
            finished = [result for result in ended[head] if result.status != "waiting"]
            await say_results(replace(ctx, scope=scopes[head].child("progressive")), finished)
            told.add(head)

    def finish() -> Executed:
        ran = [results for results in ended.values() if results]
        reroute = _join_branches(ctx, scope, ran, round(writer.elapsed_ms - began, 1))
        untold = (result for head in ended if head not in told for result in ended[head])
        ctx.routing.untold += [result for result in untold if result.status != "waiting"]
        return Executed(tuple(result for results in ran for result in results), reroute)

    order = {head: at for at, head in enumerate(branches)}
    needs = {
        at: sorted({order[heads[need]] for need in plan.tasks[head].needs})
        for head, at in order.items()
    }
    try:
        outcomes = await fan_out(list(branches), run_branch, needs=needs)
    except asyncio.CancelledError:  # a cancelled turn keeps what has finished
        finish()
        raise
    executed = finish()
    for outcome in outcomes:
        if isinstance(outcome, Failure) and outcome.cause is not None:
            raise outcome.cause  # a child's failure is a result, so this is a fault of our own
    return executed


def _join_branches(
    ctx: AgentContext, scope: Scope, branches: Sequence[Sequence[TaskResult]], took_ms: float
) -> Reroute | None:
    trace_clashes(ctx, [results[-1] for results in branches])
    reroute = None
    for result in (result for results in branches for result in results):
        take_effect(ctx, result)
        ctx.routing.unshown += result.rich
        if result.task.to.detour:  # or the request that it was taken for would be lost
            reroute = apply_on_return(ctx, result) or reroute
    whole = [_combined(results) for results in branches]
    for result in whole:
        ctx.thread.variables[f"_fan_out_result_{result.task.to.target}"] = as_data(result)
    ctx.thread.variables["_last_fan_out"] = [as_data(result) for result in whole]
    scope.emit(
        event_types.fan_out_complete,
        completedCount=sum(result.status in ("answered", "escalated") for result in whole),
        failedCount=sum(result.failure is not None for result in whole),
        degradedCount=sum(
            result.failure is None and bool(_failed_tools(results))
            for result, results in zip(whole, branches, strict=True)
        ),
        totalDurationMs=took_ms,
    )
    ctx.emit(events.multi_intent_parallel_executed, targets=[r.task.to.target for r in whole])
    return reroute


def _failed_tools(results: Sequence[TaskResult]) -> list[str]:
    return [name for each in results if each.record for name in each.record.failed_tools]


def _combined(results: Sequence[TaskResult]) -> TaskResult:
    """The runs of one branch as one result, which has failed if any of them has."""
    if len(results) == 1:
        return results[0]
    telling = next((result for result in results if result.failure), results[-1])
    took = sum(result.duration_ms for result in results)
    record = telling.record and telling.record.model_copy(update={"duration_ms": took})
    return replace(
        telling, text="\n\n".join(filter(None, (r.response for r in results))), record=record
    )


def _numbered(scope: Scope, name: str, counter: str) -> Scope:
    """The place `name`, then `name#1`, and so on."""
    again = scope.count(counter)
    return scope.child(f"{name}#{again}" if again else name)


def _needed(plan: ActivePlan, index: int) -> list[Task]:
    """Every task that this one rests on, directly or not, in the plan's order."""
    indexes = set(plan.tasks[index].needs)
    for other in reversed(range(len(plan.tasks))):
        if other in indexes:
            indexes.update(plan.tasks[other].needs)
    return [plan.tasks[other] for other in sorted(indexes)]


def _withheld(ended: Iterable[Sequence[TaskResult]], needed: Sequence[Task]) -> list[str]:
    results = (each for branch in ended for each in branch if any(each.task is t for t in needed))
    records = (each.record for each in results if each.record)
    return [text for record in records for text in record.thread.progress.rules.withheld]


def _after(ctx: AgentContext, needed: list[Task]) -> Thread:
    """The caller's thread with what the needed tasks returned, and nothing from the others."""
    if not needed:
        return ctx.thread
    variables = deepcopy(ctx.thread.variables)
    for task in needed:
        write(variables, task.writes)
    return ctx.thread.model_copy(update={"variables": variables})


def _blocked(ctx: AgentContext, task: Task) -> TaskResult | None:
    """The failure of a task that cannot start, since one that it needs was not done."""
    for need in (ctx.agenda.plan.tasks[index] for index in task.needs if task.status == "pending"):
        if need.requests[0].status != "answered":
            why = f'not started: it needs "{need.words}", which was not done'
            line = line_about(
                ctx, "request_blocked", task.requests, need=name_of(ctx, need.requests)
            )
            return replace(TaskResult.failed(task, Failed(why, "blocked")), line=line)
    return None
