"""Running a flow from where it stands until a step waits or the agent ends."""

from fanfold.abl.program import Complete, Escalate, Flow, Goto, Handoff
from fanfold.conversation.activation import Activation
from fanfold.conversation.agents import confirmation, scripts
from fanfold.conversation.agents.completion import complete
from fanfold.conversation.agents.faults import Fault, recover
from fanfold.conversation.agents.fields import collect
from fanfold.conversation.agents.listening import listen
from fanfold.conversation.agents.model import cut
from fanfold.conversation.agents.moves import Move, escalating
from fanfold.conversation.agents.phases import PHASES
from fanfold.conversation.agents.speech import last_line, stop
from fanfold.conversation.agents.triggers import check_triggers
from fanfold.conversation.agents.walk import Walk
from fanfold.conversation.gather.fields import end_gathering
from fanfold.conversation.outcomes import Failed, Outcome
from fanfold.conversation.progress import Place
from fanfold.conversation.state import Jump

_PROMPT_CHARS = 2000


async def run_flow(act: Activation, flow: Flow, move: Move = None) -> Outcome:
    """Go on with the message, or else begin by following `move`."""
    # A handoff from ON_START brings an empty message, which is no answer to anything.
    walk = Walk(act, flow, owns=bool(act.message or act.reply_to) and move is None)
    try:
        move = move or await _open(walk)
        while move is None or isinstance(move, Goto | Complete | Escalate | Handoff):
            move = await (_advance(walk) if move is None else _follow(walk, move))
    finally:
        act.input = None
    _rest(walk)
    return move


def _rest(walk: Walk) -> None:
    """Transient values last until now, so that the steps after their own can use them."""
    act, place = walk.act, walk.act.thread.progress.place
    for name in sorted(walk.gathered):
        if place is None or place.step != name or place.phase not in ("gather", "reason"):
            end_gathering(act, walk.flow.steps[name].gather)
    prompt = act.thread.questions[-1].text if act.thread.questions else last_line(act)
    if place is not None and prompt:
        place.prompt = cut(prompt, _PROMPT_CHARS)


async def _open(walk: Walk) -> Move:
    act, progress = walk.act, walk.act.thread.progress
    jump, act.thread.jump = act.thread.jump, None
    if jump is not None:
        return _land(walk, jump)
    if progress.place is not None and progress.place.step not in walk.flow.steps:
        act.trace("flow_restarted", step=progress.place.step, reason="the step is gone")
        _leave(walk)
        progress.place, progress.collecting = None, []
    if progress.place is None:
        if not scripts.intact(act):
            progress.cursors.clear()
        walk.owns &= not confirmation.hear(act)
        _arrive(walk, walk.flow.entry)
        return check_triggers(act) if walk.owns and not walk.step.gather else None
    if not scripts.intact(act):
        act.trace("flow_restarted", step=walk.place.step, reason="the step has been edited")
        walk.owns = False
        return Goto(step=walk.place.step)
    walk.resumed = walk.place.phase
    walk.visited.add(walk.place.step)
    return await listen(walk, act.message or "") if walk.owns else None


def _land(walk: Walk, jump: Jump) -> Move:
    """Start at a branch or digression that a plan or the queue has kept."""
    act, progress = walk.act, walk.act.thread.progress
    _leave(walk)
    progress.place, progress.collecting = Place(step=jump["step"], phase="idle"), []
    if not scripts.exists(act, jump["script"]):
        return Failed(f"step {jump['step']} no longer has the branch that was asked for")
    walk.owns, act.input = False, jump["input"]
    scripts.begin(act, jump["script"])
    return None


async def _advance(walk: Walk) -> Move:
    act, progress = walk.act, walk.act.thread.progress
    if progress.collecting and (waiting := collect(act, walk.extraction)):
        return waiting
    if progress.cursors:
        return await scripts.go_on(act)
    return await PHASES[walk.place.phase](walk)


async def _follow(walk: Walk, target: Goto | Complete | Escalate | Handoff) -> Move:
    act = walk.act
    if isinstance(target, Goto):
        return await _go(walk, target.step)
    _leave(walk)
    walk.owns = False
    if act.thread.progress.place is None:
        _arrive(walk, walk.flow.entry)
    match target:
        case Complete():
            walk.to("complete")
            return None if act.seat.returns else await act.router.due_handoff()
        case Escalate():
            why, has_block = f"Escalated at step {walk.step.name}", act.agent.escalation is not None
            return escalating(act, target, why, transfer=has_block)
        case Handoff(agent=agent):
            walk.to("idle")
            return await act.router.handoff(agent, returns=target.returns, return_map=target.map)


async def _go(walk: Walk, name: str) -> Move:
    act, progress = walk.act, walk.act.thread.progress
    walk.transitions += 1
    if walk.transitions > act.agent.execution.max_flow_iterations:
        return await _run_away(walk)
    if name in walk.visited and not progress.excused and (move := await complete(act)):
        return move
    if progress.place is not None and walk.resumed and name == walk.place.step:
        walk.looping = name, walk.place.attempts
    _leave(walk)
    walk.owns, walk.resumed, walk.extraction, act.input = False, None, None, ""
    _arrive(walk, name)
    if walk.looping is None or walk.looping[0] != name:
        return None
    walk.place.attempts, walk.looping = walk.looping[1], None
    return walk.attempt()


async def _run_away(walk: Walk) -> Move:
    """A handler may end the agent or hand it over, but the flow goes no further this turn."""
    act = walk.act
    why = f"the flow made over {walk.transitions - 1} transitions; see max_flow_iterations"
    fault = Fault("unknown_error", "max_flow_iterations", why)
    _leave(walk)
    walk.to("enter")
    move = await recover(act, fault)
    if move is None or isinstance(move, Goto):
        return stop(act) if act.voice.lines else fault.failed
    return move


def _arrive(walk: Walk, name: str) -> None:
    progress = walk.act.thread.progress
    before = progress.place.step if progress.place else None
    progress.place = Place(step=name)
    walk.visited.add(name)
    walk.act.trace("flow_step", step=name, previous=before)


def _leave(walk: Walk) -> None:
    progress = walk.act.thread.progress
    confirmation.withdraw(walk.act, "the flow left the step")
    progress.cursors.clear()
    progress.gather.asked = []
