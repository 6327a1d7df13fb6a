"""Action lists that can pause. Each has a name, so that stored state can point into it."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Literal

from fanfold.abl.program import (
    Action,
    Agent,
    Body,
    Branch,
    Call,
    Delegate,
    Digression,
    Goto,
    Handoff,
    Respond,
    Step,
)
from fanfold.conversation.agent.actions import call, perform
from fanfold.conversation.agent.recovery import recover, remember_calls, retry_step
from fanfold.conversation.agent.start_handoff import hand_off_at_start
from fanfold.conversation.agent.transfers import delegate
from fanfold.conversation.agent.variables import fields_named
from fanfold.conversation.context import AgentContext, Transition
from fanfold.conversation.error_handlers import Fault
from fanfold.conversation.gather.fields import clear_fields
from fanfold.conversation.routing.halting import halt_step
from fanfold.conversation.state.outcomes import Answered, Outcome, Refused
from fanfold.conversation.state.progress import Cursor, StalledCall
from fanfold.engine.codec import digest


@dataclass(frozen=True, slots=True)
class Script:
    """A failed call in it is raised, only logged, or left to the step's ON_FAIL.

    One that is an `aside` leaves the step where it is, however it ends. `start` says which
    part of ON_START it is.
    """

    body: Body
    on_fault: Literal["raise", "log", "fail"] = "raise"
    aside: bool = False
    start: Literal["top", "branch"] | None = None

    @property
    def shape(self) -> str:
        return _shape(self.body)


@lru_cache(maxsize=4096)
def _shape(body: Body) -> str:
    parts = [each.tool if isinstance(each, Call) else type(each).__name__ for each in body.actions]
    return digest(parts)[:8]


def begin(ctx: AgentContext, name: str) -> None:
    script = _find(ctx, name)
    assert script is not None
    ctx.thread.progress.cursors.append(Cursor(script=name, shape=script.shape, aside=script.aside))


def exists(ctx: AgentContext, name: str) -> bool:
    return _find(ctx, name) is not None


def intact(ctx: AgentContext) -> bool:
    """Whether the lists under way are still as they were when they paused."""
    found = ((each, _find(ctx, each.script)) for each in ctx.thread.progress.cursors)
    return all(script is not None and script.shape == each.shape for each, script in found)


async def continue_script(ctx: AgentContext, *, until_transfer: bool = False) -> Transition:
    """Run the innermost list from where it stands. If it pauses, its cursor stays.

    With `until_transfer` it stays too before a DELEGATE or HANDOFF, and the result is None.
    """
    progress = ctx.thread.progress
    cursor = progress.cursors[-1]
    script = _find(ctx, cursor.script)
    assert script is not None
    actions = script.body.actions
    on_fail = ctx.step.on_fail if ctx.step and script.on_fault == "fail" else None
    move: Transition | Fault
    cursor.failed = False
    while cursor.action < len(actions):
        action = actions[cursor.action]
        if until_transfer and isinstance(action, Delegate | Handoff):
            return None
        move_past = partial(setattr, cursor, "action", cursor.action + 1)
        if isinstance(action, Call):  # one that pauses or fails is made again
            branches = on_fail.branches if on_fail else ()
            move = await call(ctx, action, branches=branches, position=cursor, succeeded=move_past)
        elif isinstance(action, Delegate):
            if (move := await _delegate(ctx, action, cursor)) is not None:
                return move
            if not action.returns:
                _end_step(ctx, script)
                return None
        elif isinstance(action, Handoff) and script.start:
            move_past()
            move = await hand_off_at_start(ctx, action, by_branch=script.start == "branch")
        else:
            move_past()
            move = await perform(ctx, action)
        if isinstance(move, Fault):
            if on_fail and progress.place is not None and not move.in_doubt:
                remember_calls(ctx)
                progress.place.phase, progress.place.failure = "outcome", move.code
                progress.cursors.clear()
                return None
            certain = not move.in_doubt
            move = await recover(ctx, move, quietly=script.on_fault == "log")
            cursor.failed = certain and isinstance(move, Outcome)
        if move is not None:
            return move
        cursor.stalled = None
        move_past()
    progress.cursors.pop()
    return conclude(ctx, script.body)


async def _delegate(ctx: AgentContext, action: Delegate, cursor: Cursor) -> Transition:
    """The cursor stays at one that leaves a call in doubt. Any other failure halts the step."""
    stalled, cursor.stalled = cursor.stalled, None
    asking = replace(ctx, message=stalled.input) if stalled else ctx
    message = asking.message or ctx.turn_input

    def stop_short() -> None:
        if ctx.scope.side_effects.doubted(ctx.scope):
            cursor.stalled = StalledCall(input=message)
        else:
            halt_step(ctx, action.agent, message)

    try:
        result = await delegate(asking, action.agent, return_map=action.map, again=bool(stalled))
    except asyncio.CancelledError:
        stop_short()
        raise
    if not isinstance(result, Outcome):
        return None
    stop_short()
    # What ON_FAILURE says is no answer for a caller to go on from.
    handled = isinstance(result, Answered) and not (ctx.site.top or ctx.thread.escalation)
    return Refused(f"its delegate {action.agent} failed") if handled else result


def conclude(ctx: AgentContext, body: Body) -> Transition:
    """Do a body's COLLECT, RETRY and THEN."""
    progress = ctx.thread.progress
    if body.collect:
        clear_fields(ctx, fields_named(ctx, body.collect))
        progress.collecting = list(body.collect)
    if body.then is not None or progress.place is None:
        return body.then
    if body.collect:
        progress.place.phase = "call" if progress.place.failure else "check"
    elif body.retry:
        code = progress.place.failure or "error"
        return retry_step(ctx, Fault("tool_error", code, f"{progress.place.step} kept failing"))
    return None


