"""TRANSFORM: filter, map, sort and cut a list."""

import re

from fanfold.abl.lines import Line
from fanfold.abl.program import Expression, Transform
from fanfold.abl.reading import code, scalars
from fanfold.abl.reading.context import Context
from fanfold.abl.reading.tables import Table, keep

_INLINE = re.compile(r"(.*\S)\sAS\s++(\w++)\s++INTO\s++(\S++)")
_SORT = re.compile(r"([\w.]++)(?:\s++(asc|desc))?", re.IGNORECASE)


def _map(cx: Context, line: Line) -> dict[str, Expression]:
    return {key: code.value(cx, entry) for key, entry in scalars.entries(cx, line).items()}


_TRANSFORM = Table(
    "TRANSFORM",
    {
        "SOURCE": code.expression,
        "item=AS": scalars.name,
        "INTO": scalars.variable,
        "FILTER": keep,
        "MAP": _map,
        "SORT_BY": keep,
        "LIMIT": scalars.count,
    },
)


def transform(cx: Context, line: Line) -> Transform | None:
    found = _TRANSFORM.read(cx, line.block())
    if inline := _INLINE.fullmatch(line.value):
        found["source"] = code.value(cx, line.scalar(inline[1]))
        found["item"] = inline[2]
        found["into"] = scalars.variable(cx, line.scalar(inline[3]))
    elif line.value:
        cx.malformed(line, "`TRANSFORM: list AS item INTO name`")
        return None
    found.setdefault("item", "item")
    if "filter" in found:
        found["filter"] = code.condition(cx, found["filter"], bound=(found["item"],))
    if order := found.pop("sort_by", None):
        if match := _SORT.fullmatch(scalars.unquote(order.value)):
            found.update(sort_by=match[1], descending=(match[2] or "").lower() == "desc")
        else:
            cx.malformed(order, "`SORT_BY: field asc` or `SORT_BY: field desc`")
    absent = [key for key in ("source", "into") if not found.get(key)]
    for key in absent:
        cx.missing(line, "TRANSFORM", key.upper())
    return None if absent else Transform(**found)
