import asyncio
import json
import socket
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from fanfold import Project
from fanfold.cli.app import invoke
from fanfold.project.stored_conversation import read_conversation
from fanfold.stores.urls import open_store
from fanfold.testing import ScriptedModel, http_error, tool_call
from fanfold.testing.scenarios.recording.recorder import record
from tests.scenarios.recording import Recorded, calling
from tests.services import new_database

FAN_OUT = "Where is order 1001 and 1002, and when are you open?"
THINKER = """
    AGENT: Thinker
    GOAL: "Answer"
    TOOLS:
      look(key: string) -> object
"""
LOOK = "def look(key: str = ''):\n    return {'n': 1}\n"
PAY = "pay() -> object\n    side_effects: true\n    confirm: never"


def press(label):
    def press(chat, last):
        return chat.send("", reply_to=next(a.id for a in last.actions if a.label == label))

    return press


def test_a_recording_that_fails_for_want_of_a_label_says_so(shop):
    text = "The van driver never rang my bell for order 1042"

    async def label():
        async with Project.load(shop.folder) as project:
            await project.conversation("first").send(text)
            await project.label("first", text, ["tracking"])

    asyncio.run(label())
    shop.talk(text)
    recorded = shop.record()
    assert (recorded.status, "fanfold learn --write" in recorded.told) == (1, True)
    assert invoke(["learn", str(shop.folder), "--write"]) == 0
    shop.passing(exact=False)


def test_a_recording_passes_with_no_real_tool_and_fails_when_the_agents_change(shop):
    shop.talk(
        lambda chat, _: chat.start(),
        FAN_OUT,
        "Cancel order 1042",
        press("card"),
        press("Yes"),
        "Where is order 1042?",
        "I want to talk to a person",
        lambda chat, _: chat.human("Here I am.", author="Robin"),
        "Thanks",
        lambda chat, _: chat.human(resolve=True),
    )
    with (shop.folder / "tools.py").open("a") as file:
        file.write(
            "print('loading')\ndef never(order_id='', refund_method='', event=None):\n"
            "    open('called', 'w')\n"
            "track_order = check_refund = cancel_order = helpdesk = never\n"
        )
    recorded = shop.passing(exact=False)
    assert (len(recorded.said), "warning" in recorded.told) == (10, False)
    for name, old, new in [
        ("order-tracker", "is {{order.status}}", "was {{order.status}}"),
        ("order-canceller", "confirm: always", "confirm: never"),
        ("order-canceller", 'refund_method: "{{refund_method}}"', 'refund_method: "voucher"'),
        ("front-desk", "- TO: Order_Tracker", "- TO: Refund_Checker"),
    ]:
        shop.edit(f"agents/{name}.agent.abl", old, f"{new} ")
        assert shop.play(recorded)[0] == 1, new
        shop.edit(f"agents/{name}.agent.abl", f"{new} ", old)
    assert not (shop.folder.parent / "called").exists()


def test_a_question_a_stale_button_and_the_hosts_values_are_replayed(shop):
    shop.talk(
        "Cancel order 1042",
        lambda chat, last: chat.send("voucher", reply_to=last.questions[0].id),
        lambda chat, _: chat.send("", reply_to="ask_0_yes", context={"tier": "gold"}),
        press("No"),
        "Can I get a refund for 1001?",
        host={"variables": {"refunds_paused": True}, "channel": "web", "context": {"tier": "tin"}},
    )
    shop.talk("Can I get a refund for 1001?", host={"variables": {"refunds_paused": False}})
    data = shop.passing().data
    assert (data["channel"], data["context"]) == ("web", {"tier": "tin"})
    assert [{k: v for k, v in t.items() if k not in ("say", "expect")} for t in data["turns"]] == [
        {},
        {"question": 1},
        {"reply_to": "ask_0_yes", "context": {"tier": "gold"}},
        {"press": "No"},
        {},
        {"variables": {"refunds_paused": False}},
    ]
    assert [t["expect"]["requests"][0]["status"] for t in data["turns"][-2:]] == [
        "refused",
        "answered",
    ]


