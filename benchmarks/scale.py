"""Time and memory at a usual size and at ten times that: python benchmarks/scale.py

Each case runs in a fresh process, on SQLite, with a scripted model that answers at once.
"""

import asyncio
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from fanfold import Project
from fanfold.stores.urls import DEFAULT_URL, open_store
from fanfold.testing import ScriptedModel, tool_call

WORDS = "parcel invoice refund password tent flight hotel card loan printer".split()  # noqa: SIM905
DEEDS = "cancel track change renew report compare order return insure print".split()  # noqa: SIM905


def project(agents, branches=None):
    names = [f"A{number}" for number in range(agents)]
    text = 'SUPERVISOR: Desk\nGOAL: "Route"\nMULTI_INTENT:\n  strategy: parallel\nDELEGATE:\n'
    text += "".join(f"  - TO: {name}\n" for name in names)
    flow = 'FLOW:\n  say:\n    REASONING: false\n    RESPOND: "Done."\n    THEN: COMPLETE\n'
    Path("all.agent.abl").write_text(
        text + "".join(f'AGENT: {n}\nGOAL: "Do"\n{flow}' for n in names)
    )
    if branches is None:
        return Project.load(".")
    calls = [tool_call(f"delegate_to_{name}", request=name) for name in names[:branches]]
    model = ScriptedModel(lambda prompt: "Done." if prompt.messages[-1].role == "tool" else calls)
    return Project.load(".", model=model)


async def timed(work, times=9):
    samples = []
    for _ in range(times):
        began = time.perf_counter()
        await work()
        samples.append(time.perf_counter() - began)
    return median(samples)


async def a_turn(desk, text="Everything", chat=None):
    turn = await (chat or desk.conversation()).send(text)
    assert {request.status for request in turn.requests} == {"answered"}, turn
    getattr(desk._folder.settings.model, "prompts", []).clear()  # the script keeps them all


async def agents(size):
    """a turn of three branches, among this many agents"""
    async with project(size, 3) as desk:
        return await timed(lambda: a_turn(desk))


async def intents(size):
    """a turn with the local detector, among this many intents"""
    asks = [
        "Please {} my {}",
        "I want to {} the {}",
        "Can you {} a {}?",
        "{} {}",
        "Help me {} this {}",
    ]
    lines = [
        {"text": ask.format(DEEDS[n // 10], WORDS[n % 10]), "intents": [f"A{n}"]}
        for n in range(size)
        for ask in asks
    ]
    Path("examples.jsonl").write_text("\n".join(map(json.dumps, lines)))
    async with project(size) as desk:
        return await timed(lambda: a_turn(desk, "Please cancel my parcel and cancel the invoice"))


async def branches(size):
    """a turn of this many branches"""
    async with project(100, size) as desk:
        return await timed(lambda: a_turn(desk))


async def turns(size):
    """a turn after this many in its conversation"""
    async with project(3, 3) as desk:
        chat = desk.conversation()
        await timed(lambda: a_turn(desk, chat=chat), size)
        return await timed(lambda: a_turn(desk, chat=chat))


async def runs(size):
    """a turn and a page of the list, with this many runs stored"""
    async with project(1, 1) as desk:
        for _ in range(size // 50):
            await asyncio.gather(*(a_turn(desk) for _ in range(50)))
        store = open_store(DEFAULT_URL)
        return await timed(lambda: asyncio.gather(a_turn(desk), store.runs(limit=50)))


CASES = {agents: 20, intents: 10, branches: 10, turns: 100, runs: 1000}


def main():
    for case, usual in CASES.items():
        print(case.__doc__)
        for size in (usual, usual * 10):
            with tempfile.TemporaryDirectory() as folder:
                command = [sys.executable, Path(__file__).resolve(), case.__name__, str(size)]
                subprocess.run(command, cwd=folder, check=True)


if len(sys.argv) > 1:
    seconds = asyncio.run(globals()[sys.argv[1]](int(sys.argv[2])))
    mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"  {int(sys.argv[2]):>6,}: {seconds * 1000:6.1f} ms, peak {mib:.0f} MiB")
else:
    main()
