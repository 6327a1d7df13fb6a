"""LOOKUP_TABLES."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from fanfold.abl.lines import Line
from fanfold.abl.program import LookupTable
from fanfold.abl.reading import scalars
from fanfold.abl.reading.context import BlockValues, Context
from fanfold.abl.reading.shapes import pairs
from fanfold.abl.reading.tables import Table

_OLD_SOURCES = {"mongodb": "collection", "http": "api"}
_NEEDED = {"inline": "values", "collection": "table_name", "api": "endpoint"}
_MATCHING = ("case_sensitive", "fuzzy_match", "fuzzy_threshold")
_READ = {
    "inline": ("values", *_MATCHING),
    "collection": ("table_name", "field", *_MATCHING),
    "api": ("endpoint", "field", "headers", "timeout_ms"),
}
_ADDRESS = re.compile(r"https?://[^/?]|\{\{", re.IGNORECASE)


def _keys_of_map(cx: Context, line: Line) -> tuple[str, ...]:
    return tuple(scalars.text_map(cx, line))


_TABLE = Table(
    "a lookup table",
    {
        "source": scalars.choice("inline collection api mongodb http", "FF_INVALID_VALUE"),
        "values": scalars.texts,
        "values=map": _keys_of_map,
        "table_name/collection": scalars.name,
        "field": scalars.name,
        "endpoint": scalars.name,
        "headers": scalars.text_map,
        "timeout_ms": scalars.positive,
        "case_sensitive": scalars.boolean,
        "fuzzy_match": scalars.boolean,
        "fuzzy_threshold": scalars.fraction,
    },
    case="camel",
)


def lookup_table(keys: Mapping[str, Any], **common: Any) -> LookupTable:
    """A table from the keys that were written for it, in an agent or in the settings."""
    source = keys.get("source", "inline")
    return LookupTable(**{**common, **keys, "source": _OLD_SOURCES.get(source, source)})


def table_fault(table: LookupTable) -> tuple[str, str] | None:
    """The reason why the table cannot be used, and its fix."""
    key = _NEEDED[table.source]
    if not getattr(table, key):
        message = f"the {table.source} table `{table.name}` has no `{key}`"
        return message, f"add `{key}`, or name another `source`"
    if table.source == "api" and not _ADDRESS.match(table.endpoint or ""):
        message = f"the `endpoint` of `{table.name}` is not a web address"
        return message, "start it with https:// or http://"
    return None


def idle_keys(table: LookupTable, keys: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """The written keys that have no effect on it, each with where that is so."""
    for key, value in keys.items():
        if key != "source" and key not in _READ[table.source] and value is not False:
            yield key, f"in a table whose source is {table.source}"
        elif key == "fuzzy_threshold" and not table.fuzzy_match:
            yield key, "without `fuzzy_match`"


def read_lookup_tables(cx: Context, sections: list[Line]) -> dict[str, LookupTable]:
    tables = {}
    for section in sections:
        message = "an agent's own lookup tables are experimental, and no other agent can use them"
        help = "move them to [lookup_tables.NAME] in fanfold.toml"
        cx.report("AGENT_LOOKUP_TABLE_EXPERIMENTAL", section.key_at, message, help)
        for line in pairs(cx, section):
            if not line.key or line.dash:
                cx.malformed(line, "`name:`, with the table's keys on the lines below")
                continue
            if line.key in tables:
                message = f"table `{line.key}` is declared again; the last one counts"
                cx.report("FF_REPEATED_KEY", line.key_at, message, "keep one of them")
            tables[line.key] = _table(cx, line)
    return tables


def _table(cx: Context, line: Line) -> LookupTable:
    lines = pairs(cx, line)
    if line.value and not any(_TABLE.fold(each.key or "") in _TABLE.keys for each in lines):
        found = BlockValues()
        found["values"] = _keys_of_map(cx, line)  # the short form of a `map`
    else:
        found = _TABLE.read(cx, lines)
    table = lookup_table(found, name=line.key, at=line.key_at)
    if "source" in found.lines and "source" not in found:
        return table
    if fault := table_fault(table):
        cx.report("FF_LOOKUP_TABLE", table.at, *fault)
    else:
        for key, where in idle_keys(table, found):
            cx.unsupported(found.lines[key], f"`{key}` {where}", "remove it")
    return table