def test_results_errors_and_retries_of_one_tool_come_in_their_order(studio):
    tools = """
        RESULTS = iter([1e-07, "007", None, ValueError("busy"), [True], *[ValueError("down")] * 2])
        def look():
            if isinstance(result := next(RESULTS), Exception):
                raise result
            return {"n": result}
    """
    more = "ON_ERROR:\n  tool_error:\n    RETRY: 1\n    RETRY_DELAY: 1\n    RESPOND: Down."
    studio.write(calling("look", "Got {{got.n}}.", tool="look() -> object", more=more), tools=tools)
    studio.talk(*"abcde")
    recorded = studio.passing(exact=False)
    assert recorded.data["tools"]["look"] == [
        *({"result": {"n": n}} for n in (1e-07, "007", None, [True])),
        {"error": "down", "code": "error"},
    ]
    assert "# Turn 4 tried look more than once." in recorded.text


@pytest.mark.parametrize(
    ("body", "mock"),
    [
        ("raise ConnectionResetError('cut')", {"error": "cut", "code": "in_doubt"}),
        ("await asyncio.Event().wait()", {"delay": "1d"}),
    ],
)
def test_a_call_in_doubt_is_not_made_again_in_the_scenario_either(studio, body, mock):
    tools, settings = (
        f"import asyncio\nasync def pay():\n    {body}",
        "[runtime]\ntool_timeout = 0.05",
    )
    studio.write(calling("pay", "Paid.", tool=PAY), tools=tools, settings=settings)
    studio.talk("pay", "pay")
    data = studio.passing().data
    assert data["tools"] == {"pay": mock}
    assert ["calls" in turn["expect"] for turn in data["turns"]] == [True, False]


def test_what_follows_from_a_settled_doubt_is_left_out_and_told(studio):
    studio.write(calling("pay", "Paid.", tool=PAY), tools="def pay():\n    raise TimeoutError")
    studio.talk("pay")
    invoke(["doubts", "--json"])
    assert invoke(["settle", json.loads(studio.capfd.readouterr().out)["key"], "done"]) == 0
    studio.talk("pay again")
    recorded = studio.passing(exact=False)
    assert recorded.said == ["pay"]
    assert "Turn 2 is left out" in recorded.told
    assert "Turn 1 left a call in doubt that was settled" in recorded.told


def test_a_models_routing_reading_and_failure_become_its_script(shop):
    def answer(prompt):
        text = prompt.messages[-1].text
        if prompt.output and prompt.output.name == "answers":
            return {"answers": [{"question": 1, "text": "card", "decision": None}]}
        if prompt.output:
            return {}
        if "broken" in text:
            return http_error(401)
        if prompt.messages[-1].role == "tool":
            return "Anything else?"
        target = "Order_Canceller" if "Cancel" in text else "Order_Tracker"
        return tool_call(f"delegate_to_{target}", request="order 1042")

    steps = (
        "Where is order 1042?",
        "Cancel order 1042",
        "The card would suit me best",
        "yes",
        "broken",
    )
    shop.talk(*steps, model=ScriptedModel(answer))
    shop.edit("fanfold.toml", "# model =", "model =")  # which has no key
    data = shop.passing().data
    assert {"Front_Desk", "Front_Desk.answers"} <= data["model"].keys()
    assert data["model"]["Front_Desk"][-1] == {"error": 401}
    assert data["turns"][3]["expect"]["reply"].startswith("Order 1042 is cancelled")


