"""Which JSON Schemas an endpoint can be made to enforce."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from fanfold.models.protocol import OutputSchema

TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
SCHEMA_FOLLOWS = (
    "Reply with ONLY valid JSON, with no prose and no code fence around it. "
    "It must match this JSON Schema:"
)
_NOT_ENFORCED = frozenset(
    {
        "allOf",
        "oneOf",
        "not",
        "if",
        "contains",
        "prefixItems",
        "uniqueItems",
        "patternProperties",
        "propertyNames",
        "minProperties",
        "maxProperties",
        "dependentRequired",
        "dependentSchemas",
    }
)
_STRICT_FORMATS = frozenset(
    {"date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "time", "uuid"}
)
_GIVES_A_TYPE = frozenset({"type", "anyOf", "$ref", "enum", "const"})


class _Open(Exception):
    """The schema allows something that a strict one cannot."""


def closed(schema: Mapping[str, Any], *, optional_fields: bool) -> dict[str, Any] | None:
    """Return `schema` with no room for undeclared fields, or None if that changes its meaning."""
    try:
        return _close(schema, optional_fields)
    except _Open:
        return None


def described(output: OutputSchema) -> dict[str, Any]:
    """Format an output schema as both of OpenAI's APIs take it."""
    strict = closed(output.schema, optional_fields=False)
    name = re.sub("[^A-Za-z0-9_-]", "_", output.name)[:64] or "output"
    return {"name": name, "schema": strict or output.schema, "strict": strict is not None}


def subschemas(schema: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Yield a schema that is `closed`, and each one in it."""
    yield schema
    named = [each for key in ("properties", "$defs") for each in schema.get(key, {}).values()]
    for each in (*named, *schema.get("anyOf", ()), *filter(None, [schema.get("items")])):
        yield from subschemas(each)


def object_schema(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return a tool's parameters, with the two keys that endpoints require."""
    return {"type": "object", "properties": {}, **parameters}


def in_words(system: str, schema: Mapping[str, Any]) -> str:
    """Return a system prompt that asks for what the endpoint will not enforce."""
    if SCHEMA_FOLLOWS in system:
        return system
    spelled = json.dumps(schema, ensure_ascii=False)
    return f"{system}\n\n{SCHEMA_FOLLOWS}\n{spelled}".lstrip()


def _close(schema: Any, optional_fields: bool) -> dict[str, Any]:
    if not isinstance(schema, Mapping) or _NOT_ENFORCED & set(schema):
        raise _Open
    if not _GIVES_A_TYPE & set(schema):
        raise _Open
    if not optional_fields and schema.get("format", "date") not in _STRICT_FORMATS:
        raise _Open
    result = dict(schema)
    kinds = schema.get("type", ())
    if "object" in kinds:
        if "properties" not in schema or schema.get("additionalProperties", False) is not False:
            raise _Open
        if not optional_fields:
            result |= _all_required(schema)
        result["additionalProperties"] = False
    if "array" in kinds:
        result["items"] = _close(schema.get("items"), optional_fields)
    if "anyOf" in schema:
        result["anyOf"] = [_close(each, optional_fields) for each in schema["anyOf"]]
    for key in {"properties", "$defs"} & set(schema):
        result[key] = {name: _close(each, optional_fields) for name, each in result[key].items()}
    return {"$ref": schema["$ref"]} if "$ref" in schema and "$defs" not in schema else result


def _all_required(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Make every field required.

    A field that defaults to null means the same when it is given as null.
    """
    fields = dict(schema["properties"])
    for name in fields.keys() - set(schema.get("required", ())):
        field = fields[name] if isinstance(fields[name], Mapping) else {}
        if field.get("default", ...) is not None or {"type": "null"} not in field.get("anyOf", ()):
            raise _Open
        fields[name] = {key: value for key, value in field.items() if key != "default"}
    return {"properties": fields, "required": list(fields)}
