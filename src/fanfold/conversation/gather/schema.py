"""Fields as a model is told of them, and what it says back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from dataclasses import field as member
from typing import Any

from fanfold.abl.expressions.values import Json, is_number
from fanfold.abl.program import Field
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.fields import (
    active,
    is_free,
    is_judged,
    kind_of,
    options_of,
    takes_answers,
)
from fanfold.conversation.gather.values import PREFERENCES, is_blank
from fanfold.models.protocol import ToolSpec

GATHER_TOOL = "record_fields"
_FORMATS = {"date": "As YYYY-MM-DD.", "datetime": "As YYYY-MM-DDThh:mm:ss."}


@dataclass(frozen=True, slots=True)
class Candidates:
    """Candidates by field. `invalid` ones broke a rule that the model judges, and `inferred` has
    its confidence in those that it took from earlier messages.
    """

    candidates: dict[str, Json] = member(default_factory=dict)
    invalid: frozenset[str] = frozenset()
    inferred: Mapping[str, float] = member(default_factory=dict)
    elsewhere: bool = False


def gather_tool(ctx: AgentContext, fields: Iterable[Field]) -> ToolSpec:
    """The tool through which a model records fields under `inline_gather`."""
    answerable = (field for field in active(ctx, fields) if takes_answers(ctx.agent, field.name))
    properties = _properties(extractable(ctx, answerable))
    description = "Record the values that the customer has given. Leave out the others."
    return ToolSpec(GATHER_TOOL, description, {"type": "object", "properties": properties})


def extractable(ctx: AgentContext, fields: Iterable[Field]) -> list[Field]:
    """Return the fields that MODEL_WRITERS leaves to the agent's model."""
    return [field for field in fields if ctx.model_access.may_extract(field.name)]


def about(field: Field) -> str:
    """A field with no description of its own has its question for one."""
    asks = field.description == field.prompt.source
    return f"The customer's answer to: {field.description}" if asks else field.description


def answer_schema(fields: Sequence[Field], *, elsewhere: bool) -> dict[str, Any]:
    properties = _properties(fields)
    if names := [field.name for field in fields if field.infer]:
        source = _object({"field": {"type": "string", "enum": names}, "confidence": _one("number")})
        about = "The fields that you filled from earlier messages, with a confidence from 0 to 1."
        properties["_inferred"] = {"type": "array", "items": source, "description": about}
    if elsewhere:
        about = "True if the latest message is no answer but a request outside the agent's goal."
        properties["_elsewhere"] = {"type": "boolean", "description": about}
    return _object(properties)


def candidates_in(fields: Sequence[Field], data: Mapping[str, Json]) -> Candidates:
    """Take what is usable from a model's answer, whatever its shape."""
    sources = (item for item in _list(data.get("_inferred")) if isinstance(item, dict))
    return Candidates(
        {field.name: data[field.name] for field in fields if not is_blank(data.get(field.name))},
        frozenset(map(str, _list(data.get("_invalid")))),
        {
            str(item.get("field")): item["confidence"] if is_number(item.get("confidence")) else 0
            for item in sources
        },
        data.get("_elsewhere") is True,
    )


def _list(value: Json) -> list[Json]:
    return value if isinstance(value, list) else []


def _properties(fields: Sequence[Field]) -> dict[str, Any]:
    properties = {field.name: _field(field) | {"description": _meaning(field)} for field in fields}
    if names := [field.name for field in fields if is_judged(field)]:
        about = "The fields whose value breaks their rule."
        named = {"type": "string", "enum": names}
        properties["_invalid"] = {"type": "array", "items": named, "description": about}
    return properties


def _field(field: Field) -> dict[str, Any]:
    """Options are not enforced here: a model that had to pick one would hide a wrong answer."""
    kind = kind_of(field)
    name = kind if kind in ("number", "boolean") and not field.sensitive else "string"
    many = {"type": "array", "items": _one(name)}
    if field.preferences:
        return _object(dict.fromkeys(PREFERENCES, many))
    if field.range:
        return _object({end: {"type": [name, "null"]} for end in ("low", "high")})
    return many if field.list else {"type": [name, "null"]}


def _meaning(field: Field) -> str:
    parts = [about(field)]
    if options := options_of(field):
        synonyms = {name: f" ({', '.join(words)})" for name, words in field.synonyms.items()}
        listed = ", ".join(option + synonyms.get(option, "") for option in options)
        parts.append(f"One of: {listed}. If the customer names something else, give their words.")
    if field.sensitive or (is_free(field) and (field.lookup or field.satisfied_by)):
        parts.append("Copy it exactly as the customer wrote it.")
    elif field.type in _FORMATS:
        parts.append(_FORMATS[field.type])
    parts.append(field.form)
    if field.conversion and not field.unit:
        parts.append("Give the customer's own number, whatever its unit. Do not convert it.")
    if field.range:
        parts.append("Give only the ends that are stated. A lone value is low, unless it is a cap.")
    if field.hints:
        parts.append(f"It may be put like this: {'; '.join(field.hints)}.")
    if field.validation and is_judged(field):
        parts.append(f"Rule: {field.validation.source}")
    if field.infer:
        parts.append("It may be taken from earlier messages.")
    return "\n".join(filter(None, parts))


def _one(name: str) -> dict[str, Any]:
    return {"type": name}


def _object(properties: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": dict(properties), "required": list(properties)}
