"""The phases of a step, in the order that they run. Each says which comes next."""

from collections.abc import Awaitable, Callable, Sequence

from fanfold.abl.program import Branch, Complete, Reaction
from fanfold.conversation import events
from fanfold.conversation.agent import scripts
from fanfold.conversation.agent.actions import call
from fanfold.conversation.agent.completion import complete
from fanfold.conversation.agent.constraints import collect, enforce
from fanfold.conversation.agent.flow.attachment import await_attachment
from fanfold.conversation.agent.flow.parallel import run_parallel
from fanfold.conversation.agent.flow.requests import plan_matches
from fanfold.conversation.agent.flow.retrying import after_halt
from fanfold.conversation.agent.flow.step_work import gather, reason_in_step
from fanfold.conversation.agent.flow.transform import transform
from fanfold.conversation.agent.flow.walk import Walk
from fanfold.conversation.agent.recovery import recover, remember_calls
from fanfold.conversation.agent.speech import last_line, offer, respond, say_guarded, stop, wait
from fanfold.conversation.agent.variables import assign, reset_variables
from fanfold.conversation.context import Transition
from fanfold.conversation.error_handlers import Fault
from fanfold.conversation.gather.asking import ask_for
from fanfold.conversation.gather.rewinding import restart_for
from fanfold.conversation.routing.naming import line_about
from fanfold.conversation.rules.constraints import check_before_results, check_constraints
from fanfold.conversation.rules.shown_values import render_for_customer
from fanfold.conversation.state.outcomes import Failed, Refused, Returning, Waiting
from fanfold.conversation.state.progress import Phase
from fanfold.conversation.state.requests import TrackedRequest


async def _enter(walk: Walk) -> Transition:
    ctx, progress = walk.ctx, walk.ctx.thread.progress
    reset_variables(ctx, "per_step")
    excused, progress.excused = progress.excused, False
    if not excused and (move := enforce(ctx, check_constraints(ctx))):
        return move
    scripts.begin(ctx, "enter")
    return walk.to("check")


async def _check(walk: Walk) -> Transition:
    step = walk.step
    if step.check is None or step.check.holds(walk.ctx.env()):
        return walk.to("attachment")
    walk.ctx.trace(events.flow_check_failed, step=step.name, condition=step.check.source)
    if step.on_check_fail is not None:
        scripts.begin(walk.ctx, "check_failed")
    return walk.to("check_failed")


async def _check_failed(walk: Walk) -> Transition:
    """What a failed CHECK guards must not run, so there is no falling through."""
    walk.to("check")
    if (reaction := walk.step.on_check_fail) is not None:
        if _branch(walk, "check_failed", reaction.branches, after="check"):
            move = await scripts.continue_script(walk.ctx)
            return move or collect(walk.ctx) or _stay(walk, "check")
        if (move := scripts.conclude(walk.ctx, reaction.body)) or reaction.body.collect:
            return move
    if not walk.ctx.reply.lines:
        walk.ctx.say(walk.ctx.line("constraint_blocked"))
    return _stay(walk, "check")


async def _call(walk: Walk) -> Transition:
    ctx, step, place = walk.ctx, walk.step, walk.place
    place.failure, place.partial = None, False
    if step.call is not None or step.parallel:
        move = await _make_calls(walk)
        if move is None:
            assign(ctx, step.sets_after_call)
        elif not isinstance(move, Fault):
            return move
        elif (place.partial or step.on_fail or step.on_result) and not move.in_doubt:
            remember_calls(ctx)
            place.failure = move.code
            return walk.to("outcome")
        else:
            ended = await recover(ctx, move)
            # The next message brings the flow back to this call, and may be about other values.
            ctx.thread.progress.amending |= isinstance(ended, Refused) or (
                isinstance(ended, Failed) and restart_for(ctx, ctx.agent.fields) is not None
            )
            return ended or walk.to("respond")
    if step.transform is not None:
        transform(ctx, step.transform)
    return walk.to("reason")


async def _make_calls(walk: Walk) -> Transition | Fault:
    """ON_ERROR's RETRY is for calls whose failure the step does not meet itself."""
    ctx, step = walk.ctx, walk.step
    retries = not (step.on_fail or step.on_result)
    if step.call is not None:
        return await call(
            ctx,
            step.call,
            retries=retries,
            branches=step.on_fail.branches if step.on_fail else step.on_result,
            position=walk.place,
            succeeded=lambda: walk.to("reason"),
        )
    move, fault, partial = await run_parallel(ctx, step, retries=retries)
    walk.place.partial = partial and step.on_partial is not None
    return move or fault


async def _outcome(walk: Walk) -> Transition:
    step, place = walk.step, walk.place
    phase: Phase = "succeeded"
    if place.failure is not None:
        phase = "partial" if place.partial else "failed"
    reactions = {"succeeded": step.on_success, "partial": step.on_partial, "failed": step.on_fail}
    if reactions[phase] is None:
        return walk.to("result")
    scripts.begin(walk.ctx, phase)
    return walk.to(phase)


async def _succeeded(walk: Walk) -> Transition:
    return _react(walk, "succeeded", walk.step.on_success, otherwise="result")


async def _partial(walk: Walk) -> Transition:
    return _react(walk, "partial", walk.step.on_partial, otherwise="respond")


async def _failed(walk: Walk) -> Transition:
    return _react(walk, "failed", walk.step.on_fail, otherwise="respond")


