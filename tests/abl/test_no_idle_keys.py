"""Every key that the compiler accepts is read when running, or else gets a diagnostic.

every_key.abl uses each key. Taking out a line has to change a field that the runtime reads.
"""

import gc
import re
from collections.abc import Mapping
from pathlib import Path

import pytest

from fanfold.abl import compile_sources
from fanfold.abl.program import Regex
from fanfold.abl.reading.tables import Table
from fanfold.abl.record import Position
from fanfold.abl.sections.documents import SECTIONS, UNSUPPORTED
from tests.abl.runtime_reads import RECORDS, fields_read

_, *PARTS = re.split(r"# file: (\S+)\n", Path(__file__).with_name("every_key.abl").read_text())
FILES = dict(zip(PARTS[::2], PARTS[1::2], strict=True))

NO_EFFECT = ("FF_UNSUPPORTED", "FF_IGNORED_VALUE", "FF_PRIORITY_IGNORED")
# These lines say what holds without them, or what a diagnostic on another line covers.
ALWAYS_SO = {
    "an endpoint implies it": ["type: http"],
    "the default": ["method: get", "REASONING: false", "CONTINUE: true", "TYPE: button", "- ELSE:"],
    "an approval freezes every argument": ["immutable: [bike]", "immutable_params: [bike]"],
    "a refused tool": [
        "type: sandbox",
        "runtime: python",
        'code: "return 1"',
        "memory_mb: 64",
    ],
    "part of `severity_actions`, which is diagnosed": ["low: warn"],
    "agrees with the order of the routes": ["PRIORITY: 2"],
    "the only kind of remote agent": ["LOCATION: remote", "PROTOCOL: a2a"],
}


def as_run(value, read):
    """All of a program that the runtime can tell, without places."""
    if isinstance(value, Position):
        return None
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Regex):
        return value.source
    if isinstance(value, Mapping):
        return [(key, as_run(each, read)) for key, each in value.items()]
    if isinstance(value, tuple | list | frozenset):
        items = sorted(value) if isinstance(value, frozenset) else value
        return [as_run(each, read) for each in items]
    kind = type(value).__name__
    if RECORDS.get(kind) is type(value):
        names = [name for name in value.__dataclass_fields__ if (kind, name) in read]
    else:
        names = getattr(value, "__dict__", ())
    return kind, [as_run(getattr(value, name), read) for name in names]


def without_line(text, at):
    """With what is indented under it. A list's item keeps its dash, if it has other keys."""
    lines = text.splitlines()
    depth = len(lines[at]) - len(lines[at].lstrip(" -"))
    rest = lines[at + 1 :]
    while rest and len(rest[0]) - len(rest[0].lstrip()) > depth:
        del rest[0]
    if "- " in lines[at][:depth] and rest and len(rest[0]) - len(rest[0].lstrip()) == depth:
        rest[0] = lines[at][:depth] + rest[0].lstrip()
    return "\n".join([*lines[:at], *rest, ""])


def test_the_sample_has_every_key_and_no_error(monkeypatch):
    met, read = set(), Table.read

    def noting(table, cx, lines):
        found = read(table, cx, lines)
        met.update((table, name) for name in found.lines)
        return found

    monkeypatch.setattr(Table, "read", noting)
    assert compile_sources(FILES).errors == ()
    tables = [each for each in gc.get_objects() if type(each) is Table]
    lacking = {
        f"{name} in {table.where}"
        for table in tables
        for name, reader, _ in table.keys.values()
        if (table, name) not in met and not only_reports(reader)
    }
    written = set(re.findall(r"^([A-Z_]+)[: ]", "".join(FILES.values()), re.MULTILINE))
    assert (lacking, set(SECTIONS) - written - {*UNSUPPORTED, "AGENTS", "TESTS"}) == (set(), set())


def only_reports(reader):
    return getattr(reader, "__qualname__", "").startswith(("reported.", "unbuilt_protection."))


@pytest.mark.timeout(900)
def test_each_line_of_the_sample_changes_what_runs_or_is_diagnosed():
    read, compiled = fields_read(), compile_sources(FILES)
    whole, idle = as_run(compiled.program, read), []
    diagnosed = {
        (each.file, each.line - 1) for each in compiled.diagnostics if each.code in NO_EFFECT
    }
    for name, text in FILES.items():
        for at, line in enumerate(text.splitlines()):
            shorter = compile_sources(FILES | {name: without_line(text, at)}).program
            if (name, at) not in diagnosed and as_run(shorter, read) == whole:
                idle.append(line.strip())
    assert set(idle) == {line for lines in ALWAYS_SO.values() for line in lines}
