"""A message for a step that a failed child has halted. Nothing is tried again unasked."""

from fanfold.conversation.agent import scripts
from fanfold.conversation.agent.flow.walk import Walk
from fanfold.conversation.context import Transition
from fanfold.conversation.gather.locale import language_for
from fanfold.conversation.language.text import yes_or_no
from fanfold.conversation.routing.naming import line_about
from fanfold.conversation.routing.stalled import bare_words
from fanfold.conversation.state.outcomes import Failed, Returning
from fanfold.conversation.state.progress import RetryPoint, StalledCall
from fanfold.conversation.state.requests import TrackedRequest


def after_halt(walk: Walk, retry: RetryPoint) -> Transition:
    """Only the same words take the step up again. Its ON_INPUT could take any for a request."""
    ctx, step, message = walk.ctx, walk.step, walk.ctx.message or ""
    # A bare "ok" or "no" is said to the apology, and answers nothing that was asked before it.
    asks = bool(bare_words(message)) and yes_or_no(message, language_for(ctx)) is None
    repeated = bare_words(message) == bare_words(retry.message)
    if asks and repeated and retry.possible and _take_up(walk, retry):
        return None
    if ctx.site.forwards and not repeated:
        # A later request starts it afresh, and no reply of that tells of what it did here.
        ctx.thread.progress.place, ctx.thread.progress.unreported = None, []
        return Returning(message)
    unfinished = line_about(ctx, "request_failed", [TrackedRequest(text=retry.message)])
    return Failed(f"step {step.name} stopped at a child that did not finish", advice=unfinished)


def _take_up(walk: Walk, retry: RetryPoint) -> bool:
    """False if the step has been edited since, so that its place is not known."""
    progress, place = walk.ctx.thread.progress, walk.place
    progress.cursors = retry.cursors
    if not scripts.intact(walk.ctx):
        progress.cursors = []
        return False
    walk.owns, walk.ctx.input = False, retry.message
    place.phase, place.retry, place.stalled_handoff = retry.phase, None, retry.handoff
    if retry.handoff is None:
        retry.cursors[-1].stalled = StalledCall(input=retry.message)
    return True