async def _result(walk: Walk) -> Transition:
    return None if _branch(walk, "result", walk.step.on_result) else walk.to("respond")


async def _respond(walk: Walk) -> Transition:
    step, place = walk.step, walk.place
    response = step.respond or step.rich
    is_result = response and isinstance(step.then, Complete) and not step.on_input
    if is_result and (move := enforce(walk.ctx, check_before_results(walk.ctx))):
        return move
    walk.to("input")
    if step.on_action:
        offer(walk.ctx, step.buttons)
    if response is None or place.responded:
        return None
    place.responded = True
    return await respond(walk.ctx, response)


async def _input(walk: Walk) -> Transition:
    ctx, step = walk.ctx, walk.step
    if not step.on_input and not step.on_action:
        return walk.to("then")
    if walk.owns:
        answering, walk.owns, ctx.thread.progress.choice = walk.answering, False, step.name
        if move := await plan_matches(ctx, step):
            return move
        if taken := _branch(walk, "input", step.on_input):
            if answering and taken.condition is None:
                walk.looping = step.name, walk.place.attempts
            return None
        if step.then is not None and (step.on_input or answering):
            return walk.to("then")
        if answering and (move := walk.attempt()):
            return move
    if walk.resumed == "input" and step.respond and (move := await respond(ctx, step.respond)):
        return move
    offer(ctx, step.buttons)
    prompt = None if step.respond or step.gather else step.prompt
    text = render_for_customer(ctx, prompt, ctx.env()) if prompt else None
    if text is not None and (move := await say_guarded(ctx, text)):
        return move
    if not ctx.reply.lines:
        ctx.say(walk.place.prompt or ctx.line("input_expected"))
    if walk.resumed == "input" and step.rich and (move := await respond(ctx, step.rich)):
        return move
    return wait(ctx)


async def _then(walk: Walk) -> Transition:
    offer(walk.ctx, walk.step.buttons)
    walk.owns = False
    walk.to("idle")
    return walk.step.then


async def _park(walk: Walk) -> Transition:
    """A branch with no THEN has run: wait at the phase where the next message is of use."""
    ctx, step = walk.ctx, walk.step
    if walk.looping is not None and (move := walk.attempt()):
        return move
    if ask_for(ctx, step.gather, prompt=step.prompt, said=last_line(ctx)):
        walk.to("gather")
        return Waiting()
    if step.on_input or step.on_action:
        walk.owns, walk.resumed = False, None if ctx.reply.lines else "input"
        return walk.to("input")
    if walk.place.failure is not None:
        return _stay(walk, "call")
    return _stay(walk, "result" if step.on_result and not (step.call or step.parallel) else "idle")


async def _idle(walk: Walk) -> Transition:
    """The step has run to its end and leads nowhere."""
    ctx = walk.ctx
    if walk.answering and (retry := walk.place.retry):
        return await after_halt(walk, retry)
    if walk.answering and walk.resumed == "idle" and walk.step.reasoning:
        walk.resumed = "reason"
        return walk.to("reason")
    if move := await complete(ctx):
        return move
    if walk.answering and ctx.site.forwards:
        return Returning(ctx.message)
    if walk.answering and walk.resumed == "idle" and not (ctx.reply.lines or walk.place.prompt):
        ctx.say(line_about(ctx, "request_unknown", [TrackedRequest(text=ctx.message or "")]))
        return Refused(f"the flow stands at step {walk.step.name}, which leads nowhere")
    return _stay(walk, "idle")


async def _complete(walk: Walk) -> Transition:
    return await complete(walk.ctx, anyway=True)


def _stay(walk: Walk, phase: Phase) -> Transition:
    """End the turn. A message that drew no reply gets the step's last line again."""
    ctx = walk.ctx
    walk.to(phase)
    if walk.resumed is not None and ctx.message is not None and not ctx.reply.lines:
        ctx.say(walk.place.prompt)
    return stop(ctx)


def _react(walk: Walk, name: str, reaction: Reaction | None, otherwise: Phase) -> Transition:
    walk.to(otherwise)
    if reaction is None or _branch(walk, name, reaction.branches):
        return None
    return scripts.conclude(walk.ctx, reaction.body)


def _branch(
    walk: Walk, name: str, branches: Sequence[Branch], after: Phase = "park"
) -> Branch | None:
    """Begin the first true branch. Unless it leaves the step, `after` follows it."""
    env = walk.ctx.env()
    for index, branch in enumerate(branches):
        if branch.condition is None or branch.condition.holds(env):
            condition = branch.condition.source if branch.condition else "ELSE"
            walk.ctx.trace(events.flow_branch, step=walk.step.name, of=name, condition=condition)
            scripts.begin(walk.ctx, f"{name}.{index}")
            walk.to(after)
            return branch
    return None


PHASES: dict[Phase, Callable[[Walk], Awaitable[Transition]]] = {
    "enter": _enter,
    "check": _check,
    "check_failed": _check_failed,
    "attachment": await_attachment,
    "gather": gather,
    "call": _call,
    "reason": reason_in_step,
    "outcome": _outcome,
    "succeeded": _succeeded,
    "partial": _partial,
    "failed": _failed,
    "result": _result,
    "respond": _respond,
    "input": _input,
    "then": _then,
    "park": _park,
    "idle": _idle,
    "complete": _complete,
}
