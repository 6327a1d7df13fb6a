"""RESPOND and what may go with it: TEMPLATES, formats and buttons."""

import re
from dataclasses import replace

from fanfold.abl.lines import Line
from fanfold.abl.program import Button, Respond, Template
from fanfold.abl.reading import code, scalars
from fanfold.abl.reading.context import Context
from fanfold.abl.reading.shapes import block, named
from fanfold.abl.reading.tables import Table

EXTRAS = ("voice", "formats", "rich_content", "actions", "message_key")

_REFERENCE = re.compile(r"""TEMPLATE\(\s*+["']?([\w.-]++)["']?\s*+\)""")
_BUTTON = Table(
    "a button",
    {"ID": scalars.name, "LABEL": code.template, "VALUE": code.template, "TYPE": scalars.lowered},
    idle="url options description placeholder input_type required style",
)


def buttons(cx: Context, line: Line) -> list[Button]:
    found = []
    for entry in named(block(cx, line), "id"):
        label, arrow, id = entry.value.rpartition("->")
        if not arrow:
            label, id = entry.value, entry.name
        if entry.head.word in ("select", "input") and entry.value:
            cx.unsupported(entry.head, f"a `{entry.name}` element", "use buttons")
            for key in entry.keys:
                key.skip()
            continue
        shown = code.template_of(cx, entry.head, scalars.unquote(label.strip()) or id.strip())
        if entry.head.word == "button" and entry.value and not arrow:
            id = shown.source
        found.append(Button(**{"id": id.strip(), "label": shown, **_BUTTON.read(cx, entry.keys)}))
    return found


def _variants(cx: Context, line: Line) -> dict[str, Template]:
    return {key.lower(): code.template(cx, item) for key, item in scalars.entries(cx, line).items()}


_EXTRAS = Table(
    "RESPOND",
    {"VOICE": _variants, "FORMATS/RICH_CONTENT": _variants, "buttons=ACTIONS+": buttons},
    idle="message_key",
)


def respond(cx: Context, line: Line) -> Respond:
    extras = [below for below in line.below if below.word in EXTRAS]
    line.below = [below for below in line.below if below.word not in EXTRAS]
    found = _EXTRAS.read(cx, extras)
    reference = None if line.raw else _REFERENCE.fullmatch(scalars.unquote(line.value))
    if reference and reference[1] in cx.templates:
        return replace(cx.templates[reference[1]], **found)
    if reference:
        name = reference[1]
        cx.unknown("FF_UNKNOWN_NAME", line.span(name), "template", name, cx.templates)
    return Respond(text=code.template(cx, line), **found)


def read_templates(cx: Context, lines: list[Line]) -> None:
    for entry in named(lines):
        if entry.value or not any(key.key for key in entry.keys):
            cx.templates[entry.name] = respond(cx, entry.head)
            continue
        extras = _EXTRAS.read(cx, [key for key in entry.keys if key.word in EXTRAS])
        variants = {
            key.word or key.text: code.template(cx, key)
            for key in entry.keys
            if key.word not in EXTRAS
        }
        text = variants.pop("default", None) or next(iter(variants.values()), None)
        if text is None:
            cx.missing(entry.head, f"template `{entry.name}`", "DEFAULT")
            continue
        formats = variants | extras.pop("formats", {})
        cx.templates[entry.name] = Respond(text=text, formats=formats, **extras)
