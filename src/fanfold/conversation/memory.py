"""Persistent memory: values that outlive a conversation, and lending values to another agent.

A turn reads the store once, at its start, and writes to it once, with its end. In between, each
thread holds the values as plain variables.
"""

import json
import time
from collections.abc import Iterator
from typing import Any, TypeAlias

from fanfold.abl.expressions.values import Json, clear_path, get_path, set_path
from fanfold.abl.program import Persistent, Program, Route
from fanfold.conversation import events
from fanfold.conversation.context import AgentContext
from fanfold.conversation.rules.sensitive import hide_values
from fanfold.conversation.state.records import MemoryWrite
from fanfold.conversation.state.thread import Thread
from fanfold.engine.codec import dumps
from fanfold.engine.journal import MemoryAppend, MemoryChanges, MemoryKey, MemoryValue
from fanfold.engine.remembered_lists import Addition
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
    """Read every persistent value that some agent names, in one journaled step."""
    declared = list(_declared(program))
    keys = {name: key for item in declared if (key := _key(scope, name := item.key))}
    if not keys:
        return {}
    if any(agent.sensitive for agent in program.agents.values()):
        keys |= {name + _MARK: _mark_of(key) for name, key in keys.items()}

    async def read(_: Scope) -> Remembered:
        stored = await store.recall(list(keys.values()))
        return {name: from_stored(stored[key]) for name, key in keys.items() if key in stored}

    remembered = await _RECALL.run(scope.next("recall"), read, sorted(keys))
    marked = [item for item in declared if item.sensitive or item.key + _MARK in remembered]
    scope.hide([remembered.get(item.key) for item in marked])
    return remembered


def changes(ctx: AgentContext, recalled: Remembered) -> MemoryChanges:
    """Return the memory changes to commit with the turn's end."""
    by_name: dict[str, list[MemoryWrite]] = {}
    for write in ctx.memory_writes:
        by_name.setdefault(write.name, []).append(write)
    changed: dict[MemoryKey, MemoryValue | MemoryAppend | None] = {}
    redact = ctx.scope.sensitive.redact_lasting
    for name, writes in by_name.items():
        value, ttl, key = ctx.remembered[name], writes[-1].ttl, _key(ctx.scope, name)
        expires = ttl and time.time() + ttl
        additions = [_stored(write.addition) for write in writes if write.addition]
        appends = len(additions) == len(writes)
        if key is None or (value == recalled.get(name) and not (appends or ttl)):
            continue
        if appends:
            changed[key] = MemoryAppend(additions, expires)
        else:
            changed[key] = None if value is None else MemoryValue(to_stored(dumps(value)), expires)
        if redact.active and redact(value) != value:
            changed[_mark_of(key)] = MemoryValue("true")
        elif name + _MARK in recalled and not appends:
            changed[_mark_of(key)] = None
    return changed


def _stored(addition: Addition) -> Addition:
    return Addition(*json.loads(to_stored(dumps(list(addition)))))


def _mark_of(key: MemoryKey) -> MemoryKey:
    return key._replace(path=key.path + _MARK)


def write_memory(ctx: AgentContext, *writes: MemoryWrite) -> None:
    """A rule appends the same items once in a turn, however often its agent has run."""
    for write in writes:
        if write.addition is None:
            ctx.remembered[write.name] = write.value
        elif write in ctx.memory_writes:
            continue
        else:
            ctx.remembered[write.name] = write.addition.to(ctx.remembered.get(write.name))
        ctx.memory_writes.append(write)


def ttl_of(ctx: AgentContext, item: Persistent) -> float | None:
    return item.ttl or ctx.services.program.facts[item.path].ttl


def sync_memory(ctx: AgentContext) -> None:
    """Save what the thread has written to persistent paths, then load what it may read."""
    variables, rules = ctx.thread.variables, ctx.thread.progress.rules
    synced, stored = rules.synced, []
    for path, item in ctx.agent.memory.persistent.items():
        value = get_path(variables, path)
        if path in synced and value != synced[path]:
            if item.access == "read":
                _refuse(ctx, path, "its ACCESS is read")
                value = synced[path]
            else:
                write_memory(ctx, MemoryWrite(name=item.key, value=value, ttl=ttl_of(ctx, item)))
        if item.access != "write" and item.key in ctx.remembered:
            value = ctx.remembered[item.key]
            stored.append(path)
        elif path in rules.stored:  # it has expired, or another conversation has cleared it
            value = None
        if item.access != "write" and value is None and item.default is not None:
            value = item.default.evaluate(ctx.env())
        synced[path] = value
        _put(variables, path, value)
    if stored != rules.stored:
        rules.stored = stored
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
    yield from program.facts.values()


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
    ctx.emit(events.memory_error, agent=ctx.thread.agent, path=path, error=error)
