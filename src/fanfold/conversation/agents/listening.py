"""What a flow does with a message before its step sees it."""

from fanfold.abl.expressions.values import get_path, has_value
from fanfold.abl.program import Digression, Field, Respond, Resume
from fanfold.conversation.agents import confirmation, scripts
from fanfold.conversation.agents.answers import is_answer
from fanfold.conversation.agents.buttons import press
from fanfold.conversation.agents.digressions import Found, by_keyword, by_model
from fanfold.conversation.agents.fields import collected
from fanfold.conversation.agents.loop import is_paused
from fanfold.conversation.agents.moves import Move
from fanfold.conversation.agents.triggers import check_triggers
from fanfold.conversation.agents.walk import Walk
from fanfold.conversation.gather.extraction import extract
from fanfold.conversation.gather.fields import missing
from fanfold.conversation.outcomes import Answered, Returning, Waiting
from fanfold.conversation.progress import Offer
from fanfold.conversation.router import Match
from fanfold.conversation.state import Button


async def listen(walk: Walk, message: str) -> Move:
    """Try a message for a step that had stopped: as a confirmation, a button, a digression, a
    matter for the parent, and last as values for the step's fields.
    """
    act, progress = walk.act, walk.act.thread.progress
    if confirmation.hear(act):
        walk.owns = False
        return None
    if is_paused(act):
        confirmation.withdraw(act, "the customer said something else")
    offers = progress.offers
    if handler := press(act):
        walk.owns = False
        progress.cursors.clear()
        scripts.begin(act, handler)
        return walk.to("park" if walk.place.phase == "input" else walk.place.phase)
    fields = _open_fields(walk)
    found = by_keyword(act, walk.step, message) if act.message == message else None
    if found is None and act.message == message and not is_answer(act, message):
        reads_it = bool(fields) or walk.place.phase == "reason"
        guess = await by_model(
            act, walk.step, message, may_leave=act.seat.forwards and not reads_it
        )
        if guess == "elsewhere":
            return Returning(message)
        found = guess
    if found is not None:
        return check_triggers(act) or await _digress(walk, found, fields, offers)
    corrections, progress.amending = walk.step.corrections or progress.amending, False
    aside = progress.collecting or progress.cursors
    walk.owns = walk.place.phase in ("gather", "reason", "input", "idle") and not aside
    if fields or walk.place.phase == "reason":
        return await walk.read(fields, corrections=corrections)
    return check_triggers(act)


def _open_fields(walk: Walk) -> list[Field]:
    """The fields that the message may give values for."""
    act, progress, fields = walk.act, walk.act.thread.progress, list[Field]()
    if progress.amending:
        declared = act.agent.fields.values()
        fields += [
            each for each in declared if has_value(get_path(act.thread.variables, each.name))
        ]
    correcting = progress.amending or (progress.pending and walk.step.corrections)
    if correcting or walk.place.phase in ("gather", "reason"):
        fields += walk.step.gather
    return list({field.name: field for field in (*fields, *collected(act))}.values())


async def _digress(walk: Walk, found: Found, fields: list[Field], offers: list[Offer]) -> Move:
    act, progress, (script, digression) = walk.act, walk.act.thread.progress, found
    assert act.message is not None
    walk.owns, asked = False, list(progress.gather.asked)
    # The message as a whole is the digression, so it is no bare answer to what was asked.
    filled = bool(fields and (await extract(act, fields, asked=())).filled)
    queued = scripts.leaves_later(digression) and bool(missing(act, fields))
    act.trace("digression", step=walk.step.name, intent=digression.intent, queued=queued)
    if queued:
        jump = {"step": walk.step.name, "script": script, "input": act.message}
        act.router.enqueue(act.message, Match(digression.intent, jump))
        return None
    del progress.cursors[1:]
    scripts.begin(act, script)
    move = await scripts.go_on(act)
    if move is not None or filled or not _ends_turn(script, digression):
        return move
    progress.gather.asked, progress.offers = asked, progress.offers or offers
    act.buttons = act.buttons or [Button(id=each.id, label=each.label) for each in offers]
    act.thread.questions = list(act.asked)
    return Waiting() if act.asked else Answered()


def _ends_turn(script: str, digression: Digression) -> bool:
    """Whether its reply stands alone, with the step's question left open but not repeated."""
    kinds = {type(action) for action in digression.actions}
    return Respond in kinds and (script.startswith("sub.") or Resume not in kinds)
