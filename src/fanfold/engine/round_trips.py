"""What a value may lose on its way through JSON: a secret, or a field that is not read back."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import AliasChoices, BaseModel, Secret, SecretBytes, SecretStr
from pydantic.fields import FieldInfo

_SECRETS = (Secret, SecretStr, SecretBytes)
_STARS = str(SecretStr("any"))
_SCALARS = frozenset({str, int, float, bool, type(None)})


def parts_within(value: Any) -> Iterator[Any]:
    """Yield the value and all that it holds, each once."""
    left, seen = [value], set[int]()
    while left:
        if type(part := left.pop()) not in _SCALARS and id(part) not in seen:
            seen.add(id(part))
            yield part
            left += part if isinstance(part, list | tuple | set | frozenset | dict) else ()
            left += (named_parts(part) or {}).values()


def is_masked(value: Any, data: Any) -> bool:
    """Whether `data`, its JSON, has stars in the place of a secret."""
    return _STARS in str(data) and any(isinstance(each, _SECRETS) for each in parts_within(value))


def loses_a_field(value: Any) -> bool:
    """Whether it is a model with a value of its own in a field that is not read back."""
    fields = type(value).model_fields.items() if isinstance(value, BaseModel) else ()
    for name, field in fields:
        if field.exclude or field.serialization_alias not in (None, *_names_read(name, field)):
            own = vars(value).get(name)
            usual = field.get_default(call_default_factory=True, validated_data=vars(value))
            if type(own) is not type(usual) or repr(own) != repr(usual):
                return True
    return False


def _names_read(name: str, field: FieldInfo) -> list[Any]:
    alias = field.validation_alias
    return [name, *(alias.choices if isinstance(alias, AliasChoices) else [alias])]


def named_parts(value: Any) -> Mapping[Any, Any] | None:
    """Return the parts of a dict, or of a model or dataclass by its fields' own names."""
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


def _spellings(alias: Any) -> list[Any]:
    """List the forms of an alias. An alias is a name, a path, or several paths."""
    if not isinstance(alias, list):
        return [alias]
    return [path[0] for path in alias if isinstance(path, list) and len(path) == 1]


def _parts(schema: Any) -> Iterator[Mapping[str, Any]]:
    if isinstance(schema, dict):
        yield schema
    if isinstance(schema, dict | list | tuple):
        for part in schema.values() if isinstance(schema, dict) else schema:
            yield from _parts(part)
