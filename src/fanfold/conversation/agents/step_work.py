"""The phases in which a step gathers and reasons."""

from fanfold.abl.program import Goto
from fanfold.conversation.agents.completion import true_rule
from fanfold.conversation.agents.fields import as_required
from fanfold.conversation.agents.loop import is_paused, reason
from fanfold.conversation.agents.model import no_model
from fanfold.conversation.agents.moves import Move
from fanfold.conversation.agents.speech import offer, respond, say_guarded, wait
from fanfold.conversation.agents.toolbox import Toolbox
from fanfold.conversation.agents.walk import Walk
from fanfold.conversation.gather.asking import ask_for, expect
from fanfold.conversation.gather.extraction import infer
from fanfold.conversation.gather.fields import clear_fields, missing
from fanfold.conversation.outcomes import Waiting


async def gather(walk: Walk) -> Move:
    act, step, progress = walk.act, walk.step, walk.act.thread.progress
    if not step.gather:
        return walk.to("call")
    if walk.resumed is None and not walk.owns:
        await infer(act, step.gather)
    elif walk.resumed is None and (move := await walk.read(step.gather, corrections=False)):
        return move
    if walk.resumed != "gather" and _has_all(walk):
        if step.name in progress.gathered:
            return _await_correction(walk)
        if step.name in walk.gathered:
            clear_fields(act, step.gather)
    if _has_all(walk):
        walk.gathered.add(step.name)
        if step.corrections and step.name not in progress.gathered:
            progress.gathered.append(step.name)
        return walk.to("call")
    if step.reasoning and act.model is not None and step.call is None:
        return walk.to("call")  # its model does the asking
    return _count_attempt(walk) or await _introduce(walk) or _ask(walk)


async def reason_in_step(walk: Walk) -> Move:
    act, step = walk.act, walk.step
    if not step.reasoning:
        return walk.to("outcome")
    if act.model is None:
        return _without_model(walk)
    has_news = walk.resumed != "reason" or walk.owns or is_paused(act)
    if has_news and (move := await _introduce(walk) or await _take_pass(walk)):
        return move
    if _is_done(walk):
        return walk.to("outcome")
    if walk.answering and (move := walk.attempt()):
        return move
    if not has_news or not act.voice.lines:
        if ask_for(act, step.gather, walk.extraction):
            return Waiting()
        act.say(walk.place.prompt or act.line("input_expected"))
    expect(act, step.gather)
    return wait(act, "field" if missing(act, step.gather) else "input")


async def _take_pass(walk: Walk) -> Move:
    act, step = walk.act, walk.step
    box = Toolbox(act, step, step.gather, walk.extraction, completes=_ends_flow(walk))
    text = await reason(box)
    if not isinstance(text, str):
        return text
    rule = true_rule(act) if box.completes and _is_done(walk) else None
    act.say("" if rule and rule.respond else text)
    return await act.router.due_handoff()


def _without_model(walk: Walk) -> Move:
    """A step is passed if it has done its part otherwise, or its model could only have talked."""
    act, step = walk.act, walk.step
    tools = Toolbox(act, step, ()).own_tools()
    only_talks = isinstance(step.then, Goto) and not tools
    if _is_done(walk) and (step.gather or step.respond or step.exit_when or only_talks):
        act.trace("reasoning_skipped", step=step.name, reason="no model is set")
        return walk.to("outcome")
    return no_model(act)


def _has_all(walk: Walk) -> bool:
    step = walk.step
    if step.complete_when is not None:
        return step.complete_when.holds(walk.act.env())
    return not missing(walk.act, step.gather)


def _is_done(walk: Walk) -> bool:
    exit_when = walk.step.exit_when
    return exit_when.holds(walk.act.env()) if exit_when else _has_all(walk)


def _ends_flow(walk: Walk) -> bool:
    """Whether COMPLETE is the next thing to be tested after the step's pass."""
    step = walk.step
    branches = step.on_success or step.on_result or step.on_input or step.on_action
    return not branches and not isinstance(step.then, Goto)


def _count_attempt(walk: Walk) -> Move:
    """With no model, fields are asked one at a time, so filling one is no failed attempt."""
    advanced = walk.act.model is None and walk.extraction and walk.extraction.filled
    return walk.attempt() if walk.answering and not advanced else None


async def _introduce(walk: Walk) -> Move:
    act, step, place = walk.act, walk.step, walk.place
    if place.presented:
        return None
    place.presented = True
    if step.present and (move := await say_guarded(act, step.present.render(act.env()))):
        return move
    if step.respond and step.respond_before_gather:
        place.responded = True
        return await respond(act, step.respond)
    return None


def _ask(walk: Walk) -> Move:
    """If COMPLETE_WHEN is false though no required field is missing, the others are asked."""
    act, step = walk.act, walk.step
    offer(act, step.buttons)
    fields = step.gather if missing(act, step.gather) else as_required(step.gather)
    if ask_for(act, fields, walk.extraction, prompt=step.prompt):
        return Waiting()
    act.thread.progress.amending = True
    return _await_correction(walk)


def _await_correction(walk: Walk) -> Waiting:
    act = walk.act
    if not act.voice.lines:
        act.say(act.line("correction_prompt"))
    return wait(act)
