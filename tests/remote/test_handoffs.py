"""A lone remote handoff, with no server of our own, against the SDK's."""

from contextlib import aclosing

import pytest

from fanfold import Project
from fanfold.engine.doubts import list_doubts, settle
from fanfold.engine.errors import StepError
from fanfold.stores.urls import open_store
from fanfold.testing import ScriptedModel
from fanfold.tools.a2a_wire import read_task
from fanfold.tools.addresses import check_address
from tests.remote.peers import desk_agents, free_port, routing, sdk_server, write
from tests.routing.hotel import event, fates
from tests.server.serving import until


@pytest.fixture
def load(tmp_path):
    def load(url, *keys, more="", **settings):
        agents = desk_agents(url, *keys).replace("HANDOFF:", f"{more}HANDOFF:")
        return Project.load(
            write(tmp_path / "desk", agents), model=ScriptedModel(routing), **settings
        )

    return load


async def test_a_question_is_answered_in_a_later_turn_and_values_come_back(load, firm):
    firm.asks = True
    firm.go.set()
    keys = ["ON_RETURN:", "  handler: told", "  MAP:", "    fare: fare"]
    handler = 'RETURN_HANDLERS:\n  told:\n    RESPOND: "It costs {{fare}}."\n'
    async with sdk_server(firm) as url:
        async with load(f"{url}/rpc", *keys, more=handler) as project:
            first = await project.conversation("c").send("A cab, please")
        async with load(f"{url}/rpc", *keys, more=handler) as project:
            second = await project.conversation("c").send("The airport")

    assert (first.reply, fates(first)) == ("Where to?", [("Cabs", "waiting")])
    assert second.reply == "A cab is coming.\n\nIt costs 12."
    assert (firm.messages[1]["taskId"], firm.cancelled) == (firm.messages[0]["taskId"], [])


async def test_a_value_that_is_hidden_from_models_goes_only_if_it_is_passed_by_name(load, firm):
    firm.go.set()
    paths = ("room", "location", "user.risk", "stay.rate")
    memory = "MEMORY:\n  session:\n" + "".join(
        f"    - {path}\n      MODEL_VISIBLE: false\n" for path in paths
    )
    given = {"room": "204", "location": "R-1190", "user": {"risk": "high", "name": "Ada"}}
    given["stay"] = {"rate": "staff", "nights": 2}
    async with sdk_server(firm) as url, load(url, "PASS: [room, stay]", more=memory) as project:
        chat = project.conversation(variables=given)
        await chat.send("I am at R-1190")
        await chat.send("A cab, please")

    sent = firm.messages[0]["metadata"]
    assert sent.pop("history")[0]["text"] == "I am at [redacted]"
    assert sent == {
        "room": "204",
        "user": {"name": "Ada"},
        "stay": {"nights": 2},
        "handoff_from": "Desk",
    }


async def test_only_the_chosen_context_is_sent(load, firm):
    firm.go.set()
    fields = "GATHER:\n" + "".join(
        f"  {name}:\n    required: false\n    sensitive: true\n" for name in ("card", "pin")
    )
    given = {"room": "204", "location": "Oslo", "loyalty": "x", "_own": "x"}
    given |= {"card": "4111", "pin": "9876"}
    keys = ["PASS: [room, card]", 'SUMMARY: "A guest"']
    async with sdk_server(firm) as url, load(url, *keys, more=fields) as project:
        chat = project.conversation(variables=given)
        await chat.send("My pin is 9876")
        turn = await chat.send("A cab, please")

    assert firm.messages[0]["metadata"] == {
        "room": "204",
        "card": "4111",
        "location": "Oslo",
        "handoff_from": "Desk",
        "summary": "A guest",
        "history": [
            {"role": "user", "text": "My pin is [redacted]"},
            {"role": "assistant", "text": "Hello."},
        ],
    }
    assert event(turn, "a2a_invocation_envelope")["contextKeys"] == sorted(
        firm.messages[0]["metadata"]
    )


@pytest.mark.parametrize(
    ("trouble", "fate", "reason"),
    [
        ("fails", "failed", "ended as failed: No petrol"),
        ("hangs", "timed_out", "within 1s"),
        ("is gone", "failed", "the remote agent"),
        ("leads away", "failed", "remote_target_unsafe"),
        ("is async", "failed", "Async infrastructure unavailable"),
    ],
)
async def test_trouble_fails_the_request_with_its_cause(load, firm, trouble, fate, reason):
    if trouble == "fails":
        firm.fails = True
        firm.go.set()
    card_url = "http://elsewhere.invalid/rpc" if trouble == "leads away" else None
    async with sdk_server(firm, card_url=card_url) as url:
        url = f"http://127.0.0.1:{free_port()}" if trouble == "is gone" else url
        async with load(url, "TIMEOUT: 1", *["ASYNC: true"] * (trouble == "is async")) as project:
            turn = await project.conversation().send("A cab, please")
    assert (fates(turn), "petrol" in turn.reply) == ([("Cabs", fate)], False)
    assert reason in turn.requests[0].reason


