"""What a value may lose on its way through JSON: a secret, or a field that is not read back."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel, Secret, SecretBytes, SecretStr

_SECRETS = (Secret, SecretStr, SecretBytes)


def every_field(value: Any) -> Any:
    """The value with each model and dataclass as a dict of all its fields, by their own names."""
    if isinstance(value, float) and value.is_integer():
        return int(value)  # which is what it may have been before it was validated
    if isinstance(value, list | tuple):
        return list(map(every_field, value))
    if (parts := _named_parts(value)) is not None:
        return {name: every_field(part) for name, part in parts.items()}
    return value


def holds_secret(value: Any) -> bool:
    """JSON has only stars in the place of one."""
    parts = value if isinstance(value, list | tuple) else (_named_parts(value) or {}).values()
    return isinstance(value, _SECRETS) or any(map(holds_secret, parts))


def _named_parts(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, BaseModel):
        declared = {name: vars(value).get(name) for name in type(value).model_fields}
        return declared | (value.model_extra or {})
    if dataclasses.is_dataclass(kind := type(value)):
        return {each.name: getattr(value, each.name, None) for each in dataclasses.fields(kind)}
    return value if isinstance(value, dict) else None


def reads_its_aliases(schema: Any) -> bool:
    """Whether a type with this core schema reads each field by the name that it writes it by."""
    return all(
        part["serialization_alias"] in _spellings(part.get("validation_alias"))
        for part in _parts(schema)
        if isinstance(part.get("serialization_alias"), str)
    )


def may_hold_secret(schema: Any) -> bool:
    """Pydantic leaves no mark of a secret in a core schema but the name of its serializer."""
    serializers = (getattr(part.get("function"), "__name__", "") for part in _parts(schema))
    return any("secret" in name for name in serializers)


def _spellings(alias: Any) -> list[Any]:
    """An alias is a name, a path, or several paths."""
    if not isinstance(alias, list):
        return [alias]
    return [path[0] for path in alias if isinstance(path, list) and len(path) == 1]


def _parts(schema: Any) -> Iterator[Mapping[str, Any]]:
    if isinstance(schema, dict):
        yield schema
    if isinstance(schema, dict | list | tuple):
        for part in schema.values() if isinstance(schema, dict) else schema:
            yield from _parts(part)
