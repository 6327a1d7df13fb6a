"""An agent with no flow: it reads the message for fields, routes it, or answers it by model."""

from contextlib import aclosing

from fanfold.abl.expressions.values import get_path
from fanfold.conversation.agent import confirmation, scripts
from fanfold.conversation.agent.completion import complete, guards_answers, true_rule
from fanfold.conversation.agent.constraints import collect, collected, enforce
from fanfold.conversation.agent.dispatch import route_message
from fanfold.conversation.agent.routing_tools import account_for_message
from fanfold.conversation.agent.speech import last_line, press, respond, stop, wait
from fanfold.conversation.agent.tool_loop import Pass, is_paused, reason
from fanfold.conversation.agent.toolbox import Toolbox, writable
from fanfold.conversation.agent.transfers import due_handoff
from fanfold.conversation.agent.triggers import check_triggers, escalate_tool
from fanfold.conversation.context import AgentContext, Transition
from fanfold.conversation.gather.asking import ask_for, expect
from fanfold.conversation.gather.extraction import extract
from fanfold.conversation.gather.fields import end_gathering, missing
from fanfold.conversation.gather.storing import Extraction
from fanfold.conversation.llm import no_model
from fanfold.conversation.reading.detection import is_sure
from fanfold.conversation.routing.policy import policy_of
from fanfold.conversation.rules.constraints import check_before_results, check_constraints
from fanfold.conversation.state.outcomes import Answered, Escalating, Failed, Returning, Waiting


async def answer(ctx: AgentContext, *, first: bool) -> Transition:
    """Have the agent answer the message.

    `first` says that this is the first message that the agent gets.
    """
    progress = ctx.thread.progress
    if not scripts.intact(ctx):
        progress.cursors.clear()
    heard = confirmation.record_answers(ctx)
    if ctx.message is None:
        return await _carry_on(ctx)
    if not heard and (progress.pending or is_paused(ctx)):
        confirmation.withdraw(ctx, "the customer said something else")
        progress.cursors.clear()
    if handler := press(ctx):
        progress.cursors.clear()
        scripts.begin(ctx, handler)
    if heard and is_paused(ctx):
        return await _think(Toolbox(ctx, None, ctx.agent.gather))
    if heard or handler:
        return await _carry_on(ctx)
    earlier = len(ctx.ledger)
    transition = await _read(ctx, first)
    if ctx.model is not None and isinstance(transition, Answered | Waiting):
        await account_for_message(ctx, earlier, last_line(ctx))
    return transition


async def _read(ctx: AgentContext, first: bool) -> Transition:
    progress = ctx.thread.progress
    fields = list({field.name: field for field in (*ctx.agent.gather, *collected(ctx))}.values())
    box = Toolbox(ctx, None, fields)
    extraction = box.extraction = await _extract(box, first)
    progress.amending = False
    if extraction.elsewhere and ctx.site.forwards and not first:
        return Returning(ctx.message)
    if move := check_triggers(ctx) or enforce(ctx, check_constraints(ctx)):
        return move
    if progress.cursors and progress.collecting:
        return collect(ctx, extraction) or await _carry_on(ctx)
    if progress.cursors and (move := await scripts.continue_script(ctx)):
        return move
    overlaps = ctx.model is not None and policy_of(ctx).overlaps and ctx.services.asks_early()
    async with aclosing(Pass(box)) as early:
        if move := await route_message(ctx, early.ask_early if overlaps else None):
            return move
        if ctx.model is None:
            return await _without_model(box)
        progress.collecting = [field.name for field in missing(ctx, collected(ctx))]
        return await (complete(ctx) if _is_foregone(box) else _think(box, early))


async def _extract(box: Toolbox, first: bool) -> Extraction:
    """Values that the caller gave stand against the message that came with them."""
    ctx = box.ctx
    if not box.fields:
        return Extraction()
    use_model = not box.gathers_inline and not await is_sure(ctx, ctx.message or "")
    return await extract(ctx, box.fields, use_model=use_model, corrections=not first)


def _is_foregone(box: Toolbox) -> bool:
    """Whether the model can do nothing but write a text that a COMPLETE rule would replace."""
    ctx, rule = box.ctx, true_rule(box.ctx)
    can_act = ctx.agent.tools or ctx.agent.routes or box.gathers_inline or escalate_tool(ctx)
    if rule is None or rule.respond is None or can_act:
        return False
    unwritten = {
        name for name in writable(ctx, None) if get_path(ctx.thread.variables, name) is None
    }
    return unwritten <= {each.path for each in rule.sets}


async def _without_model(box: Toolbox) -> Transition:
    ctx = box.ctx
    if waiting := collect(ctx, box.extraction):
        return waiting
    if move := await due_handoff(ctx) or await complete(ctx):
        return move
    return Waiting() if ask_for(ctx, box.fields, box.extraction) else no_model(ctx)


async def _think(box: Toolbox, early: Pass | None = None) -> Transition:
    ctx = box.ctx
    if ctx.model is None:
        confirmation.withdraw(ctx, "there is no longer a model")
        return no_model(ctx)
    text = await reason(box, early)
    if not isinstance(text, str):
        return text
    move = await _conclude(box, text)
    if ctx.agent.rich and text.strip() in ctx.reply.lines and not isinstance(move, Escalating):
        # Last, so that buttons which every reply has do not make each one a question.
        return await respond(ctx, ctx.agent.rich, after=text.strip()) or move
    return move


async def _conclude(box: Toolbox, text: str) -> Transition:
    """Say the model's text, unless a rule replaces it."""
    ctx = box.ctx
    if guards_answers(ctx) and (move := enforce(ctx, check_before_results(ctx))):
        return move
    if true_rule(ctx) is None:
        ctx.say(text)
        text = ""
    if move := await due_handoff(ctx) or await complete(ctx, answer=text):
        return move
    if missing(ctx, box.fields):
        if not ctx.reply.lines and ask_for(ctx, box.fields, box.extraction):
            return Waiting()
        expect(ctx, box.fields)
        return wait(ctx, "field")
    end_gathering(ctx, [field for field in box.fields if not field.required])
    if not ctx.reply.lines:
        return Failed("the model failed, and its handler said nothing", "llm_error")
    return stop(ctx)


async def _carry_on(ctx: AgentContext) -> Transition:
    """Finish an action list that paused, and see whether the variables now settle anything."""
    if is_paused(ctx):
        return confirmation.ask_pending(ctx)
    if ctx.thread.progress.cursors and (move := await scripts.continue_script(ctx) or collect(ctx)):
        return move
    if move := await due_handoff(ctx) or await complete(ctx):
        return move
    return Answered() if ctx.message is None else stop(ctx)