def leaves_later(digression: Digression) -> bool:
    """Whether it is of the kind that is queued while required fields are missing."""
    return any(isinstance(each, Goto | Delegate) for each in digression.actions)


def _end_step(ctx: AgentContext, script: Script) -> None:
    progress = ctx.thread.progress
    del progress.cursors[-1:]
    if progress.place is not None and not script.aside:
        progress.place.phase = "idle"


def _find(ctx: AgentContext, name: str) -> Script | None:
    return _scripts(ctx.agent, ctx.step).get(name)


@lru_cache(maxsize=4096)
def _scripts(agent: Agent, step: Step | None) -> dict[str, Script]:
    scripts = {f"handler.{i}": Script(each.body) for i, each in enumerate(agent.action_handlers)}
    scripts |= dict(_start_scripts(agent))
    if agent.flow is None or step is None:
        return scripts
    fails = step.on_fail is not None and step.call is None and not step.parallel
    scripts["enter"] = Script(Body(actions=step.actions), "fail" if fails else "raise")
    reactions = {
        "check_failed": step.on_check_fail,
        "succeeded": step.on_success,
        "partial": step.on_partial,
        "failed": step.on_fail,
    }
    for name, reaction in reactions.items():
        if reaction is not None:
            scripts[name] = Script(Body(actions=reaction.body.actions))
            scripts |= _branches(name, reaction.branches)
    scripts |= _branches("result", step.on_result) | _branches("input", step.on_input)
    scripts |= {f"action.{i}": Script(each.body) for i, each in enumerate(step.on_action)}
    for name, digression in digressions(agent, step):
        scripts[name] = Script(Body(actions=digression.actions), aside=True)
    return scripts


def digressions(agent: Agent, step: Step) -> Iterator[tuple[str, Digression]]:
    """Yield each digression with its script's name, in the order that a message is tried."""
    everywhere = agent.flow.digressions if agent.flow else ()
    groups = {"digression": step.digressions, "global": everywhere, "sub": step.sub_intents}
    for kind, group in groups.items():
        yield from ((f"{kind}.{index}", each) for index, each in enumerate(group))


def _branches(name: str, branches: Sequence[Branch]) -> dict[str, Script]:
    return {f"{name}.{index}": Script(branch.body) for index, branch in enumerate(branches)}


def _start_scripts(agent: Agent) -> Iterator[tuple[str, Script]]:
    """What ON_START does after its welcome: with no branch taken, and after each."""
    if (start := agent.on_start) is None:
        return

    def script(part: Literal["top", "branch"], *actions: Action | None) -> Script:
        body = Body(actions=tuple(filter(None, (*actions, start.delegate))))
        return Script(body, "log", aside=True, start=part)

    yield "start", script("top", start.handoff)
    for index, branch in enumerate(start.branches):
        yield f"start.{index}", script("branch", *around_welcome(branch)[2], branch.body.then)


def around_welcome(branch: Branch) -> tuple[Sequence[Action], Respond | None, Sequence[Action]]:
    """Split one of ON_START's scripts into what precedes its welcome, the welcome, and the rest."""
    actions = branch.body.actions
    for at, action in enumerate(actions):
        if isinstance(action, Respond):
            return actions[:at], action, actions[at + 1 :]
    return (), None, actions
