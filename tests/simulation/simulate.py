"""Tries to lose work.

Each seed is a project and a dialogue. Its last turn is played once undisturbed, and then resumed
from a crash at each of its writes (or at `crashes` of them, drawn at random), after a store error,
and after a cancellation. Through all its turns, each request must keep its own order number and
come to one fate.
"""

import asyncio
import json
import tempfile
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest import mock

from fanfold import Project
from fanfold.conversation.state.thread import State
from fanfold.engine.errors import StoreError
from fanfold.engine.store import read_events
from fanfold.project.folder import load_folder
from fanfold.stores.sql.store import SqlStore
from fanfold.testing import ScriptedModel
from tests.simulation.machine import Disk, virtual_runner
from tests.simulation.requests import Requests
from tests.simulation.world import Log, World, telling_paths

FATES = "answered failed timed_out refused queued waiting dropped escalated cancelled"
OF_A_STEP = ("step_start", "step_retry", "step_end")


class Simulation:
    def __init__(self, seed, folder):
        self.world = world = World(seed)
        (folder / "all.agent.abl").write_text(world.source)
        settings = world.settings | {
            "name": "desk",
            "model": ScriptedModel(""),
            "store": "memory://",
        }
        self.folder = load_folder(folder, settings, tools=world.tools)
        self.dice = world.dice("trouble")
        self.seen = Counter()
        self.requests = Requests(world, self.seen)

    def process(self, image, **faults):
        """A new process on the database `image`: its disk, and its handle on the conversation."""
        self.world.log = Log()
        disk = Disk(self.dice, image, **faults)
        model, settings = ScriptedModel(self.world.answer), self.folder.settings
        pipeline = replace(settings.pipeline, model=model)
        self.store = SqlStore(disk)
        settings = replace(settings, model=model, pipeline=pipeline, store=self.store)
        return disk, Project(replace(self.folder, settings=settings)).conversation("c")

    async def send(self, chat, number):
        before = asyncio.all_tasks()
        try:
            turn = await chat.send(self.world.messages[number], message_id=str(number))
        finally:
            assert asyncio.all_tasks() <= before, "a task outlived its run"
        self.check_turn(turn)
        return turn

    async def follow(self, turn, number):
        """Hold an undisturbed turn against those before it, and against what it has stored."""
        stored = (await self.store.conversation("c")).state
        state = stored and State.model_validate_json(stored)
        self.requests.follow(self.world.messages[number], turn, state, self.world.log.acts)

    async def run(self, crashes):
        image, last = None, len(self.world.messages) - 1
        for number in range(last):
            disk, chat = self.process(image)
            await self.follow(await self.send(chat, number), number)
            image = disk.db.serialize()
        disk, chat = self.process(image, witness=lambda: list(self.world.log.acts))
        loop = asyncio.get_running_loop()
        began = loop.time()
        self.whole, self.acts = await self.send(chat, last), self.world.log.acts
        took = loop.time() - began
        self.doubts = await self.in_doubt()
        await self.follow(self.whole, last)
        self.seen.update(request.status for request in self.whole.requests)
        chosen = self.dice.sample(disk.images, min(crashes or len(disk.images), len(disk.images)))
        for left, acted in chosen:
            await self.after_a_crash(left, acted, last)
        await self.after_a_store_error(image, self.dice.randrange(disk.writes), last)
        await self.after_a_cancellation(image, self.dice.uniform(0, min(took, 5)), last)

    async def after_a_crash(self, image, acted, number):
        _, chat = self.process(image)
        store = self.store
        done = {r.path for r in await store.records(self.whole.run) if r.status != "started"}
        heard = len(await store.events(self.whole.run))
        turn = await self.send(chat, number)
        again = {event.path for event in turn.events[heard:] if event.type == "step_start"}
        assert not again & done, f"journaled steps ran twice: {again & done}"
        await self.check_resumed(turn, acted + self.world.log.acts)
        self.seen["crashes"] += 1

    async def after_a_store_error(self, image, write, number):
        disk, chat = self.process(image, fails_at=write, lands=self.dice.random() < 0.5)
        with suppress(StoreError):
            await self.send(chat, number)
            assert disk.writes <= write, "a store error went unnoticed"
        disk.fails_at = None
        self.world.log.attempts.clear()
        chat._turns.services.breaker.succeeded()
        await self.check_resumed(await self.send(chat, number), self.world.log.acts)

    async def after_a_cancellation(self, image, seconds, number):
        _, chat = self.process(image)
        store = self.store
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.send(chat, number)
        acts, calls = len(self.world.log.acts), self.world.log.attempts.total()
        await asyncio.sleep(2000)
        assert (acts, calls) == (len(self.world.log.acts), self.world.log.attempts.total())
        if (run := await store.run(self.whole.run)) is not None:
            assert run.status in ("cancelled", "completed", "failed"), run.status
            assert (await read_events(store, run.spec.id))[-1].type == "run_end"
            await self.send(chat, number)
            self.seen["cancellations"] += run.status == "cancelled"
        self.check_turn(await chat.send("again"))

    def check_turn(self, turn):
        assert all(request.status in FATES.split() for request in turn.requests), turn.requests
        assert [event.id for event in turn.events] == list(range(1, len(turn.events) + 1))
        assert self.world.log.most_calls <= self.world.slots, "the model call limit was passed"
        assert turn.reply or turn.status == "cancelled", "the customer was told nothing"
        ledger = Counter(request.text for request in turn.requests)
        called = Counter(
            call["arguments"]["request"]
            for event in turn.events
            if event.type == "step_end"
            for call in event.data.get("reply", {}).get("tool_calls", ())
            if "request" in call["arguments"]
        )
        lost = called - ledger if turn.status != "cancelled" else None
        assert not lost, f"requests are missing from the ledger: {lost}"

    async def in_doubt(self):
        return {doubt.call.key for doubt in await self.store.doubts()}

    async def check_resumed(self, turn, acts):
        once = Counter(act.key for act in acts if act.effect == "once")
        assert max(once.values(), default=0) <= 1, "a side effect was repeated"
        ends = [(event.data.get("status"), event.data.get("errorType")) for event in turn.events]
        if ("in_doubt", "StepError") in ends or await self.in_doubt() != self.doubts:
            self.seen["in doubt"] += 1  # so it may rightly end in another way
            return
        if any("ran out of the time left" in (each.reason or "") for each in self.whole.requests):
            # A branch's time starts afresh in a resumed turn, which may therefore get further.
            assert set(acts) >= set(self.acts), "a tool acted under a new key, or never acted"
            return
        assert set(acts) == set(self.acts), "a tool acted under a new key, or never acted"
        assert self.summary(turn) == self.summary(self.whole), "it ended differently"

    def summary(self, turn):
        decisions = Counter(event.type for event in turn.events if event.type not in OF_A_STEP)
        lines = turn.reply.split("\n\n")
        if self.world.settings["runtime"]["progressive"]:
            lines.sort()
        return json.dumps([turn.status, lines, repr((turn.requests, turn.questions))]), decisions


def simulate(seeds, crashes=None):
    """Play the seeds, and count what they met. An AssertionError names the seed at fault."""
    seen = Counter()
    # Runs start at one time of day, so that an undisturbed turn and its twin draw the same ids.
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch("time.time", lambda: 1.9e9),
        telling_paths(),
    ):
        for seed in seeds:
            with virtual_runner(seed) as runner:
                simulation = Simulation(seed, Path(folder))
                try:
                    runner.run(simulation.run(crashes))
                except Exception as error:
                    error.add_note(f"seed {seed}")
                    raise
            seen += simulation.seen
    return seen
