"""Which JSON Schemas an endpoint can be made to enforce."""

import json
from collections.abc import Mapping
from typing import Any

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
_GIVES_A_TYPE = frozenset({"type", "anyOf", "$ref", "enum", "const"})


class _Open(Exception):
    """The schema allows something that a strict one cannot."""


def closed(schema: Mapping[str, Any], *, optional_fields: bool) -> dict[str, Any] | None:
    """`schema` with no room for undeclared fields, or None if that would change its meaning."""
    try:
        return _close(schema, optional_fields)
    except _Open:
        return None


def object_schema(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """A tool's parameters, with the two keys that endpoints insist on."""
    return {"type": "object", "properties": {}, **parameters}


def in_words(system: str, schema: Mapping[str, Any]) -> str:
    """A system prompt that asks for what the endpoint will not enforce."""
    if (spelled := json.dumps(schema)) in system:
        return system
    return f"{system}\n\nReply with bare JSON that follows this JSON Schema: {spelled}".lstrip()


def _close(schema: Any, optional_fields: bool) -> dict[str, Any]:
    if not isinstance(schema, Mapping) or _NOT_ENFORCED & set(schema):
        raise _Open
    if not _GIVES_A_TYPE & set(schema):
        raise _Open
    result = dict(schema)
    kinds = schema.get("type", ())
    if "object" in kinds:
        if "properties" not in schema or schema.get("additionalProperties", False) is not False:
            raise _Open
        if not optional_fields and set(schema["properties"]) != set(schema.get("required", ())):
            raise _Open
        result["additionalProperties"] = False
    if "array" in kinds:
        result["items"] = _close(schema.get("items"), optional_fields)
    if "anyOf" in schema:
        result["anyOf"] = [_close(each, optional_fields) for each in schema["anyOf"]]
    for key in {"properties", "$defs"} & set(schema):
        result[key] = {name: _close(each, optional_fields) for name, each in schema[key].items()}
    return {"$ref": schema["$ref"]} if "$ref" in schema and "$defs" not in schema else result
