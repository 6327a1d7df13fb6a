"""An agent's variables: SET, INITIAL, RESET and the idle timeout."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from fanfold.abl import compile_template
from fanfold.abl.expressions.env import Env
from fanfold.abl.expressions.values import clear_path, get_path, set_path
from fanfold.abl.program import Action, Agent, Call, Delegate, Field, Set
from fanfold.conversation import events
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.sources import assign_value
from fanfold.conversation.memory import sync_memory
from fanfold.conversation.rules.enforcement import checked_values
from fanfold.conversation.rules.sensitive import hide_values
from fanfold.conversation.state.progress import Progress


def fields_named(ctx: AgentContext, names: Sequence[str]) -> list[Field]:
    """Return fields as the current step or else the agent declares them.

    Any other name is a plain string.
    """
    step = ctx.step
    known = {**ctx.agent.fields, **{field.name: field for field in (step.gather if step else ())}}
    return [known.get(name) or _plain_field(ctx.agent, name) for name in names]


def assign(ctx: AgentContext, sets: Iterable[Set], **names: Any) -> None:
    for each in sets:
        assign_value(ctx, each.path, each.value, **names)
        hide_values(ctx)


@lru_cache(maxsize=1024)
def _plain_field(agent: Agent, name: str) -> Field:
    words = name.replace("_", " ")
    prompt = compile_template(f"What is the {words}?")
    return Field(name=name, at=agent.at, prompt=prompt, description=words)


def activate(ctx: AgentContext) -> bool:
    """Make the variables ready, unless the agent is at work already. True if it was not."""
    progress, variables = ctx.thread.progress, ctx.thread.variables
    fresh = not progress.active
    if progress.started and fresh:
        reset_variables(ctx, "per_activation")
    if not progress.started and ctx.agent.execution.session_idle_timeout:
        progress.given = list(variables)
    progress.started = progress.active = True
    if fresh:
        _assign_initial_values(ctx)
    hide_values(ctx)
    return fresh


@contextmanager
def as_if_active(ctx: AgentContext, *, opening: bool) -> Iterator[None]:
    """Give input guardrails, which come before all else, the stored and INITIAL values, and
    those that start-up is going to SET. ON_START counts if the conversation is `opening`.
    """
    if not ctx.agent.guardrails:
        yield
        return
    sync_memory(ctx)
    variables, fresh = ctx.thread.variables, not ctx.thread.progress.active
    assigned = _assign_initial_values(ctx) if fresh else []
    before = dict(variables)
    previewed = _preview_start(ctx, opening=opening) if fresh and checked_values(ctx) else set()
    hide_values(ctx)
    try:
        yield
    finally:
        for name in previewed - before.keys():
            variables.pop(name, None)
        variables.update({name: before[name] for name in previewed & before.keys()})
        for name in assigned:
            clear_path(variables, name)


def _preview_start(ctx: AgentContext, *, opening: bool) -> set[str]:
    """Make start-up's SETs, less those that may wait for a call. The result is the names set."""
    hook, start = ctx.agent.hooks.before_agent, ctx.agent.on_start if opening else None
    env, names, called = Env(ctx.env().variables, ctx.scope.now), set[str](), False

    def is_known(paths: Iterable[str]) -> bool:
        return not called or all(get_path(env.variables, path) is not None for path in paths)

    def actions() -> Iterator[Action]:
        if hook is not None:
            yield from hook.calls
            yield from hook.sets
        yield from start.actions if start else ()
        for branch in start.branches if start else ():
            if branch.condition and not is_known(branch.condition.paths):
                return
            if branch.condition is None or branch.condition.holds(env):
                yield from branch.body.actions
                return

    for action in actions():
        called |= isinstance(action, Call | Delegate)
        if not isinstance(action, Set) or action.path in ctx.agent.satisfied_by:
            continue
        if is_known(action.value.paths) and (value := action.value.evaluate(env)) is not None:
            set_path(ctx.thread.variables, action.path, value)
            names.add(action.path.partition(".")[0])
    return names


def _assign_initial_values(ctx: AgentContext) -> list[str]:
    assigned = []
    for name, variable in ctx.agent.memory.session.items():
        if variable.initial is not None and get_path(ctx.thread.variables, name) is None:
            assign_value(ctx, name, variable.initial)
            assigned.append(name)
    return assigned


def reset_variables(ctx: AgentContext, when: str) -> None:
    for name, variable in ctx.agent.memory.session.items():
        if variable.reset == when:
            clear_path(ctx.thread.variables, name)
            if variable.initial is not None:
                assign_value(ctx, name, variable.initial)


def expire_if_idle(ctx: AgentContext) -> None:
    """After `session_idle_timeout`, forget all but what it was given and `RESET: never`."""
    thread, timeout = ctx.thread, ctx.agent.execution.session_idle_timeout
    if not timeout:
        return
    now, before = ctx.scope.now().timestamp(), thread.progress
    if ctx.message is not None and now - (before.active_at or now) > timeout:
        ctx.trace(events.session_expired, idleSeconds=round(now - (before.active_at or now), 1))
        session = ctx.agent.memory.session
        kept = {*before.given, *(name for name in session if session[name].reset == "never")}
        for name in thread.variables.keys() - kept:
            del thread.variables[name]
        thread.history, ctx.asked = [], []
        thread.progress = Progress()
        thread.progress.gather.origins = before.gather.origins
        ctx.say(ctx.line("session_expired"))
    thread.progress.active_at = now
