"""The phases of a step, in the order that they run. Each says which comes next."""

from collections.abc import Awaitable, Callable, Sequence

from fanfold.abl.program import Branch, Complete, Goto, Reaction
from fanfold.conversation.agents import scripts
from fanfold.conversation.agents.actions import call
from fanfold.conversation.agents.completion import complete
from fanfold.conversation.agents.faults import Fault, recover
from fanfold.conversation.agents.fields import collect, enforce
from fanfold.conversation.agents.moves import Move, assign
from fanfold.conversation.agents.session import reset_variables
from fanfold.conversation.agents.speech import last_line, offer, respond, say_guarded, stop, wait
from fanfold.conversation.agents.step_work import gather, reason_in_step
from fanfold.conversation.agents.transform import transform
from fanfold.conversation.agents.walk import Walk
from fanfold.conversation.gather.asking import ask_for
from fanfold.conversation.outcomes import Returning, Waiting
from fanfold.conversation.progress import Phase
from fanfold.conversation.router import Match
from fanfold.conversation.rules.constraints import check_constraints


async def _enter(walk: Walk) -> Move:
    act, progress = walk.act, walk.act.thread.progress
    reset_variables(act, "per_step")
    excused, progress.excused = progress.excused, False
    if not excused and (move := enforce(act, check_constraints(act))):
        return move
    scripts.begin(act, "enter")
    return walk.to("check")


async def _check(walk: Walk) -> Move:
    step = walk.step
    if step.check is None or step.check.holds(walk.act.env()):
        return walk.to("gather")
    walk.act.trace("flow_check_failed", step=step.name, condition=step.check.source)
    if step.on_check_fail is not None:
        scripts.begin(walk.act, "check_failed")
    return walk.to("check_failed")


async def _check_failed(walk: Walk) -> Move:
    """What a failed CHECK guards must not run, so there is no falling through."""
    walk.to("check")
    if (reaction := walk.step.on_check_fail) is not None:
        if _branch(walk, "check_failed", reaction.branches, after="check"):
            move = await scripts.go_on(walk.act)
            return move or collect(walk.act) or _stay(walk, "check")
        if (move := scripts.conclude(walk.act, reaction.body)) or reaction.body.collect:
            return move
    if not walk.act.voice.lines:
        walk.act.say(walk.act.line("constraint_blocked"))
    return _stay(walk, "check")


async def _call(walk: Walk) -> Move:
    act, step, place = walk.act, walk.step, walk.place
    place.failure = None
    if step.call is not None:
        met = bool(step.on_fail or step.on_result)
        move = await call(act, step.call, retries=not met, succeeded=lambda: walk.to("reason"))
        if move is None:
            assign(act, step.sets_after_call)
        elif not isinstance(move, Fault):
            return move
        elif met:
            place.failure = move.code
            return walk.to("outcome")
        else:
            return await recover(act, move) or walk.to("respond")
    if step.transform is not None:
        transform(act, step.transform)
    return walk.to("reason")


async def _outcome(walk: Walk) -> Move:
    failed = walk.place.failure is not None
    if (walk.step.on_fail if failed else walk.step.on_success) is None:
        return walk.to("result")
    scripts.begin(walk.act, "failed" if failed else "succeeded")
    return walk.to("failed" if failed else "succeeded")


async def _succeeded(walk: Walk) -> Move:
    return _react(walk, "succeeded", walk.step.on_success, otherwise="result")


async def _failed(walk: Walk) -> Move:
    return _react(walk, "failed", walk.step.on_fail, otherwise="respond")


async def _result(walk: Walk) -> Move:
    return None if _branch(walk, "result", walk.step.on_result) else walk.to("respond")


async def _respond(walk: Walk) -> Move:
    step, place = walk.step, walk.place
    walk.to("input")
    if step.on_action:
        offer(walk.act, step.buttons)
    if step.respond is None or place.responded:
        return None
    place.responded = True
    return await respond(walk.act, step.respond)


