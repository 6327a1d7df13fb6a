"""Running a flow from where it stands until a step waits or the agent ends."""

from dataclasses import replace

from fanfold.abl.program import Complete, Escalate, Flow, Goto, Handoff
from fanfold.conversation import events
from fanfold.conversation.agent import confirmation, scripts
from fanfold.conversation.agent.completion import complete
from fanfold.conversation.agent.constraints import collect
from fanfold.conversation.agent.flow.attachment import files_for
from fanfold.conversation.agent.flow.interruptions import handle_retry_reply, hold_back
from fanfold.conversation.agent.flow.listening import listen
from fanfold.conversation.agent.flow.phases import PHASES
from fanfold.conversation.agent.flow.walk import Walk
from fanfold.conversation.agent.recovery import recover
from fanfold.conversation.agent.speech import last_line, stop
from fanfold.conversation.agent.transfers import due_handoff, handoff
from fanfold.conversation.agent.triggers import check_triggers
from fanfold.conversation.context import AgentContext, Transition
from fanfold.conversation.error_handlers import Fault
from fanfold.conversation.escalation import escalating
from fanfold.conversation.gather.fields import end_gathering
from fanfold.conversation.llm import cut
from fanfold.conversation.recall import recall_on
from fanfold.conversation.state.outcomes import Failed, Outcome
from fanfold.conversation.state.progress import FlowPosition
from fanfold.conversation.state.requests import Jump

_PROMPT_CHARS = 2000


async def run_flow(ctx: AgentContext, flow: Flow, move: Transition = None) -> Outcome:
    """Go on with the message, or else begin by following `move`."""
    # A handoff from ON_START brings an empty message, which is no answer to anything.
    spent = ctx.given is not None and bool(ctx.given.corrections)
    heard = bool(ctx.message or ctx.reply_to or files_for(ctx))
    walk = Walk(ctx, flow, owns=heard and move is None and not spent)
    if not walk.owns:
        ctx.thread.progress.interruption = None
    try:
        move = move or await _open(walk)
        while move is None or isinstance(move, Goto | Complete | Escalate | Handoff):
            move = await (_advance(walk) if move is None else _follow(walk, move))
    finally:
        ctx.input = ctx.earlier_turn_input = None
    _rest(walk)
    return move


def _rest(walk: Walk) -> None:
    """Transient values last until now, so that the steps after their own can use them."""
    ctx, place = walk.ctx, walk.ctx.thread.progress.place
    for name in sorted(walk.gathered):
        if place is None or place.step != name or place.phase not in ("gather", "reason"):
            end_gathering(ctx, walk.flow.steps[name].gather)
    prompt = ctx.thread.questions[-1].text if ctx.thread.questions else last_line(ctx)
    if place is not None and prompt:
        place.prompt = cut(prompt, _PROMPT_CHARS)


async def _open(walk: Walk) -> Transition:
    ctx, progress = walk.ctx, walk.ctx.thread.progress
    jump, ctx.thread.jump = ctx.thread.jump, None
    if jump is not None:
        return _land(walk, jump)
    if progress.place is not None and progress.place.step not in walk.flow.steps:
        ctx.trace(events.flow_restarted, step=progress.place.step, reason="the step is gone")
        _leave(walk)
        progress.place, progress.collecting = None, []
    if progress.place is None:
        if not scripts.intact(ctx):
            progress.cursors.clear()
        if progress.interruption and (held := check_triggers(ctx) or handle_retry_reply(ctx)):
            return held
        walk.owns &= not confirmation.record_answers(ctx)
        _arrive(walk, walk.flow.entry)
        return check_triggers(ctx) if walk.owns and not walk.step.gather else None
    if not scripts.intact(ctx):
        ctx.trace(events.flow_restarted, step=walk.place.step, reason="the step has been edited")
        walk.owns = False
        return Goto(step=walk.place.step)
    walk.resumed = walk.place.phase
    walk.visited.add(walk.place.step)
    return await listen(walk, ctx.message or "") if walk.owns else None


