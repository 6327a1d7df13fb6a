"""What an ended task does to its caller. Branches take effect in the plan's order."""

from collections.abc import Mapping, Sequence
from typing import Any

from fanfold.abl.program import DelegateRoute, HandoffRoute
from fanfold.conversation import events
from fanfold.conversation.context import AgentContext
from fanfold.conversation.escalation import build_escalation, most_urgent
from fanfold.conversation.gather.sources import pass_up
from fanfold.conversation.memory import sync_memory, take_back, write_memory
from fanfold.conversation.recall import recall_on
from fanfold.conversation.routing.results import described
from fanfold.conversation.routing.returns import apply_return, message_to_replay, write
from fanfold.conversation.routing.stalled import keep_if_stalled
from fanfold.conversation.routing.values import note_served, refresh, remember
from fanfold.conversation.routing_state import TaskResult
from fanfold.conversation.rules.shown_values import render_for_customer
from fanfold.conversation.state.outcomes import Completed, Escalating, Reroute, Returning
from fanfold.conversation.state.thread import Task
from fanfold.conversation.visibility import withhold
from fanfold.engine.errors import IN_DOUBT

_HANDOFF_OUTCOMES = {
    None: "success",
    "refused": "blocked",
    "blocked": "blocked",
    "recursion": "rejected",
    "question": "rejected",
    "timeout": "timeout",
}


def settle_task(ctx: AgentContext, result: TaskResult) -> None:
    """Give a task of the plan, and its requests, the status that its result says."""
    task = result.task
    task.result = result.response if result.failure is None else described(result)
    note_served(ctx, result)
    if task.status == "open" and result.status == "dropped" and _gave_back(result):
        # Its own request was answered earlier. This message gets its line when it is routed.
        ctx.ledger.remove(task.requests)
        task.status, task.thread = "done", None
        return
    if result.status == "waiting":
        task.status = "waiting"
    elif result.keeps_floor:
        task.status = "open"
    else:
        task.status, task.thread = "failed" if result.failure else "done", None
    for request in task.requests:
        dropped = result.status == "dropped"
        ctx.ledger.settle(request, result.status, "set_aside" if dropped else result.error)
        if dropped or result.status == "refused":
            ctx.ledger.trace_drop(request, "set_aside" if dropped else "guard_failed")


def take_effect(ctx: AgentContext, result: TaskResult) -> None:
    """Apply the effects that every task has, in a fan-out or not."""
    record = result.record
    remember(ctx, result)
    keep_if_stalled(ctx, result)
    write(ctx.thread.variables, result.task.writes)
    if record is not None and isinstance(result.route, DelegateRoute):
        pass_up(ctx, record.thread, result.route.returns)
    _trace(ctx, result)
    if record is None:
        return
    write_memory(ctx, *record.remembered)
    withhold(ctx, record.thread.progress.rules.withheld)
    ctx.ledger.add(*record.ledger)
    ctx.buttons.extend(record.buttons)
    ctx.routing.failed_tools += record.failed_tools
    ctx.routing.sources += record.sources if result.failure is None else []
    if result.route is not None and result.status != "waiting":
        take_back(ctx, result.route, record.thread)
    sync_memory(ctx)
    if result.task.to.kind != "flow" and result.status != "waiting" and not result.keeps_floor:
        recall_on(ctx, f"agent:{result.task.to.target}:after")
    ctx.thread.escalation = most_urgent(ctx.thread.escalation, record.thread.escalation)
    record.thread.escalation = None


