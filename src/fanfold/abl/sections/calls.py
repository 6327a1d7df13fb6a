"""SET and CALL."""

import re

from fanfold.abl.lines import Line
from fanfold.abl.program import Call, Clear, Parameter, Position, Set, Tool, Type
from fanfold.abl.reading import code, scalars
from fanfold.abl.reading.context import Context
from fanfold.abl.reading.shapes import open_brackets, pairs, split_commas, undashed
from fanfold.abl.reading.tables import Table

_ASSIGNMENT = re.compile(rf"({scalars.PATH.pattern})\s*+(?:=(?!=)|:)\s*+(.*)", re.DOTALL)
_CALL = re.compile(r"([\w.-]++)\s*+(?:\((.*)\))?+(?:\s*+(?i:AS):?\s++(\S++))?", re.DOTALL)


def assignments(cx: Context, line: Line) -> list[Set]:
    """`path = value` or `path: value`, beside the key or on the lines below."""
    if line.raw:
        rows = [line.part(row.strip()) for row in line.value.split("\n") if row.strip()]
    elif line.value.startswith("{") or not line.value:
        rows = undashed(pairs(cx, line))
    else:
        rows = _inline(line)
    found = []
    for row in rows:
        if assignment := _assignment(row):
            path, source = assignment
            cx.write(path, row.at._replace(length=len(path)))
            found.append(Set(path=path, value=code.assigned(cx, source)))
        else:
            cx.malformed(row, "`name = value`")
    return found


def _inline(line: Line) -> list[Line]:
    """One assignment, several with commas between, or a first one with more below it."""
    more = line.block() if open_brackets(line.value) <= 0 else []
    if not all(_ASSIGNMENT.fullmatch(row.text) for row in more):
        more = []
    value = line.value if more else scalars.continued(line)
    parts = split_commas(value)
    if not all(_ASSIGNMENT.fullmatch(part) for part in parts):
        parts = [value]
    return [*map(line.part, parts), *more]


def _assignment(row: Line) -> tuple[str, Line] | None:
    match = _ASSIGNMENT.fullmatch(row.text)
    if match and not row.raw:
        row.key, row.value = match[1], match[2]
    return (match[1], row) if match else None


def clear(cx: Context, line: Line) -> list[Clear]:
    return [Clear(paths=scalars.texts(cx, line))]


def _with(cx: Context, line: Line) -> list[tuple[str, Line]]:
    found = []
    for row in undashed(pairs(cx, line)):
        if argument := _assignment(row):
            found.append(argument)
        else:
            cx.malformed(row, "`parameter: value`")
    return found


_KEYS = Table("CALL", {"WITH+": _with, "AS": scalars.variable, "WHEN": code.condition})


def call(cx: Context, line: Line) -> Call | None:
    written = scalars.continued(line) if open_brackets(line.value) > 0 else line.value
    match = _CALL.fullmatch(scalars.unquote(written))
    if not match:
        cx.malformed(line, "`CALL: tool` or `CALL: tool(name: value) AS result`")
        return None
    name = match[1]
    found = _KEYS.read(cx, line.block())
    store_as = scalars.variable(cx, line.scalar(match[3])) if match[3] else found.get("as")
    rows = [*_listed(cx, line, name, match[2] or ""), *found.get("with", ())]
    arguments = {key: code.value(cx, row) for key, row in rows}
    cx.arguments += [(name, key, arguments[key], row) for key, row in rows]
    _check(cx, line.span(name), name, rows)
    if store_as is None:
        cx.unpacked.add(name)
    return Call(tool=name, arguments=arguments, store_as=store_as, when=found.get("when"))


def _listed(cx: Context, line: Line, name: str, text: str) -> list[tuple[str, Line]]:
    """The arguments in brackets. Those with no name follow the signature's order."""
    tool = cx.tools.get(name)
    found = []
    for index, part in enumerate(split_commas(text)):
        if argument := _assignment(line.part(part)):
            found.append(argument)
        elif tool and index < len(tool.parameters):
            found.append((tool.parameters[index].name, line.scalar(part)))
        elif not tool and scalars.PATH.fullmatch(part):
            found.append((part.rpartition(".")[2], line.scalar(part)))
        else:
            message = f"`{name}` has no parameter for the argument `{part}`"
            cx.report("FF_IGNORED_VALUE", line.span(part), message, "write `parameter: value`")
    return found


def _check(cx: Context, at: Position, name: str, rows: list[tuple[str, Line]]) -> None:
    if name in cx.tools:
        parameters = cx.tools[name].parameter_names
        for key, row in rows:
            if key not in parameters:
                help = cx.suggest(key, parameters) or "add it to the tool's signature"
                cx.report("FF_UNKNOWN_KEY", row.key_at, f"`{name}` has no parameter `{key}`", help)
    elif cx.declares_tools:
        cx.unknown("FF_UNKNOWN_TOOL", at, "tool", name, cx.tools)
    else:
        message = f"tool `{name}` is not declared, so its arguments are not checked"
        cx.report("FF_UNDECLARED_TOOL", at, message, "give its signature under `TOOLS:`")
        cx.undeclared.setdefault(name, (at, []))[1].extend(key for key, _ in rows)


def implied_tools(cx: Context) -> dict[str, Tool]:
    """The tools that the calls themselves declare, where there is no TOOLS section."""
    anything = Type(kind="union")
    return {
        name: Tool(
            name=name,
            at=at,
            parameters=tuple(
                Parameter(name=key, type=anything, required=False) for key in dict.fromkeys(keys)
            ),
        )
        for name, (at, keys) in cx.undeclared.items()
    }
