import asyncio
import json
import sqlite3
from contextlib import aclosing, closing

import pytest

from fanfold import FanfoldError, arun, step
from fanfold.testing import ScriptedModel, http_error
from tests.routing.hotel import (
    BOTH,
    Concierge,
    calls,
    delegates,
    events,
    fates,
    handoff_calls,
    handoffs,
    multi,
    specialist,
)

PARALLEL = multi(strategy="parallel")


async def hang():
    await asyncio.Event().wait()


async def until_a_branch_ends(stream):
    async for each in stream:
        if each.type == "run_start":
            run = each.data["run"]
        if each.type == "fan_out_task_complete":
            return run
    raise AssertionError("no branch ended")


async def interrupt(hotel, model):
    """Stop a process in the middle of a fan-out, with the spa done and the taxi not."""
    project = hotel.load(model, {"taxi": hang})
    stream = project.conversation("guest").stream(BOTH)
    run = await until_a_branch_ends(stream)
    await project.aclose()
    await stream.aclose()
    return run


async def test_a_turn_has_the_documented_shape(hotel):
    turn = await hotel(PARALLEL, delegates(), model=Concierge(calls("Spa", "Taxi"))).send(BOTH)
    data = json.loads(json.dumps(turn.to_dict()))

    assert " ".join(data) == (
        "conversation run status reply requests questions actions usage duration_ms events"
    )
    assert data["requests"][1] == {
        "id": "q2",
        "text": "get me a cab",
        "intent": None,
        "confidence": None,
        "target": "Taxi",
        "status": "answered",
        "reason": None,
        "values": {},
    }
    assert [each["id"] for each in data["events"]] == list(range(1, len(data["events"]) + 1))
    assert data["events"][-1]["data"]["turn"]["reply"] == turn.reply


@pytest.mark.parametrize(
    ("sections", "made"),
    [
        (PARALLEL + delegates(), calls("Spa", "Taxi")),
        (multi(strategy="sequential") + handoffs(), handoff_calls("Spa", "Taxi")),
        (handoffs(), handoff_calls("Spa", "Taxi")),
    ],
)
async def test_streamed_text_adds_up_to_the_reply(hotel, sections, made):
    agents = {"Spa": 'AGENT: Spa\nGOAL: "Talk"\n'}

    def answer(prompt):
        first = prompt.messages[-1].role == "user" and "Talk" not in prompt.system
        return made if first else "All of that is booked for you. "

    chat = hotel(sections, agents=agents, model=ScriptedModel(answer))
    heard = [each async for each in chat.stream(BOTH)]
    text = "".join(each.data["text"] for each in heard if each.type == "text")
    assert text.split() == heard[-1].data["turn"]["reply"].split()


async def test_a_repeated_message_id_runs_once(hotel):
    chat = hotel(handoffs(), model=Concierge(handoff_calls("Spa")))
    turns = await asyncio.gather(*(chat.send("Book a massage", message_id="m1") for _ in range(3)))
    heard = [each async for each in chat.stream("Book a massage", message_id="m1")]

    assert hotel.called == ["Spa"]
    assert turns[0] == turns[1] == turns[2]
    assert heard == turns[0].events


async def test_a_cancelled_turn_keeps_finished_branches_and_the_next_one_works(hotel):
    model = Concierge(calls("Spa", "Taxi"), "You are welcome.")
    hotel.write(PARALLEL, delegates())
    project = hotel.load(model, {"taxi": hang})
    chat, before = project.conversation(), asyncio.all_tasks()
    async with aclosing(chat.stream(BOTH)) as stream:
        run = await until_a_branch_ends(stream)

    assert asyncio.all_tasks() == before
    turn = await project.resume(run)
    assert (turn.status, turn.reply) == ("cancelled", "Spa is done.")
    assert fates(turn) == [("Spa", "answered"), ("Taxi", "cancelled")]
    assert (await chat.send("Thanks")).reply == "You are welcome."


async def test_a_resumed_turn_runs_only_what_was_left(hotel):
    model = Concierge(calls("Spa", "Taxi"))
    hotel.write(PARALLEL, delegates())
    run = await interrupt(hotel, model)
    turn = await hotel.load(model).resume(run)

    assert (hotel.called, model.kinds) == (["Spa", "Taxi"], ["route", "merge"])
    assert fates(turn) == [("Spa", "answered"), ("Taxi", "answered")]
    assert turn.usage.model_calls == 2
    assert len(events(turn, "fan_out_start")) == 1
    assert len(events(turn, "fan_out_task_complete")) == 2


async def test_a_new_message_finishes_the_interrupted_turn_first(hotel):
    hotel.write(PARALLEL, delegates())
    await interrupt(hotel, Concierge(calls("Spa", "Taxi")))
    model = Concierge(merge="Noted.")
    await hotel.chat(model).send("Thanks")
    assert [message.text for message in model.prompts[-1].messages] == [BOTH, "Noted.", "Thanks"]
    assert hotel.called == ["Spa", "Taxi"]


