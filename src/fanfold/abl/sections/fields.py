"""The keys of a gather field or entity."""

import re
from typing import get_args

from fanfold.abl.lines import Line
from fanfold.abl.program import Entity, Validation, ValueSource
from fanfold.abl.reading import code, scalars
from fanfold.abl.reading.context import BlockValues, Context
from fanfold.abl.reading.shapes import named, split_commas
from fanfold.abl.reading.tables import Table, keep
from fanfold.abl.sections.semantics import SEMANTICS

_ENUM = re.compile(r"enum\s*\((.*)\)", re.DOTALL)
_NOT_TEXT = ("number", "float", "integer", "currency", "boolean")
_BOUND = re.compile(r"(?:min|max|range|between)\w*\([-\d., ]+\).*")
_MAP_OR_LIST = re.compile(r"\{\s*\w+\s*:.*\}|\[[^\][,]*+, [^\][]*+\]")
_ACTIVATION = Table("activation", {"when": code.condition})

strategy = scalars.choice("auto hybrid ml llm pattern", "E170")


def _activation(cx: Context, line: Line) -> dict[str, object]:
    if not line.value or line.value.startswith("{"):
        return {"active_when": _ACTIVATION(cx, line).get("when")}
    mode = scalars.choice("required optional progressive")(cx, line)
    return {"required": False} if mode == "optional" else {"progressive": mode == "progressive"}


def _protects(cx: Context, line: Line) -> bool:
    return line.value == "yes" or scalars.boolean(cx, line)


def _sources(cx: Context, line: Line) -> frozenset[str]:
    """A slip is an error here, since the key is a protection."""
    known, named = get_args(ValueSource), [text.lower() for text in scalars.texts(cx, line)]
    listed = f"list any of {', '.join(known)}"
    if not named:
        cx.report("FF_INVALID_VALUE", line.key_at, f"`{line.key}` names no source", listed)
    for name in (name for name in named if name not in known):
        help = cx.suggest(name, known) or listed
        cx.report("FF_INVALID_VALUE", line.span(name), f"`{name}` is no source of values", help)
    return frozenset(named).intersection(known)


def _rule(cx: Context, line: Line) -> Line | None:
    """The line of a `validate` rule that can be used."""
    listed = _MAP_OR_LIST.fullmatch(line.value) or (line.below and line.below[0].dash)
    if not (listed or line.raw or not line.value):
        return line
    shape = "a map or list" if listed else "a block"
    message = f"`{line.key}` is written as {shape}, so nothing is validated"
    help = "write one line: `enum(a, b)` or a regular expression"
    cx.report("W175" if listed else "W174", line.key_at, message, help)
    line.skip()
    return None


def validation(cx: Context, line: Line, process: str = "regex", type: str = "") -> Validation:
    source = scalars.unquote(line.value)
    if process != "regex":
        return Validation(source=source, judged=process == "llm")
    if options := _ENUM.fullmatch(source):
        parts = split_commas(options[1])
        return Validation(source=source, options=tuple(map(scalars.unquote, parts)))
    if _BOUND.fullmatch(source):
        message = f"`{source}` is read as a regular expression, so it rejects every number"
        cx.report("FF_REJECTS_EVERY_VALUE", line.value_at, message, "write a constraint or a CHECK")
    elif type in _NOT_TEXT:
        message = f"a pattern matches only text, so this rejects every {type}"
        help = "test the value in a constraint, or make the field a string"
        cx.report("FF_REJECTS_EVERY_VALUE", line.value_at, message, help)
    return Validation(source=source, regex=scalars.regex(cx, line))


def _synonyms(cx: Context, line: Line) -> dict[str, tuple[str, ...]]:
    return {key: scalars.texts(cx, entry) for key, entry in scalars.entries(cx, line).items()}


FIELD = Table(
    "a gather field",
    {
        "prompt": code.template,
        "description": scalars.text,
        "type": scalars.lowered,
        "required": scalars.boolean,
        "options/values": scalars.texts,
        "synonyms": _synonyms,
        "default": scalars.text,
        "rule=validate/validation": _rule,
        "validation_process": scalars.choice("regex llm code"),
        "retry_prompt": code.template,
        "max_retries": scalars.count,
        "pattern=extraction_pattern": scalars.regex,
        "pattern_group=extraction_group": scalars.count,
        "hints=extraction_hints": scalars.texts,
        "strategy": strategy,
        "activation": _activation,
        "depends_on": scalars.texts,
        "extract_only=prompt_mode": lambda cx, line: (
            scalars.choice("ask extract_only")(cx, line) == "extract_only"
        ),
        "infer": scalars.boolean,
        "infer_confidence": scalars.fraction,
        "infer_confirm": scalars.boolean,
        "entity=entity_ref": scalars.name,
        **dict.fromkeys(["list", "range", "preferences"], scalars.boolean),
        **dict.fromkeys(["sensitive", "transient"], _protects),
        "semantics": SEMANTICS,
        "satisfied_by": _sources,
        "sensitive_display": scalars.lowered,
        "mask_config": scalars.text_map,
        "pii_type": keep,
    },
    idle="message_key voice asr dtmf formats rich_content",
    unknown="W170",
)

_ENTITY = Table(
    "an entity",
    {
        "TYPE": scalars.lowered,
        "VALUES": scalars.texts,
        "SYNONYMS": _synonyms,
        "PATTERN": scalars.regex,
        "DESCRIPTION": scalars.text,
        "hints=EXTRACTION_HINTS": scalars.texts,
        "VALIDATION/VALIDATE": lambda cx, line: _rule(cx, line) and validation(cx, line),
        "SENSITIVE": scalars.boolean,
    },
)


def read_entities(cx: Context, lines: list[Line]) -> None:
    for entry in named(lines, "name"):
        found = _ENTITY.read(cx, entry.keys)
        found.setdefault("type", entry.value.lower() or "string")
        cx.entities[entry.name] = Entity(name=entry.name, **found)


def from_entity(cx: Context, found: BlockValues) -> dict[str, object]:
    """The attributes that `entity_ref` gives a field."""
    line = found.lines["entity"]
    for key in ("type", "options"):
        if key in found:
            message = f"`{key}` cannot stand beside `entity_ref`, which supplies it"
            cx.report("GATHER_ENTITY_REF_CONFLICT", found.lines[key].key_at, message, "remove one")
    entity = cx.entities.get(found["entity"])
    if entity is None:
        name = found["entity"]
        cx.unknown("GATHER_ENTITY_REF_UNRESOLVED", line.value_at, "entity", name, cx.entities)
        return {}
    shared = ("type", "synonyms", "pattern", "hints", "description", "validation", "sensitive")
    given = {"options": entity.values} | {key: getattr(entity, key) for key in shared}
    return {key: value for key, value in given.items() if value}
