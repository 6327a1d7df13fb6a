"""GATHER, at top level and in a step."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from fanfold.abl.lines import Line
from fanfold.abl.program import Field, Template
from fanfold.abl.reading import code, scalars
from fanfold.abl.reading.context import BlockValues, Context
from fanfold.abl.reading.shapes import Named, named
from fanfold.abl.reading.tables import Table, keep_all
from fanfold.abl.sections import fields
from fanfold.abl.sections.semantics import apply_semantics

_MARK = re.compile(r"(required|optional)|default\s*=\s*(.*)", re.IGNORECASE)
_BLOCK = Table(
    "GATHER",
    {"FIELDS+": keep_all, "STRATEGY": fields.strategy, "PROMPT": code.template},
    idle="MESSAGE_KEY",
    case="exact",
)


def read_gather(cx: Context, sections: list[Line]) -> tuple[Field, ...]:
    found = {}
    for section in sections:
        if section.value:
            message = "a top-level GATHER cannot list its fields on one line"
            help = "give each field an indented `name:` block"
            cx.report("FF_SYNTAX", section.value_at, message, help)
        for entry in _entries(section):
            if entry.name in found:
                message = f"field `{entry.name}` is declared again; the last one counts"
                cx.report("FF_REPEATED_KEY", entry.at, message, "keep one of them")
            cx.fields[entry.name] = _keys(cx, entry, BlockValues())
            found[entry.name] = _field(cx, entry, cx.fields[entry.name], in_step=False)
    return _block(found)


def step_gather(cx: Context, line: Line) -> tuple[tuple[Field, ...], Template | None]:
    """A step's fields, and their block's PROMPT."""
    below = [] if line.value else line.block()
    is_setting = {child: child.key in (*_BLOCK.keys, "MESSAGE_KEY") for child in below}
    settings = _BLOCK.read(cx, [child for child in below if is_setting[child]])
    if below:
        line.below = [child for child in below if not is_setting[child]]
    found = {}
    for holder in (line, *settings.get("fields", ())):
        for entry in _entries(holder):
            keys = _keys(cx, entry, cx.fields.get(entry.name, BlockValues()))
            if "strategy" in settings:
                keys.setdefault("strategy", settings["strategy"])
            found[entry.name] = _field(cx, entry, keys, in_step=True)
    return _block(found), settings.get("prompt")


def _block(found: Mapping[str, Field]) -> tuple[Field, ...]:
    """The fields, each with the others that its condition reads."""

    def read_by(field: Field) -> tuple[str, ...]:
        paths = field.active_when.paths if field.active_when else ()
        others = (name for name in found if name != field.name)
        return tuple(name for name in others if any(f"{p}.".startswith(f"{name}.") for p in paths))

    return tuple(replace(field, waits_for=read_by(field)) for field in found.values())


def _entries(line: Line) -> Iterable[Named]:
    if line.value:
        return named(line.part(item.value) for item in scalars.list_lines(line))
    return (entry for child in line.block() for entry in named([child], _label(child)))


def _label(item: Line) -> str:
    """`- name: city` names a field; `- name: required` is a field called `name`."""
    head = item.below[0] if item.dash and item.below else item
    labels = head.word in ("name", "field") and scalars.PATH.fullmatch(head.value)
    return head.word if labels and not _MARK.fullmatch(head.value) else ""


def _keys(cx: Context, entry: Named, inherited: BlockValues) -> BlockValues:
    own = fields.FIELD.read(cx, entry.keys)
    mark = _MARK.fullmatch(entry.value)
    if mark and not mark[1]:
        own.setdefault("default", scalars.unquote(mark[2]))
        own.setdefault("required", False)
    elif mark and (entry.keys or not inherited.lines):
        own.setdefault("required", mark[1].lower() == "required")
    elif scalars.is_quoted(entry.value):
        own.setdefault("prompt", code.template(cx, entry.head.scalar(entry.value)))
    elif entry.value and not mark:
        message = f"`{entry.value}` beside a field's name is left out"
        help = "write `required`, `optional` or `default=value`; other keys go on the lines below"
        cx.report("W170", entry.head.value_at, message, help)
    own.update(own.pop("activation", {}))
    if own.get("required") is False and "default" in own:
        message = f"`{entry.name}` is optional and has a default, which is never written to it"
        cx.report("W822", entry.at, message, "drop one, or SET the value that it should have")
    merged = BlockValues()
    merged.update(inherited | (fields.from_entity(cx, own) if "entity" in own else {}) | own)
    merged.lines = inherited.lines | own.lines | {"": entry.head}
    return merged


def _field(cx: Context, entry: Named, found: BlockValues, *, in_step: bool) -> Field:
    if not scalars.PATH.fullmatch(entry.name):
        cx.malformed(entry.head, "a field's name, in letters, digits and `_`")
    if entry.name in ("session", "caller", "input", "turn_input"):
        message = f"`{entry.name}` always holds the runtime's value, so it would never be asked for"
        cx.report("IMMUTABLE_SYSTEM_IDENTIFIER", entry.at, message, "use another name")
    cx.write(entry.name, entry.at)
    cx.declared.add(entry.name)
    keys: dict[str, Any] = dict(found)
    if keys.get("type") in ("password", "passcode"):
        keys.setdefault("sensitive", True)
    if keys.get("list") and keys.pop("range", False):
        cx.unsupported(found.lines["range"], "`range` beside `list`", "keep one of them")
    apply_semantics(cx, keys, in_step=in_step)
    if keys.pop("pii_type", None) and "sensitive" in keys:
        cx.unsupported(found.lines["pii_type"], help="`sensitive: true` hides a value of any kind")
    elif "pii_type" in found:
        cx.unprotected(found.lines["pii_type"], "`pii_type`", "add `sensitive: true`")
    process = keys.pop("validation_process", "regex")
    if rule := keys.pop("rule", None):
        keys["validation"] = fields.validation(cx, rule, process, keys.get("type", ""))
    for key in ("retry_prompt", "max_retries", "validation_process"):
        checked = "validation" in keys or ("lookup" in keys and key != "validation_process")
        if key in found and not checked and "rule" not in found.lines:
            message = f"`{key}` needs a `validate` rule"
            help = "add `validate:`, or remove this key"
            cx.report("GATHER_VALIDATION_RULE_REQUIRED", found.lines[key].key_at, message, help)
    keys.setdefault("prompt", code.joined(entry.name))
    keys.setdefault("description", keys["prompt"].source)
    return Field(name=entry.name, at=entry.at, **keys)
