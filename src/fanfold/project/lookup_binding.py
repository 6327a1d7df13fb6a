"""The binding of a project's lookup tables to their entries or services."""

from dataclasses import replace

from fanfold.abl.program import LookupTable
from fanfold.conversation.lookup_tables import Entries, RemoteTable, Table
from fanfold.engine.errors import StepError
from fanfold.project.lookup_tables import Tables
from fanfold.tools.bindings import HttpBinding
from fanfold.tools.lookup import PARAMETERS, LookupService
from fanfold.tools.remote import Remotes


def open_tables(
    tables: Tables, remotes: Remotes, warnings: list[str]
) -> dict[str, dict[str, Table]]:
    """Agents that use one table share it. One that cannot be called is added to `warnings`."""
    declared = dict.fromkeys(table for own in tables.values() for table in own.values())
    opened: dict[LookupTable, Table] = {
        table: _service(table, remotes, warnings)
        if table.source == "api"
        else Entries(table, table.values)
        for table in declared
    }
    return {
        agent: {name: opened[table] for name, table in own.items()} for agent, own in tables.items()
    }


def _service(table: LookupTable, remotes: Remotes, warnings: list[str]) -> RemoteTable:
    binding = HttpBinding(endpoint=table.endpoint or "", method="GET", headers=dict(table.headers))
    try:
        remotes.check(table.name, binding, PARAMETERS)
    except StepError as exc:
        place = f"{table.at.file}:{table.at.line}"
        warnings.append(f"{place}: table `{table.name}` cannot be called, so takes no value: {exc}")
    endpoint = remotes.tool(table.name, binding, PARAMETERS)
    personal = any("caller." in text for text in (binding.endpoint, *binding.headers.values()))
    service = LookupService(endpoint, table.timeout_ms / 1000, cached=not personal)
    return RemoteTable(replace(endpoint, call=service.call), table.field)
