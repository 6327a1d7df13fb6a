"""A tool's parameters: how a model sees them, and how given values are made to fit."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from fanfold.abl.expressions.values import has_value, to_number, to_text
from fanfold.abl.program import Parameter, Tool, Type
from fanfold.conversation.context import AgentContext
from fanfold.models.protocol import ToolSpec
from fanfold.models.schemas import TYPES

_DATES = {"date": "date", "datetime": "date-time"}
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class BadArgument(ValueError):
    """An invalid argument. The text names no value, so a model may be shown it."""


def tool_spec(ctx: AgentContext, tool: Tool) -> ToolSpec:
    bound = ctx.bound_tool(tool.name)
    description = tool.description or (bound.description if bound else "")
    return ToolSpec(tool.name, description, _object_schema(tool.parameters))


def with_defaults(ctx: AgentContext, tool: Tool, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return `given`, with hidden parameters and defaults filled in and empty ones left out."""
    arguments, env = dict(given), ctx.env()
    for each in tool.parameters:
        if each.hidden and each.name not in arguments:
            value = each.value.evaluate(env) if each.value else env.variables.get(each.name)
            arguments[each.name] = value
        if not has_value(arguments.get(each.name)):
            arguments[each.name] = each.default
    return {name: value for name, value in arguments.items() if value is not None}


def lacking(tool: Tool, arguments: Mapping[str, Any]) -> list[str]:
    wanted = (each for each in tool.parameters if each.required and not each.type.nullable)
    return [each.name for each in wanted if each.name not in arguments]


def coerced(tool: Tool, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments as their declared types. Raises `BadArgument`."""
    if names := lacking(tool, arguments):
        raise BadArgument(f"{tool.name} needs a value for {', '.join(names)}")
    nulls = {each.name: None for each in tool.parameters if each.required}
    return nulls | _coerce_fields(tool.parameters, arguments)


def _coerce_fields(fields: Sequence[Parameter], values: Mapping[str, Any]) -> dict[str, Any]:
    types = {each.name: each.type for each in fields}
    return {
        name: _coerce(name, types[name], value) if name in types else value
        for name, value in values.items()
    }


def _coerce(name: str, wanted: Type, value: Any) -> Any:
    if value is None or wanted.kind == "union":
        return value
    if isinstance(value, str) and wanted.kind in ("array", "object"):
        with suppress(ValueError, RecursionError):
            value = parsed if isinstance(parsed := json.loads(value), list | dict) else value
    match wanted.kind:
        case "string" | "date" | "datetime":
            return to_text(value)
        case "number" if (number := to_number(value)) is not None:
            return number
        case "integer" if isinstance(number := to_number(value), int):
            return number
        case "boolean" if (word := to_text(value).strip().lower()) in _BOOLEANS:
            return _BOOLEANS[word]
        case "enum":
            options = {to_text(option).lower(): option for option in wanted.values}
            if (word := to_text(value).lower()) in options:
                return options[word]
            raise BadArgument(f"{name} must be one of {to_text(list(wanted.values))}")
        case "array":
            items, each = value if isinstance(value, list) else [value], wanted.items
            return [_coerce(name, each, item) for item in items] if each else items
        case "object" if isinstance(value, Mapping):
            return _coerce_fields(wanted.fields, value)
        case "object" if wanted.name:  # an author's own type name may stand for anything
            return value
    raise BadArgument(f"{name} must be of type {wanted.kind}")


def _object_schema(fields: Sequence[Parameter]) -> dict[str, Any]:
    shown = [each for each in fields if not each.hidden]
    return {
        "type": "object",
        "properties": {each.name: _described(each) for each in shown},
        "required": [each.name for each in shown if each.required and each.default is None],
    }


def _described(parameter: Parameter) -> dict[str, Any]:
    about = {"description": parameter.description, "default": parameter.default}
    return _schema(parameter.type) | {key: item for key, item in about.items() if item is not None}


def _schema(declared: Type) -> dict[str, Any]:
    schema: dict[str, Any]
    match declared.kind:
        case "date" | "datetime":
            schema = {"type": "string", "format": _DATES[declared.kind]}
        case "enum":
            kinds = {TYPES.get(type(value)) for value in declared.values}
            typed = {"type": kinds.pop()} if len(kinds) == 1 else {}
            schema = {**typed, "enum": list(declared.values)}
        case "union":
            schema = {"anyOf": [_schema(each) for each in declared.variants]}
        case "array":
            schema = {"type": "array", "items": _schema(declared.items) if declared.items else {}}
        case "object" if declared.fields:
            schema = _object_schema(declared.fields)
        case kind:
            schema = {"type": kind}
    return {"anyOf": [schema, {"type": "null"}]} if declared.nullable else schema
