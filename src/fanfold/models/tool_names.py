"""Names of tools and parameters that every provider takes, and the way back to the author's."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fanfold.engine.codec import digest
from fanfold.models.protocol import Prompt, Reply, ToolCall, ToolSpec

_LONGEST = 64
_TOOL = re.compile(rf"[A-Za-z_][\w-]{{0,{_LONGEST - 1}}}", re.ASCII)
_PARAMETER = re.compile(rf"[A-Za-z_][\w.-]{{0,{_LONGEST - 1}}}", re.ASCII)
_MARK = 6


def with_plain_names(prompt: Prompt, *, parameters: bool) -> Prompt:
    """Return the prompt with names that providers take. Only some have a rule for `parameters`."""
    called = (call.name for each in prompt.messages for call in each.tool_calls)
    named = [prompt.tool_choice, *(tool.name for tool in prompt.tools), *called]
    if not parameters and all(map(_TOOL.fullmatch, named)):
        return prompt
    tools = [_plain_tool(tool, parameters) for tool in prompt.tools]
    messages = [
        replace(each, tool_calls=[_plain_call(call, parameters) for call in each.tool_calls])
        if each.tool_calls
        else each
        for each in prompt.messages
    ]
    choice = _plain(prompt.tool_choice, _TOOL)
    return replace(prompt, tools=tools, messages=messages, tool_choice=choice)


def with_own_names(reply: Reply, prompt: Prompt) -> Reply:
    """Return the reply with the names that its prompt had, before `with_plain_names`."""
    if not reply.tool_calls:
        return reply
    tools = {_plain(tool.name, _TOOL): tool for tool in prompt.tools}
    calls = (_own_call(c, tools[c.name]) if c.name in tools else c for c in reply.tool_calls)
    return replace(reply, tool_calls=tuple(calls))


def _plain(name: str, rule: re.Pattern[str]) -> str:
    """Make a name valid. One that breaks the rule keeps what it can, and gets a unique suffix."""
    if rule.fullmatch(name):
        return name
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    stem = re.sub(r"[^\w-]+", "_", letters).lstrip("0123456789-_").rstrip("_") or "name"
    return f"{stem[: _LONGEST - _MARK - 1]}_{digest(name)[:_MARK]}"


def _plain_tool(tool: ToolSpec, parameters: bool) -> ToolSpec:
    name, schema = _plain(tool.name, _TOOL), tool.parameters
    declared = schema.get("properties", {})
    if parameters and not all(map(_PARAMETER.fullmatch, declared)):
        titled = {
            key: each if _PARAMETER.fullmatch(key) else {**each, "title": key}
            for key, each in declared.items()
        }
        required = [_plain(key, _PARAMETER) for key in schema.get("required", ())]
        schema = {**schema, "properties": _plain_keys(titled), "required": required}
    about = tool.description if name == tool.name else f"{tool.name}: {tool.description}"
    return ToolSpec(name, about, schema)


def _plain_call(call: ToolCall, parameters: bool) -> ToolCall:
    arguments = _plain_keys(call.arguments) if parameters and call.arguments else call.arguments
    return replace(call, name=_plain(call.name, _TOOL), arguments=arguments)


def _plain_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    return {_plain(key, _PARAMETER): value for key, value in values.items()}


def _own_call(call: ToolCall, tool: ToolSpec) -> ToolCall:
    own = {_plain(key, _PARAMETER): key for key in tool.parameters.get("properties", {})}
    arguments = call.arguments and {own.get(key, key): v for key, v in call.arguments.items()}
    return replace(call, name=tool.name, arguments=arguments)