def apply_on_return(ctx: AgentContext, result: TaskResult) -> Reroute | None:
    """Apply the return of a handoff, and say what is to be routed again."""
    task, record = result.task, result.record
    if record is None or task.to.kind == "delegate":
        return None
    if task.to.kind == "flow":
        ctx.thread.variables = dict(record.thread.variables)
        pass_up(ctx, record.thread, {name: name for name in record.thread.progress.gather.origins})
    outcome = record.outcome
    if not isinstance(outcome, Completed | Returning):
        return None
    if not task.to.returns:
        ctx.agenda.ending |= isinstance(outcome, Completed)
        given_back = outcome.message if isinstance(outcome, Returning) else None
        return None if given_back is None else Reroute(given_back)
    route = result.route if isinstance(result.route, HandoffRoute) else None
    if isinstance(outcome, Returning):
        ctx.thread.park_child(record.thread)
        ctx.routing.hidden.add(record.thread.agent)
    written = apply_return(ctx, task, route, record)
    task.writes |= written
    message = message_to_replay(ctx, task, route, record)
    if message != task.message or not task.to.detour or task.authored:
        return Reroute(message, forwarded=_gave_back(result)) if message else None
    send_back(ctx, task, written)
    return None


def send_back(ctx: AgentContext, task: Task, written: Mapping[str, Any]) -> None:
    """Keep the requests of a detour, with their values, until they can be routed again."""
    for request in task.requests:
        text = task.message if len(task.requests) == 1 else request.text
        again = request.model_copy(
            update={"text": text, "needs": [], "split_from": None}, deep=True
        )
        ctx.ledger.reopen(again)
        refresh(again, written)
        ctx.agenda.returned.append(again)


def apply_on_failure(ctx: AgentContext, result: TaskResult) -> bool:
    """Apply the ON_FAILURE of a task that ran by itself. True if it ends the caller's turn."""
    kind, failure = result.task.to.kind, result.failure
    if failure is None or (kind != "delegate" and result.record is not None):
        return False
    rule = result.route.on_failure if result.route else None
    # A guard that turns a request away is routing at work, and no failure of the route.
    if rule is None or (result.status == "refused" and not result.task.authored):
        return failure.timed_out
    if rule.action == "respond" and failure.code != IN_DOUBT:
        stock = "delegate_failed" if kind == "delegate" else "invalid_handoff"
        said = rule.message
        result.line = render_for_customer(ctx, said, ctx.env()) if said else ctx.line(stock)
    elif rule.action == "escalate":
        call = build_escalation(ctx, Escalating(f"{kind.capitalize()} failed"))
        ctx.thread.escalation = most_urgent(ctx.thread.escalation, call)
    return failure.timed_out or rule.action != "continue"


def trace_clashes(ctx: AgentContext, results: Sequence[TaskResult]) -> None:
    """Trace the variables that several branches wrote. The last in the plan wins."""
    writers: dict[str, list[str]] = {}
    for result in results:
        stored = result.record.remembered if result.record else ()
        written = {*result.task.writes, *(each.name for each in stored if each.addition is None)}
        for name in sorted(written - {"delegate_result"}):
            writers.setdefault(name, []).append(result.task.to.target)
    for name, targets in writers.items():
        if len(targets) > 1:
            ctx.emit(events.variable_clash, variable=name, targets=targets, kept=targets[-1])


def _gave_back(result: TaskResult) -> bool:
    outcome = result.record.outcome if result.record else None
    return isinstance(outcome, Returning) and bool(outcome.message)


def _trace(ctx: AgentContext, result: TaskResult) -> None:
    to = result.task.to
    if to.kind == "handoff" and result.is_first:
        trace_handoff(ctx, result)
    if result.status == "waiting" or to.kind == "flow":
        return
    if result.record is not None and to.returns and not result.keeps_floor:
        ctx.emit(events.thread_return, target=to.target, to=ctx.agent.name)
    if to.kind == "delegate" and result.failure:
        ctx.emit(events.delegate_complete, target=to.target, success=False, error=result.error)
    elif to.kind == "delegate":
        ctx.emit(events.delegate_complete, target=to.target, success=True, result=result.response)


def trace_handoff(ctx: AgentContext, result: TaskResult) -> None:
    """An attempt has one such event, in its first turn: a target that asks has accepted."""
    code = result.failure.code if result.failure else None
    code = "recursion" if "cycle detected" in (result.error or "") else code
    ctx.emit(
        events.handoff_completed,
        target=result.task.to.target,
        outcome=_HANDOFF_OUTCOMES.get(code, "error"),
        durationMs=result.duration_ms,
        cause=result.error,
        code=code,
    )
