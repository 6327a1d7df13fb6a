"""Executing a plan: as a chain of tasks, or as a fan-out."""

from collections.abc import Mapping
from dataclasses import replace

from fanfold.abl.program import HandoffRoute
from fanfold.conversation import events
from fanfold.conversation.context import AgentContext
from fanfold.conversation.memory import sync_memory
from fanfold.conversation.moves import Given
from fanfold.conversation.recall import recall_before
from fanfold.conversation.reply import ReplyBuffer
from fanfold.conversation.routing.branches import run_branches
from fanfold.conversation.routing.effects import (
    apply_on_failure,
    apply_on_return,
    send_back,
    settle_task,
    take_effect,
)
from fanfold.conversation.routing.merge import say_results
from fanfold.conversation.routing.naming import line_about
from fanfold.conversation.routing.repeats import is_same
from fanfold.conversation.routing.strategies import fans_out
from fanfold.conversation.routing.task import TaskOptions, run_task
from fanfold.conversation.routing_state import Executed, TaskResult
from fanfold.conversation.state.outcomes import Reroute, Returning
from fanfold.conversation.state.thread import ActivePlan, Thread


async def execute(
    ctx: AgentContext, *, answers: Mapping[int, Given] = {}, composed: bool = False, lead: str = ""
) -> Executed:
    """Run as much of the agenda's plan as can run.

    `answers` gives messages to tasks that wait. If the reply is to be `composed` by a model, no
    task speaks to the customer. `lead` opens a chain of tasks.
    """
    sync_memory(ctx)
    _drop_repeated(ctx)
    plan = ctx.agenda.plan
    recall_before(ctx, plan.having("pending"))
    if fans_out(plan.strategy):
        executed = await run_branches(ctx, answers)
    else:
        executed = await _run_chain(ctx, answers, composed, lead)
    if answers and not any(task.authored for task in plan.tasks):
        ctx.scope.side_effects.share(ctx.scope)
    return executed if executed.reroute else replace(executed, reroute=take_returned(ctx))


def take_returned(ctx: AgentContext) -> Reroute | None:
    """The requests that are back from a detour, once nothing else waits for the customer."""
    agenda = ctx.agenda
    if not agenda.returned or agenda.paused or ctx.thread.escalation:
        return None
    requests, agenda.returned = tuple(agenda.returned), []
    return Reroute("\n".join(dict.fromkeys(each.text for each in requests)), requests=requests)


def _drop_repeated(ctx: AgentContext) -> None:
    """A request that the customer has made again leaves the plan in which it waited its turn."""
    starting = [each for task in ctx.agenda.plan.having("pending") for each in task.requests]
    for plan in ctx.agenda.suspended:
        for index, task in enumerate(plan.tasks):
            again = (any(is_same(ctx, each, new) for new in starting) for each in task.requests)
            if task.status == "pending" and not task.authored and all(again):
                plan.cancel(index)
                for request in task.requests:
                    ctx.ledger.drop(request, "rephrased")


