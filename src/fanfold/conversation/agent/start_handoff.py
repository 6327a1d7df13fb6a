"""A handoff that ON_START makes: what lets it through, and a target that waits for a message."""

from dataclasses import replace

from fanfold.abl.program import Handoff, Route
from fanfold.conversation import events
from fanfold.conversation.agent.supervise import begin
from fanfold.conversation.agent.transfers import authored_task, handoff
from fanfold.conversation.context import AgentContext, Transition
from fanfold.conversation.routing.effects import trace_handoff
from fanfold.conversation.routing.guards import is_enabled, refusal, routes_to
from fanfold.conversation.routing.task import TaskOptions, start_task
from fanfold.conversation.routing_state import TaskResult
from fanfold.conversation.state.outcomes import Answered, Failed
from fanfold.conversation.state.requests import TrackedRequest
from fanfold.conversation.state.thread import ActivePlan, HistoryEntry, Task


async def hand_off_at_start(ctx: AgentContext, action: Handoff, *, by_branch: bool) -> Transition:
    """Run ON_START's handoff.

    `by_branch` says that a branch has chosen it, so that no model need agree.
    """
    target, entries = action.agent, routes_to(ctx.agent, action.agent, "handoff")
    enabled = [route for route in entries if is_enabled(ctx, route)]
    route = next((each for each in enabled if _lets_through(ctx, each, by_branch)), None)
    task, entry = authored_task(ctx, target, "handoff", route, action.returns, action.map)
    if enabled and route is None:
        failure = Failed("its WHEN does not hold at the start", "refused")
        trace_handoff(ctx, TaskResult.failed(task, failure))
        ctx.trace(
            events.dsl_on_start_handoff, to=target, outcome="blocked", reason="condition_false"
        )
        return None
    if entries and not enabled:
        ctx.trace(
            events.dsl_on_start_handoff, to=target, outcome="blocked", reason="target_disabled"
        )
    elif ctx.message is not None:
        ctx.trace(events.dsl_on_start_handoff, to=target, outcome="executed", startMode="lazy")
    elif await _activate(ctx, task, entry):
        ctx.trace(
            events.dsl_on_start_handoff,
            to=target,
            outcome="executed",
            activation="awaiting_user",
            startMode="eager",
        )
        return Answered()
    return await handoff(ctx, target, route=entry, returns=action.returns, return_map=action.map)


def _lets_through(ctx: AgentContext, route: Route, by_branch: bool) -> bool:
    if (when := route.when) is None:
        return True
    if when.kind == "expression" and not when.reads_intent:
        return refusal(ctx, TrackedRequest(text=ctx.message or ""), route) is None
    return by_branch and when.could_hold(ctx.env(), unknown="intent")


async def _activate(ctx: AgentContext, task: Task, route: Route | None) -> bool:
    """Give the target the floor, without running it. False if it cannot be started."""
    welcome = [HistoryEntry(role="assistant", text=ctx.reply.text)] if ctx.reply.lines else []
    caller = replace(ctx, thread=ctx.thread.model_copy(update={"history": welcome}))
    if await start_task(caller, task, route, TaskOptions()) is not None:
        return False
    task.status = "open"
    begin(ctx, ActivePlan(tasks=[task]))
    trace_handoff(ctx, TaskResult(task, "answered"))
    return True
