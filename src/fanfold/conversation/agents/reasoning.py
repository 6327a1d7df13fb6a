"""An agent with no flow: it reads the message for fields, routes it, or answers it by model."""

from fanfold.abl.expressions.values import get_path
from fanfold.conversation.activation import Activation
from fanfold.conversation.agents import confirmation, scripts
from fanfold.conversation.agents.buttons import press
from fanfold.conversation.agents.completion import complete, true_rule
from fanfold.conversation.agents.context_tool import writable
from fanfold.conversation.agents.fields import collect, collected, enforce
from fanfold.conversation.agents.loop import is_paused, reason
from fanfold.conversation.agents.model import no_model
from fanfold.conversation.agents.moves import Move
from fanfold.conversation.agents.speech import stop, wait
from fanfold.conversation.agents.toolbox import Toolbox
from fanfold.conversation.agents.triggers import check_triggers, escalate_tool
from fanfold.conversation.gather.asking import ask_for, expect
from fanfold.conversation.gather.extraction import extract
from fanfold.conversation.gather.fields import end_gathering, missing
from fanfold.conversation.gather.results import Extraction
from fanfold.conversation.outcomes import Answered, Failed, Returning, Waiting
from fanfold.conversation.rules.constraints import check_constraints


async def answer(act: Activation, *, first: bool) -> Move:
    """`first` says that this is the first message that the agent gets."""
    progress = act.thread.progress
    if not scripts.intact(act):
        progress.cursors.clear()
    heard = confirmation.hear(act)
    if act.message is None:
        return await _carry_on(act)
    if not heard and (progress.pending or is_paused(act)):
        confirmation.withdraw(act, "the customer said something else")
        progress.cursors.clear()
    if handler := press(act):
        progress.cursors.clear()
        scripts.begin(act, handler)
    if heard and is_paused(act):
        return await _think(Toolbox(act, None, act.agent.gather))
    if heard or handler:
        return await _carry_on(act)
    return await _read(act, first)


async def _read(act: Activation, first: bool) -> Move:
    progress = act.thread.progress
    fields = list({field.name: field for field in (*act.agent.gather, *collected(act))}.values())
    box = Toolbox(act, None, fields)
    extraction = box.extraction = await _extract(box, first)
    progress.amending = False
    if extraction.elsewhere and act.seat.forwards and not first:
        return Returning(act.message)
    if move := check_triggers(act) or enforce(act, check_constraints(act)):
        return move
    if progress.cursors and progress.collecting:
        return collect(act, extraction) or await _carry_on(act)
    if progress.cursors and (move := await scripts.go_on(act)):
        return move
    if move := await act.router.route():
        return move
    if act.model is None:
        return await _without_model(box)
    progress.collecting = [field.name for field in missing(act, collected(act))]
    return await (complete(act) if _is_foregone(box) else _think(box))


async def _extract(box: Toolbox, first: bool) -> Extraction:
    """Values that the caller gave stand against the message that came with them."""
    act = box.act
    if not box.fields:
        return Extraction()
    use_model = not box.gathers_inline and not await act.router.is_sure()
    return await extract(act, box.fields, use_model=use_model, corrections=not first)


def _is_foregone(box: Toolbox) -> bool:
    """Whether the model can do nothing but write a text that a COMPLETE rule would replace."""
    act, rule = box.act, true_rule(box.act)
    can_act = act.agent.tools or act.agent.routes or box.gathers_inline or escalate_tool(act)
    if rule is None or rule.respond is None or can_act:
        return False
    unwritten = {
        name for name in writable(act, None) if get_path(act.thread.variables, name) is None
    }
    return unwritten <= {each.path for each in rule.sets}


async def _without_model(box: Toolbox) -> Move:
    act = box.act
    if waiting := collect(act, box.extraction):
        return waiting
    if move := await act.router.due_handoff() or await complete(act):
        return move
    return Waiting() if ask_for(act, box.fields, box.extraction) else no_model(act)


async def _think(box: Toolbox) -> Move:
    act = box.act
    if act.model is None:
        confirmation.withdraw(act, "there is no longer a model")
        return no_model(act)
    text = await reason(box)
    if not isinstance(text, str):
        return text
    if true_rule(act) is None:
        act.say(text)
        text = ""
    if move := await act.router.due_handoff() or await complete(act, answer=text):
        return move
    if missing(act, box.fields):
        if not act.voice.lines and ask_for(act, box.fields, box.extraction):
            return Waiting()
        expect(act, box.fields)
        return wait(act, "field")
    end_gathering(act, [field for field in box.fields if not field.required])
    if not act.voice.lines:
        return Failed("the model failed, and its handler said nothing", "llm_error")
    return stop(act)


async def _carry_on(act: Activation) -> Move:
    """Finish an action list that paused, and see whether the variables now settle anything."""
    if is_paused(act):
        return confirmation.ask_pending(act)
    if act.thread.progress.cursors and (move := await scripts.go_on(act) or collect(act)):
        return move
    if move := await act.router.due_handoff() or await complete(act):
        return move
    return Answered() if act.message is None else stop(act)
