"""What a flow does with a message before its step sees it."""

from fanfold.abl.expressions.values import get_path, has_value
from fanfold.abl.program import Digression, Field, Respond, Resume
from fanfold.conversation import events
from fanfold.conversation.agent import confirmation, scripts
from fanfold.conversation.agent.constraints import collected
from fanfold.conversation.agent.digressions import (
    Found,
    by_keyword,
    by_model,
    matches_a_branch,
    trace_sub_intent,
)
from fanfold.conversation.agent.flow.attachment import files_for
from fanfold.conversation.agent.flow.interruptions import handle_retry_reply
from fanfold.conversation.agent.flow.requests import flow_request
from fanfold.conversation.agent.flow.walk import Walk
from fanfold.conversation.agent.speech import press
from fanfold.conversation.agent.tool_loop import is_paused
from fanfold.conversation.agent.triggers import check_triggers
from fanfold.conversation.context import Transition
from fanfold.conversation.gather.answers import plainly_fits
from fanfold.conversation.gather.extraction import extract
from fanfold.conversation.gather.fields import awaited, missing
from fanfold.conversation.gather.locale import language_for, locale_of
from fanfold.conversation.gather.rewinding import restart_for
from fanfold.conversation.language.retries import asks_to_retry
from fanfold.conversation.language.text import Text, yes_or_no
from fanfold.conversation.routing.queue import enqueue
from fanfold.conversation.state.outcomes import Answered, Failed, Returning, Waiting
from fanfold.conversation.state.progress import LISTENING, OfferedButton
from fanfold.conversation.state.thread import Button


async def listen(walk: Walk, message: str) -> Transition:
    """Try a message for a step that had stopped: as a confirmation, a button, a digression, a
    matter for the parent, and last as values for the step's fields.
    """
    ctx, progress = walk.ctx, walk.ctx.thread.progress
    if files_for(ctx):  # whatever words come with it are about the file
        progress.offers = []
        return check_triggers(ctx)
    if confirmation.record_answers(ctx):
        walk.owns = False
        return None
    if is_paused(ctx):
        confirmation.withdraw(ctx, "the customer said something else")
    _leave_failed_digression(walk, message)
    offers = progress.offers
    if handler := press(ctx):
        walk.owns, progress.interruption = False, None
        progress.choice = walk.step.name if walk.place.phase == "input" else progress.choice
        progress.cursors.clear()
        scripts.begin(ctx, handler)
        return walk.to("park" if walk.place.phase == "input" else walk.place.phase)
    fields = _open_fields(walk)
    found = by_keyword(ctx, walk.step, message) if ctx.message == message else None
    mode = "keyword" if found else "classifier"
    if found is None and ctx.message == message and not _is_answer(walk, message):
        reads_it = bool(fields) or walk.place.phase == "reason"
        guess = await by_model(
            ctx, walk.step, message, may_leave=ctx.site.forwards and not reads_it
        )
        if guess == "elsewhere":
            return Returning(message)
        found = guess
    if found is not None:
        trace_sub_intent(ctx, found, mode)
        return check_triggers(ctx) or await _digress(walk, found, fields, offers)
    corrections, progress.amending = walk.step.corrections or progress.amending, False
    aside = progress.collecting or progress.cursors
    walk.owns = walk.place.phase in LISTENING and not aside
    if fields or walk.place.phase == "reason":
        move = await walk.read(fields, corrections=corrections) or _rewind(walk)
    else:
        move = check_triggers(ctx)
    return move or handle_retry_reply(ctx, walk.extraction)


def _leave_failed_digression(walk: Walk, message: str) -> None:
    """Unless the customer asks for another try, so that it does not stand in the step's way."""
    ctx, progress = walk.ctx, walk.ctx.thread.progress
    last = progress.cursors[-1] if progress.cursors else None
    if last is None or not (last.aside and last.failed):
        return
    waits = walk.place.phase in LISTENING and progress.interruption is None
    if waits and not asks_to_retry(Text(message, language_for(ctx))):
        progress.cursors.pop()


def _rewind(walk: Walk) -> Transition:
    """A call that is tried again with a corrected value needs all that was made of it anew."""
    progress, corrected = walk.ctx.thread.progress, walk.extraction and walk.extraction.corrected
    if corrected and walk.place.phase == "call" and not (progress.pending or progress.cursors):
        progress.place = restart_for(walk.ctx, corrected) or progress.place
    return None


def _is_answer(walk: Walk, message: str) -> bool:
    """Whether the message plainly answers the step, so that no model need look for a digression."""
    ctx, given = walk.ctx, walk.ctx.given
    if ctx.thread.progress.pending:
        return False
    if given is not None and (given.values or given.decision is not None):
        return True
    if fields := awaited(ctx):
        return any(plainly_fits(field, message, locale_of(ctx)) for field in fields)
    if walk.place.phase != "input":
        return False
    has_default = walk.step.then is not None or not all(b.condition for b in walk.step.on_input)
    return matches_a_branch(ctx, message) or (
        has_default and yes_or_no(message, language_for(ctx)) is not None
    )


def _open_fields(walk: Walk) -> list[Field]:
    """The fields that the message may give values for."""
    ctx, progress, fields = walk.ctx, walk.ctx.thread.progress, list[Field]()
    if progress.amending:
        declared = ctx.agent.fields.values()
        fields += [
            each for each in declared if has_value(get_path(ctx.thread.variables, each.name))
        ]
    correcting = progress.amending or (progress.pending and walk.step.corrections)
    if correcting or walk.place.phase in ("gather", "reason"):
        fields += walk.step.gather
    return list({field.name: field for field in (*fields, *collected(ctx))}.values())


async def _digress(
    walk: Walk, found: Found, fields: list[Field], offers: list[OfferedButton]
) -> Transition:
    ctx, progress, (script, digression) = walk.ctx, walk.ctx.thread.progress, found
    assert ctx.message is not None
    walk.owns, asked = False, list(progress.gather.asked)
    # The message as a whole is the digression, so it is no bare answer to what was asked.
    filled = bool(fields and (await extract(ctx, fields, asked=())).filled)
    queued = scripts.leaves_later(digression) and bool(missing(ctx, fields))
    ctx.trace(events.digression, step=walk.step.name, intent=digression.intent, queued=queued)
    if queued:
        jump = {"step": walk.step.name, "script": script, "input": ctx.message}
        enqueue(ctx, [flow_request(ctx.message, digression.intent, jump)])
        return None
    del progress.cursors[1:]
    scripts.begin(ctx, script)
    move = await scripts.continue_script(ctx)
    if isinstance(move, Failed):  # the step's question is still open
        progress.gather.asked = asked
    if move is not None or filled or not _ends_turn(script, digression):
        return move
    progress.gather.asked, progress.offers = asked, progress.offers or offers
    ctx.buttons = ctx.buttons or [Button(id=each.id, label=each.label) for each in offers]
    ctx.thread.questions = list(ctx.asked)
    return Waiting() if ctx.asked else Answered()


def _ends_turn(script: str, digression: Digression) -> bool:
    """Whether its reply stands alone, with the step's question left open but not repeated."""
    kinds = {type(action) for action in digression.actions}
    return Respond in kinds and (script.startswith("sub.") or Resume not in kinds)
