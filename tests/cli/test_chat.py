import json
import os
import pty
import select
import shutil
from pathlib import Path

import pytest

from fanfold.project.starter import FIRST_MESSAGE
from fanfold.testing import ScriptedEndpoint, tool_call
from tests.cli.commands import BOTH, EXAMPLES, append, finish, replace, wait_until


@pytest.fixture
def support_desk():
    source, ignored = EXAMPLES / "support-desk", shutil.ignore_patterns(".data")
    return shutil.copytree(source, Path("support-desk"), ignore=ignored)


def fates(turn):
    return [(request["target"], request["status"]) for request in turn["requests"]]


def test_a_new_project_checks_clean_and_fans_its_first_message_out(fanfold):
    assert FIRST_MESSAGE in fanfold("new", "my desk").out
    assert fanfold("check", "my desk", "--json") == (0, "", "")
    assert ".fanfold/" in Path("my desk/.gitignore").read_text()

    ended = fanfold("chat", "my desk", "-m", FIRST_MESSAGE, "--json")

    (turn,) = ended.values
    assert (ended.status, ended.err) == (0, "")
    assert fates(turn) == [("Order_Tracker", "answered"), ("Refund_Checker", "answered")]
    assert "fan_out_complete" in [event["type"] for event in turn["events"]]


@pytest.mark.parametrize("in_the_way", ["desk/tools.py", "desk/agents", "desk"])
def test_new_writes_nothing_if_anything_is_in_the_way(fanfold, in_the_way):
    Path(in_the_way).parent.mkdir(exist_ok=True)
    Path(in_the_way).write_text("mine")

    ended = fanfold("new", "desk")

    assert ended.status == 2
    assert f"{in_the_way} exists already" in ended.err
    assert [path.read_text() for path in Path().rglob("*") if path.is_file()] == ["mine"]


def test_the_support_desk_answers_two_requests_from_its_database(fanfold, support_desk):
    assert fanfold("check", support_desk, "--json") == (0, "", "")

    ended = fanfold("chat", support_desk, "-m", BOTH)

    refund, parcel = ended.out.split("\n\n")
    assert (ended.status, ended.err) == (0, "")
    assert refund.startswith("Order 1042 is refundable") and "$249.00" in refund
    assert "Denver sorting centre" in parcel


def test_the_support_desk_asks_for_an_order_number_and_goes_on(fanfold, support_desk):
    typed = b"\xef\xbb\xbfHow much was I charged, and is it under warranty?\r\n\r\n1040\r\n"

    asking, answer = fanfold("chat", support_desk, "--json", stdin=typed).values

    assert asking["reply"] == "What is your order number?"
    assert fates(answer) == [("Billing", "answered"), ("Warranty", "answered")]
    assert "charged 2 times" in answer["reply"]


def test_the_support_desk_works_with_a_model(fanfold, support_desk, monkeypatch):
    def model(prompt):
        if prompt.messages[-1].role == "tool":
            return "Yes, and it is in Denver."
        calls = [tool_call(f"delegate_to_{to}", request=to) for to in ("Refunds", "Shipping")]
        return calls if prompt.tools else {}

    with ScriptedEndpoint(model) as endpoint:
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        (turn,) = fanfold("chat", support_desk, "-m", BOTH, "--model", "openai/x", "--json").values

    assert turn["reply"] == "Yes, and it is in Denver."
    assert fates(turn) == [("Refunds", "answered"), ("Shipping", "answered")]
    assert "The model sent it to Shipping." in fanfold("trace").out


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("order_id", "007", "007"),
        ("other", "1042", "1042"),
        ("other", "a=b", "a=b"),
        ("other", "[oops", "[oops"),
        ("other", "True", True),
        ("other", '{"a": [1]}', {"a": [1]}),
        ("amount", "12.5", 12.5),
    ],
)
def test_a_preset_is_text_unless_it_plainly_is_not(fanfold, name, text, value):
    Path("echo.abl").write_text(
        f"AGENT: Echo\nGOAL: g\nMEMORY:\n  session:\n    - order_id\n    - other\n"
        f"    - amount\n      TYPE: number\nTOOLS:\n  see(value: any) -> object\n"
        f"FLOW:\n  entry_point: a\n  a:\n    REASONING: false\n    CALL: see\n"
        f"      WITH:\n        value: {name}\n    THEN: COMPLETE\n"
    )
    Path("tools.py").write_text("def see(value):\n    return {'value': value}\n")

    (turn,) = fanfold("chat", ".", "-m", "go", "--set", f"{name}={text}", "--json").values

    (seen,) = [e["data"]["result"] for e in turn["events"] if "result" in e["data"]]
    assert json.dumps(seen) == json.dumps({"value": value})


