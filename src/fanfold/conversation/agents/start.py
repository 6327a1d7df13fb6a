"""ON_START: what the entry agent does as a conversation opens."""

from fanfold.abl.expressions.values import get_path
from fanfold.abl.program import Call, OnStart, Respond
from fanfold.conversation.activation import Activation
from fanfold.conversation.agents import scripts
from fanfold.conversation.agents.actions import perform
from fanfold.conversation.agents.faults import Fault, report
from fanfold.conversation.agents.moves import Move
from fanfold.conversation.agents.speech import respond, say_guarded


async def on_start(act: Activation, start: OnStart, *, welcome: bool) -> tuple[Move, bool]:
    """What it leads to, and whether a branch's welcome holds the flow back for a message."""
    for action in start.actions:
        if isinstance(action, Respond) and not welcome:
            continue
        move = await perform(act, action)
        if isinstance(move, Fault):
            report(act, move)
        elif move is not None:
            return move, False
    script, own = _choose(act, start)
    if welcome and (move := await _welcome(act, start, own or start.respond)):
        return move, False
    scripts.begin(act, script)
    return await scripts.go_on(act), own is not None


def _choose(act: Activation, start: OnStart) -> tuple[str, Respond | None]:
    for index, branch in enumerate(start.branches):
        if branch.condition is None or branch.condition.holds(act.env()):
            welcomes = (each for each in branch.body.actions if isinstance(each, Respond))
            return f"start.{index}", next(welcomes, None)
    return "start", None


async def _welcome(act: Activation, start: OnStart, authored: Respond | None) -> Move:
    if authored is not None:
        return await respond(act, authored)
    for call in (each for each in start.actions if isinstance(each, Call)):
        content = get_path(act.thread.variables, f"{call.store_as or call.tool}.content")
        if isinstance(content, str):
            return await say_guarded(act, content)
    return None