def test_a_classifier_and_a_guardrails_judge_are_scripted(shop):
    with (shop.folder / "agents" / "front-desk.agent.abl").open("a") as file:
        file.write(
            'GUARDRAILS:\n  kind:\n    kind: input\n    llm_check: "Rude?"\n    action: warn\n'
        )
    with (shop.folder / "fanfold.toml").open("a") as file:
        file.write("[pipeline]\nenabled = true\n")
    found = {"intents": [{"category": "opening_hours", "confidence": 1, "text": "Open?"}]}
    answers = {"intents": found, "guardrail": {"violation": False}, "fields": {}}
    shop.talk(
        "Open?", model=ScriptedModel(lambda p: answers[p.output.name] if p.output else "Yes.")
    )
    script = shop.passing().data["model"]
    assert script["classifier"] == [{"data": found}]
    assert script["Front_Desk.guardrail"] == [{"data": {"violation": False}}]


def test_a_branch_that_timed_out_does_so_again(shop):
    with (shop.folder / "tools.py").open("a") as file:
        file.write(
            "import asyncio\nasync def track_order(order_id):\n    await asyncio.Event().wait()"
        )
    shop.edit("fanfold.toml", "timeout = 30", "timeout = 0.3")
    shop.talk("Where is order 1001, and can I get a refund for 1002?")
    shop.edit("fanfold.toml", "timeout = 0.3", "timeout = 5")
    data = shop.passing().data
    assert data["tools"]["track_order"] == {"delay": "1d"}
    assert data["turns"][0]["expect"]["requests"][0]["status"] == "timed_out"


def test_a_specialists_own_model_is_scripted_beside_the_local_detector(shop):
    (shop.folder / "agents" / "opening-hours.agent.abl").write_text(
        'AGENT: Opening_Hours\nGOAL: "Tell the hours"\nEXECUTION:\n  model: own\n'
    )
    shop.talk(FAN_OUT, models={"own": {"model": ScriptedModel("Always.\n\nReally.")}})
    assert shop.passing().data["model"] == {"Opening_Hours": ["Always.\n\nReally."]}


def test_memory_the_date_and_generated_values_do_not_make_it_flaky(studio):
    more = """
        MEMORY:
          persistent: [user.visits]
        ON_START:
          SET:
            user.visits = COALESCE(user.visits, 0) + 1
            ref = UNIQUE_ID(8)
            at = NOW()
    """
    reply = "Visit {{user.visits}} at {{at}} is booked as {{ref}} for {{day}}"
    gather = 'GATHER:\n  day:\n    prompt: "When?"\n    type: date\n'
    agent = calling(
        "look(ref, day)",
        reply,
        tool="look(ref: string, day: string) -> object",
        gather="day",
        more=more,
    )
    studio.write(agent + gather, tools="def look(ref, day):\n    return {}")
    studio.talk("tomorrow", id="before", host={"user_id": "7"})
    (turn,) = studio.talk("tomorrow", host={"user_id": "7"})
    recorded = studio.passing()
    day = turn.reply.split()[-1]
    assert recorded.data["turns"][0]["expect"]["calls"] == {"look": [{"day": day}]}
    assert recorded.data["turns"][0]["expect"]["reply"] == {
        "contains": ["Visit 2 at", "is booked as", f"for {day}"]
    }
    recorded.text = recorded.text.replace(recorded.data["time"], "2001-01-01T00:00:00Z")
    assert "2001-01-02" in studio.play(recorded)[1]


def test_a_pause_between_turns_is_kept(studio, monkeypatch):
    studio.write(THINKER + "    EXECUTION:\n      session_idle_timeout: 60000\n", tools=LOOK)
    studio.talk("one", model=ScriptedModel("Hm."))
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda now=time.time: now() + 86400)
        studio.talk("two", model=ScriptedModel("Hm."))
    assert "started afresh" in studio.passing().data["turns"][1]["expect"]["reply"]


