"""Running the ON_ERROR handler of an error."""

from fanfold.abl.program import Escalate, Goto
from fanfold.conversation import events
from fanfold.conversation.agent.speech import respond, stop
from fanfold.conversation.agent.variables import assign
from fanfold.conversation.context import AgentContext, Transition
from fanfold.conversation.error_handlers import Fault, find_handler, say_doubt
from fanfold.conversation.escalation import escalating
from fanfold.conversation.state.outcomes import Failed, Refused
from fanfold.engine.errors import IN_DOUBT


async def recover(ctx: AgentContext, fault: Fault, *, quietly: bool = False) -> Transition:
    """Run the fault's handler, or `quietly` only trace it. None says to skip what failed."""
    if quietly:
        report(ctx, fault)
        return None
    handler = find_handler(ctx, fault)
    if handler is None:
        return unhandled(ctx, fault)
    remember_calls(ctx)
    then = handler.then
    action = then if isinstance(then, str) else type(then).__name__.lower()
    ctx.trace(
        events.error_handled, kind=fault.kind, code=fault.code, error=fault.reason, then=action
    )
    assign(ctx, handler.sets, error=fault.error)
    if fault.in_doubt:
        ctx.routing.untold_doubts.clear()
    if fault.in_doubt and IN_DOUBT not in handler.subtypes:
        say_doubt(ctx)
    elif handler.respond and (ended := await respond(ctx, handler.respond, error=fault.error)):
        return ended
    if isinstance(then, Escalate):
        return escalating(ctx, then, f"An error needs a person: {fault.kind}", transfer=False)
    if not isinstance(then, str):
        return then
    if fault.in_doubt:  # to go on would be to take it for done
        return stop(ctx) if handler.respond else fault.failed
    step = ctx.step
    return retry_step(ctx, fault) if then == "retry_step" and step else None


def remember_calls(ctx: AgentContext) -> None:
    """An author's handler is to run. Whatever it says, the customer may well ask again."""
    ctx.scope.side_effects.failed(ctx.scope, ctx.thread.agent)
    ctx.thread.progress.unreported = []  # nor does it tell of what an earlier turn did


def retry_step(ctx: AgentContext, fault: Fault) -> Goto | Failed:
    """Enter the current step again, but only twice in one turn."""
    step = ctx.step
    assert step is not None
    return Goto(step=step.name) if ctx.scope.count(f" retry {step.name}") < 2 else fault.failed


def report(ctx: AgentContext, fault: Fault) -> None:
    ctx.trace(events.agent_error, kind=fault.kind, code=fault.code, error=fault.reason)


def unhandled(ctx: AgentContext, fault: Fault) -> Failed | Refused:
    report(ctx, fault)
    if fault.line is None:
        return fault.failed
    ctx.say(fault.line)
    return fault.failed if fault.in_doubt else Refused(fault.reason)


async def handle_error(ctx: AgentContext, kind: str, failure: Failed) -> Transition:
    """Meet an error of routing with ON_ERROR. None says that there is no handler."""
    in_doubt = failure.code == IN_DOUBT
    fault = Fault(kind, failure.code, failure.reason, failure.timed_out, in_doubt=in_doubt)
    if find_handler(ctx, fault) is None:
        return None
    return await recover(ctx, fault) or (stop(ctx) if ctx.reply.lines else failure)
