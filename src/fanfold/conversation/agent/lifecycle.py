"""An agent's own work in a turn, with ON_START and the hooks around it."""

from collections.abc import Sequence
from dataclasses import dataclass

from fanfold.abl.expressions.values import get_path
from fanfold.abl.program import (
    Action,
    Call,
    Complete,
    Escalate,
    Goto,
    Handoff,
    Hook,
    OnStart,
    Respond,
)
from fanfold.conversation import events
from fanfold.conversation.agent import scripts
from fanfold.conversation.agent.actions import perform
from fanfold.conversation.agent.completion import complete
from fanfold.conversation.agent.corrections import correct
from fanfold.conversation.agent.flow.runner import run_flow
from fanfold.conversation.agent.reasoning import answer
from fanfold.conversation.agent.recovery import report, unhandled
from fanfold.conversation.agent.speech import respond, say_guarded, stop
from fanfold.conversation.agent.transfers import handoff
from fanfold.conversation.agent.variables import activate, assign, expire_if_idle
from fanfold.conversation.context import AgentContext, Transition
from fanfold.conversation.error_handlers import Fault
from fanfold.conversation.escalation import escalating
from fanfold.conversation.gather.fields import end_gathering
from fanfold.conversation.gather.storing import check_passed
from fanfold.conversation.memory import sync_memory
from fanfold.conversation.recall import recall_on
from fanfold.conversation.state.outcomes import Completed, Outcome, Reroute, Returning


async def run_agent(ctx: AgentContext) -> Outcome:
    """The agent's whole part for `ctx.message`. With no message, it goes on from its pause."""
    expire_if_idle(ctx)
    await check_passed(ctx)
    agent, progress = ctx.agent, ctx.thread.progress
    first = not progress.spoken_to
    progress.spoken_to |= ctx.message is not None
    move = await _begin(ctx)
    if move is None and ctx.message is not None and agent.hooks.before_turn:
        repeated, progress.hooked_run = progress.hooked_run == ctx.scope.run.id, ctx.scope.run.id
        move = None if repeated else await run_hook(ctx, "before_turn")
    if move is None and ctx.given is not None and ctx.given.corrections:
        await correct(ctx, ctx.given)
    if agent.flow is None:
        move = move or await answer(ctx, first=first)
    outcome = await _settle(ctx, move)
    if not isinstance(outcome, Reroute | Returning):
        outcome = await _after(ctx, "after_turn", outcome)
    return await _end(ctx, outcome)


@dataclass(frozen=True, slots=True)
class Start:
    """Where start-up stands before any model or other agent has had the message.

    `held` says that a branch's welcome holds the flow back for a message, and `transfers` that
    ON_START has a DELEGATE or HANDOFF still to make.
    """

    move: Transition = None
    held: bool = False
    transfers: bool = False


async def begin_start(ctx: AgentContext, *, opening: bool) -> Start:
    """Run `before_agent`, and then ON_START if the conversation is `opening`."""
    if not opening:
        expire_if_idle(ctx)
        await check_passed(ctx)
    move = await _begin(ctx)
    if move is None and opening and ctx.agent.on_start is not None:
        return await on_start(ctx, ctx.agent.on_start, welcome=ctx.message is None)
    return Start(move)


async def finish_start(ctx: AgentContext, start: Start) -> Outcome | None:
    """Finish start-up.

    With no message the agent speaks first, and a flow may run its entry step.
    """
    welcome = ctx.message is None
    move = await scripts.continue_script(ctx) if start.transfers else start.move
    if move is None and (start.held or not welcome or ctx.agent.flow is None):
        sync_memory(ctx)
        return None
    return await _end(ctx, await _settle(ctx, move))


def halt_start(ctx: AgentContext, start: Start) -> None:
    """The message is discarded. If start-up had more to do, the next one starts it again."""
    sync_memory(ctx)
    if start.transfers or start.move is not None:
        progress = ctx.thread.progress
        progress.started = progress.active = False
        progress.cursors.clear()


async def follow(ctx: AgentContext, transition: Transition) -> Outcome:
    """Follow what routing has led to, in a turn in which the agent itself had no work."""
    if isinstance(transition, Outcome) and not isinstance(transition, Completed):
        return transition
    return await _end(ctx, await _settle(ctx, transition))


async def _begin(ctx: AgentContext) -> Transition:
    sync_memory(ctx)
    opening = () if ctx.thread.progress.started else ("session:start",)
    if not activate(ctx):
        return None
    recall_on(ctx, *opening, f"agent:{ctx.agent.name}:before")
    return await run_hook(ctx, "before_agent")


