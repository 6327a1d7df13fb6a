"""Executing a plan: as a chain of tasks, or as a fan-out."""

import asyncio
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

from fanfold.abl.program import HandoffRoute
from fanfold.conversation.context import AgentContext
from fanfold.conversation.events import EventType, emit
from fanfold.conversation.memory import sync_memory
from fanfold.conversation.reply import ReplyBuffer
from fanfold.conversation.routing.effects import (
    apply_on_failure,
    apply_on_return,
    settle_task,
    take_effect,
    trace_clashes,
)
from fanfold.conversation.routing.merge import tell
from fanfold.conversation.routing.results import as_data
from fanfold.conversation.routing.returns import write
from fanfold.conversation.routing.strategies import STRATEGIES, fans_out
from fanfold.conversation.routing.task import TaskOptions, run_task
from fanfold.conversation.routing_state import TaskResult
from fanfold.conversation.state.outcomes import Failed, Reroute
from fanfold.conversation.state.thread import ActivePlan, Task, Thread
from fanfold.engine.fanout import fan_out
from fanfold.engine.outcomes import Failure
from fanfold.engine.scope import Scope


@dataclass(frozen=True, slots=True)
class Executed:
    """The `results` of the tasks that ran, in the plan's order.

    A `reroute` is a message to route again. With `ends_turn`, a failure has ended the turn for
    the agent's model.
    """

    results: tuple[TaskResult, ...] = ()
    reroute: Reroute | None = None
    ends_turn: bool = False


async def execute(
    ctx: AgentContext, *, answers: Mapping[int, str] = {}, composed: bool = False, lead: str = ""
) -> Executed:
    """Run as much of the agenda's plan as can run.

    `answers` gives messages to tasks that wait. If the reply is to be `composed` by a model, no
    task speaks to the customer. `lead` opens a chain of tasks.
    """
    sync_memory(ctx)
    if fans_out(ctx.agenda.plan.strategy):
        return await _run_branches(ctx, answers)
    return await _run_chain(ctx, answers, composed, lead)


async def _run_chain(
    ctx: AgentContext, answers: Mapping[int, str], composed: bool, first_lead: str
) -> Executed:
    """Run tasks one at a time. They may speak, and each takes effect as it ends."""
    plan, agenda, executed = ctx.agenda.plan, ctx.agenda, Executed()
    several = plan.strategy == "sequential"
    for index, task in enumerate(plan.tasks):
        halted = ctx.thread.escalation or (executed.reroute and executed.reroute.forwarded)
        if index not in answers and (halted or not plan.is_ready(task)):
            continue
        ctx.routing.taken.add(task.to.index)
        lead, delegate = "", task.to.kind == "delegate"
        if task.status == "pending":
            ctx.thread.park(plan.having("open"))
            if several:
                ctx.emit("multi_intent_sequential_task_start", target=task.to.target)
                lead = "" if composed else _lead_line(ctx, index, first_lead)
        options = TaskOptions(
            earlier=plan.tasks[:index],
            recheck=index > 0,
            alone=len(plan.tasks) == 1 and not (agenda.queue or agenda.suspended),
            # A delegate that may ask as one branch of several may ask by itself too.
            may_ask=not delegate or ctx.settings.runtime.branch_questions == "ask",
            reply=None if delegate or composed else ReplyBuffer(ctx.reply.speaker, lead),
        )
        result = await run_task(ctx, task, options, answers.get(index))
        spoken = result.record.lines if result.record and options.reply else []
        ctx.reply.repeat(spoken, shown=bool(options.reply and options.reply.lines))
        settle_task(ctx, result)
        take_effect(ctx, result)
        executed = Executed(
            (*executed.results, result),
            apply_on_return(ctx, result) or executed.reroute,
            apply_on_failure(ctx, result) or executed.ends_turn,
        )
        await _deliver(
            ctx, result, lead, spoke=bool(spoken), later=composed or len(plan.tasks) == 1
        )
        if several and result.status != "waiting":
            event: EventType = (
                "multi_intent_sequential_task_failed"
                if result.failure
                else "multi_intent_sequential_task_complete"
            )
            ctx.emit(event, target=task.to.target, failedCount=len(plan.having("failed")))
    if several and not plan.having("pending", "waiting"):
        ctx.emit("multi_intent_sequential_executed", targets=[t.to.target for t in plan.tasks])
        if len(plan.having("failed")) == len(plan.tasks) and not composed:
            ctx.routing.notices.append(ctx.line("multi_intent_all_failed"))
    return executed