def _land(walk: Walk, jump: Jump) -> Transition:
    """Start at a branch or digression that a plan or the queue has kept."""
    ctx, progress = walk.ctx, walk.ctx.thread.progress
    _leave(walk)
    progress.place, progress.collecting = FlowPosition(step=jump["step"], phase="idle"), []
    if not scripts.exists(ctx, jump["script"]):
        return Failed(f"step {jump['step']} no longer has the branch that was asked for")
    walk.owns, ctx.input = False, jump["input"]
    scripts.begin(ctx, jump["script"])
    return None


async def _advance(walk: Walk) -> Transition:
    ctx, progress = walk.ctx, walk.ctx.thread.progress
    confirming = progress.pending and progress.cursors  # a digression's call, amid collecting
    if progress.collecting and not confirming and (waiting := collect(ctx, walk.extraction)):
        return waiting
    if held := hold_back(ctx):
        return held
    stalled = progress.place and progress.place.stalled_handoff
    if stalled and len(progress.cursors) <= stalled.cursors:  # a digression goes first
        walk.place.stalled_handoff, walk.owns = None, False
        return await handoff(
            replace(ctx, message=stalled.message),
            stalled.target,
            returns=stalled.returns,
            return_map=stalled.return_map,
            again=True,
        )
    if progress.cursors:
        return await scripts.continue_script(ctx)
    return await PHASES[walk.place.phase](walk)


async def _follow(walk: Walk, target: Goto | Complete | Escalate | Handoff) -> Transition:
    ctx = walk.ctx
    if isinstance(target, Goto):
        return await _go(walk, target.step)
    _leave(walk)
    walk.owns = False
    if ctx.thread.progress.place is None:
        _arrive(walk, walk.flow.entry)
    match target:
        case Complete():
            walk.to("complete")
            return None if ctx.site.returns else await due_handoff(ctx)
        case Escalate():
            why, has_block = f"Escalated at step {walk.step.name}", ctx.agent.escalation is not None
            return escalating(ctx, target, why, transfer=has_block)
        case Handoff(agent=agent):
            walk.to("idle")
            return await handoff(ctx, agent, returns=target.returns, return_map=target.map)


async def _go(walk: Walk, name: str) -> Transition:
    ctx, progress = walk.ctx, walk.ctx.thread.progress
    walk.transitions += 1
    if walk.transitions > ctx.agent.execution.max_flow_iterations:
        return await _run_away(walk)
    if name in walk.visited and not progress.excused and (move := await complete(ctx)):
        return move
    if progress.place is not None and walk.resumed and name == walk.place.step:
        walk.looping = name, walk.place.attempts
    _leave(walk)
    walk.owns, walk.resumed, walk.extraction, ctx.input = False, None, None, ""
    _arrive(walk, name)
    if walk.looping is None or walk.looping[0] != name:
        return None
    walk.place.attempts, walk.looping = walk.looping[1], None
    return walk.attempt()


async def _run_away(walk: Walk) -> Transition:
    """A handler may end the agent or hand it over, but the flow goes no further this turn."""
    ctx = walk.ctx
    why = f"the flow made over {walk.transitions - 1} transitions; see max_flow_iterations"
    fault = Fault("unknown_error", "max_flow_iterations", why)
    _leave(walk)
    walk.to("enter")
    move = await recover(ctx, fault)
    if move is None or isinstance(move, Goto):
        return stop(ctx) if ctx.reply.lines else fault.failed
    return move


def _arrive(walk: Walk, name: str) -> None:
    progress = walk.ctx.thread.progress
    before = progress.place.step if progress.place else None
    progress.place = FlowPosition(step=name)
    walk.visited.add(name)
    walk.ctx.trace(events.flow_step, step=name, previous=before)
    recall_on(walk.ctx, f"step:enter:{name}")


def _leave(walk: Walk) -> None:
    progress = walk.ctx.thread.progress
    confirmation.withdraw(walk.ctx, "the flow left the step")
    progress.cursors.clear()
    progress.gather.asked, progress.interruption = [], None
    if progress.place is not None:
        progress.place.stalled_handoff = None
        recall_on(walk.ctx, f"step:exit:{progress.place.step}")
