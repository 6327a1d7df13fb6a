"""A project's lookup tables, its own and its agents': read and checked."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from fanfold.abl import Diagnostic, diagnostic
from fanfold.abl.program import LookupTable, Position, Program
from fanfold.abl.sections.lookup_tables import idle_keys, lookup_table, table_fault
from fanfold.project.table_files import BadTableFile, read_entries
from fanfold.settings import Settings
from fanfold.settings.reader import suggestion
from fanfold.settings.source import read_source

_FUZZY_THRESHOLD = 0.8

Tables = Mapping[str, Mapping[str, LookupTable]]
"""The tables that each agent can use, by name. A collection has its file's entries as `values`."""


def read_tables(
    project: Path, settings: Settings, program: Program
) -> tuple[Tables, list[Diagnostic]]:
    faults: list[Diagnostic] = []

    def filled(table: LookupTable) -> LookupTable:
        if table.source != "collection" or not table.table_name:
            return table
        try:
            entries = read_entries(
                project, table.table_name, table.field, settings.limits.file_bytes
            )
        except BadTableFile as bad:
            at = table.at if bad.file is None else Position(str(bad.file), bad.line)
            faults.append(diagnostic("FF_LOOKUP_TABLE", at, bad.message, bad.help))
            return table
        return replace(table, values=tuple(entries))

    shared = {table.name: filled(table) for table in _shared(project, settings, faults)}
    tables = {
        name: shared | {each.name: filled(each) for each in agent.lookup_tables.values()}
        for name, agent in program.agents.items()
    }
    return tables, [*faults, *_name_faults(program, shared)]


def _shared(project: Path, settings: Settings, faults: list[Diagnostic]) -> Iterator[LookupTable]:
    for name, written in settings.lookup_tables.items():
        keys = {key: value for key, value in vars(written).items() if value is not None}
        if "map" in keys:
            keys["values"] = (*keys.get("values", ()), *keys.pop("map"))
        at = _place(project, name)
        table = lookup_table(keys, name=name, at=at, fuzzy_threshold=_FUZZY_THRESHOLD)
        if fault := table_fault(table):
            faults.append(diagnostic("FF_LOOKUP_TABLE", at, *fault))
        for key, where in () if fault else idle_keys(table, keys):
            message = f"`lookup_tables.{name}.{key}` has no effect {where}"
            place = _place(project, name, key)
            faults.append(diagnostic("FF_INEFFECTIVE_SETTING", place, message, "remove it"))
        yield table


def _name_faults(program: Program, shared: Mapping[str, LookupTable]) -> Iterator[Diagnostic]:
    for agent in program.agents.values():
        for table in (each for each in agent.lookup_tables.values() if each.name in shared):
            message = f"the project's settings have a lookup table `{table.name}` too"
            yield diagnostic("FF_LOOKUP_TABLE", table.at, message, "rename or remove one")
        known = [*agent.lookup_tables, *shared]
        uses = {(each.name, each.lookup): each.at for each in reversed(agent.all_fields)}
        for (field, name), at in uses.items():
            if name is not None and name not in known:
                message = f"there is no lookup table `{name}`, so `{field}` is not checked"
                add = f"add [lookup_tables.{name}] to fanfold.toml"
                help = suggestion(name, known) if known else add
                yield diagnostic("FF_UNKNOWN_LOOKUP_TABLE", at, message, help)


def _place(project: Path, *key: str) -> Position:
    source = read_source(project)
    return Position(source.name, source.line_of(("lookup_tables", *key)) or 1)
