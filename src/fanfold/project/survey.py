"""A folder's contents and diagnostics, found without running any of its code."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fanfold.abl import Diagnostic, compile_files, diagnostic, render
from fanfold.abl.program import MultiIntent, Program
from fanfold.abl.record import Position
from fanfold.conversation.locales import Locale
from fanfold.intents.cases import Case, CasesError, read_cases
from fanfold.project.articles import article_faults, name_faults
from fanfold.project.entry import entry_fault, find_entry
from fanfold.project.examples import example_faults
from fanfold.project.locales import read_locales
from fanfold.project.lookup_tables import Tables, read_tables
from fanfold.project.triggers import trigger_faults
from fanfold.settings import Settings
from fanfold.settings.reader import suggestion
from fanfold.settings.source import FILE_NAME, read_source

TOOLS_FILE = "tools.py"
PIPELINES_FILE = "pipelines.py"
EXAMPLES_FILE = "examples.jsonl"
# The YAML form is not read, but the compiler says so, which beats leaving an agent out unseen.
_SUFFIXES = (".abl", ".agent.yaml")
_NOT_SOURCE = ("node_modules", "site-packages", "__pycache__")


@dataclass(frozen=True)
class CheckReport:
    """The result of a check.

    `files` are the ABL files read or, in a folder with none, its pipelines.

    `sources` has the text that diagnostics point into.
    """

    diagnostics: tuple[Diagnostic, ...]
    sources: dict[str, str]
    files: tuple[str, ...]

    @property
    def errors(self) -> tuple[Diagnostic, ...]:
        return tuple(each for each in self.diagnostics if each.severity == "error")

    def render(self, found: Diagnostic) -> str:
        return render(found, self.sources.get(found.file))


@dataclass(frozen=True)
class Survey:
    """Fit to run only if its report has no errors. With only pipelines, it has no `entry`."""

    program: Program
    entry: str | None
    examples: tuple[Case, ...]
    locales: Mapping[str, Locale]
    report: CheckReport
    lookup_tables: Tables


def survey(folder: Path, settings: Settings) -> Survey:
    files = abl_files(folder)
    names, found = _python_names(folder / TOOLS_FILE)
    only_pipelines = not files and (folder / PIPELINES_FILE).is_file()
    if only_pipelines:
        found += _python_names(folder / PIPELINES_FILE)[1]
    defaults = vars(settings.multi_intent).copy()
    defaults["queue_max_age"] = defaults.pop("queue_max_age_ms") / 1000
    compiled = compile_files(
        files,
        max_bytes=settings.limits.file_bytes,
        max_depth=settings.limits.nesting,
        pipeline_enabled=settings.pipeline.enabled,
        multi_intent=MultiIntent(**defaults),
        bound_tools=(*names, *settings.tools, *settings.knowledge),
        branch_questions=settings.runtime.branch_questions == "ask",
    )
    program, examples = compiled.program, _examples(folder / EXAMPLES_FILE)
    readable = not isinstance(examples, Diagnostic)
    if isinstance(examples, Diagnostic):
        found.append(examples)
        examples = ()
    for problem in settings.warnings:
        at = Position(problem.source, problem.line or 1)
        found.append(diagnostic("FF_INEFFECTIVE_SETTING", at, problem.message, problem.help))
    entry = find_entry(program, settings.entry)
    if not compiled.errors:  # otherwise an agent or a route may be missing for that reason alone
        if entry is None and not only_pipelines:
            found.append(entry_fault(program, settings.entry, folder))
        found += _unused_bindings(folder, settings, program)
        found += name_faults(folder, settings, program)
        if settings.model is None:
            found += trigger_faults(program)
        if readable:
            local = settings.detector != "model"
            found += example_faults(program, examples, str(folder / EXAMPLES_FILE), local=local)
    locales, faults = read_locales(folder)
    found += [*faults, *article_faults(folder, settings)]
    tables, faults = read_tables(folder, settings, program)
    found += faults
    sources = dict(compiled.sources) | _texts(found, without=list(compiled.sources))
    read = [folder / PIPELINES_FILE] if only_pipelines else files
    report = CheckReport((*compiled.diagnostics, *found), sources, tuple(map(str, read)))
    return Survey(program, entry, examples, locales, report, tables)


def abl_files(folder: Path) -> list[Path]:
    """List the ABL files under `agents/` or, with no such folder, anywhere under this one."""
    root = folder / "agents" if (folder / "agents").is_dir() else folder
    files = []
    for place, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name[0] != "." and name not in _NOT_SOURCE]
        files += [Path(place, n) for n in names if n.lower().endswith(_SUFFIXES) and n[0] != "."]
    return sorted(files)


def _texts(found: Sequence[Diagnostic], without: Sequence[str]) -> dict[str, str]:
    """The files that diagnostics point into, but for the settings, whose lines may hold a key."""
    files = {each.file for each in found}.difference(without)
    return {
        name: Path(name).read_text(encoding="utf-8-sig", errors="replace")
        for name in files
        if Path(name).name != FILE_NAME and Path(name).is_file() and os.access(name, os.R_OK)
    }


def _python_names(path: Path) -> tuple[Sequence[str], list[Diagnostic]]:
    """The names that the file uses at its top level. It is compiled, and never run."""
    at, fix = Position(str(path)), "fix this Python file"
    try:
        with warnings.catch_warnings(action="ignore"):
            return compile(path.read_bytes(), path, "exec", dont_inherit=True).co_names, []
    except FileNotFoundError:
        return (), []
    except SyntaxError as exc:
        at, problem = Position(str(path), exc.lineno or 1, max(exc.offset or 1, 1)), exc.msg
    except (OSError, ValueError, RecursionError, MemoryError) as exc:
        problem = f"cannot be read: {exc}"
    return (), [diagnostic("FF_TOOLS_FILE", at, problem, fix)]


def _examples(path: Path) -> tuple[Case, ...] | Diagnostic:
    try:
        return tuple(read_cases(path)) if path.exists() else ()
    except CasesError as exc:
        message, _, fix = exc.problem.partition("; ")
        at = Position(str(path), exc.line or 1)
        return diagnostic("FF_EXAMPLES", at, message, fix or None)


def _unused_bindings(folder: Path, settings: Settings, program: Program) -> Iterator[Diagnostic]:
    declared = {name for agent in program.agents.values() for name in agent.tools}
    for name in settings.tools:
        if name not in declared:
            source = read_source(folder)
            at = Position(source.name, source.line_of(("tools", name)) or 1)
            message = f"`tools.{name}` binds a tool that no agent declares"
            yield diagnostic(
                "FF_INEFFECTIVE_SETTING", at, message, suggestion(name, sorted(declared))
            )