def _lead_line(ctx: AgentContext, index: int, first_lead: str) -> str:
    tasks = ctx.agenda.plan.tasks
    if not ctx.settings.runtime.lead_lines or len(tasks) < 2:
        return ""
    key = "multi_intent_sequential_transition" if index else "multi_intent_sequential_start"
    return (not index and first_lead) or ctx.line(key, request=tasks[index].words)


async def _deliver(
    ctx: AgentContext, result: TaskResult, lead: str, *, spoke: bool, later: bool
) -> None:
    """See to it that the customer hears of a task of a chain: now, or `later` with the others."""
    task = result.task
    if result.status == "waiting":
        ctx.routing.asked_already += [task] if spoke else []
        return
    if spoke:
        result = replace(result, text="")
    handled = isinstance(result.route, HandoffRoute) and result.route.on_return is not None
    silent = task.to.kind != "delegate" and not result.text
    if result.failure is None and (spoke or (silent and (handled or task.authored))):
        return
    if result.status == "dropped" or (spoke and result.status == "refused"):
        return
    if task.authored and result.record is None and result.line is None:
        return  # whoever wrote the handoff decides what its refusal means
    if later:
        ctx.routing.untold.append(result)
    else:
        ctx.say("" if spoke else lead)
        await tell(ctx, [result])


async def _run_branches(ctx: AgentContext, answers: Mapping[int, str]) -> Executed:
    """Run tasks at once, each on its own copies. They take effect together at the end."""
    plan, runtime, writer = ctx.agenda.plan, ctx.settings.runtime, ctx.scope.run.writer
    scope, began = _numbered(ctx.scope, "fan_out", "fan-outs"), writer.elapsed_ms
    scopes = [_numbered(scope, t.to.target, f"branch {t.to.target}") for t in plan.tasks]
    options = TaskOptions(
        deadline=asyncio.get_running_loop().time() + 2 * runtime.timeout,
        returns=STRATEGIES[plan.strategy].applies_returns,
        may_ask=runtime.branch_questions == "ask",
    )
    targets = [
        t.to.target for i, t in enumerate(plan.tasks) if t.status == "pending" or i in answers
    ]
    emit(scope, "fan_out_start", taskCount=len(targets), targets=targets)
    ended: dict[int, TaskResult] = {}
    told: set[int] = set()

    async def run_branch(index: int) -> None:
        task, needed = plan.tasks[index], _needed(plan, index)
        if index not in answers and not plan.is_ready(task):
            return
        ctx.routing.taken.add(task.to.index)
        caller = replace(ctx, scope=scopes[index].child("caller"), thread=_after(ctx, needed))
        own = replace(options, branch=scopes[index], earlier=needed, recheck=bool(needed))
        result = _blocked(ctx, task) or await run_task(caller, task, own, answers.get(index))
        ended[index] = result
        settle_task(ctx, result)
        outcome = {key: value for key, value in as_data(result).items() if key != "response"}
        emit(scopes[index], "fan_out_task_complete", **outcome)
        if runtime.progressive and result.status != "waiting":
            await tell(replace(ctx, scope=caller.scope), [result])
            told.add(index)

    def wind_up() -> tuple[TaskResult, ...]:
        results = tuple(ended[index] for index in sorted(ended))
        _join_branches(ctx, scope, results, round(writer.elapsed_ms - began, 1))
        untold = (ended[index] for index in sorted(ended.keys() - told))
        ctx.routing.untold += [result for result in untold if result.status != "waiting"]
        return results

    needs = {index: task.needs for index, task in enumerate(plan.tasks)}
    try:
        outcomes = await fan_out(range(len(plan.tasks)), run_branch, needs=needs)
    except asyncio.CancelledError:  # a cancelled turn keeps what has finished
        wind_up()
        raise
    results = wind_up()
    for outcome in outcomes:
        if isinstance(outcome, Failure) and outcome.cause is not None:
            raise outcome.cause  # a child's failure is a result, so this is a fault of our own
    return Executed(results)


def _join_branches(
    ctx: AgentContext, scope: Scope, results: Sequence[TaskResult], took_ms: float
) -> None:
    trace_clashes(ctx, results)
    for result in results:
        take_effect(ctx, result)
        ctx.thread.variables[f"_fan_out_result_{result.task.to.target}"] = as_data(result)
    ctx.thread.variables["_last_fan_out"] = [as_data(result) for result in results]
    emit(
        scope,
        "fan_out_complete",
        completedCount=sum(result.status in ("answered", "escalated") for result in results),
        failedCount=sum(result.failure is not None for result in results),
        totalDurationMs=took_ms,
    )
    ctx.emit("multi_intent_parallel_executed", targets=[r.task.to.target for r in results])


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
            line = ctx.line("request_blocked", request=task.words, need=need.words)
            return replace(TaskResult.failed(task, Failed(why, "blocked")), line=line)
    return None
