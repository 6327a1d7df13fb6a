"""Measures one contender at one work: for each line of input, a sample as a line of JSON.

A contender's `opened()` gives `fan(width, model)`, which builds branches and a merge and
returns a coroutine function that runs them. It may also give the same with no model.
"""

import asyncio
import importlib
import json
import os
import resource
import sys
import time
from urllib.request import urlopen

BRANCH, MERGE, TOPIC = "You are branch {}.", "Merge the answers.", "heat pumps"


def calls_served():
    with urlopen(f"{os.environ['OPENAI_BASE_URL']}/count") as response:
        return json.load(response)["calls"]


async def sample(run, calls):
    """A sample counts only if the endpoint served exactly the calls that the work needs."""
    before, wall, cpu = calls_served(), time.perf_counter(), time.process_time()
    extra = await run()
    measured = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
    if (served := calls_served() - before) != calls:
        sys.exit(f"the endpoint served {served} calls, and not {calls}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    mib = peak / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    return measured | {"mib": mib} | (extra if isinstance(extra, dict) else {})


def prepared(contender, work, size):
    """What to run, and the model calls that it makes."""
    match work:
        case "cpu":
            return contender.fan(size, "instant"), size + 1
        case "wide":
            return contender.fan(size, "slow"), size + 1
        case "serial":
            one = contender.fan(3, "instant")

            async def in_series():
                for _ in range(size):
                    await one()

            return in_series, size * 4
        case "many":
            one = contender.fan(3, "slow")
            return lambda: asyncio.gather(*(one() for _ in range(size))), size * 4
    return getattr(contender, work)(size), 0


async def main(name, work, size):
    async with importlib.import_module(f"contenders.{name}").opened() as contender:
        if work in ("start", "resume"):
            await getattr(contender.resumable(int(size)), work)()
            return
        await contender.fan(3, "instant")()
        run, calls = prepared(contender, work, int(size))
        print("ready", flush=True)
        while sys.stdin.readline():
            print(json.dumps(await sample(run, calls)), flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
