"""What turns store is pinned: step paths and digests, events, and the state at the end.

After a change that is meant, write them again: python -m tests.simulation.test_snapshots
"""

import asyncio
import json
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

from fanfold.engine.codec import digest
from fanfold.engine.store import read_events
from tests.simulation.machine import virtual_runner
from tests.simulation.simulate import Simulation
from tests.simulation.world import telling_paths

SNAPSHOTS = Path(__file__).with_name("snapshots.json")
SEEDS = 200
TIMES = ("durationMs", "duration_ms", "totalDurationMs", "waitedMs")


def timeless(data):
    if isinstance(data, dict):
        return {key: timeless(value) for key, value in data.items() if key not in TIMES}
    return [timeless(item) for item in data] if isinstance(data, list) else data


async def play(simulation):
    """The seed's dialogue, a turn that is cancelled, and a few more answers."""
    _, chat = simulation.process(None)
    store, stored = simulation.store, []
    messages = [*simulation.world.messages, "start", "yes", "red", "1"]
    for number, text in enumerate(messages):
        with suppress(TimeoutError):
            async with asyncio.timeout(1.5 if number == len(messages) - 4 else None):
                await chat.send(text, message_id=str(number))
        run = await store.run(f"r_{digest(['c', str(number)])[:24]}")
        # Branches that are cancelled together end in no set order.
        events = sorted(await read_events(store, run.spec.id), key=lambda event: event.path)
        stored.append(
            {
                "records": sorted((r.path, r.digest) for r in await store.records(run.spec.id)),
                "events": [(event.type, event.path, timeless(event.data)) for event in events],
                "state": timeless(json.loads((await store.conversation("c")).state)),
            }
        )
    return stored


def snapshots():
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch("time.time", lambda: 1.9e9),
        mock.patch("fanfold.engine.writer.Writer.elapsed_ms", 0.0),
        telling_paths(),
    ):
        for seed in range(SEEDS):
            with virtual_runner(seed) as runner:
                yield runner.run(play(Simulation(seed, Path(folder))))


def test_turns_store_what_they_stored_before():
    taken = list(snapshots())
    text = json.dumps(taken)
    for kind in ('"strategy": "graph"', '"strategy": "sequential"', '"confirmation"', "cancelled"):
        assert kind in text
    assert [digest(each) for each in taken] == json.loads(SNAPSHOTS.read_text())


if __name__ == "__main__":
    taken = list(snapshots())
    if sys.argv[1:]:  # a file for the whole of them, to compare two commits
        Path(sys.argv[1]).write_text(json.dumps(taken, indent=1))
    else:
        SNAPSHOTS.write_text(json.dumps([digest(each) for each in taken], indent=0) + "\n")