async def test_a_turn_that_never_finishes_is_given_up(hotel):
    hotel.write(PARALLEL, delegates())
    run = await interrupt(hotel, Concierge(calls("Spa", "Taxi")))
    for _ in range(3):
        reached = asyncio.Event()

        async def stall(reached=reached):
            reached.set()
            await hang()

        project = hotel.load(Concierge(), {"taxi": stall})
        resuming = asyncio.create_task(project.resume(run))
        await reached.wait()
        await project.aclose()
        with pytest.raises(FanfoldError, match="interrupted"):
            await resuming

    assert (await hotel.load(Concierge()).resume(run)).status == "failed"
    assert (await hotel.chat(Concierge("Hello.")).send("Hi")).reply == "Hello."


async def test_a_tool_with_side_effects_that_was_cut_off_is_reported_not_repeated(hotel):
    hotel.write(PARALLEL, delegates())
    charged = asyncio.Queue()

    @step(side_effects=True)
    async def taxi():
        charged.put_nowait(1)
        await hang()

    project = hotel.load(Concierge(calls("Spa", "Taxi")), {"taxi": taxi})
    stream = project.conversation().stream(BOTH)
    run = await until_a_branch_ends(stream)
    await charged.get()
    await project.aclose()
    await stream.aclose()

    turn = await hotel.load(Concierge(), {"taxi": taxi}, runtime={"merge": "join"}).resume(run)
    assert charged.empty()
    assert 'couldn\'t confirm whether "get me a cab" went through' in turn.reply


async def test_a_model_that_cannot_be_reached_fails_the_turn_and_not_the_conversation(hotel):
    chat = hotel(handoffs(), model=ScriptedModel([http_error(401), "Hello."]))
    turn = await chat.send("Hi")
    assert (turn.status, "401" in turn.requests[0].reason) == ("failed", True)
    assert (await chat.send("Hi")).status == "active"


@pytest.mark.parametrize("text", ["nul \x00", "lone \ud800", "{{session}} é 🙂", "x" * 32_000])
async def test_any_text_is_stored_and_stays_text(hotel, text):
    agents = {"Spa": specialist("Spa", asks="wish", says="{{wish}}")}
    hotel.write(handoffs(), agents=agents)
    await hotel.chat(Concierge(handoff_calls("Spa"))).send(text)
    turn = await hotel.chat(Concierge()).send(text)
    assert (turn.reply, fates(turn)) == (text, [("Spa", "answered")])


@pytest.mark.parametrize(("text", "error"), [("x" * 32_001, "message_chars"), ("  ", "empty")])
async def test_a_message_past_the_limits_is_refused(hotel, text, error):
    with pytest.raises(FanfoldError, match=error):
        await hotel(handoffs(), model=Concierge()).send(text)


async def test_a_conversation_belongs_to_one_user(hotel):
    hotel.write(handoffs())
    project = hotel.load(Concierge())
    await project.conversation("c", user_id="1").send("Hi")
    with pytest.raises(FanfoldError, match="not opened for user 2"):
        await project.conversation("c", user_id="2").send("Hi")


async def test_a_conversation_outlives_the_removal_of_the_agent_that_had_it(hotel):
    agents = {"Gym": specialist("Gym", asks="hour")}
    await hotel(handoffs("Gym"), agents=agents, model=Concierge(handoff_calls("Gym"))).send("Gym")
    (hotel.folder / "agents" / "Gym.agent.abl").unlink()
    turn = await hotel(handoffs(), model=Concierge("Hello.")).send("six")
    assert (turn.reply, len(events(turn, "conversation_restarted"))) == ("Hello.", 1)


def stored_bytes(path):
    with closing(sqlite3.connect(path)) as db:
        tables = [
            name for (name,) in db.execute("select name from sqlite_master where type='table'")
        ]
        rows = {table: db.execute(f"select * from {table}").fetchall() for table in tables}
    del rows["upkeep"]  # counters of the store's own
    return sum(len(str(cell)) for table in rows.values() for row in table for cell in row)


async def test_a_long_conversation_writes_as_much_each_turn_and_can_be_erased(hotel, tmp_path):
    model = ScriptedModel(lambda prompt: handoff_calls("Spa"))
    hotel.write(handoffs())
    project = hotel.load(model)
    chat, sizes = project.conversation(user_id="7"), []
    for _ in range(4):
        for _ in range(25):
            await chat.send("Book a massage")
        sizes.append(stored_bytes(tmp_path / ".fanfold" / "store.db"))

    assert sizes[3] - sizes[2] == pytest.approx(sizes[1] - sizes[0], rel=0.02)
    assert len(model.prompts[-1].messages) == 21
    assert await project.forget(user_id="7") == 100
    assert stored_bytes(tmp_path / ".fanfold" / "store.db") == 16  # the mark that it was erased


async def test_an_agent_is_a_pipeline_step(hotel):
    @step
    def pick(guest: str) -> str:
        return {"Ada": "six"}[guest]

    hotel.write(handoffs(), agents={"Spa": specialist("Spa", asks="hour", says="At {{hour}}.")})
    project = hotel.load(Concierge())
    assert (await arun(pick >> project.agent("Spa"), guest="Ada")).output == "At six."
    with pytest.raises(FanfoldError, match="did you mean 'Spa'"):
        project.agent("Spaa")
