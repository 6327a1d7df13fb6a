"""FLOW: its layout, and where it starts."""

from typing import NamedTuple

from fanfold.abl.lines import Line
from fanfold.abl.program import Flow
from fanfold.abl.reading import scalars
from fanfold.abl.reading.context import Context
from fanfold.abl.reading.shapes import Named, named
from fanfold.abl.reading.tables import unknown_key
from fanfold.abl.sections import digressions, targets
from fanfold.abl.sections.steps import read_step

_RESERVED = ("entry_point", "steps", "global_digressions")


class Layout(NamedTuple):
    steps: dict[str, Named]
    listed: list[Line]
    entry: list[Line]
    digressions: list[Line]


def lay_out(cx: Context, lines: list[Line]) -> Layout:
    """Find the steps, so that any section can name one before they are read."""
    layout = Layout({}, [], [], [])
    for line in lines:
        if line.word == "entry_point":
            layout.entry.append(line)
        elif line.word == "global_digressions":
            layout.digressions.append(line)
        elif line.word == "steps" and line.value:
            for item in scalars.list_lines(line):
                layout.listed.extend(_chain(item))
        else:
            for child in line.block() if line.word == "steps" else [line]:
                _place(cx, child, layout)
    cx.steps.update({name: entry.head for name, entry in layout.steps.items()})
    return layout


def _place(cx: Context, line: Line, layout: Layout) -> None:
    for entry in named([line], "name"):
        if not entry.head.key and not entry.keys and (line.dash or "->" in line.text):
            layout.listed.extend(_chain(entry.head))
        elif entry.value or not (entry.head.key or line.dash):
            unknown_key(cx, line, "FLOW", _RESERVED)
        else:
            if entry.name in layout.steps:
                message = f"step `{entry.name}` is defined again; the last one counts"
                cx.report("FF_REPEATED_KEY", entry.at, message, "rename one of them")
                for key in layout.steps[entry.name].keys:
                    key.skip()
            layout.steps[entry.name] = entry


def _chain(line: Line) -> list[Line]:
    return [line.scalar(name.strip()) for name in line.value.split("->") if name.strip()]


def read_flow(cx: Context, header: Line, layout: Layout) -> Flow | None:
    listed = [line for line in layout.listed if line.value.upper() not in ("COMPLETE", "ESCALATE")]
    starts = [targets.goto(cx, line).step for line in (*layout.entry[::-1], *listed)]
    shared = [one for line in layout.digressions for one in digressions.digressions(cx, line)]
    steps = {name: read_step(cx, entry) for name, entry in layout.steps.items()}
    if not steps:
        message = "this FLOW has no steps, so the agent runs without one"
        cx.report("FF_EMPTY_SECTION", header.key_at, message, "add a step, or remove the section")
        return None
    return Flow(entry=[*starts, *steps][0], steps=steps, digressions=tuple(shared))
