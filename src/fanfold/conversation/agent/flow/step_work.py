"""The phases in which a step gathers and reasons."""

from fanfold.abl.program import Goto
from fanfold.conversation import events
from fanfold.conversation.agent.completion import true_rule
from fanfold.conversation.agent.constraints import as_required
from fanfold.conversation.agent.flow.walk import Walk
from fanfold.conversation.agent.speech import offer, respond, say_guarded, wait
from fanfold.conversation.agent.tool_loop import is_paused, reason
from fanfold.conversation.agent.toolbox import Toolbox
from fanfold.conversation.agent.transfers import due_handoff
from fanfold.conversation.context import Transition
from fanfold.conversation.gather.asking import ask_for, expect
from fanfold.conversation.gather.extraction import infer
from fanfold.conversation.gather.fields import clear_fields, missing
from fanfold.conversation.llm import no_model
from fanfold.conversation.rules.shown_values import render_for_customer
from fanfold.conversation.state.outcomes import Waiting


async def gather(walk: Walk) -> Transition:
    ctx, step, progress = walk.ctx, walk.step, walk.ctx.thread.progress
    if not step.gather:
        return walk.to("call")
    if walk.resumed is None and not walk.owns:
        await infer(ctx, step.gather)
    elif walk.resumed is None and (move := await walk.read(step.gather, corrections=False)):
        return move
    if walk.resumed != "gather" and _has_all(walk):
        if step.name in progress.gathered:
            return _await_correction(walk)
        if step.name in walk.gathered:
            clear_fields(ctx, step.gather)
    if _has_all(walk):
        walk.gathered.add(step.name)
        if step.corrections and step.name not in progress.gathered:
            progress.gathered.append(step.name)
        return walk.to("call")
    if step.reasoning and ctx.model is not None and step.call is None:
        return walk.to("call")  # its model does the asking
    return _count_attempt(walk) or await _introduce(walk) or _ask(walk)


async def reason_in_step(walk: Walk) -> Transition:
    ctx, step = walk.ctx, walk.step
    if not step.reasoning:
        return walk.to("outcome")
    if ctx.model is None:
        return _without_model(walk)
    has_news = walk.resumed != "reason" or walk.owns or is_paused(ctx)
    if has_news and (move := await _introduce(walk) or await _take_pass(walk)):
        return move
    if _is_done(walk):
        return walk.to("outcome")
    if walk.answering and (move := walk.attempt()):
        return move
    if not has_news or not ctx.reply.lines:
        if ask_for(ctx, step.gather, walk.extraction):
            return Waiting()
        ctx.say(walk.place.prompt or ctx.line("input_expected"))
    expect(ctx, step.gather)
    return wait(ctx, "field" if missing(ctx, step.gather) else "input")


async def _take_pass(walk: Walk) -> Transition:
    ctx, step = walk.ctx, walk.step
    box = Toolbox(ctx, step, step.gather, walk.extraction, completes=_ends_flow(walk))
    text = await reason(box)
    if not isinstance(text, str):
        return text
    rule = true_rule(ctx) if box.completes and _is_done(walk) else None
    ctx.say("" if rule and rule.respond else text)
    return await due_handoff(ctx)


def _without_model(walk: Walk) -> Transition:
    """A step is passed if it has done its part otherwise, or its model could only have talked."""
    ctx, step = walk.ctx, walk.step
    tools = Toolbox(ctx, step, ()).own_tools()
    only_talks = isinstance(step.then, Goto) and not tools
    if _is_done(walk) and (step.gather or step.respond or step.exit_when or only_talks):
        ctx.trace(events.reasoning_skipped, step=step.name, reason="no model is set")
        return walk.to("outcome")
    return no_model(ctx)


def _has_all(walk: Walk) -> bool:
    step = walk.step
    if step.complete_when is not None:
        return step.complete_when.holds(walk.ctx.env())
    return not missing(walk.ctx, step.gather)


def _is_done(walk: Walk) -> bool:
    exit_when = walk.step.exit_when
    return exit_when.holds(walk.ctx.env()) if exit_when else _has_all(walk)


def _ends_flow(walk: Walk) -> bool:
    """Whether COMPLETE is the next thing to be tested after the step's pass."""
    step = walk.step
    branches = step.on_success or step.on_result or step.on_input or step.on_action
    return not branches and not isinstance(step.then, Goto)


def _count_attempt(walk: Walk) -> Transition:
    """With no model, fields are asked one at a time, so filling one is no failed attempt."""
    advanced = walk.ctx.model is None and walk.extraction and walk.extraction.filled
    return walk.attempt() if walk.answering and not advanced else None


async def _introduce(walk: Walk) -> Transition:
    ctx, step, place = walk.ctx, walk.step, walk.place
    if place.presented:
        return None
    place.presented = True
    text = render_for_customer(ctx, step.present, ctx.env()) if step.present else None
    if text is not None and (move := await say_guarded(ctx, text)):
        return move
    if (response := step.respond or step.rich) and step.respond_before_gather:
        place.responded = True
        return await respond(ctx, response)
    return None


def _ask(walk: Walk) -> Transition:
    """If COMPLETE_WHEN is false though no required field is missing, the others are asked."""
    ctx, step = walk.ctx, walk.step
    offer(ctx, step.buttons)
    fields = step.gather if missing(ctx, step.gather) else as_required(step.gather)
    if ask_for(ctx, fields, walk.extraction, prompt=step.prompt):
        return Waiting()
    ctx.thread.progress.amending = True
    return _await_correction(walk)


def _await_correction(walk: Walk) -> Waiting:
    ctx = walk.ctx
    if not ctx.reply.lines:
        ctx.say(ctx.line("correction_prompt"))
    return wait(ctx)
