"""Routing a message ahead of the agent's own model."""

from fanfold.conversation.agent.supervise import capabilities, supervise
from fanfold.conversation.agent.transfers import due_handoff, run_due_delegates
from fanfold.conversation.context import AgentContext, Transition
from fanfold.conversation.gather.fields import missing
from fanfold.conversation.reading.detection import detector_mode, find_requests
from fanfold.conversation.routing import queue
from fanfold.conversation.routing.plan import is_small_talk


async def route_message(ctx: AgentContext) -> Transition:
    """Route the message of an agent with no flow. None leaves it to the agent."""
    if not ctx.agent.routes or not ctx.message:
        return None
    if (then := await due_handoff(ctx)) is not None:
        return then
    if ctx.model is None and detector_mode(ctx) is None:
        # With no model to call them, a specialist's delegates run once their WHEN is true.
        if missing(ctx, ctx.agent.gather):
            return None
        return await run_due_delegates(ctx) or await due_handoff(ctx)
    if (found := await find_requests(ctx, ctx.message)) is None:
        return None
    requests = found.requests
    for request in requests:
        if request.target in ctx.routing.hidden:
            request.to = None
    if len(requests) == 1 and requests[0].intent is not None:
        ctx.intent = {"category": requests[0].intent, "confidence": requests[0].confidence}
    if not any(request.to for request in requests) and ctx.model is None:
        if not ctx.agent.supervisor:
            return None
        if all(map(is_small_talk, requests)):
            _greet(ctx)
    queue.unqueue(ctx, requests)
    return await supervise(ctx, found)


def _greet(ctx: AgentContext) -> None:
    if ctx.thread.history:
        ctx.say(ctx.line("courtesy"))
    else:
        ctx.say(ctx.line("greeting"))
        ctx.say(capabilities(ctx))
