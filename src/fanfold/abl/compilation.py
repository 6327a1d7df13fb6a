"""The entry points: compile texts, or files."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import TypedDict, Unpack

from fanfold.abl.compiler import Compiler, Unreadable
from fanfold.abl.diagnostics import Diagnostic
from fanfold.abl.expressions.templates import MAX_DEPTH
from fanfold.abl.program import MultiIntent, Position, Program
from fanfold.abl.reading.context import Options
from fanfold.abl.record import record


class CompileOptions(TypedDict, total=False):
    cross_references: bool
    """Check what agents expect of each other. Turn it off for a file apart from its project."""
    max_bytes: int
    max_depth: int
    pipeline_enabled: bool
    multi_intent: MultiIntent
    """The project's defaults."""
    branch_questions: bool
    """A parallel branch may wait for the customer."""
    bound_tools: Collection[str]
    """The tools that the project binds, which overrides what they declare inline."""


_DEFAULTS = Options(
    cross_references=True,
    max_bytes=1_000_000,
    max_depth=MAX_DEPTH,
    pipeline_enabled=False,
    multi_intent=MultiIntent(),
    branch_questions=False,
    bound_tools=(),
)


@record
class Compilation:
    program: Program
    diagnostics: tuple[Diagnostic, ...]
    """In order of file, line and column."""
    sources: Mapping[str, str]
    """The text of each file that could be read, for `render`."""

    @property
    def errors(self) -> tuple[Diagnostic, ...]:
        return tuple(found for found in self.diagnostics if found.severity == "error")


def compile_sources(sources: Mapping[str, str], **options: Unpack[CompileOptions]) -> Compilation:
    """Compile texts by file name. A fault in one is a diagnostic, never an exception."""

    def read(name: str, max_bytes: int) -> str:
        if name not in sources:
            raise Unreadable("FF_UNREADABLE", "there is no such file", "correct the path")
        _check_size(len(sources[name].encode(errors="replace")), max_bytes)
        return sources[name]

    return _compile(list(sources), read, _DEFAULTS._replace(**options))


def compile_files(
    paths: Iterable[str | os.PathLike[str]], **options: Unpack[CompileOptions]
) -> Compilation:
    """Compile files, and the tool files that they import. One that cannot be read is an error."""
    files = list(dict.fromkeys(os.fspath(path) for path in paths))
    return _compile(files, _read_file, _DEFAULTS._replace(**options))


def _compile(files: list[str], read: Callable[[str, int], str], options: Options) -> Compilation:
    compiler = Compiler(lambda file: read(file, options.max_bytes), options)
    try:
        program = compiler.compile(files)
    except RecursionError:  # possible only under a nesting limit that has been raised far
        program, message = Program(), "lines are nested deeper than Python can follow"
        compiler.reporter.report("FF_LIMIT", Position(compiler.current), message, "flatten them")
    found = sorted(compiler.reporter.found, key=lambda one: (one.file, one.line, one.column))
    return Compilation(program=program, diagnostics=tuple(found), sources=compiler.sources)


def _read_file(name: str, max_bytes: int) -> str:
    path = Path(name)
    try:
        _check_size(path.stat().st_size, max_bytes)
        if not path.is_file():
            raise Unreadable("FF_UNREADABLE", "this is not a file", "name an *.abl file")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Unreadable("FF_UNREADABLE", "this is not UTF-8", "save it as UTF-8", line) from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or str(error)
        help = "check the path and its permissions"
        raise Unreadable("FF_UNREADABLE", f"the file cannot be read: {reason}", help) from None


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        message = f"the file has {size:,} bytes, over the limit of {max_bytes:,}"
        raise Unreadable("FF_LIMIT", message, "split it, or raise the limit under `[limits]`")
