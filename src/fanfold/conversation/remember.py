"""`remember` rules: what an agent stores after its turn."""

import json
from typing import Any

from fanfold.abl.expressions.values import Json, has_value, to_text
from fanfold.abl.program import Remember
from fanfold.conversation import events
from fanfold.conversation.context import AgentContext
from fanfold.conversation.memory import sync_memory, ttl_of, write_memory
from fanfold.conversation.state.records import MemoryWrite
from fanfold.engine.codec import dumps
from fanfold.engine.redaction import (
    HIDDEN,
    LOST,
    REDACTED,
    map_leaves,
    names_a_credential,
    without_values,
)
from fanfold.engine.remembered_lists import Addition, as_list
from fanfold.engine.secret_refs import without_credentials

VALUE_CHARS = 64_000


def remember_turn(ctx: AgentContext) -> None:
    """Save what the turn has written, and run the rules. Each sees what those before it stored."""
    sync_memory(ctx)
    for index, rule in enumerate(ctx.agent.memory.remember):
        if rule.when.holds(ctx.env()):
            _store(ctx, rule, f"{ctx.agent.name}#{index}")
            sync_memory(ctx)


def _store(ctx: AgentContext, rule: Remember, name: str) -> None:
    path, value = rule.target, rule.value.evaluate(ctx.env())
    if not has_value(value):
        ctx.trace(events.memory_remember, path=path, stored=False, reason="its value is not set")
        return
    if (size := len(dumps(value))) > VALUE_CHARS:
        why = f"it has {size:,} characters, and a rule stores at most {VALUE_CHARS:,}"
        ctx.emit(
            events.memory_error,
            agent=ctx.thread.agent,
            path=path,
            error=f"the write to {path} was dropped: {why}",
        )
        return
    item = ctx.agent.memory.persistent.get(path) or ctx.services.program.facts[path]
    value = _without_secrets(ctx, value)
    write = MemoryWrite(name=item.key, value=value, ttl=rule.ttl or ttl_of(ctx, item), rule=name)
    if rule.append:
        start = _without_secrets(ctx, item.default.evaluate(ctx.env())) if item.default else None
        write.value = None
        write.addition = Addition(as_list(value), rule.unique, rule.max_size, start)
    if ctx.services.program.facts[path].sensitive:
        ctx.scope.hide(value)
    write_memory(ctx, write)
    operation = "append" if rule.append else "overwrite"
    ctx.trace(events.memory_remember, path=path, stored=True, operation=operation, ttl=write.ttl)


def _without_secrets(ctx: AgentContext, value: Json) -> Json:
    """Without any credential, or any `[config]` value that has a credential's name."""
    config = ctx.settings.config
    secrets = [config[name] for name in config if names_a_credential(name)]
    secrets.sort(key=len, reverse=True)

    def redact(leaf: str | float) -> Any:
        text = to_text(leaf)
        clean = HIDDEN if text and text in secrets else without_values(text, secrets)
        clean = clean.replace(HIDDEN, REDACTED).replace(LOST, REDACTED)
        return leaf if clean == text else clean

    return map_leaves(json.loads(without_credentials(dumps(value))), redact)
