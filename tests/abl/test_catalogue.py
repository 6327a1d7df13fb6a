"""docs/diagnostics.md says what the code does."""

import re
from pathlib import Path

import pytest

from fanfold.abl import compile_sources, render
from fanfold.abl.codes import SEVERITIES
from fanfold.project.check import check_paths
from tests.abl.compiling import HEADER

PAGE = (Path(__file__).parents[2] / "docs" / "diagnostics.md").read_text(encoding="utf-8")
ENTRY = re.compile(r"^### (\w+)\n\n(\w+)\..*?```diff ?(\S*)\n(.*?)```", re.MULTILINE | re.DOTALL)
ENTRIES = ENTRY.findall(PAGE)


def side(diff, sign):
    return "".join(line[1:] + "\n" for line in diff.splitlines() if line[0] in (" ", sign))


def diagnose(diff, sign, file, folder):
    text = side(diff, sign)
    if not file:
        opens = re.match(r".(AGENT|SUPERVISOR|agent): Desk\n", diff) and "Back_Office" not in diff
        return compile_sources({"desk.abl": text if opens else HEADER + text}).diagnostics
    files = {"agents/desk.abl": HEADER + 'INTENTS:\n  repair: "A bike is broken"\n', file: text}
    if "[knowledge.help]" in text:
        files["agents/desk.abl"] += "TOOLS:\n  help(query: string) -> object\n"
        files["help/repairs.md"] = "We repair bikes."
    (folder / "agents").mkdir(parents=True)
    for name, content in files.items():
        if content:
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(content)
    return check_paths([folder]).diagnostics


def test_every_code_is_documented_once_with_its_severity():
    documented = [(code, severity.lower()) for code, severity, _, _ in ENTRIES]
    assert sorted(documented) == sorted(SEVERITIES.items())


@pytest.mark.parametrize(("code", "severity", "file", "diff"), ENTRIES, ids=[e[0] for e in ENTRIES])
def test_the_example_fails_and_its_correction_passes(code, severity, file, diff, tmp_path):
    failing = [one for one in diagnose(diff, "-", file, tmp_path / "a") if one.code == code]
    assert failing
    assert all(one.message for one in failing)
    corrected = diagnose(diff, "+", file, tmp_path / "b")
    assert [one for one in corrected if one.code == code or one.severity != "note"] == []


def test_the_opening_example_is_real_output():
    text = HEADER + 'HANDOFF:\n  - TO: Workshp\nAGENT: Workshop\nGOAL: "Repair bikes"\n'
    (found,) = compile_sources({"agents/desk.agent.abl": text}).diagnostics
    assert f"```text\n{render(found, text)}\n```" in PAGE
