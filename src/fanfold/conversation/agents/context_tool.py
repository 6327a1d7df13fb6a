"""The tool through which a model writes variables."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from fanfold.abl.expressions.values import set_path, to_number
from fanfold.abl.program import Agent, Condition, Field, Program, Set, Step
from fanfold.conversation.activation import Activation
from fanfold.conversation.rules.sensitive import hide_values
from fanfold.models.protocol import ToolSpec

CONTEXT_TOOL = "__set_context__"
_JSON_TYPES = {"string", "number", "integer", "boolean", "object"}
_SUPPLIED = {"input", "turn_input", "intent", "granted_memory"}

Schema = dict[str, Any]


def writable(act: Activation, step: Step | None) -> dict[str, Schema]:
    """What the model may write here: declared variables, and those that ending the work waits
    for. Gather fields have checks of their own, and what a tool or child reports is theirs to say.
    """
    agent, allowed = act.agent, step.context_updates if step else True
    if allowed is False:
        return {}
    memory = agent.memory
    declared = {name: _schema(each.type, each.description) for name, each in memory.session.items()}
    barred = {*_read_only(act.services.program), *agent.fields}
    if allowed is not True:
        return {name: declared.get(name, {}) for name in allowed if name not in barred}
    for path, each in memory.persistent.items():
        if each.access == "read":
            barred.add(path)
        declared[path] = _schema(each.type, each.description)
    barred.update(_reported(agent))
    taken = {*_SUPPLIED, *act.host, *agent.tools}
    awaited = [path for each in _goals(agent, step) for path in each.paths if "." not in path]
    names: dict[str, Schema] = {name: {} for name in awaited if name not in taken}
    return {name: schema for name, schema in (names | declared).items() if name not in barred}


def context_tool(names: Mapping[str, Schema], fields: Sequence[Field]) -> ToolSpec:
    gathered = {field.name: {"description": field.description} for field in fields}
    return ToolSpec(
        CONTEXT_TOOL,
        "Save values that you have learned or decided. Give only those that you are sure of.",
        {"type": "object", "properties": {**names, **gathered}},
    )


def write(act: Activation, names: Mapping[str, Schema], values: Mapping[str, Any]) -> str:
    """Store what may be stored, and say what became of the rest."""
    saved = [name for name in values if name in names]
    refused = [name for name in values if name not in names]
    for name in saved:
        value = values[name]
        if names[name].get("type") in ("number", "integer") and to_number(value) is not None:
            value = to_number(value)
        set_path(act.thread.variables, name, value)
    hide_values(act)
    act.trace("context_set", saved=saved, refused=refused)
    told = [f"Saved: {', '.join(saved)}."] if saved else []
    told += [f"Not saved, as you may not write them: {', '.join(refused)}."] if refused else []
    return " ".join(told)


def _schema(declared: str | None, description: str) -> Schema:
    kind = (declared or "").lower()
    schema: Schema = {"type": kind} if kind in _JSON_TYPES else {}
    return schema | ({"description": description} if description else {})


def _goals(agent: Agent, step: Step | None) -> list[Condition]:
    if step is None:
        return [rule.when for rule in agent.complete]
    return [step.exit_when] if step.exit_when else []


@lru_cache(maxsize=64)
def _read_only(program: Program) -> frozenset[str]:
    sessions = (agent.memory.session for agent in program.agents.values())
    return frozenset(name for each in sessions for name, item in each.items() if item.readonly)


def _reported(agent: Agent) -> Iterator[str]:
    for delegate in agent.delegates:
        yield from (delegate.use_result, *delegate.returns.values())
    for handoff in agent.handoffs:
        yield from handoff.on_return.map.values() if handoff.on_return else ()
    for tool in agent.tools.values():
        yield from (each.path for each in tool.on_result if isinstance(each, Set))