async def _run_chain(
    ctx: AgentContext, answers: Mapping[int, Given], composed: bool, first_lead: str
) -> Executed:
    """Run tasks one at a time. They may speak, and each takes effect as it ends."""
    plan, agenda, executed = ctx.agenda.plan, ctx.agenda, Executed()
    several = plan.strategy == "sequential"
    for index, task in enumerate(plan.tasks):
        halted = ctx.thread.escalation or (executed.reroute and executed.reroute.forwarded)
        if index not in answers and (halted or not plan.is_ready(task)):
            continue
        if task.status == "pending" and _detour_is_done(ctx, index):
            ctx.ledger.remove(task.requests)
            send_back(
                ctx, task, {k: v for each in plan.tasks[:index] for k, v in each.writes.items()}
            )
            task.status = "done"
            continue
        ctx.routing.taken.add(task.to.index)
        lead, delegate = "", task.to.kind == "delegate"
        if task.status == "pending":
            ctx.thread.park(plan.having("open"))
            if several:
                ctx.emit(events.multi_intent_sequential_task_start, target=task.to.target)
                lead = "" if composed else _lead_line(ctx, index, first_lead)
        options = TaskOptions(
            earlier=plan.tasks[:index],
            recheck=index > 0,
            alone=len(plan.tasks) == 1 and not (agenda.queue or agenda.suspended),
            # A delegate that may ask as one branch of several may ask by itself too.
            may_ask=not delegate or ctx.settings.runtime.branch_questions == "ask",
            reply=None if delegate or composed else ReplyBuffer(ctx.reply.speaker, lead),
        )
        asking = task.thread if task.status == "waiting" else None
        result = await run_task(ctx, task, options, answers.get(index))
        if asking is not None and (aside := _set_aside(ctx, result, asking)):
            return replace(executed, reroute=aside)
        spoken = result.record.lines if result.record and options.reply else []
        ctx.reply.repeat(spoken, shown=bool(options.reply and options.reply.lines))
        if result.record and options.reply:
            ctx.reply.rich += result.record.rich
        else:
            ctx.routing.unshown += result.rich
        settle_task(ctx, result)
        take_effect(ctx, result)
        executed = Executed(
            (*executed.results, result),
            apply_on_return(ctx, result) or executed.reroute,
            apply_on_failure(ctx, result) or executed.ends_turn,
        )
        await _deliver(ctx, result, lead, spoke=bool(spoken), later=composed or not several)
        if several and result.status != "waiting":
            event = (
                events.multi_intent_sequential_task_failed
                if result.failure
                else events.multi_intent_sequential_task_complete
            )
            ctx.emit(event, target=task.to.target, failedCount=len(plan.having("failed")))
    if several and not plan.having("pending", "waiting"):
        ctx.emit(events.multi_intent_sequential_executed, targets=[t.to.target for t in plan.tasks])
        may_retry = not ctx.scope.side_effects.doubted(ctx.scope)
        if len(plan.having("failed")) == len(plan.tasks) and may_retry and not composed:
            ctx.routing.notices.append(ctx.line("multi_intent_all_failed"))
    return executed


def _set_aside(ctx: AgentContext, result: TaskResult, asking: Thread) -> Reroute | None:
    """A child has given back a side question: keep it as it was, to ask its own again later.

    Where an author has said what its return does, that holds instead.
    """
    task, record = result.task, result.record
    authored = task.authored or not isinstance(result.route, HandoffRoute) or result.route.on_return
    if authored or not task.to.returns or result.status != "dropped" or record is None:
        return None
    if not isinstance(record.outcome, Returning) or not record.outcome.message:
        return None
    task.thread = asking
    ctx.routing.hidden.add(task.to.target)
    ctx.agenda.suspended.append(ctx.agenda.plan)
    ctx.agenda.plan = ActivePlan()
    source, message = "forwarded_return_message", record.outcome.message
    ctx.emit(
        events.resume_intent, resumeWith=source, resumeMessage=message, resumeMessageSource=source
    )
    return Reroute(message, forwarded=True)


def _detour_is_done(ctx: AgentContext, index: int) -> bool:
    """Whether an earlier task has been down this one's detour, which it need not take again."""
    tasks = ctx.agenda.plan.tasks
    to = tasks[index].to
    return to.detour and any(t.to.target == to.target and t.status == "done" for t in tasks[:index])


def _lead_line(ctx: AgentContext, index: int, first_lead: str) -> str:
    tasks = ctx.agenda.plan.tasks
    if not ctx.settings.runtime.lead_lines or len(tasks) < 2:
        return ""
    key = "multi_intent_sequential_transition" if index else "multi_intent_sequential_start"
    return (not index and first_lead) or line_about(ctx, key, tasks[index].requests)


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
        await say_results(ctx, [result])
