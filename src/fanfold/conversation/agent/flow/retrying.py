"""A message for a step that a failed child has halted. Nothing is tried again unasked."""

from fanfold.conversation.agent import scripts
from fanfold.conversation.agent.completion import complete
from fanfold.conversation.agent.flow.walk import Walk
from fanfold.conversation.context import AgentContext, Transition
from fanfold.conversation.gather.locale import language_for
from fanfold.conversation.language.retries import asks_to_retry
from fanfold.conversation.language.text import Text, yes_or_no
from fanfold.conversation.routing.naming import line_about
from fanfold.conversation.routing.stalled import bare_words
from fanfold.conversation.state.outcomes import Failed, Returning
from fanfold.conversation.state.progress import FlowPosition, RetryPoint, StalledCall
from fanfold.conversation.state.requests import TrackedRequest


async def after_halt(walk: Walk, retry: RetryPoint) -> Transition:
    """Handle a message at a halted step.

    Only the same words, or "try again", resume it, and no ON_INPUT gets any unasked.
    """
    ctx, message = walk.ctx, walk.ctx.message or ""
    progress, may_end = ctx.thread.progress, not _is_below_a_flow(ctx)
    if may_end and (completed := await complete(ctx)):
        return completed
    # A bare "ok" or "no" is said to the apology, and answers nothing that was asked before it.
    language = language_for(ctx)
    asks = bool(bare_words(message)) and yes_or_no(message, language) is None
    repeated = bare_words(message) == bare_words(retry.message)
    repeated |= asks_to_retry(Text(message, language))
    if asks and repeated and retry.possible and _take_up(walk, retry):
        return None
    progress.unreported = []  # no reply from here on tells of what the halted step did
    if may_end and ctx.site.forwards and not repeated:
        progress.place = None
        return Returning(message)
    unfinished = line_about(ctx, "request_failed", [TrackedRequest(text=retry.message)])
    if ctx.site.top and (choice := _last_choice(walk)):
        ctx.say(unfinished)
        progress.place = FlowPosition(step=choice, phase="input", presented=True, responded=True)
        walk.owns, walk.resumed = False, "input"
        return None
    return Failed(f"step {walk.step.name} stopped at a child that failed", advice=unfinished)


def _is_below_a_flow(ctx: AgentContext) -> bool:
    """Such a caller would take any ending but a failure for the work done."""
    callers = map(ctx.services.program.agents.get, ctx.site.chain)
    return any(each is not None and each.flow is not None for each in callers)


def _last_choice(walk: Walk) -> str | None:
    """The step that last let the customer choose, if it has a question to ask again."""
    step = walk.flow.steps.get(walk.ctx.thread.progress.choice or "")
    return step.name if step and (step.respond or (step.prompt and not step.gather)) else None


def _take_up(walk: Walk, retry: RetryPoint) -> bool:
    """False if the step has been edited since, so that its place is not known."""
    progress, place = walk.ctx.thread.progress, walk.place
    progress.cursors = retry.cursors
    if not scripts.intact(walk.ctx):
        progress.cursors = []
        return False
    walk.owns, walk.ctx.input, progress.unreported = False, retry.message, retry.calls
    place.phase, place.retry, place.stalled_handoff = retry.phase, None, retry.handoff
    if retry.handoff is None:
        retry.cursors[-1].stalled = StalledCall(input=retry.message)
    return True
