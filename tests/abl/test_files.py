"""Files as people save them, files that refer to each other, and what is said about faults."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from fanfold.abl import compile_files, compile_sources, render
from fanfold.abl.program import MultiIntent
from tests.abl.compiling import HEADER, agent, codes, compiled

RENTAL = Path(__file__).with_name("rental.abl").read_text(encoding="utf-8")
OUTSIDE_RAW_TEXT = re.compile(r"\n(?=[A-Z_]+:\n)")


def meaning(text, encoding="utf-8"):
    Path("desk.abl").write_bytes(text.encode(encoding))
    result = compile_files(["desk.abl"])
    program = re.sub(r"Position\(.*?\)", "", repr(result.program))
    return program, [found.code for found in result.diagnostics]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", " \t\n").rstrip(),
        lambda text: re.sub(r"(?m)^(  )+", lambda m: "\t" * (len(m[0]) // 2), text),
        lambda text: re.sub(r"(?m)^ +", lambda m: "\xa0" * len(m[0]), text),
        lambda text: re.sub(r"(?m)^", "    ", text),
        lambda text: OUTSIDE_RAW_TEXT.sub("\n\n// a comment\n# another\n", text),
        lambda text: re.sub(r"(?m)^ +(THEN|SET|WHEN|RESPOND|TYPE):", lambda m: m[0].lower(), text),
    ],
    ids=["crlf", "bom", "trailing", "tabs", "nbsp", "indented", "comments", "case"],
)
def test_a_file_means_the_same_however_it_is_saved(save):
    assert meaning(save(RENTAL)) == meaning(RENTAL)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_as_the_cause(encoding):
    assert meaning(RENTAL, encoding)[1] == ["FF_UNREADABLE"]


def test_what_cannot_be_read_is_a_diagnostic(tmp_path):
    (tmp_path / "desk.agent.yaml").write_text("agent: Desk")
    (tmp_path / "empty.abl").write_text("")
    found = compile_files(["absent.abl", "desk.agent.yaml", "empty.abl", tmp_path]).diagnostics
    assert {Path(one.file).name: one.code for one in found} == {
        "absent.abl": "FF_UNREADABLE",
        "desk.agent.yaml": "FF_UNREADABLE",
        "empty.abl": "FF_NO_HEADER",
        tmp_path.name: "FF_UNREADABLE",
    }


@pytest.mark.parametrize(
    "written", ['"Order #1"', "'Order #1'", '"See "order #1" now"', "It's order#1"]
)
def test_a_hash_inside_a_text_is_no_comment(written):
    assert "#1" in agent(f"PERSONA: {written}").persona.source


def test_a_tool_file_is_imported_with_its_defaults(tmp_path):
    (tmp_path / "agents").mkdir()
    (tmp_path / "shop.tools.abl").write_text(
        'TOOLS:\n  base_url: "https://bikes.example.com/"\n  timeout: 2000\n'
        '  find(id: string) -> object\n    type: http\n    endpoint: "/bikes/{id}"\n'
        "    method: GET\n  other() -> object\n"
    )
    Path("agents/desk.abl").write_text(HEADER + 'TOOLS:\n  file: "../shop.tools.abl" [find]\n')
    for files in (["agents/desk.abl"], ["agents/desk.abl", "./shop.tools.abl"]):
        result = compile_files(files)
        (tool,) = result.program.agents["Desk"].tools.values()
        assert (tool.binding.endpoint, tool.timeout) == ("https://bikes.example.com/bikes/{id}", 2)
        assert result.diagnostics == ()


def test_a_profile_file_is_attached_by_name():
    inline = "BEHAVIOR_PROFILE: loud\nPRIORITY: 9\nWHEN: always\n"
    result = compile_sources(
        {
            "desk.abl": HEADER + inline + "USE BEHAVIOR_PROFILE: brief\n",
            "brief.abl": "BEHAVIOR_PROFILE: brief\nPRIORITY: 1\nWHEN: always",
        }
    )
    assert [profile.name for profile in result.program.agents["Desk"].profiles] == ["brief", "loud"]
    assert result.diagnostics == ()


def test_a_lone_file_is_not_held_to_its_references():
    text = "HANDOFF:\n  - TO: Workshop\nUSE BEHAVIOR_PROFILE: brief"
    assert codes(text) == ["INVALID_HANDOFF_TARGET", "FF_UNKNOWN_NAME"]
    assert codes(text, cross_references=False) == []


@pytest.mark.parametrize(
    "key",
    [
        "mode: parallel",
        "toolFilter: {enabled: true}",
        "toolFilter: {maxTools: 3}",
        "shortCircuit: {enabled: true}",
        "keywordVeto: {keywords: [refund]}",
    ],
)
def test_a_key_that_needs_the_pipeline_is_named_while_that_is_off(key):
    text = f"EXECUTION:\n  pipeline:\n    {key}"
    assert (codes(text), codes(text, pipeline_enabled=True)) == (["FF_PIPELINE_OFF"], [])
    assert codes(f"{text}\n    enabled: false", pipeline_enabled=True) == ["FF_PIPELINE_OFF"]


@pytest.mark.parametrize("key", ["mode: sequential", "toolFilter: {enabled: false, maxTools: 3}"])
def test_a_key_that_asks_for_nothing_needs_no_pipeline(key):
    assert codes(f"EXECUTION:\n  pipeline:\n    {key}") == []


def test_project_settings_decide_some_diagnostics():
    text = "EXECUTION:\n  pipeline:\n    enabled: true"
    assert (codes(text), codes(text, pipeline_enabled=True)) == (["FF_PIPELINE_OFF"], [])
    text = 'SUPERVISOR: Top\nGOAL: "Route"\nDELEGATE:\n  - TO: Desk\n    TIMEOUT: 1s'
    parallel = MultiIntent(strategy="parallel")
    assert (codes(text), codes(text, multi_intent=parallel)) == ([], ["FF_IDLE_IN_BRANCH"])


def test_every_fault_is_found_in_one_pass_and_points_at_its_cause():
    result = compiled("""\
        FLWO:
        FLOW:
          start:
            REASONING: false
            RESPOMD: "Hello"
            CHECK: input = 1
            THEN: strat
              LOG: "lost"
    """)
    lines = result.sources["desk.abl"].splitlines()
    assert [
        (lines[one.line - 1][one.column - 1 :][: one.length], one.help)
        for one in result.diagnostics
    ] == [
        ("FLWO", "did you mean `FLOW`?"),
        ("RESPOMD", "did you mean `RESPOND`?"),
        ("=", "compare with `==`"),
        ("strat", "did you mean `start`?"),
        ('LOG: "lost"', "correct its indentation"),
    ]


def test_rendering_makes_control_characters_harmless_and_keeps_the_caret_in_place():
    result = compiled("EXECUTION:\n\tmax_tokens: 漢\x1b[2J\u202e")
    assert render(result.diagnostics[0], result.sources["desk.abl"]).splitlines()[:5] == [
        r"warning[FF_IGNORED_VALUE]: `max_tokens` cannot be `漢\x1b[2J\u202e`",
        " --> desk.abl:4:14",
        "  |",
        r"4 |   max_tokens: 漢\x1b[2J\u202e",
        "  |               " + "^" * 15,
    ]


def test_a_very_long_line_is_shown_around_its_fault():
    result = compiled("COMPLETE:\n  - WHEN: " + "input OR " * 5000 + "input = 1")
    shown = render(result.diagnostics[0], result.sources["desk.abl"]).splitlines()
    assert len(shown[3]) < 200
    assert shown[3][shown[4].index("^")] == "="


def test_the_compiler_loads_nothing_heavy():
    script = "import sys, fanfold.abl; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert {"asyncio", "pydantic", "re2", "babel"}.isdisjoint(loaded.stdout.split())


@pytest.mark.parametrize("project", ["care", "service-desk"])
def test_published_projects_have_no_error_or_warning(shared, project):
    result = compile_files((shared / "samples" / project).rglob("*.abl"))
    assert len(result.program.agents) == 3
    assert {found.severity for found in result.diagnostics} <= {"note"}


def test_published_files_are_faulted_only_for_what_is_not_supplied(shared):
    files = list((shared / "samples" / "language").glob("*.abl"))
    assert files
    for file in files:
        result = compile_files([file], cross_references=False)
        assert result.program.agents
        faults = (found.message for found in result.diagnostics if found.severity != "note")
        assert all(message.startswith("fanfold does not supply") for message in faults)
