"""A message for a step that a failed child has halted. Nothing is tried again unasked."""

from fanfold.abl.program import Goto
from fanfold.conversation.agent import scripts
from fanfold.conversation.agent.flow.walk import Walk
from fanfold.conversation.agent.speech import wait
from fanfold.conversation.context import Transition
from fanfold.conversation.gather.locale import language_for
from fanfold.conversation.language.text import yes_or_no
from fanfold.conversation.routing.naming import line_about
from fanfold.conversation.routing.stalled import bare_words
from fanfold.conversation.state.outcomes import Answered, Failed, Returning
from fanfold.conversation.state.progress import RetryPoint, StalledCall
from fanfold.conversation.state.requests import TrackedRequest


def after_halt(walk: Walk, retry: RetryPoint) -> Transition:
    """Try again for the same words, or for a yes to the offer. Else listen anew, or offer it."""
    ctx, step, message = walk.ctx, walk.step, walk.ctx.message or ""
    offered, retry.offered = retry.offered, False
    decision = yes_or_no(message, language_for(ctx))
    repeated = bare_words(message) == bare_words(retry.message)
    if retry.possible and ((offered and decision) or repeated):
        return _take_up(walk, retry)
    listens = retry.phase in ("input", "park") and (step.on_input or step.on_action)
    if offered and decision is False:
        ctx.say(ctx.line("multi_intent_queue_declined_ack"))
        choice = step.name if listens else walk.place.chosen_at
        if choice is None or choice not in walk.flow.steps:
            return Answered()
        _give_up(walk)
        return Goto(step=choice)
    # A bare "ok" to the apology is no answer to what the step had asked.
    if listens and decision is None and not repeated:
        _give_up(walk)
        walk.resumed = "input"
        return walk.to("input")
    if ctx.site.forwards and not repeated:
        return Returning(message)
    unfinished = line_about(ctx, "request_failed", [TrackedRequest(text=retry.message)])
    if not retry.possible:
        return Failed("a child did not finish, and cannot be run again", advice=unfinished)
    retry.offered = True
    ctx.say(f"{unfinished} {ctx.line('request_retry_offer')}")
    return wait(ctx)


def _take_up(walk: Walk, retry: RetryPoint) -> Transition:
    place = walk.place
    walk.owns, walk.ctx.input = False, retry.message
    place.retry, place.stalled_handoff = None, retry.handoff
    walk.ctx.thread.progress.cursors = retry.cursors
    if retry.handoff is None:
        retry.cursors[-1].stalled = StalledCall(input=retry.message)
    return walk.to(retry.phase) if scripts.intact(walk.ctx) else Goto(step=place.step)


def _give_up(walk: Walk) -> None:
    """No later reply tells of the calls that the failed work made, so they stay remembered."""
    walk.place.retry, walk.ctx.thread.progress.unreported = None, []