async def _input(walk: Walk) -> Move:
    act, step = walk.act, walk.step
    if not step.on_input and not step.on_action:
        return walk.to("then")
    if walk.owns:
        answering, walk.owns = walk.answering, False
        if move := await _several(walk):
            return move
        if taken := _branch(walk, "input", step.on_input):
            if answering and taken.condition is None:
                walk.looping = step.name, walk.place.attempts
            return None
        if step.then is not None and (step.on_input or answering):
            return walk.to("then")
        if answering and (move := walk.attempt()):
            return move
    if walk.resumed == "input" and step.respond and (move := await respond(act, step.respond)):
        return move
    offer(act, step.buttons)
    prompt = None if step.respond or step.gather else step.prompt
    if prompt and (move := await say_guarded(act, prompt.render(act.env()))):
        return move
    if not act.voice.lines:
        act.say(walk.place.prompt or act.line("input_expected"))
    return wait(act)


async def _then(walk: Walk) -> Move:
    offer(walk.act, walk.step.buttons)
    walk.owns = False
    walk.to("idle")
    return walk.step.then


async def _park(walk: Walk) -> Move:
    """A branch with no THEN has run: wait at the phase where the next message is of use."""
    act, step = walk.act, walk.step
    if walk.looping is not None and (move := walk.attempt()):
        return move
    if ask_for(act, step.gather, prompt=step.prompt, said=last_line(act)):
        walk.to("gather")
        return Waiting()
    if step.on_input or step.on_action:
        walk.owns, walk.resumed = False, None if act.voice.lines else "input"
        return walk.to("input")
    if walk.place.failure is not None:
        return _stay(walk, "call")
    return _stay(walk, "result" if step.on_result and step.call is None else "idle")


async def _idle(walk: Walk) -> Move:
    """The step has run to its end and leads nowhere."""
    act = walk.act
    if walk.answering and walk.resumed == "idle" and walk.step.reasoning:
        walk.resumed = "reason"
        return walk.to("reason")
    if move := await complete(act):
        return move
    if walk.answering and act.seat.forwards:
        return Returning(act.message)
    return _stay(walk, "idle")


async def _complete(walk: Walk) -> Move:
    return await complete(walk.act, anyway=True)


def _stay(walk: Walk, phase: Phase) -> Move:
    """End the turn. A message that drew no reply gets the step's last line again."""
    act = walk.act
    walk.to(phase)
    if walk.resumed is not None and act.message is not None and not act.voice.lines:
        act.say(walk.place.prompt)
    return stop(act)


def _react(walk: Walk, name: str, reaction: Reaction | None, otherwise: Phase) -> Move:
    walk.to(otherwise)
    if reaction is None or _branch(walk, name, reaction.branches):
        return None
    return scripts.conclude(walk.act, reaction.body)


def _branch(
    walk: Walk, name: str, branches: Sequence[Branch], after: Phase = "park"
) -> Branch | None:
    """Begin the first true branch. Unless it leaves the step, `after` follows it."""
    env = walk.act.env()
    for index, branch in enumerate(branches):
        if branch.condition is None or branch.condition.holds(env):
            condition = branch.condition.source if branch.condition else "ELSE"
            walk.act.trace("flow_branch", step=walk.step.name, of=name, condition=condition)
            scripts.begin(walk.act, f"{name}.{index}")
            walk.to(after)
            return branch
    return None


async def _several(walk: Walk) -> Move:
    act, step, env, matches = walk.act, walk.step, walk.act.env(), []
    for index, branch in enumerate(step.on_input):
        then, condition = branch.body.then, branch.condition
        if condition is None or condition.always or isinstance(then, Complete):
            continue
        if condition.holds(env):
            jump = {"step": step.name, "script": f"input.{index}", "input": act.message}
            matches.append(Match(then.step if isinstance(then, Goto) else step.name, jump))
    return await act.router.several(matches) if len(matches) > 1 else None


PHASES: dict[Phase, Callable[[Walk], Awaitable[Move]]] = {
    "enter": _enter,
    "check": _check,
    "check_failed": _check_failed,
    "gather": gather,
    "call": _call,
    "reason": reason_in_step,
    "outcome": _outcome,
    "succeeded": _succeeded,
    "failed": _failed,
    "result": _result,
    "respond": _respond,
    "input": _input,
    "then": _then,
    "park": _park,
    "idle": _idle,
    "complete": _complete,
}
