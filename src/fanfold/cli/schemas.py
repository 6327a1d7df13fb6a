"""Summaries of an answer's JSON Schema."""

import json
from typing import Any, TypeAlias

Schema: TypeAlias = dict[str, Any]

_DEEPEST = 4


def types_of(schema: Schema) -> set[str]:
    """JSON Schema's names for the types of an answer, or `any`."""
    return {_type(each) for each in _choices(schema, schema)}


def outline(schema: Schema) -> str:
    """Such as `{"ok": boolean, "notes"?: string | null}`."""
    return _outline(schema, schema, _DEEPEST)


def _choices(schema: Schema, root: Schema, depth: int = _DEEPEST) -> list[Schema]:
    if "$ref" in schema:
        schema = root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2], {})
    if not depth or not (choices := schema.get("anyOf") or schema.get("oneOf")):
        return [schema]
    return [each for choice in choices for each in _choices(choice, root, depth - 1)]


def _type(schema: Schema) -> str:
    return name if isinstance(name := schema.get("type"), str) else "any"


def _outline(schema: Any, root: Schema, depth: int) -> str:
    choices = _choices(schema if isinstance(schema, dict) else {}, root)
    return " | ".join(_one(each, root, depth) for each in choices)


def _one(schema: Schema, root: Schema, depth: int) -> str:
    if values := [schema["const"]] if "const" in schema else schema.get("enum"):
        return " | ".join(json.dumps(value, ensure_ascii=False) for value in values)
    if depth and (fields := schema.get("properties")):
        required = schema.get("required", ())
        parts = (
            f'"{name}"{"?" * (name not in required)}: {_outline(each, root, depth - 1)}'
            for name, each in fields.items()
        )
        return f"{{{', '.join(parts)}}}"
    if depth and "items" in schema:
        return f"[{_outline(schema['items'], root, depth - 1)}, ...]"
    return _type(schema) + (f" ({schema['format']})" if "format" in schema else "")