async def _settle(ctx: AgentContext, move: Transition) -> Outcome:
    """Follow `move` to an outcome. A flow with no move to follow goes on from where it stands."""
    if ctx.agent.flow is not None:
        return await run_flow(ctx, ctx.agent.flow, move)
    while isinstance(move, Goto | Complete | Escalate | Handoff):
        ctx.thread.progress.cursors.clear()
        match move:
            case Complete():
                move = await complete(ctx, anyway=True)
            case Escalate():
                has_block = ctx.agent.escalation is not None
                move = escalating(ctx, move, "The agent asked for a person", transfer=has_block)
            case Handoff(agent=agent, returns=returns):
                move = await handoff(ctx, agent, returns=returns, return_map=move.map)
            case Goto():
                move = None
    return move or stop(ctx)


async def _after(ctx: AgentContext, hook: str, outcome: Outcome) -> Outcome:
    move = await run_hook(ctx, hook)
    return outcome if move is None else await _settle(ctx, move)


async def _end(ctx: AgentContext, outcome: Outcome) -> Outcome:
    progress = ctx.thread.progress
    if isinstance(outcome, Completed) and progress.active:
        recall_on(ctx, f"agent:{ctx.agent.name}:after", "session:end")
        outcome = await _after(ctx, "after_agent", outcome)
        progress.place, progress.cursors, progress.gathered = None, [], []
        end_gathering(ctx, ctx.agent.fields.values())
    if isinstance(outcome, Completed | Returning):
        progress.active = False
    sync_memory(ctx)
    return outcome


async def on_start(ctx: AgentContext, start: OnStart, *, welcome: bool) -> Start:
    ctx.trace(events.dsl_on_start)
    if move := await _prepare(ctx, start.actions, welcome=welcome):
        return Start(move)
    script, before, own = _choose(ctx, start)
    if move := await _prepare(ctx, before, welcome=welcome):
        return Start(move)
    if welcome and (move := await _welcome(ctx, start, own or start.respond)):
        return Start(move)
    depth = len(ctx.thread.progress.cursors)
    scripts.begin(ctx, script)
    move = await scripts.continue_script(ctx, until_transfer=True)
    stopped = move is None and len(ctx.thread.progress.cursors) > depth
    return Start(move, held=own is not None, transfers=stopped)


async def _prepare(ctx: AgentContext, actions: Sequence[Action], *, welcome: bool) -> Transition:
    for action in actions:
        if isinstance(action, Respond) and not welcome:
            continue
        move = await perform(ctx, action)
        if isinstance(move, Fault):
            report(ctx, move)
        elif move is not None:
            return move
    return None


def _choose(ctx: AgentContext, start: OnStart) -> tuple[str, Sequence[Action], Respond | None]:
    for index, branch in enumerate(start.branches):
        if branch.condition is None or branch.condition.holds(ctx.env()):
            condition = branch.condition.source if branch.condition else None
            ctx.trace(events.dsl_on_start_branch, matched=True, index=index, condition=condition)
            return f"start.{index}", *scripts.around_welcome(branch)[:2]
    if start.branches:
        ctx.trace(events.dsl_on_start_branch, matched=False)
    return "start", (), None


async def _welcome(ctx: AgentContext, start: OnStart, authored: Respond | None) -> Transition:
    if authored is not None:
        return await respond(ctx, authored)
    for call in (each for each in start.actions if isinstance(each, Call)):
        content = get_path(ctx.thread.variables, f"{call.store_as or call.tool}.content")
        if isinstance(content, str):
            return await say_guarded(ctx, content)
    return None


async def run_hook(ctx: AgentContext, name: str) -> Transition:
    """A failed call is only traced, unless the hook is critical.

    A conditional reply in `before_turn` takes the place of a model's turn.
    """
    hook: Hook | None = getattr(ctx.agent.hooks, name)
    if hook is None:
        return None
    ctx.trace(events.hook, name=name)
    for call in hook.calls:
        move = await perform(ctx, call)
        if isinstance(move, Fault) and hook.critical:
            return unhandled(ctx, move)
        if isinstance(move, Fault):
            report(ctx, move)
        elif move is not None:
            return move
    assign(ctx, hook.sets)
    env = ctx.env()
    reply = next((each.respond for each in hook.replies if each.when.holds(env)), None)
    if (response := reply or hook.respond) and (move := await respond(ctx, response)):
        return move
    return stop(ctx) if reply and name == "before_turn" and ctx.agent.flow is None else None