def test_a_conversation_goes_on_in_a_later_command(fanfold, desk):
    fanfold("chat", desk, "--conversation", "c1", "-m", "Where is order 1002?")

    ended = fanfold("chat", desk, "--conversation", "c1", "-m", "Can I get a refund?")

    assert ended.out == "Order 1002 can't be refunded: it was bought in a sale.\n"


def test_a_tools_exception_reaches_the_trace_and_not_the_customer(fanfold, desk):
    append(desk / "tools.py", "def check_refund(order_id):\n    raise KeyError('[/bold]inner')")

    ended = fanfold("chat", desk, "-m", BOTH)

    assert ended.status == 0
    assert "being packed" in ended.out and "inner" not in ended.out + ended.err
    traced = fanfold("trace").out
    assert "[/bold]inner" in traced and "✗ fan_out" in traced


def test_json_is_alone_on_standard_output_whatever_tools_print(spawn, desk):
    append(
        desk / "tools.py",
        "import atexit, os\nprint('loading')\natexit.register(print, 'leaving')\n"
        "def track_order(order_id):\n    print('python')\n    os.system('echo child')\n"
        "    return {'found': True, 'status': 'here \\ud800'}",
    )

    ended = finish(spawn("chat", desk, "-m", b"Where is order 1001? \xff", "--json"))

    assert [turn["reply"] for turn in ended.values] == ["Order 1001 is here \ud800."]
    assert ended.err.split() == ["loading", "python", "child"]


def test_control_characters_and_markup_stay_text(fanfold, desk):
    replace(desk / "tools.py", "being packed", r"\x1b]0;x\x07 [red]:smile: \ud800 \x9b")

    said = fanfold("chat", desk, "-m", "Where is order 1042 [/b] \x1b[2J?").out
    traced = fanfold("trace").out

    assert said == "Order 1042 is \\x1b]0;x\\x07 [red]:smile: \\ud800 \\x9b.\n"
    assert "[/b] \\x1b[2J" in traced and "\x1b" not in traced


def test_a_terminal_gets_the_welcome_and_sees_both_branches_at_work(spawn, desk):
    append(
        desk / "tools.py",
        "import pathlib, time\ndef hold(order_id):\n"
        "    while not pathlib.Path('go').exists():\n        time.sleep(0.02)\n"
        "    return {'found': True, 'status': 'here', 'refundable': True, 'reason': 'why not'}\n"
        "track_order = check_refund = hold",
    )
    ours, theirs = pty.openpty()
    env = {"TERM": "xterm", "COLUMNS": "100", "LINES": "30"}
    process = spawn("chat", desk, stdin=theirs, stdout=theirs, env=env)
    seen = bytearray()

    def shows(*texts):
        while select.select([ours], [], [], 0)[0]:
            seen.extend(os.read(ours, 65536))
        return all(text.encode() in seen for text in texts)

    wait_until(lambda: shows("Hello! I can", "you ›"))
    os.write(ours, f"{BOTH}\n".encode())
    wait_until(lambda: shows("Refund_Checker", "check_refund", "Order_Tracker", "track_order"))
    Path("go").touch()
    wait_until(lambda: shows("Order 1042 is here.") and seen.endswith("you › ".encode()))
    os.write(ours, b"\x04")
    ended = finish(process)
    os.close(ours)
    os.close(theirs)

    assert ended.status == 0
    assert "fanfold chat desk --conversation c_" in ended.err