def test_any_text_stays_the_text_that_it_was(studio):
    texts = ["no", "007", "null", "~", "a: b #c", "- x", "!!python/name:os.system", "*a", "{{x}}"]
    texts += [
        "---\nturns: []\n",
        " one\n\ttwo \r\n",
        "\x1b[2J\u202e\x85\u2028\xa0\ufeff",
        "é日本😀",
    ]
    studio.write(THINKER, tools=LOOK)
    studio.talk(*texts, model=ScriptedModel(lambda prompt: f"<{texts.pop(0)}>"))
    recorded = studio.passing()
    assert [f"<{text}>" for text in recorded.said] == recorded.data["model"]["Thinker"]
    assert len(recorded.said) == 13
    assert recorded.text.replace("\n", "").isprintable()


def test_pruned_cancelled_and_unfinished_turns_are_left_out_and_told(studio):
    studio.write(THINKER, tools=LOOK)
    asked = asyncio.Event()

    async def answer(prompt):
        if prompt.messages[-1].text.endswith("wait"):
            asked.set()
            await asyncio.Event().wait()
        return "Hm."

    async def cancel(chat, _):
        task = asyncio.create_task(chat.send("wait"))
        await asked.wait()
        task.cancel()
        await asyncio.wait([task])

    async def prune(*_):
        store = open_store()
        await store.erase_runs(ended_before=time.time() + 1)
        await store.aclose()

    async def record_meanwhile(chat, _):
        asked.clear()
        task = asyncio.create_task(chat.send("wait"))
        await asked.wait()
        store = open_store()
        conversation = await read_conversation(store, "c")
        task.cancel()
        await asyncio.wait([task])
        await store.aclose()
        return conversation

    studio.talk("old", prune, model=ScriptedModel(answer))
    nothing = studio.record()
    assert (nothing.status, nothing.text) == (1, "")
    assert "cannot be recorded. Turn 1 is left out: its run was pruned." in nothing.told
    *_, meanwhile = studio.talk(cancel, "new", record_meanwhile, model=ScriptedModel(answer))
    assert studio.passing(exact=False).said == ["new"]
    assert record(studio.folder, meanwhile).notes == [
        "Turn 1 is left out: its run was pruned.",
        "Turn 2 is left out: it was cancelled.",
        "Turn 4 is left out: it has not ended (it is running).",
    ]


def test_after_a_change_it_expects_what_was_stored_and_says_that_it_fails(shop):
    shop.talk("Where is order 1001?")
    shop.edit("agents/order-tracker.agent.abl", "is {{order.status}}", "was {{order.status}}")
    recorded = shop.record()
    assert (recorded.status, "does not pass" in recorded.text) == (1, True)
    assert "+ Order 1001 was on its way" in recorded.told
    shop.edit("agents/order-tracker.agent.abl", "was {{order.status}}", "is {{order.status}}")
    assert shop.play(recorded)[0] == 0


def test_wrong_use_is_told_and_prints_no_scenario(shop, studio):
    (turn,) = shop.talk("When are you open?")
    studio.write(THINKER, tools=LOOK)
    for recorded, status, told in [
        (shop.record(id="nope"), 1, "no conversation 'nope'"),
        (shop.record(id=turn.run), 1, "its conversation is c"),
        (studio.record(), 1, "belongs to the project `desk`"),
        (shop.record("-k", "x"), 2, "takes no -k"),
        (shop.record("--store", "ftp://x"), 2, "not one that fanfold can open"),
    ]:
        assert (recorded.status, recorded.text, told in recorded.told) == (status, "", True), told
    assert json.loads(shop.record("--json").text)["scenario"] == shop.record().text


@pytest.mark.services
async def test_a_conversation_in_postgresql_is_recorded(shop):
    async with new_database() as url:
        await asyncio.to_thread(shop.talk, FAN_OUT, store=url)
        command = [sys.executable, "-m", "fanfold", "test", shop.folder, "--record", "c"]
        done = await asyncio.to_thread(
            subprocess.run, [*command, "--store", url], capture_output=True
        )
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"Order 1002 is at your local pickup point." in done.stdout


