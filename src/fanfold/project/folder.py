"""A project folder, loaded to run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fanfold.abl import Diagnostic
from fanfold.abl.program import Program
from fanfold.conversation.locales import Locale
from fanfold.conversation.lookup_tables import Table
from fanfold.engine.errors import FanfoldError, SettingsError
from fanfold.intents.cases import Case
from fanfold.knowledge.library import Library
from fanfold.models.registry import Models
from fanfold.project.binding import Binder, Connection
from fanfold.project.libraries import open_libraries
from fanfold.project.lookup_binding import open_tables
from fanfold.project.survey import PIPELINES_FILE, TOOLS_FILE, CheckReport, survey
from fanfold.settings import Settings, load_settings
from fanfold.settings.models import models_for
from fanfold.tools.importing import import_file
from fanfold.tools.remote import Remotes
from fanfold.tools.tool import Tool

_WRONG_USE = ("FF_NO_AGENTS", "FF_NO_ENTRY", "FF_AMBIGUOUS_ENTRY")
_TOLD_AT_LOAD = (
    "FF_INEFFECTIVE_SETTING",
    "FF_UNKNOWN_EXAMPLE_INTENT",
    "FF_IGNORED_LOCALE",
    "FF_IGNORED_ARTICLE",
    "FF_UNKNOWN_LOOKUP_TABLE",
)


class BrokenProject(FanfoldError):
    """A project's files have errors. The text shows each of `diagnostics` at its line."""

    def __init__(self, report: CheckReport) -> None:
        super().__init__("\n\n".join(report.render(error).rstrip() for error in report.errors))
        self.diagnostics = report.errors


@dataclass(frozen=True)
class Folder:
    """A loaded project folder.

    `tools` holds every declared tool, by agent and name. An unbound one fails when called.

    `entry` is empty if it has only pipelines.
    """

    path: Path
    settings: Settings
    models: Models
    program: Program
    entry: str
    examples: tuple[Case, ...]
    locales: Mapping[str, Locale]
    tools: Mapping[str, Mapping[str, Tool]]
    connections: Mapping[str, Connection]
    libraries: Mapping[str, Library]
    lookup_tables: Mapping[str, Mapping[str, Table]]
    warnings: tuple[str, ...]
    _remotes: Remotes = field(repr=False)

    async def aclose(self) -> None:
        """Close the connections of remote tools, and stop the MCP servers that they started."""
        await self._remotes.aclose()


def load_folder(
    path: str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    tools: Mapping[str, Any] | None = None,
    connections: Mapping[str, Any] | None = None,
    needs_agents: bool = True,
) -> Folder:
    """Read, check and bind a project. The host's `tools` and `connections` beat its own.

    Raises `SettingsError` for wrong use or settings, and another `FanfoldError` for broken files.
    """
    folder = Path(path).expanduser()
    if not folder.is_dir():
        why = "is a file; name the project's folder" if folder.exists() else "does not exist"
        raise SettingsError(f"{path} {why}")
    settings = load_settings(folder, overrides)
    found = survey(folder, settings)
    for each in found.report.diagnostics:
        if each.code in _WRONG_USE:
            raise SettingsError(_line(each))
    if found.report.errors:
        raise BrokenProject(found.report)
    if found.entry is None and needs_agents:
        raise SettingsError(
            f"{path} has no agents, only pipelines; run one with "
            f"`fanfold run {folder / PIPELINES_FILE}:NAME`, or put .abl files under agents/"
        )
    python = folder / TOOLS_FILE
    remotes = Remotes(settings.config, settings.mcp, folder.resolve())
    models = models_for(settings)
    module = vars(import_file(python)) if python.exists() else {}
    libraries = open_libraries(folder.resolve(), settings)
    binder = Binder(settings, models, module, remotes, libraries)
    bound = binder.tools(found.program, tools or {})
    hooks = binder.connections(found.program, connections or {})
    told = [_line(each) for each in found.report.diagnostics if each.code in _TOLD_AT_LOAD]
    tables = open_tables(found.lookup_tables, remotes, told)
    return Folder(
        folder.resolve(),
        settings,
        models,
        found.program,
        found.entry or "",
        found.examples,
        found.locales,
        bound,
        hooks,
        libraries,
        tables,
        tuple(dict.fromkeys([*told, *binder.warnings])),
        remotes,
    )


def _line(found: Diagnostic) -> str:
    place = found.file if found.code == "FF_NO_AGENTS" else f"{found.file}:{found.line}"
    return f"{place}: {found.message}; {found.help}"
