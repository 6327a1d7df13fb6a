"""Persistent memory: values that outlive a conversation, and lending values to another agent.

A turn reads the store once, at its start, and writes to it once, with its end. In between, each
thread holds the values as plain variables.
"""

from collections.abc import Iterator
from typing import Any, TypeAlias

from fanfold.abl.expressions.values import Json, clear_path, get_path, set_path
from fanfold.abl.program import Persistent, Program, Route
from fanfold.conversation.context import AgentContext
from fanfold.conversation.rules.sensitive import hide_values
from fanfold.conversation.state.thread import Thread
from fanfold.engine.codec import dumps
from fanfold.engine.journal import MemoryKey, MemoryValue
from fanfold.engine.scope import Scope
from fanfold.engine.secret_refs import from_stored, to_stored
from fanfold.engine.step import Step
from fanfold.engine.store import Store

Remembered: TypeAlias = dict[str, Any]
"""Values by `scope:path`. None is a value that has been cleared."""

GRANTED = "granted_memory"
_MARK = " is sensitive"
"""Added to a value's name, for an entry that says so to the conversations that read it."""
_RECALL: Step[Remembered] = Step("memory")


async def recall(scope: Scope, store: Store, program: Program) -> Remembered:
    """Every persistent value that some agent declares, read in one journaled step."""
    declared = list(_declared(program))
    keys = {name: key for item in declared if (key := _key(scope, name := _name(item)))}
    if not keys:
        return {}
    if any(agent.sensitive for agent in program.agents.values()):
        keys |= {name + _MARK: _mark_of(key) for name, key in keys.items()}

    async def read(_: Scope) -> Remembered:
        stored = await store.recall(list(keys.values()))
        return {name: from_stored(stored[key]) for name, key in keys.items() if key in stored}

    remembered = await _RECALL.run(scope.next("recall"), read, sorted(keys))
    marked = [item for item in declared if item.sensitive or _name(item) + _MARK in remembered]
    scope.hide([remembered.get(_name(item)) for item in marked])
    return remembered


def changes(
    scope: Scope, before: Remembered, after: Remembered
) -> dict[MemoryKey, MemoryValue | None]:
    """What to commit with the turn's end."""
    changed: dict[MemoryKey, MemoryValue | None] = {}
    redact = scope.sensitive.redact_lasting
    for name, value in after.items():
        if value != before.get(name) and (key := _key(scope, name)):
            changed[key] = None if value is None else MemoryValue(to_stored(dumps(value)))
            if redact.active and redact(value) != value:
                changed[_mark_of(key)] = MemoryValue("true")
            elif name + _MARK in before:
                changed[_mark_of(key)] = None
    return changed


def _mark_of(key: MemoryKey) -> MemoryKey:
    return key._replace(path=key.path + _MARK)


def sync_memory(ctx: AgentContext) -> None:
    """Save what the thread has written to persistent paths, then load what it may read."""
    variables, synced = ctx.thread.variables, ctx.thread.progress.rules.synced
    for path, item in ctx.agent.memory.persistent.items():
        name, value = _name(item), get_path(variables, path)
        if path in synced and value != synced[path]:
            if item.access == "read":
                _refuse(ctx, path, "its ACCESS is read")
                value = synced[path]
            else:
                ctx.remembered[name] = value
        if item.access != "write" and name in ctx.remembered:
            value = ctx.remembered[name]
        if item.access != "write" and value is None and item.default is not None:
            value = item.default.evaluate(ctx.env())
        synced[path] = value
        _put(variables, path, value)
    hide_values(ctx)


def granted(ctx: AgentContext, route: Route) -> dict[str, Json]:
    """The route's memory grants, nested as the target reads them under `granted_memory`."""
    sync_memory(ctx)
    values: dict[str, Json] = {}
    for lent in route.grants:
        _put(values, lent.path, get_path(ctx.thread.variables, lent.path))
    return values


def grant(ctx: AgentContext, route: Route, child: Thread) -> None:
    """Give a child the route's grants, in place of any that were lent to its parent."""
    values = granted(ctx, route)
    _put(child.variables, GRANTED, values or None)
    child.progress.rules.granted = {lent.path: get_path(values, lent.path) for lent in route.grants}


def take_back(ctx: AgentContext, route: Route, child: Thread) -> None:
    """Take over what a child has changed of its `readwrite` grants."""
    given = child.progress.rules.granted
    for lent in route.grants:
        value = get_path(child.variables, f"{GRANTED}.{lent.path}")
        if lent.path not in given or value == given[lent.path]:
            continue
        given[lent.path] = value
        variable = ctx.agent.memory.session.get(lent.path)
        if lent.access != "readwrite":
            _refuse(ctx, lent.path, f"it was granted to {child.agent} for reading only")
        elif variable is not None and variable.readonly:
            _refuse(ctx, lent.path, "it is READONLY")
        else:
            _put(ctx.thread.variables, lent.path, value)
    sync_memory(ctx)


def _declared(program: Program) -> Iterator[Persistent]:
    for agent in program.agents.values():
        yield from agent.memory.persistent.values()


def _name(item: Persistent) -> str:
    return f"{item.scope}:{item.path}"


def _key(scope: Scope, name: str) -> MemoryKey | None:
    """Where a value is kept. With no user, a user's values stay with the conversation."""
    reach, _, path = name.partition(":")
    user, conversation = scope.run.caller.user_id, scope.run.claim.spec.conversation
    if reach == "project":
        return MemoryKey("project", "", path)
    if reach == "user" and user is not None:
        return MemoryKey("user", user, path)
    return None if conversation is None else MemoryKey("conversation", conversation, name)


def _put(variables: dict[str, Json], path: str, value: Json) -> None:
    if value is None:
        clear_path(variables, path)
    else:
        set_path(variables, path, value)


def _refuse(ctx: AgentContext, path: str, why: str) -> None:
    error = f"the write to {path} was dropped: {why}"
    ctx.trace("memory_error", path=path, error=error)
