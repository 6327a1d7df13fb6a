"""Real processes on real SQLite, killed at random: python -m tests.simulation.kills KILLS

Each child serves conversations until `kill -9`. Tools note what they do in a file outside the
store. At the end every message must have one reply, and no side effect may have happened twice.
"""

import asyncio
import multiprocessing
import os
import random
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from contextlib import aclosing, closing
from pathlib import Path

from fanfold import Project, ToolContext, step
from fanfold.engine.doubts import list_doubts, settle
from fanfold.stores.urls import open_store
from fanfold.testing import ScriptedModel, delayed
from tests.routing.hotel import WORDS, calls, delegates, multi, specialist

GUESTS = 4
_children = multiprocessing.get_context("forkserver")


def write_project(folder):
    desk = f'SUPERVISOR: Desk\nGOAL: "Route"\n{multi(strategy="parallel")}{delegates()}'
    (folder / "all.agent.abl").write_text(desk + "".join(map(specialist, WORDS)))


def load(folder):
    def tool(name):
        async def act(ctx: ToolContext) -> dict:
            await asyncio.sleep(random.uniform(0, 0.01))
            note(folder, f"{name} {ctx.run_id} {ctx.idempotency_key}")
            await asyncio.sleep(random.uniform(0, 0.01))
            return {"text": "Done."}

        return step(side_effects=name != "laundry", idempotent=name == "taxi")(act)

    def answer(prompt):
        routed = prompt.messages[-1].role == "tool"
        return delayed(random.uniform(0, 0.01), "All done." if routed else calls(*WORDS))

    tools = {name.lower(): tool(name.lower()) for name in WORDS}
    store = f"sqlite:///{folder / 'store.db'}"
    return Project.load(folder, model=ScriptedModel(answer), tools=tools, store=store)


def note(folder, line):
    with (folder / "acts").open("ab", buffering=0) as file:
        file.write(f"{line}\n".encode())


def noted(folder):
    return [line.split() for line in (folder / "acts").read_text().splitlines()]


async def talk(folder, ready=None, more=10**6):
    """Each guest sends again the first message whose reply it never saw, and `more` after it."""
    seen = Counter(line[1] for line in noted(folder) if line[0] == "reply")

    async def guest(name):
        for number in range(seen[name], seen[name] + 1 + more):
            turn = await project.conversation(name).send(f"m{number}", message_id=str(number))
            note(folder, f"reply {name} {turn.run} {turn.status}")
            await settle_doubts(folder, store, name)

    store = open_store(f"sqlite:///{folder / 'store.db'}")
    async with load(folder) as project, aclosing(store):
        if ready is not None:
            ready.send(True)
        await asyncio.gather(*(guest(f"g{number}") for number in range(GUESTS)))


async def settle_doubts(folder, store, conversation):
    """As an operator would. A call that stayed in doubt would be refused in every later turn."""
    for doubt in await list_doubts(store):
        if doubt["conversation"] == conversation:
            done = any(line[-1] == doubt["key"] for line in noted(folder))
            await settle(store, doubt["key"], done=done, result={"text": "Done."} if done else None)


def serve(folder, ready):
    asyncio.run(talk(folder, ready))


async def check(folder):
    """Finish what is left, hold the store against the notes, and count what was met."""
    await talk(folder, more=0)
    lines, store = noted(folder), open_store(f"sqlite:///{folder / 'store.db'}")
    replies = [line[1:] for line in lines if line[0] == "reply"]
    acts = Counter(tuple(line) for line in lines if line[0] != "reply")
    assert all(count == 1 for (tool, *_), count in acts.items() if tool == "spa"), "repeated"
    assert len({act[:2] for act in acts}) == len(acts), "a tool acted under a second key"
    assert {run.spec.id for run in await store.runs()} == {run for _, run, _ in replies}
    for name, count in Counter(name for name, *_ in replies).items():
        said = [(message.role, message.text) for message in await store.messages(name)]
        assert said[::2] == [("user", f'"m{number}"') for number in range(count)]
        assert [role for role, _ in said[1::2]] == ["assistant"] * count
    met = Counter(status for *_, status in replies)
    for _, run, status in replies:
        events = await store.events(run)
        ends = Counter(event.path for event in events if event.type == "step_end")
        assert max(ends.values(), default=1) == 1, "a journaled step ran twice"
        assert status == "failed" or sum(e.type == "fan_out_complete" for e in events) == 1
        met["in doubt"] += any('"status":"in_doubt"' in event.data for event in events)
    await store.aclose()
    with closing(sqlite3.connect(folder / "store.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    return met


def _replies(folder):
    return sum(line[0] == "reply" for line in noted(folder))


def kill_often(folder, kills):
    write_project(folder)
    (folder / "acts").touch()
    _children.set_forkserver_preload(["fanfold.project.project", "tests.routing.hotel"])
    dice = random.Random(kills)
    for number in range(kills):
        heard, ready = _children.Pipe(duplex=False)
        child = _children.Process(target=serve, args=(folder, ready))
        child.start()
        ready.close()
        heard.recv()
        # On a slow machine, every turn would else be killed until it is given up.
        replied = _replies(folder)
        while number % 3 == 0 and _replies(folder) == replied and child.is_alive():
            time.sleep(0.01)
        time.sleep(dice.uniform(0, 0.4))
        assert child.is_alive()
        os.kill(child.pid, 9)
        child.join()
    return asyncio.run(check(folder))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(dict(kill_often(Path(scratch), int(sys.argv[1]))))