def test_a_turn_that_called_a_remote_agent_is_left_out_and_it_is_not_called_again(shop):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        handoff = (
            'HANDOFF:\n  - TO: Cabs\n    WHEN: intent.category == "opening_hours"\n'
            f'    ENDPOINT: "http://127.0.0.1:{silent.getsockname()[1]}"\n'
            "    PROTOCOL: a2a\n    RETURN: true\n\nDELEGATE:"
        )
        shop.edit("agents/front-desk.agent.abl", 'intent.category == "opening_hours"', "false")
        shop.edit("agents/front-desk.agent.abl", "DELEGATE:", handoff)
        shop.talk("Where is order 1001?", "When are you open?", runtime={"tool_timeout": 0.5})
        silent.setblocking(False)
        with suppress(BlockingIOError):
            while True:
                silent.accept()[0].close()
        recorded = shop.passing(exact=False)
        with pytest.raises(BlockingIOError):
            silent.accept()
    assert recorded.said == ["Where is order 1001?"]
    assert "Turn 2 is left out: it called a remote agent" in recorded.told


def test_a_models_choice_of_a_digression_is_scripted(studio):
    studio.write("""
        AGENT: Clerk
        GOAL: "Serve"
        FLOW:
          ask:
            REASONING: false
            RESPOND: "Ready?"
            DIGRESSIONS:
              - INTENT: opening_hours
                DO:
                  - RESPOND: "We close at six."
                  - RESUME
            ON_INPUT:
              - ELSE:
                THEN: ask
    """)
    choice = {"intent": "opening_hours"}
    model = ScriptedModel(lambda prompt: choice if prompt.output.name == "digression" else {})
    studio.talk("hi", "How late can I come by?", model=model)
    recorded = studio.passing()
    assert recorded.data["model"]["Clerk.digression"] == [{"data": choice}]
    assert "We close at six." in recorded.data["turns"][1]["expect"]["reply"]
    recorded.text = recorded.text.replace("intent: opening_hours", "intent: none")
    assert studio.play(recorded)[0] == 1


def test_a_classifier_is_scripted_where_the_agents_have_no_model(shop):
    shop.edit("fanfold.toml", "[runtime]", "[pipeline]\nenabled = true\n[runtime]")
    found = {"intents": [{"category": "opening_hours", "confidence": 1, "text": "zorp the blag"}]}
    shop.talk("zorp the blag", pipeline={"model": ScriptedModel(lambda _: found)})
    data = shop.passing().data
    assert (data["settings"], data["model"]) == ({"model": ""}, {"classifier": [{"data": found}]})
    assert data["turns"][0]["expect"]["reply"].startswith("We are open")


def test_an_idempotent_call_that_may_have_acted_is_mocked_as_in_doubt(studio):
    tools = """
        from fanfold import step
        @step(side_effects=True, idempotent=True)
        async def pay():
            raise ConnectionResetError("cut")
    """
    studio.write(calling("pay", "Paid.", tool=PAY), tools=tools)
    studio.talk("pay")
    recorded = studio.passing(exact=False)
    assert recorded.data["tools"]["pay"]["in_doubt"] is True


@pytest.mark.parametrize(("in_doubt", "calls"), [("true", 0), ("false", 1)])
def test_a_call_whose_mock_is_in_doubt_is_not_made_again(studio, in_doubt, calls):
    studio.write(calling("pay", "Paid.", tool=PAY), tools="def pay():\n    return {}")
    text = (
        f"tools: {{pay: {{error: cut, code: server_error, in_doubt: {in_doubt}}}}}\nturns:\n"
        "- {say: pay, expect: {calls: {pay: 1}}}\n"
        f"- {{say: pay, expect: {{calls: {{pay: {calls}}}}}}}\n"
    )
    status, output = studio.play(Recorded(0, text, ""))
    assert status == 0, output
