"""Routes that no request chose: those that a flow names, and those that data makes true."""

from collections.abc import Mapping
from typing import Any

from fanfold.abl.program import Route
from fanfold.conversation.agents.lifecycle import handle_error
from fanfold.conversation.memory import sync_memory
from fanfold.conversation.outcomes import Answered, Failed, Outcome, Returning
from fanfold.conversation.routing.catalog import purpose
from fanfold.conversation.routing.desk import Desk
from fanfold.conversation.routing.effects import hand_back, take_effect
from fanfold.conversation.routing.execute import execute
from fanfold.conversation.routing.guards import destination, is_enabled, refusal, routes_to
from fanfold.conversation.routing.report import Report
from fanfold.conversation.routing.returns import mapped, write
from fanfold.conversation.routing.serve import begin, conclude
from fanfold.conversation.routing.task import Manner, TaskRun
from fanfold.conversation.state import Ask, Destination, Task, Work
from fanfold.conversation.voice import Voice


def due(desk: Desk, routes: tuple[Route, ...]) -> list[Route]:
    """The routes whose expression is true of the session's data, and that have not run yet."""
    act = desk.act
    return [
        route
        for route in routes
        if route.when is not None and route.when.kind == "expression"
        if not (route.when.always or route.when.reads_intent or route.target in desk.hidden)
        if act.agent.routes.index(route) not in desk.taken
        if refusal(act, Ask(text=""), route) is None
    ]


async def due_handoff(desk: Desk) -> Outcome | None:
    act = desk.act
    if desk.paused or desk.agenda.work.having("open") or act.thread.escalation:
        return None
    if not (ready := due(desk, act.agent.handoffs)):
        return None
    if desk.policy.strategy in ("parallel", "graph") and act.agent.flow is None:
        # Firing would take the message from the other routes that it may be for as well.
        env = act.env()
        others = [route for route in act.agent.routes if route.target != ready[0].target]
        if any(is_enabled(act, r) and (r.when is None or r.when.holds(env)) for r in others):
            return None
    outcome = await handoff(desk, ready[0].target, route=ready[0])
    if outcome is None and act.voice.lines:
        return await due_handoff(desk) or Answered()
    return outcome or await due_handoff(desk)


async def run_due_delegates(desk: Desk) -> Outcome | None:
    """Run each delegate whose WHEN is true. An outcome says that a failure ends the turn."""
    for route in due(desk, desk.act.agent.delegates):
        result = await delegate(desk, route.target, route=route)
        if isinstance(result, Answered):
            return result
    return None


async def handoff(
    desk: Desk,
    target: str,
    *,
    route: Route | None = None,
    returns: bool | None = None,
    return_map: Mapping[str, str] = {},
) -> Outcome | None:
    act = desk.act
    if target == act.seat.parent and act.seat.forwards:
        return Returning(None)
    task, route = _task(desk, target, "handoff", route)
    task.to.returns = task.to.returns if returns is None else returns
    task.return_map = dict(return_map)
    if act.seat.top:
        desk.enter(task.asks[0])
    begin(desk, Work(tasks=[task]))
    (report,) = await execute(desk)
    if report.failure is not None and not (desk.unsaid or desk.final):
        return await _unavailable(desk, route, report, report.failure)
    returned = task.status == "done" and task.to.returns and desk.replay is None
    if returned and not desk.unsaid and not act.thread.escalation:
        return None
    return await conclude(desk)


async def delegate(
    desk: Desk, target: str, *, route: Route | None = None, return_map: Mapping[str, str] = {}
) -> Outcome | Mapping[str, Any] | None:
    act = desk.act
    task, route = _task(desk, target, "delegate", route)
    ask = task.asks[0]
    if route is not None and ask.refusal is None and refusal(act, ask, route) is not None:
        act.scope.emit(
            "delegate_start",
            target=target,
            purpose=purpose(route, act.env()),
            skipped=["WHEN is false"],
        )
        return None
    if ask.refusal is not None and not (route and route.on_failure):
        return None
    desk.taken.add(task.to.index)
    sync_memory(act)
    run = TaskRun(desk, act, task, Manner(may_ask=False))
    report = await run.start([], recheck=False)
    report = report or await run.run(act.scope.next(target), task.message, Voice())
    take_effect(desk, run, report)
    hand_back(desk, run, report)
    if act.thread.escalation is not None or report.line is not None:
        act.say(report.line or "")
        return Answered()
    if report.failure is not None:
        return report.failure
    returned: Any = run.result.get("returns")
    write(act.thread.variables, mapped({**report.values, **returned, **run.result}, return_map))
    return run.result


def _task(desk: Desk, target: str, kind: Any, route: Route | None) -> tuple[Task, Route | None]:
    """An authored call goes by the target's first enabled entry, if the agent has one."""
    act = desk.act
    ask = Ask(text=act.message or act.turn_input)
    entries = [route] if route else routes_to(act.agent, target, kind)
    route = next((r for r in entries if is_enabled(act, r)), entries[0] if entries else None)
    if route is None:
        ask.to = Destination(kind=kind, target=target, returns=kind == "delegate")
    else:
        ask.to = destination(act.agent, route)
        ask.refusal = None if is_enabled(act, route) else refusal(act, ask, route)
    return Task(asks=[ask], to=ask.to, message=ask.text, authored=True), route


async def _unavailable(
    desk: Desk, route: Route | None, report: Report, failure: Failed
) -> Outcome | None:
    act = desk.act
    if route is not None and route.on_failure is not None:  # it says CONTINUE
        return None
    if (handled := await handle_error(act, "routing_error", failure)) is not None:
        return handled
    act.say(act.line("handoff_unavailable" if report.fate == "refused" else "invalid_handoff"))
    return Answered()
