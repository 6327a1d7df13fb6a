"""The `parameters` block, which describes what a signature declares."""

import re
from dataclasses import replace

from fanfold.abl.expressions.nodes import Constant
from fanfold.abl.expressions.tokens import ParseError
from fanfold.abl.lines import Line
from fanfold.abl.program import Env, Json, Parameter, Type, Value, to_number
from fanfold.abl.reading import code, scalars
from fanfold.abl.reading.context import BlockValues, Context
from fanfold.abl.reading.shapes import block, named, open_brackets, pairs
from fanfold.abl.reading.tables import Table, keep, unbuilt_protection
from fanfold.abl.sections.signatures import KINDS, SignatureParser

_STRING = Type(kind="string")


def read_type(cx: Context, line: Line) -> Type | None:
    if not line.value:
        return Type(kind="object", fields=read_parameters(cx, line.block(), ()))
    with code.within_limit(cx, line):
        try:
            source = scalars.continued(line) if open_brackets(line.value) > 0 else line.value
            return SignatureParser(scalars.unquote(source), cx.options.max_depth).whole_type()
        except ParseError as error:
            help = "write a type such as `string`, `number[]` or `{id: string}`"
            cx.report("FF_SYNTAX", line.value_at, f"in this type, {error}", help)
    return None


def _literal(cx: Context, line: Line) -> Json:
    """A default is a constant: `north` and `2026-01-01` are texts, not expressions."""
    spelt = line.value[:1] in "\"'[{" or line.value in ("true", "false", "null")
    if spelt or to_number(line.value) is not None:
        return code.value(cx, line).evaluate(Env({}))
    return line.value


def _hides(cx: Context, line: Line) -> bool:
    return scalars.text_map(cx, line).get("model") == "false"


_PARAMETER = Table(
    "a parameter",
    {
        "type": read_type,
        "description": scalars.text,
        "required": scalars.boolean,
        "default": _literal,
        "hidden": scalars.boolean,
        "source/default_source": scalars.choice("model system runtime config auth expr lookup"),
        "value": keep,
        "hides=visibility": _hides,
        "enum": scalars.texts,
        "properties": keep,
        "items": keep,
        "sensitive": unbuilt_protection("mark the field or variable that fills it as sensitive"),
    },
    idle="format pattern minimum maximum key table",
)


def read_parameters(
    cx: Context, lines: list[Line], known: tuple[Parameter, ...]
) -> tuple[Parameter, ...]:
    """`known`, with what `lines` say of each, and any further ones that they declare."""
    found = {parameter.name: parameter for parameter in known}
    for entry in named(lines, "name" if any(_is_labelled(line) for line in lines) else ""):
        name, mark, _ = (
            entry.head.text.partition("?:") if not entry.head.key else (entry.name, "", "")
        )
        parameter = found.get(name) or Parameter(name=name, type=_STRING, required=not mark)
        written = entry.head.text.partition("?:")[2].strip() if mark else entry.value
        keys = entry.keys
        if written.startswith("{") and re.match(r"\{\s*(?:type|description)\s*:", written):
            keys = pairs(cx, entry.head)
        elif scalars.is_quoted(written) and " " in written:
            parameter = replace(parameter, description=scalars.unquote(written))
        elif written:
            parameter = replace(
                parameter, type=read_type(cx, entry.head.scalar(written)) or _STRING
            )
        found[name] = _described(cx, parameter, keys)
    return tuple(found.values())


def _is_labelled(line: Line) -> bool:
    return line.dash and len(line.below) > 1 and line.below[0].word == "name"


def _described(cx: Context, parameter: Parameter, keys: list[Line]) -> Parameter:
    declared = next((key.value for key in keys if key.word == "type" and key.value), None)
    inner = parameter.type.items or parameter.type
    has_fields = declared in ("object", "object[]") or (not declared and inner.kind == "object")
    fields = [key for key in keys if has_fields and _is_field(key)]
    found = _PARAMETER.read(cx, [key for key in keys if not (has_fields and _is_field(key))])
    kind = _refined(cx, parameter.type, found, fields)
    sourced = found.get("source", "model") != "model"
    found["hidden"] = found.pop("hides", False) or found.get("hidden", False) or sourced
    if line := found.get("value"):
        # With a source, `"session.id"` in quotes is a reference and not a text.
        refers = sourced and "{{" not in line.value and re.search(r"[.(]", line.value)
        found["value"] = (code.expression if refers else code.value)(cx, line)
    if "default" in found:
        found.setdefault("required", False)
        if found["hidden"]:
            found.setdefault("value", Value(source="", tree=Constant(found["default"])))
    return replace(parameter, type=kind, **found)


def _refined(cx: Context, known: Type, found: BlockValues, fields: list[Line]) -> Type:
    """`known` with what a parameter's keys add to it. Those keys are taken out of `found`."""
    kind: Type = found.pop("type", known)
    if kind.kind == known.kind and not (kind.fields or kind.items or kind.values):
        kind = known
    if "properties" in found:
        fields = [*fields, *block(cx, found.pop("properties"))]
    if fields:
        inner = kind.items or kind
        inner = replace(inner, kind="object", fields=read_parameters(cx, fields, inner.fields))
        kind = replace(kind, items=inner) if kind.items else inner
    if items := found.pop("items", None):
        kind = replace(kind, kind="array", items=_item_type(cx, items, kind.items))
    if values := found.pop("enum", None):
        typed = values if kind.kind == "string" else tuple(to_number(one) for one in values)
        kind = replace(kind, kind="enum", values=values if None in typed else typed)
    return kind


def _is_field(key: Line) -> bool:
    """Under an object, even `description` is a field if it is given a type."""
    if key.word not in _PARAMETER.keys or (key.word != "type" and key.value in KINDS):
        return key.word != "items" or key.value not in KINDS
    return key.word not in ("properties", "items", "value", "default") and any(
        below.word in ("type", "description") for below in key.below
    )


def _item_type(cx: Context, line: Line, known: Type | None) -> Type | None:
    if line.value:
        return read_type(cx, line)
    item = Parameter(name="", type=known or Type(kind="object"))
    return _described(cx, item, line.block()).type