async def test_a_request_that_outlasted_the_wait_is_in_doubt_until_its_end_is_seen(load, firm):
    firm.on_cancel, store = "refuses", open_store("memory://")
    async with sdk_server(firm) as url, load(url, "TIMEOUT: 1", store=store) as project:
        chat = project.conversation()
        for words, fate in [
            ("A cab, please", "timed_out"),
            ("Get me a cab", "failed"),
            ("a cab", "timed_out"),
        ]:
            turn = await chat.send(words)
            assert fates(turn) == [("Cabs", fate)]
            assert "went through" in turn.reply
            assert len(await list_doubts(store)) == 1
        firm.go.set()
        assert (await chat.send("A cab, please")).reply.startswith("A cab is coming.")
        assert (len(firm.messages), await list_doubts(store)) == (1, [])
        assert (await chat.send("A cab, please")).reply == "A cab is coming."
        assert len(firm.messages) == 2


@pytest.mark.parametrize(
    ("on_cancel", "answer"),
    [("stops", "canceled"), ("breaks", "the remote agent"), ("hangs", "did not answer within")],
)
async def test_a_task_that_times_out_is_cancelled_and_stays_in_doubt(load, firm, on_cancel, answer):
    firm.on_cancel, store = on_cancel, open_store("memory://")
    async with sdk_server(firm) as url, load(url, "TIMEOUT: 1", store=store) as project:
        chat = project.conversation()
        asked = event(await chat.send("A cab, please"), "a2a_cancel_requested")
        assert firm.cancelled == [asked["task"]] == [firm.messages[0]["taskId"]]
        assert answer in asked.get("state", asked.get("error"))
        for _ in range(0 if on_cancel == "hangs" else 2):  # the first sees how the task ended
            assert "went through" in (await chat.send("A cab, please")).reply
        [doubt] = await list_doubts(store)
        assert len(firm.messages) == 1

        await settle(store, doubt["key"], done=False)
        firm.go.set()
        assert (await chat.send("A cab, please")).reply.startswith("A cab is coming.")


async def test_a_wait_that_is_cancelled_cancels_its_task_and_leaves_it_in_doubt(load, firm):
    store = open_store("memory://")
    async with sdk_server(firm) as url, load(url, store=store) as project:
        chat = project.conversation()
        async with aclosing(chat.stream("A cab, please")) as events:
            async for each in events:
                if each.type == "step_start" and "/answer#" in each.path:
                    break
        assert len(firm.cancelled) == 1
        await chat.send("Get me a cab then")
        assert (len(firm.messages), len(await list_doubts(store))) == (1, 1)


async def test_a_request_that_the_agent_failed_is_sent_again(load, firm):
    firm.fails = True
    firm.go.set()
    async with sdk_server(firm) as url, load(url) as project:
        chat = project.conversation()
        await chat.send("A cab, please")
        firm.fails = False
        assert (await chat.send("A cab, please")).reply == "A cab is coming."


@pytest.mark.parametrize(
    ("done", "reply", "sent"), [(True, "Cab 7 is coming.", 1), (False, "A cab is coming.", 2)]
)
async def test_a_message_whose_answer_is_lost_waits_to_be_settled(load, firm, done, reply, sent):
    firm.go.set()
    firm.answers_are_lost, store = True, open_store("memory://")
    async with sdk_server(firm) as url, load(url, store=store) as project:
        chat = project.conversation()
        await chat.send("A cab, please")
        await until(lambda: firm.messages)
        firm.answers_are_lost = False
        for words in ("A cab, please", "a cab", "Get me a cab then"):
            assert "not known whether it went through" in (await chat.send(words)).reply
        [doubt] = await list_doubts(store)
        assert (doubt["tool"], doubt["arguments"]) == ("Cabs", {"message": "A cab, please"})
        await settle(store, doubt["key"], done=done, result=reply if done else None)
        assert (await chat.send("A cab.")).reply.startswith(reply)
    assert len(firm.messages) == sent


async def test_an_answer_past_the_limit_is_not_taken_and_not_asked_for_again(load, firm):
    firm.go.set()
    firm.says = "Soon! " * 1000
    store, limits = open_store("memory://"), {"model_reply_bytes": 3000}
    async with sdk_server(firm) as url, load(url, store=store, limits=limits) as project:
        turn = await project.conversation().send("A cab, please")
        assert "Soon!" not in turn.reply
        assert "model_reply_bytes" in turn.requests[0].reason
        assert len(await list_doubts(store)) == 1


@pytest.mark.parametrize(
    "url",
    [
        "file:///etc/hosts",
        "https://user:word@cabs.example.com",
        "http://169.254.1.1",
        "http://0xa9.0xfe.1.1",
        "http://[::ffff:169.254.1.1]",
        "http://[fe80::1]",
        "http://0.0.0.0",
        "http://cabs.example.com:port",
        "cabs",
    ],
)
def test_an_unsafe_address_is_refused_without_connecting(url):
    with pytest.raises(StepError, match="remote_target_unsafe"):
        check_address(url)


def test_a_notification_of_the_older_version_is_read():
    parts = [{"kind": "text", "text": "Where to?"}]
    status = {"state": "input-required", "message": {"parts": parts}}
    task = read_task({"kind": "task", "id": "t", "contextId": "c", "status": status})
    assert (task.state, task.text, task.settled) == ("input_required", "Where to?", True)
