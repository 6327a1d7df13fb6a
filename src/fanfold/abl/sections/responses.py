"""RESPOND and what may go with it: TEMPLATES, formats and buttons."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from fanfold.abl.lines import Line
from fanfold.abl.program import Button, Respond, Template
from fanfold.abl.reading import code, scalars
from fanfold.abl.reading.context import Context
from fanfold.abl.reading.shapes import block, named
from fanfold.abl.reading.tables import Table
from fanfold.abl.sections.formats import read_format, read_formats

RICH = ("voice", "formats", "rich_content", "carousel")
EXTRAS = (*RICH, "actions", "message_key")

_REFERENCE = re.compile(r"""TEMPLATE\(\s*+["']?([\w.-]++)["']?\s*+\)""")


def _element_type(cx: Context, line: Line) -> None:
    if (kind := scalars.lowered(cx, line)) != "button":
        cx.unsupported(line, f"the type `{kind}`", "remove it: the element is shown as a button")


_BUTTON = Table(
    "a button",
    {"ID": scalars.name, "LABEL": code.template, "VALUE": code.template, "TYPE": _element_type},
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
    {
        "VOICE": _variants,
        "FORMATS/RICH_CONTENT+": lambda cx, line: read_formats(cx, line).items(),
        "formats=CAROUSEL+": lambda cx, line: [("carousel", read_format(cx, "carousel", line))],
        "buttons=ACTIONS+": buttons,
    },
    idle="message_key",
)


def _extras(cx: Context, lines: Iterable[Line]) -> dict[str, Any]:
    found = _EXTRAS.read(cx, lines)
    return found | ({"formats": dict(found["formats"])} if "formats" in found else {})


def without_text(cx: Context, lines: Sequence[Line]) -> Respond | None:
    """The formats and buttons that these keys would add to a RESPOND, where there is none."""
    if not lines:
        return None
    return Respond(text=code.template_of(cx, lines[0], ""), **_extras(cx, lines))


def plain_respond(cx: Context, line: Line) -> Respond:
    """A RESPOND of which only the text is said."""
    for extra in (below for below in line.below if below.word in EXTRAS):
        cx.unsupported(extra, f"`{extra.key}` on this RESPOND", "put it on one in a step")
    line.below = [below for below in line.below if below.word not in EXTRAS]
    return respond(cx, line)


def respond(cx: Context, line: Line) -> Respond:
    extras = [below for below in line.below if below.word in EXTRAS]
    line.below = [below for below in line.below if below.word not in EXTRAS]
    found = _extras(cx, extras)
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
        extras = _extras(cx, [key for key in entry.keys if key.word in EXTRAS])
        keys = {key.word or key.text: key for key in entry.keys if key.word not in EXTRAS}
        default = code.template(cx, keys.pop("default")) if "default" in keys else None
        variants = {
            name: each for name, key in keys.items() if (each := read_format(cx, name, key))
        }
        text = default or next((v for v in variants.values() if isinstance(v, Template)), None)
        if text is None:
            cx.missing(entry.head, f"template `{entry.name}`", "DEFAULT")
            continue
        formats = variants | extras.pop("formats", {})
        cx.templates[entry.name] = Respond(text=text, formats=formats, **extras)
