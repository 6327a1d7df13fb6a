"""An agent's part of a turn, from its first hook to its last."""

from fanfold.abl.program import Complete, Escalate, Goto, Handoff
from fanfold.conversation.activation import Activation
from fanfold.conversation.agents.completion import complete
from fanfold.conversation.agents.faults import Fault, find_handler, recover
from fanfold.conversation.agents.flow import run_flow
from fanfold.conversation.agents.hooks import run_hook
from fanfold.conversation.agents.moves import Move, escalating
from fanfold.conversation.agents.reasoning import answer
from fanfold.conversation.agents.session import activate, expire_if_idle
from fanfold.conversation.agents.speech import stop
from fanfold.conversation.agents.start import on_start
from fanfold.conversation.gather.fields import end_gathering
from fanfold.conversation.memory import sync_memory
from fanfold.conversation.outcomes import Completed, Failed, Outcome, Resuming, Returning


async def run_agent(act: Activation) -> Outcome:
    """The agent's whole part for `act.message`. With no message, it goes on from its pause."""
    expire_if_idle(act)
    agent, progress = act.agent, act.thread.progress
    first = not progress.spoken_to
    progress.spoken_to |= act.message is not None
    move = await _begin(act)
    if move is None and act.message is not None and agent.hooks.before_turn:
        repeated, progress.hooked_run = progress.hooked_run == act.scope.run.id, act.scope.run.id
        move = None if repeated else await run_hook(act, "before_turn")
    if agent.flow is None:
        move = move or await answer(act, first=first)
    outcome = await _settle(act, move)
    if not isinstance(outcome, Resuming | Returning):
        outcome = await _after(act, "after_turn", outcome)
    return await _end(act, outcome)


async def start_agent(act: Activation, *, welcome: bool) -> Outcome | None:
    """ON_START. With `welcome` the agent speaks first, and a flow may run its entry step."""
    agent, held = act.agent, False
    move = await _begin(act)
    if move is None and agent.on_start is not None:
        move, held = await on_start(act, agent.on_start, welcome=welcome)
    if move is None and (held or not welcome or agent.flow is None):
        sync_memory(act)
        return None
    return await _end(act, await _settle(act, move))


async def try_complete(act: Activation) -> Outcome | None:
    """Test the COMPLETE rules. None says that none is true."""
    sync_memory(act)
    move = await complete(act)
    return None if move is None else await _end(act, await _settle(act, move))


async def handle_error(act: Activation, kind: str, failure: Failed) -> Outcome | None:
    """Meet an error of routing with ON_ERROR. None says that there is no handler."""
    fault = Fault(kind, failure.code, failure.reason, failure.code == "timeout")
    if find_handler(act, fault) is None:
        return None
    move = await recover(act, fault) or (stop(act) if act.voice.lines else failure)
    return await _settle(act, move)


async def _begin(act: Activation) -> Move:
    sync_memory(act)
    return await run_hook(act, "before_agent") if activate(act) else None


async def _settle(act: Activation, move: Move) -> Outcome:
    """Follow `move` to an outcome. A flow with no move to follow goes on from where it stands."""
    if act.agent.flow is not None:
        return await run_flow(act, act.agent.flow, move)
    while isinstance(move, Goto | Complete | Escalate | Handoff):
        act.thread.progress.cursors.clear()
        match move:
            case Complete():
                move = await complete(act, anyway=True)
            case Escalate():
                has_block = act.agent.escalation is not None
                move = escalating(act, move, "The agent asked for a person", transfer=has_block)
            case Handoff(agent=agent, returns=returns):
                move = await act.router.handoff(agent, returns=returns, return_map=move.map)
            case Goto():
                move = None
    return move or stop(act)


async def _after(act: Activation, hook: str, outcome: Outcome) -> Outcome:
    move = await run_hook(act, hook)
    return outcome if move is None else await _settle(act, move)


async def _end(act: Activation, outcome: Outcome) -> Outcome:
    progress = act.thread.progress
    if isinstance(outcome, Completed) and progress.active:
        outcome = await _after(act, "after_agent", outcome)
        progress.place, progress.cursors, progress.gathered = None, [], []
        end_gathering(act, act.agent.fields.values())
    if isinstance(outcome, Completed | Returning):
        progress.active = False
    sync_memory(act)
    return outcome
