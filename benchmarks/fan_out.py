"""Three branches of 1 s each, as a turn and as a pipeline, beside a bare `asyncio.gather`.

    python benchmarks/fan_out.py

The journal is the default, SQLite on disk. A turn is timed from the message to the reply, and so
includes the local detector; its fan-out alone is read from the `fan_out_complete` event.
"""

import asyncio
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Awaitable
from pathlib import Path
from typing import Any

from fanfold import Project, arun, configure, parallel, step

ROUNDS = 5
TARGET_SECONDS = 1.05
DESK = Path(__file__).resolve().parents[1] / "examples" / "support-desk"
MESSAGE = "Is order 1042 refundable, where is it, and how much was I charged?"
TOOLS = ("check_refund", "track_parcel", "find_charges")


async def one_second(order_id: str) -> dict[str, str]:
    await asyncio.sleep(1)
    return {"status": "unknown"}


@step
async def first(order_id: str) -> dict[str, str]:
    return await one_second(order_id)


@step
async def second(order_id: str) -> dict[str, str]:
    return await one_second(order_id)


@step
async def third(order_id: str) -> dict[str, str]:
    return await one_second(order_id)


async def measure(store: str) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = defaultdict(list)

    async def timed(name: str, work: Awaitable[Any]) -> Any:
        began = time.perf_counter()
        result = await work
        seconds[name].append(time.perf_counter() - began)
        return result

    configure(store=store)
    tools = dict.fromkeys(TOOLS, one_second)
    async with Project.load(DESK, store=store, tools=tools) as project:
        await project.conversation().send("Hello")  # loads the detector, and creates the store
        for _ in range(ROUNDS):
            await timed("asyncio.gather", asyncio.gather(*(one_second("1042") for _ in TOOLS)))
            await timed("pipeline", arun(parallel(first, second, third), order_id="1042"))
            turn = await timed("turn, message to reply", project.conversation().send(MESSAGE))
            (ended,) = [event.data for event in turn.events if event.type == "fan_out_complete"]
            assert ended["completedCount"] == len(TOOLS), turn.requests
            seconds["turn, its fan-out"].append(ended["totalDurationMs"] / 1000)
    return seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        seconds = asyncio.run(measure(f"sqlite:///{folder}/store.db"))
    print(f"Seconds, of {ROUNDS} rounds. The aim is at most {TARGET_SECONDS}.")
    print(f"{'':24} median  slowest")
    for name, times in seconds.items():
        print(f"{name:24} {statistics.median(times):6.3f}  {max(times):7.3f}")


if __name__ == "__main__":
    main()
