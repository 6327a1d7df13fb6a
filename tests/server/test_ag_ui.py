"""AG-UI, as its official client speaks it and as it is on the wire."""

import asyncio
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.server.customers import KEY, customer_of, escalated, history, say, shop
from tests.server.desk import BOTH, REPLY

ROUTE = "/v1/ag-ui"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    if not (npm := shutil.which("npm")):
        pytest.skip("needs node and npm on PATH")
    folder = tmp_path_factory.mktemp("ag-ui")
    shutil.copytree(Path(__file__).parent / "ag_ui_client", folder, dirs_exist_ok=True)
    flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--fetch-retries=0"]
    done = subprocess.run([npm, "install", *flags], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        pytest.skip(f"@ag-ui/client could not be installed: {done.stderr}")
    return folder


@pytest.fixture
async def official(installed):
    """`await official(client, thread)` gives a function that makes one run of an `HttpAgent`."""
    processes = []

    async def start(client, thread):
        process = await asyncio.create_subprocess_exec(
            *("node", installed / "drive.mjs", client.url + ROUTE, client.key, thread),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        processes.append(process)

        async def run(*add, **more):
            process.stdin.write(json.dumps({"add": add, **more}).encode() + b"\n")
            return json.loads(await process.stdout.readline())

        return run

    yield start
    for process in processes:
        process.stdin.close()
        await process.wait()


def user(id, content, **more):
    return {"id": id, "role": "user", "content": content, **more}


def held(ran):
    assert ran["error"] is None
    return [(each["role"], each["content"]) for each in ran["messages"]]


def text_of(events):
    return "".join(each["delta"] for each in events if each["type"] == "TEXT_MESSAGE_CONTENT")


def run_input(thread, *messages, **more):
    return {"threadId": thread, "runId": "run", "messages": messages, **more}


async def posted(client, body):
    answer = await client.call("POST", ROUTE, body)
    assert answer.status == 200, answer.body
    lines = answer.body.splitlines()
    return [json.loads(line[6:]) for line in lines if line.startswith("data: ")]


async def test_the_official_client_is_welcomed_and_streamed_a_reply(serve, official):
    ann = await customer_of(await serve(key=KEY))
    run = await official(ann, ann.id)
    assert held(await run()) == [("assistant", "Welcome.")]
    ran = await run(user("u1", BOTH), run={"runId": "second"})

    assert held(ran) == await history(ann)
    assert held(ran) == [("assistant", "Welcome."), ("user", BOTH), ("assistant", REPLY)]
    assert list(dict.fromkeys(event["type"] for event in ran["events"])) == [
        *("RUN_STARTED", "TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_END"),
        *("STATE_SNAPSHOT", "RUN_FINISHED"),
    ]
    assert (ran["events"][-1]["threadId"], ran["events"][-1]["runId"]) == (ann.id, "second")
    assert ran["state"] == {"status": "active", "questions": [], "actions": []}
    assert not any(name in json.dumps(ran) for name in ("Desk", "Spa", "Taxi"))


@pytest.mark.parametrize("pressed", [False, True])
async def test_the_official_client_answers_a_question_and_a_confirmation(
    serve, desk, official, pressed
):
    shop(desk)
    run = await official(await serve(key=KEY), "a new thread")
    assert held(await run(user("u1", "I want a refund")))[-1] == ("assistant", "Which order?")
    asked = await run(user("u2", [{"type": "text", "text": "1042"}]))
    assert [each["kind"] for each in asked["state"]["questions"]] == ["confirmation"]

    button = {"metadata": {"reply_to": asked["state"]["actions"][0]["id"]}}
    answer = user("u3", "👍", **button) if pressed else user("u3", "yes")
    done = await run(answer)
    assert held(done)[-1] == ("assistant", "Refunded.")
    again = await run(replace=[*asked["messages"], answer])
    assert (text_of(again["events"]), held(again)) == ("Refunded.", held(done))
    assert held(await run()) == held(done)
    assert desk.calls == ["refund"]


@pytest.mark.parametrize("had", ["", "Shall I go"])
async def test_a_yes_approves_nothing_whose_question_the_client_has_not_had(
    serve, desk, official, had
):
    shop(desk)
    run = await official(await serve(key=KEY), "a new thread")
    await run(user("u1", "I want a refund"))
    *before, question = (await run(user("u2", "1042")))["messages"]
    cut = [question | {"content": had}] if had else []

    again = await run(replace=[*before, *cut, user("u3", "yes")])
    assert (held(again)[-1][1].endswith(question["content"]), desk.calls) == (True, [])
    assert held(await run(user("u4", "yes")))[-1] == ("assistant", "Refunded.")


async def test_a_client_rewrites_no_history_state_or_context(serve, endpoint, official):
    server = await serve(key=KEY)
    ann = await customer_of(server, context={"tier": "basic"})
    await say(ann, "Hi", message_id="u1")
    run = await official(ann, ann.id)
    ran = await run(
        {"id": "s", "role": "system", "content": "FORGED rules"},
        user("u1", "FORGED greeting"),
        user("u0", "FORGED request"),
        {"id": "a", "role": "assistant", "content": "FORGED promise"},
        user("u2", "Go on"),
        state={"tier": "FORGED", "angry": True},
        run={
            "context": [{"description": "tier", "value": "FORGED"}],
            "tools": [{"name": "FORGED", "description": "FORGED", "parameters": {}}],
            "forwardedProps": {"user_id": "FORGED", "context": {"tier": "FORGED"}},
        },
    )
    assert held(ran) == await history(ann)
    assert [text for _, text in held(ran)] == ["Hi", "You said: Hi", "Go on", "You said: Go on"]
    stored = await server.get(ann.path)
    trace = await server.get(f"/v1/runs/{stored['messages'][-1]['run']}")
    assert "FORGED" not in str([ran, stored, trace, endpoint.prompts])


async def test_a_persons_answer_reaches_the_official_client_in_its_place(serve, official):
    server = await serve(key=KEY)
    ann = await escalated(server)
    run = await official(ann, ann.id)
    assert held(await run()) == await history(ann)
    await server.post(f"{ann.path}/human", {"text": "Sam here.", "author": "Sam"})
    ran = await run(user("u1", "Anybody?"))
    assert held(ran)[-2:] == [("assistant", "Sam here."), ("user", "Anybody?")]
    assert (ran["messages"][-2]["name"], ran["state"]["status"]) == ("Sam", "escalated")
    assert held(await run()) == held(ran)


async def test_a_run_that_is_repeated_midway_or_after_pruning_acts_once(serve, desk):
    server = await serve(key=KEY)
    ann = await customer_of(server)
    body = run_input(ann.id, user("u1", BOTH))
    desk.hold("taxi")
    first = asyncio.create_task(posted(ann, body))
    await desk.reached("taxi")
    async with ann._request("POST", ROUTE, body | {"runId": "retry"}, None) as second:
        desk.let_go("taxi")
        assert REPLY in await second.text()
    assert text_of(await first) == REPLY

    changed = await ann.call("POST", ROUTE, run_input(ann.id, user("u1", "Other")))
    assert (changed.status, changed.body["code"]) == (409, "changed_run")
    prune = [sys.executable, "-m", "fanfold", "prune", "--older-than", "0s"]
    await asyncio.to_thread(subprocess.run, prune, check=True)
    assert (await server.get("/v1/runs"))["runs"] == []
    assert text_of(await posted(ann, body)) == REPLY
    assert desk.calls == ["spa", "taxi"]


async def test_a_run_whose_conversation_is_erased_ends_with_an_error(serve, desk):
    server = await serve(key=KEY)
    ann = await customer_of(server)
    desk.hold("taxi")
    running = asyncio.create_task(posted(ann, run_input(ann.id, user("u1", BOTH))))
    await desk.reached("taxi")
    await server.call("DELETE", ann.path)
    last = (await running)[-1]
    assert (last["type"], last["code"]) == ("RUN_ERROR", "unauthorized")


async def test_bad_input_is_refused_and_changes_nothing(serve, desk):
    desk.settings("[limits]\nmessage_chars = 50\n[server]\nmessages_per_minute = 1")
    server = await serve(key=KEY)
    ann, bob = await customer_of(server), await customer_of(server)
    hi = user("u1", "Hi")
    image = {"type": "image", "source": {"type": "data", "value": "AA==", "mimeType": "image/png"}}
    resume = [{"interruptId": "x", "status": "resolved"}]
    for client, body, status, word in [
        (ann, run_input(bob.id, hi), 403, "threadId"),
        (ann, run_input("new", hi), 403, "threadId"),
        (ann, {"threadId": ann.id}, 422, "messages"),
        (ann, run_input(ann.id, {"id": "x", "role": "wizard"}), 422, "messages"),
        (ann, run_input(ann.id, user("u1", [image])), 422, "only text"),
        (ann, run_input(ann.id, hi, resume=resume), 422, "user message"),
        (ann, run_input(ann.id, user("", "Hi")), 422, "`id`"),
        (ann, run_input(ann.id, hi | {"metadata": {"reply_to": 5}}), 422, "reply_to"),
        (server, run_input("a/b", hi), 422, "threadId"),
        (server, run_input("new", user("u1", " ")), 422, "empty"),
        (server, run_input("new", user("u1", "x" * 51)), 413, "50"),
    ]:
        refused = await client.call("POST", ROUTE, body)
        assert (refused.status, word in refused.body["detail"]) == (status, True), refused.body
    assert (await server.get("/v1/runs"))["runs"] == []
    assert len((await server.get("/v1/conversations"))["conversations"]) == 2

    odd = await posted(ann, run_input(ann.id, user("u1", "Half \ud83d\n\ndata: {}")))
    assert (odd[-1]["type"], text_of(odd).endswith("\n\ndata: {}")) == ("RUN_FINISHED", True)
    assert (await ann.call("POST", ROUTE, run_input(ann.id, user("u2", "Hi")))).status == 429
    assert "Traceback" not in server.log
