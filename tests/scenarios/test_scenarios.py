import json
import re
import shutil
from pathlib import Path
from textwrap import dedent, indent
from xml.etree import ElementTree

import pytest

from fanfold.cli.app import invoke

ROOT = Path(__file__).parents[2]
ASKED = """\
- say: Où est 1001?
  detect: {intent: tracking}
"""


@pytest.fixture
def play(desk, capfd):
    def play(text, *options):
        file = desk / "mine.yaml"
        file.write_bytes(dedent(text).encode() if isinstance(text, str) else text)
        status = invoke(["test", str(desk), str(file), *options])
        return status, "".join(capfd.readouterr())

    return play


def expecting(expectation, before=""):
    return f"{before}turns:\n{ASKED}  expect:\n    {expectation}\n"


def test_a_new_project_and_the_example_pass_their_scenarios(desk, capfd):
    assert invoke(["test", str(desk)]) == 0
    assert capfd.readouterr().out.endswith("14 passed, 0 failed\n")
    assert invoke(["test", str(ROOT / "examples" / "support-desk")]) == 0
    assert not list(Path().glob("**/.fanfold"))


@pytest.mark.parametrize(
    ("right", "wrong", "shown"),
    [
        ("status: active", "status: completed", '- "completed"'),
        ("reply: {contains: on its way}", "reply: {contains: lost}", "lacks 'lost'"),
        ("reply: {lacks: lost}", "reply: {lacks: way}", "contains 'way'"),
        (
            "reply: Order 1001 is on its way, and should arrive tomorrow.",
            "reply: Order 1001 is here.",
            "+ Order 1001 is on its way",
        ),
        ("requests: [{status: answered}]", "requests: [{status: failed}]", '+ {"status": "answ'),
        ("requests: [{}]", "requests: []", "requests is not as expected"),
        ("requests: [{reason: null}]", "requests: [{reson: null}]", '"reason": null'),
        (
            "requests: [{values: {order_id: 1001}}]",
            "requests: [{values: {order_id: 1002}}]",
            '+ {"values": {"order_id": "1001"}}',
        ),
        ("questions: []", "questions: [{kind: menu}]", "+ []"),
        ("variables: {order_id: 1001}", "variables: {order_id: 1002}", '+ "1001"'),
        ("variables: {refunds_paused: false}", "variables: {refunds_paused: 0}", "+ false"),
        ("calls: {track_order: 1}", "calls: {track_order: 2}", "+ 1"),
        ("calls: {track_order: [{order_id: 1001}]}", "calls: {track_order: []}", "1001"),
        (
            "calls: {track_order: {any_order: [{order_id: 1001}]}}",
            "calls: {track_order: {any_order: [{order_id: 1002}, {order_id: 1001}]}}",
            '- {"order_id": 1002}',
        ),
        (
            "reply: {any_order: ['Order 1001 is on its way, and should arrive tomorrow.']}",
            "reply: {any_order: []}",
            "+ Order 1001 is on its way",
        ),
        ("events: delegate_start", "events: fan_out_start", "no such event"),
        ("events: {type: thread_return}", "events: {type: thread_return, to: X}", "Front_Desk"),
        ("no_events: handoff", "no_events: delegate_start", "there was a `delegate_start`"),
    ],
)
def test_each_expectation_can_pass_and_can_fail_at_its_line(play, right, wrong, shown):
    assert play(expecting(right))[0] == 0
    status, output = play(expecting(wrong))
    assert status == 1
    assert "mine.yaml:5: " in output
    assert shown in output


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (expecting("replay: x"), "5: unknown key `replay`; did you mean `reply`?"),
        (expecting("no_events: fanout_start"), "did you mean `fan_out_start`?"),
        (expecting("status: x").replace("tracking", "traking"), "did you mean `tracking`?"),
        (expecting("calls: {track: 1}"), "5: the project has no `track`"),
        (expecting("status: x", "tools: {trak_order: {}}\n"), "did you mean `track_order`?"),
        (expecting("status: x", "model: {FrontDesk: hi}\n"), "did you mean `Front_Desk`?"),
        (expecting("status: x", "tools: {track_order: {delay: 5}}\n"), "1: write a time with"),
        (expecting("status: x", "name: a\nname: b\n"), "2: `name` is given twice"),
        (expecting("reply: a: b"), "5: mapping values are not allowed"),
        (expecting("reply: {{order}}"), "5: quote text that starts with a bracket"),
        (expecting("reply: {}"), "cannot fail"),
        ("turns:\n" + ASKED, "cannot fail"),
        ("turns:\n- expect: {status: active}", "a turn has either `say`"),
        ("turns:\n- {say: a, person: b, expect: {status: x}}", "a turn has either `say`"),
        ("turns:\n- {press: a, reply_to: b, expect: {status: x}}", "either `reply_to`"),
        (expecting("status: x", "tools: {track_order: {code: x}}\n"), "describe an `error`"),
        (expecting("status: x", "memory: {user: {a: 1}}\n"), "needs a `user_id`"),
        (expecting("status: x", "time: soon\n"), "1: time: Input should be a valid datetime"),
        ("just words", "write it as `key: value` lines"),
        ("# nothing\n", "holds no scenario"),
        ("turns: caf\xe9".encode("latin-1"), "not UTF-8"),
        ("a: \x00", "control character"),
        ("[" * 100_000, "nested more than 64"),
        ("a: &a [*a]", "too large"),
        (
            "a0: &a0 [x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)),
            "too large",
        ),
        ("#" * 2_000_000, "file_bytes"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_broken_file_is_named_with_its_cause(play, text, told):
    status, output = play(text)
    assert status == 1
    assert re.search(r"mine\.yaml:\d+: ", output)
    assert told in output
    assert output.endswith("0 passed, 1 failed\n")


GOOD = "name: good\nturns: [{start: true, expect: {status: active}}]\n"
BAD = {
    "syntax": (b"name: a\nturns: [\n  b: c: d", 3),
    "key": (GOOD.replace("turns", "trns").encode(), 2),
    "encoding": (b"name: a\n\nturns: caf\xe9", 3),
    "utf-16": (GOOD.encode("utf-16"), 1),
    "control": (b"name: a\nturns: \x01", 2),
    "escape": (b'name: a\nturns: "\\UFFFFFFFF"', 2),
    "empty": (b"", 1),
    "tool": (f"{GOOD}tools: {{nope: {{}}}}".encode(), 3),
    "settings": (f"{GOOD}settings: {{entry: Nobody}}".encode(), 3),
    "user": (f"{GOOD}user_id: ''".encode(), 1),
    "refused": (b"turns:\n- {person: hi, expect: {status: active}}", 2),
    "button": (b"turns:\n- {press: Yes, expect: {status: active}}", 2),
    "exception": (b"turns:\n- {start: true, after: 9999999999d, expect: {status: active}}", 2),
}


def test_bad_files_fail_at_their_lines_and_the_others_still_run(desk, capfd):
    shutil.rmtree(desk / "tests")
    (desk / "tests" / "folder.yaml").mkdir(parents=True)
    (desk / "tests" / "link.yaml").symlink_to("nowhere")
    (desk / "tests" / "z.yaml").write_text(GOOD)
    for name, (content, _) in BAD.items():
        (desk / "tests" / f"{name}.yaml").write_bytes(content)
    assert invoke(["test", str(desk), "--json", "--junit", "report.xml"]) == 1
    results = {
        Path(r["file"]).stem: r for r in map(json.loads, capfd.readouterr().out.splitlines())
    }
    assert results.pop("z")["passed"]
    lines = {name: int(r["failures"][0].split(":")[1]) for name, r in results.items()}
    assert lines == {name: line for name, (_, line) in BAD.items()} | {"link": 1}
    assert ElementTree.parse("report.xml").getroot().get("failures") == str(len(results))


def test_a_bad_scenario_does_not_stop_those_in_its_own_file(play):
    text = f"- {{name: bad, turn: []}}\n- {indent(GOOD, '  ').lstrip()}---\nwords\n---\n{GOOD}"
    assert play(text)[1].endswith("2 passed, 2 failed\n")
    assert play(text, "-k", "good")[1].endswith("2 passed, 1 failed\n")


def test_a_broken_project_is_told_once(desk, capfd):
    (desk / "agents" / "more.agent.abl").write_text("AGENT: More\nGOL: 1\n")
    assert invoke(["test", str(desk)]) == 1
    out, err = capfd.readouterr()
    assert (out, "more.agent.abl" in err) == ("", True)


def test_a_mock_with_arguments_serves_the_calls_that_have_them(play):
    status, output = play("""
        tools:
          track_order:
            - {result: {found: false}}
            - {arguments: {order_id: 1002}, result: {found: true, status: packed}}
            - {arguments: {order_id: 1002}, result: {found: true, status: sent}}
        turns:
          - {say: Where is 1002, expect: {reply: Order 1002 is packed.}}
          - {say: Where is 1001, expect: {reply: {contains: can't find}}}
          - {say: Where is 1002, expect: {reply: Order 1002 is sent.}}
          - {say: Where is 1002, expect: {reply: Order 1002 is sent.}}
    """)
    assert status == 0, output


def test_a_strict_scenario_has_no_call_without_a_mock_and_an_expectation(play):
    assert "`track_order` has no mock" in play(expecting("status: active", "strict: true\n"))[1]
    mocked = "strict: true\ntools: {track_order: {result: {found: false}}}\n"
    assert "calls.track_order is not as" in play(expecting("status: active", mocked))[1]
    assert play(expecting("calls: {track_order: 1}", mocked))[0] == 0


@pytest.mark.parametrize(
    "save",
    [
        lambda text: b"\xef\xbb\xbf" + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n  ", "\n\t").encode(),
        lambda text: f"---\n{text}---\n\n{text}".replace("\n", "\n\n").encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(play, save):
    assert play(save(expecting("requests: [{text: 'Où est 1001?'}]")))[0] == 0


@pytest.mark.parametrize("text", ["yes", "no", "on", "007", "12:30", "1.50", "null", "2030-01-01"])
def test_a_bare_message_stays_the_text_that_was_written(play, text):
    turn = f"- say: {text}\n  detect: {{intent: opening_hours}}\n"
    assert play(f"turns:\n{turn}  expect: {{requests: [{{text: '{text}'}}]}}")[0] == 0


@pytest.mark.parametrize(
    ("expected", "status"),
    [("TEXT", 0), ("{contains: TEXT}", 0), ("{any_order: TEXT}", 0), ("{lacks: TEXT}", 1)],
)
def test_an_accent_in_a_reply_is_the_same_however_it_is_composed(play, expected, status):
    mock = "tools: {track_order: {result: {found: true, status: pr\xeat}}}\n"
    reply = expected.replace("TEXT", "Order 1001 is pre\u0302t.")
    assert play(expecting(f"reply: {reply}", mock))[0] == status


def test_a_days_wait_and_an_expiry_happen_on_virtual_time(desk, play):
    file = desk / "agents" / "front-desk.agent.abl"
    file.write_text(file.read_text().replace("strategy: graph", "strategy: primary_queue"))
    status, output = play("""
        settings: {runtime: {timeout: 200000, tool_timeout: 200000}}
        tools:
          track_order: [{delay: 1d}]
        turns:
          - say: "1001"
            detect: {intent: tracking}
            expect: {requests: [{status: answered}]}
          - say: two things
            detect: [{intent: opening_hours}, {intent: refund}]
            expect: {questions: [{kind: offer}]}
          - say: yes
            after: 11m
            expect: {requests: [{reason: expired}]}
    """)
    assert status == 0, output


@pytest.mark.parametrize("body", ["time.sleep(0.1)", "await asyncio.to_thread(time.sleep, 0.1)"])
def test_time_does_not_jump_past_real_work(desk, play, body):
    with (desk / "tools.py").open("a") as file:
        file.write(
            f"import asyncio, time\n{'async ' * ('await' in body)}def track_order(order_id):\n"
        )
        file.write(f"    {body}\n    return {{'found': True, 'status': 'late'}}\n")
    assert play(expecting("reply: Order 1001 is late."))[0] == 0


def test_a_tool_with_side_effects_runs_only_if_the_scenario_says_so(desk, play):
    with (desk / "tools.py").open("a") as file:
        file.write("import fanfold\ntrack_order = fanfold.step(side_effects=True)(track_order)\n")
    status, output = play(expecting("status: active"))
    assert (status, "`track_order` reaches outside" in output) == (1, True)
    allowed = "tools: {track_order: {real: true}}\n"
    assert play(expecting("reply: {contains: on its way}", allowed))[0] == 0


@pytest.mark.parametrize(
    ("script", "told"),
    [("Hello.", "1 passed"), ("[Hello., Bye.]", "went unused"), ("[]", "no answer left")],
)
def test_a_script_must_fit_and_the_projects_own_model_is_never_called(desk, play, script, told):
    settings = desk / "fanfold.toml"
    settings.write_text(settings.read_text().replace("# model =", "model ="))
    scenario = f"settings: {{detector: model}}\nmodel: {{Front_Desk: {script}}}\n"
    assert told in play(scenario + "turns: [{say: Hi, expect: {reply: Hello.}}]")[1]
    assert play(expecting("status: active"))[0] == 0


def test_results_come_as_json_and_junit_whatever_their_text(play):
    scenario = expecting('reply: "<b>\\0"', 'name: "a & \\e"\n')
    status, output = play(scenario, "--json", "--junit", "out/report.xml")
    (case,) = ElementTree.parse("out/report.xml").iter("testcase")
    assert (status, json.loads(output)["passed"]) == (1, False)
    assert "<b>" in case.find("failure").text


def test_the_manuals_examples_pass(play):
    examples = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / "testing.md").read_text(), re.S)
    status, output = play("---\n".join(examples))
    assert (status, output.splitlines()[-1]) == (0, "3 passed, 0 failed"), output


@pytest.mark.parametrize(
    ("before", "told"),
    [
        ("settings: {pipeline: 3}", "mine.yaml:2: `pipeline` must be"),
        ("settings: {runtime: {timout: 3}}", "mine.yaml:2: unknown key `runtime.timout`"),
        ("settings: {limits: {message_chars: 1}}", "mine.yaml:4: a message of"),
        ("channel:\xa0web", "line 2 has a no-break space"),
        ("context:\n\ta: 1\n    b: 2", "both tabs and spaces"),
    ],
)
def test_a_fault_names_its_line_and_its_cause(play, before, told):
    status, output = play(expecting("status: active", f"name: mine\n{before}\n"))
    assert status == 1
    assert told in output
