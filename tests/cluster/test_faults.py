"""Each fault ends with every accepted turn answered once, and no stored step taken again."""

import asyncio
import json
import signal
from collections import Counter

import aiohttp
import pytest

from tests.server.desk import BOTH, REPLY, TOOLS
from tests.server.serving import ASYNC, until
from tests.services import sql, stopped

pytestmark = pytest.mark.services

PAYING = """
from fanfold import ToolContext, step


@step(side_effects=True, idempotent={idempotent})
async def spa(ctx: ToolContext):
    await through(f"key-{{ctx.idempotency_key}}")
    return await through("spa")
"""


async def half_done(fleet):
    """Start a turn, and wait until the taxi's result is stored while the spa is held."""
    fleet.desk.hold("spa")
    sending = asyncio.create_task(fleet.project().conversation("c").send(BOTH))
    await fleet.desk.reached("spa")
    await fleet.stored("taxi")
    return sending


async def transcript(fleet, conversation="c"):
    return [json.loads(message.text) for message in await fleet.store.messages(conversation)]


async def test_another_worker_finishes_the_fan_out_of_one_that_is_killed(fleet, endpoint):
    await fleet.workers(2)
    sending = await half_done(fleet)
    (await fleet.owner()).kill()
    fleet.desk.let_go("spa")
    assert ((await sending).reply, await transcript(fleet)) == (REPLY, [BOTH, REPLY])
    assert (fleet.desk.calls, len(endpoint.prompts)) == (["spa", "spa", "taxi"], 2)


async def test_a_worker_that_thaws_after_a_takeover_writes_nothing(fleet, endpoint):
    await fleet.workers(2)
    sending = await half_done(fleet)
    frozen = await fleet.owner()
    frozen.process.send_signal(signal.SIGSTOP)
    await fleet.desk.reached("spa", 2)
    everything = (
        "SELECT owner, token, (SELECT count(*) FROM records), (SELECT count(*) FROM events"
        " WHERE type != 'step_start' AND key IS NULL) FROM runs"
    )
    successor = await fleet.owner()
    successor.process.send_signal(signal.SIGSTOP)  # so that only the first could write
    before = await sql(fleet.url, everything)
    frozen.process.send_signal(signal.SIGCONT)
    frozen.process.terminate()  # it takes no more runs, and ends once its own has
    await until(lambda: "Stopping" in frozen.log)
    fleet.desk.let_go("spa")
    await until(lambda: frozen.process.poll() is not None)
    assert await sql(fleet.url, everything) == before
    successor.process.send_signal(signal.SIGCONT)
    assert ((await sending).reply, await transcript(fleet)) == (REPLY, [BOTH, REPLY])
    assert (fleet.desk.calls.count("taxi"), len(endpoint.prompts)) == (1, 2)


@pytest.mark.parametrize("idempotent", [False, True])
async def test_a_tool_killed_after_acting_is_in_doubt_or_repeated_under_its_key(fleet, idempotent):
    fleet.desk.write("tools.py", TOOLS + PAYING.format(idempotent=idempotent))
    await fleet.workers(2)
    sending = await half_done(fleet)
    (await fleet.owner()).kill()
    fleet.desk.let_go("spa")
    turn = await sending
    keys = [call for call in fleet.desk.calls if call.startswith("key-")]
    doubts = [event for event in turn.events if event.data.get("status") == "in_doubt"]
    assert keys == keys[:1] * (2 if idempotent else 1)
    assert [keys[0][4:] in event.data["error"] for event in doubts] == (
        [] if idempotent else [True]
    )


async def test_a_worker_that_is_told_to_stop_finishes_its_turn_or_hands_it_on(fleet):
    fleet.configure("[server]\ndrain_timeout = 0.2", heartbeat=300)
    await fleet.workers(2)
    sending = await half_done(fleet)
    leaving = await fleet.owner()
    leaving.process.terminate()
    await fleet.desk.reached("spa", 2)
    fleet.desk.let_go("spa")
    assert (await sending).reply == REPLY
    await until(lambda: leaving.process.poll() is not None)
    assert (leaving.process.returncode, "Traceback" in leaving.log) == (0, False)


@pytest.mark.parametrize("service", ["postgres", "temporal", "serve"])
async def test_a_restart_under_load_loses_and_repeats_nothing(fleet, endpoint, service):
    fleet.configure("[runtime]\ntimeout = 150\ntool_timeout = 150")
    _, server = await asyncio.gather(fleet.workers(2), fleet.server())
    held = f"{await server.conversation(id='held')}/messages"
    paths = [f"{await server.conversation(id=f'c{n}')}/messages" for n in range(4)]
    fleet.desk.hold("spa")
    await server.post(held, {"text": BOTH, "message_id": "m"}, ASYNC)
    await fleet.stored("taxi")
    answered, enough = Counter(), asyncio.Event()

    async def send(path, text, message_id):
        """As a back end would: the same message again, for as long as the answer is 503."""
        while True:
            try:
                answer = await server.call("POST", path, {"text": text, "message_id": message_id})
            except aiohttp.ClientError:
                answer = None
            if answer is not None and answer.status != 503:
                return answer.body
            await asyncio.sleep(0.2)

    async def customer(path):
        while not enough.is_set():
            text = f"{path} {answered[path]}"
            assert (await send(path, text, text))["reply"] == f"You said: {text}"
            answered[path] += 1

    async def everybody_gets_further():
        before = answered.copy()
        await until(lambda: all(answered[path] > before[path] + 1 for path in paths), 120)

    async with asyncio.TaskGroup() as load:
        for path in paths:
            load.create_task(customer(path))
        await everybody_gets_further()
        if service == "serve":
            server.kill()
            server = await fleet.server()
        else:
            async with stopped(service):
                await asyncio.sleep(4)  # longer than the heartbeat timeout
        await everybody_gets_further()
        enough.set()
    fleet.desk.let_go("spa")
    assert ((await send(held, BOTH, "m"))["reply"], fleet.desk.calls) == (REPLY, ["spa", "taxi"])
    for number, path in enumerate(paths):
        texts = [f"{path} {turn}" for turn in range(answered[path])]
        said = [each for text in texts for each in (text, f"You said: {text}")]
        assert await transcript(fleet, f"c{number}") == said
    assert len(endpoint.prompts) == answered.total() + 2


async def test_a_run_is_finished_even_if_temporal_forgets_it(fleet):
    await fleet.workers(2)
    sending = await half_done(fleet)
    await (await fleet.workflow("c")).terminate()
    (await fleet.owner()).kill()
    fleet.desk.let_go("spa")
    assert ((await sending).reply, fleet.desk.calls) == (REPLY, ["spa", "spa", "taxi"])
