"""Diagnostics for a project's `[knowledge]` tables and their folders."""

import re
from collections.abc import Iterator
from pathlib import Path

from fanfold.abl import Diagnostic, diagnostic
from fanfold.abl.program import Program
from fanfold.abl.record import Position
from fanfold.conversation.routing.catalog import takes_fallback
from fanfold.settings import Settings
from fanfold.settings.source import read_source

_TOOL_NAME = re.compile(r"(?!(?:delegate|handoff)_to_)[A-Za-z][A-Za-z0-9_]{0,63}")


def article_faults(project: Path, settings: Settings) -> Iterator[Diagnostic]:
    for name, table in settings.knowledge.items():
        folder, at = project / Path(table.folder).expanduser(), _place(project, name, "folder")
        if table.folder.strip() and folder.is_dir():
            yield from _folder_faults(folder, at, settings.limits.file_bytes)
        else:
            message = f'`knowledge.{name}.folder` is "{table.folder:.100}", which is not a folder'
            yield diagnostic("FF_KNOWLEDGE", at, message, "name one, relative to the project")


def name_faults(project: Path, settings: Settings, program: Program) -> Iterator[Diagnostic]:
    agents = program.agents.values()
    taken = {*program.agents, *settings.tools, *(r.target for a in agents for r in a.routes)}
    searched = {name for a in agents for tool in a.tools.values() for name in tool.library_names}
    for name, table in settings.knowledge.items():
        is_an_index = name in searched and not table.fallback  # so no tool is named after it
        if name in taken or not (is_an_index or _TOOL_NAME.fullmatch(name)):
            why = "an agent or a [tools] table has it" if name in taken else "no tool can have it"
            fix = "use another, of letters, digits and underscores"
            message = f"`knowledge.{name:.100}` cannot have that name, as {why}"
            yield diagnostic("FF_KNOWLEDGE", _place(project, name), message, fix)
        elif table.fallback and not any(map(takes_fallback, agents)):
            message = f"`knowledge.{name}.fallback` needs a supervisor with routes and no FLOW"
            fix = f"remove it, and list `{name}(query: string) -> object` under an agent's TOOLS"
            at = _place(project, name, "fallback")
            yield diagnostic("FF_INEFFECTIVE_SETTING", at, message, fix)
        elif not table.fallback and name not in searched:
            message = f"nothing searches `knowledge.{name}`"
            fix = f"set `fallback = true`, or list `{name}(query: string) -> object` under TOOLS"
            yield diagnostic("FF_INEFFECTIVE_SETTING", _place(project, name), message, fix)


def _folder_faults(folder: Path, at: Position, max_bytes: int) -> Iterator[Diagnostic]:
    from fanfold.knowledge.files import Ignored, list_files, read_article  # loads the parsers

    articles = 0
    for file in list_files(folder):
        read = file if isinstance(file, Ignored) else read_article(folder, file.source, max_bytes)
        if isinstance(read, Ignored):
            message = f"{str(folder / read.source)!r} is left out, as {read.why}"
            yield diagnostic("FF_IGNORED_ARTICLE", at, message, read.fix)
        else:
            articles += 1
    if not articles:
        message = f"{str(folder)!r} holds no article, so no question gets an answer from it"
        yield diagnostic("FF_IGNORED_ARTICLE", at, message, "add .md, .txt or .html files")


def _place(project: Path, *key: str) -> Position:
    source = read_source(project)
    return Position(source.name, source.line_of(("knowledge", *key)) or 1)
