"""The `parameters` block, which describes what a signature declares."""

import re
from dataclasses import replace

from fanfold.abl.expressions.tokens import ParseError
from fanfold.abl.lines import Line
from fanfold.abl.program import Env, Json, Parameter, Type
from fanfold.abl.reading import code, scalars
from fanfold.abl.reading.context import Context
from fanfold.abl.reading.shapes import block, named, open_brackets, pairs
from fanfold.abl.reading.tables import Table, keep
from fanfold.abl.sections.signatures import SignatureParser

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
    return (
        code.assigned(cx, line).evaluate(Env({})) if line.value not in cx.declared else line.value
    )


_PARAMETER = Table(
    "a parameter",
    {
        "type": read_type,
        "description": scalars.text,
        "required": scalars.boolean,
        "default": _literal,
        "hidden": scalars.boolean,
        "source/default_source": scalars.choice("model system runtime config auth expr lookup"),
        "value": code.value,
        "enum": scalars.texts,
        "properties": keep,
        "items": keep,
    },
    idle="format pattern minimum maximum sensitive",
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
    declared = next((key.value for key in keys if key.word == "type"), None)
    is_object = declared == "object" or (not declared and parameter.type.kind == "object")
    fields = [key for key in keys if is_object and _is_field(key)]
    found = _PARAMETER.read(cx, [key for key in keys if not (is_object and _is_field(key))])
    kind: Type = found.pop("type", parameter.type)
    if kind.kind == parameter.type.kind and not (kind.fields or kind.items or kind.values):
        kind = parameter.type
    if "properties" in found:
        fields += block(cx, found.pop("properties"))
    if fields:
        kind = replace(kind, kind="object", fields=read_parameters(cx, fields, kind.fields))
    if items := found.pop("items", None):
        kind = replace(kind, kind="array", items=_item_type(cx, items, kind.items))
    if values := found.pop("enum", None):
        kind = replace(kind, kind="enum", values=values) if kind.kind == "string" else kind
    if "default" in found:
        found.setdefault("required", False)
    found["hidden"] = found.get("hidden", False) or found.get("source", "model") != "model"
    return replace(parameter, type=kind, **found)


def _is_field(key: Line) -> bool:
    """Under an object, a key such as `description` with a block of its own is a field too."""
    if key.word not in _PARAMETER.keys:
        return True
    return key.word not in ("properties", "items", "value", "default") and any(
        below.word in ("type", "description") for below in key.below
    )


def _item_type(cx: Context, line: Line, known: Type | None) -> Type | None:
    if line.value:
        return read_type(cx, line)
    item = Parameter(name="", type=known or Type(kind="object"))
    return _described(cx, item, line.block()).type
