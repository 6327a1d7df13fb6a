"""What an ended task does to its caller. Branches take effect in the plan's order."""

from collections.abc import Sequence

from fanfold.abl.program import HandoffRoute
from fanfold.conversation.escalation import build_escalation, most_urgent
from fanfold.conversation.memory import sync_memory, take_back
from fanfold.conversation.routing.desk import Desk
from fanfold.conversation.routing.results import TaskResult
from fanfold.conversation.routing.returns import apply_return, message_to_replay, write
from fanfold.conversation.routing.task import TaskRun
from fanfold.conversation.state.outcomes import Completed, Escalating, Returning

_HANDOFF_OUTCOMES = {"refused": "rejected", "routing": "blocked", "timeout": "timeout"}


def take_effect(desk: Desk, run: TaskRun, report: TaskResult) -> None:
    """The effects that every task has, in a fan-out or not."""
    ctx, task, done = desk.ctx, run.task, run.visit
    write(ctx.thread.variables, task.writes)
    _trace(desk, run, report)
    if done is None:
        return
    ctx.remembered.update(done.remembered)
    ctx.ledger.extend(done.ledger)
    ctx.buttons.extend(done.buttons)
    if run.route is not None and report.status != "waiting":
        take_back(ctx, run.route, done.thread)
    sync_memory(ctx)
    ctx.thread.escalation = most_urgent(ctx.thread.escalation, done.thread.escalation)
    done.thread.escalation = None


def hand_back(desk: Desk, run: TaskRun, report: TaskResult) -> None:
    """The further effects of a task that ran by itself: its return, or its ON_FAILURE."""
    ctx, task, done = desk.ctx, run.task, run.visit
    if report.failure is not None and (task.to.kind == "delegate" or done is None):
        return _on_failure(desk, run, report)
    if done is None or task.to.kind == "delegate":
        return None
    if task.to.kind == "flow":
        ctx.thread.variables = dict(done.thread.variables)
    if not isinstance(done.outcome, Completed | Returning):
        return None
    if not task.to.returns:
        desk.agenda.ending |= isinstance(done.outcome, Completed)
        if isinstance(done.outcome, Returning):
            desk.replay = done.outcome.message
        return None
    route = run.route if isinstance(run.route, HandoffRoute) else None
    if isinstance(done.outcome, Returning):
        desk.shelve(done.thread)
        desk.hidden.add(done.thread.agent)
        desk.forwarded = bool(done.outcome.message)
    apply_return(ctx, task, route, done)
    desk.replay = message_to_replay(ctx, task, route, done) or desk.replay
    return None


def trace_clashes(desk: Desk, runs: Sequence[TaskRun]) -> None:
    """Where branches write the same variable, the last in the plan wins, and the trace says so."""
    writers: dict[str, list[str]] = {}
    for run in runs:
        written = {*run.task.writes, *(run.visit.remembered if run.visit else ())}
        for name in sorted(written - {"delegate_result"}):
            writers.setdefault(name, []).append(run.task.to.target)
    for name, targets in writers.items():
        if len(targets) > 1:
            desk.ctx.scope.emit("variable_clash", variable=name, targets=targets, kept=targets[-1])


def _on_failure(desk: Desk, run: TaskRun, report: TaskResult) -> None:
    ctx, kind = desk.ctx, run.task.to.kind
    assert report.failure is not None
    desk.final |= report.failure.code == "timeout"
    rule = run.route.on_failure if run.route else None
    # A guard that turns a request away is routing at work, and no failure of the route.
    if rule is None or (report.status == "refused" and not run.task.authored):
        return
    if rule.action == "respond":
        stock = "delegate_failed" if kind == "delegate" else "invalid_handoff"
        report.line = rule.message.render(ctx.env()) if rule.message else ctx.line(stock)
    elif rule.action == "escalate":
        call = build_escalation(ctx, Escalating(f"{kind.capitalize()} failed"))
        ctx.thread.escalation = most_urgent(ctx.thread.escalation, call)
    desk.final |= rule.action != "continue"


def _trace(desk: Desk, run: TaskRun, report: TaskResult) -> None:
    emit, to = desk.ctx.scope.emit, run.task.to
    if report.status == "waiting" or to.kind == "flow":
        return
    if run.visit is not None and to.returns and not run.keeps_floor:
        emit("thread_return", target=to.target, to=desk.ctx.agent.name)
    if to.kind == "delegate":
        ending = {"error": report.error} if report.failure else {"result": report.response}
        emit("delegate_complete", target=to.target, success=report.failure is None, **ending)
        return
    code = report.failure.code if report.failure else None
    emit(
        "handoff_completed",
        target=to.target,
        outcome="success" if code is None else _HANDOFF_OUTCOMES.get(code, "error"),
        durationMs=report.duration_ms,
        cause=report.error,
        code="recursion" if "cycle detected" in (report.error or "") else code,
    )
