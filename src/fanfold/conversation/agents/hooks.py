"""HOOKS: authored work before and after an agent, and each of its turns."""

from fanfold.conversation.activation import Activation
from fanfold.conversation.agents.actions import perform
from fanfold.conversation.agents.faults import Fault, report, unhandled
from fanfold.conversation.agents.moves import Move, assign
from fanfold.conversation.agents.speech import respond, stop


async def run_hook(act: Activation, name: str) -> Move:
    """A failed call is only traced, unless the hook is critical.

    A conditional reply in `before_turn` takes the place of a model's turn.
    """
    if (hook := getattr(act.agent.hooks, name)) is None:
        return None
    act.trace("hook", name=name)
    for call in hook.calls:
        move = await perform(act, call)
        if isinstance(move, Fault) and hook.critical:
            return unhandled(act, move)
        if isinstance(move, Fault):
            report(act, move)
        elif move is not None:
            return move
    assign(act, hook.sets)
    env = act.env()
    reply = next((each.respond for each in hook.replies if each.when.holds(env)), None)
    if (response := reply or hook.respond) and (move := await respond(act, response)):
        return move
    return stop(act) if reply and name == "before_turn" and act.agent.flow is None else None
