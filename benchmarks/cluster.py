"""What a cluster costs and gives: latency added to a turn, turns a second, and takeover time.

    eval "$(scripts/services start)"
    python benchmarks/cluster.py [--quick]

Workers are real processes. The model is a scripted endpoint on loopback, and a turn is one call.
"""

import argparse
import asyncio
import os
import signal
import statistics
import sys
import tempfile
import time
import uuid
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import asyncpg

from fanfold import Project
from fanfold.testing import ScriptedEndpoint

AGENT = 'AGENT: Helper\nGOAL: "Answer questions"\n'
SLOW_SECONDS = 1.0
CAPACITY = 4
HEARTBEAT_TIMEOUT = 3


class Bench:
    def __init__(self, folder, url, temporal):
        self.folder, self.url, self.temporal = folder, url, temporal
        self.held = False
        self.calls = []

    async def answer(self, prompt):
        self.calls.append(time.perf_counter())
        text = prompt.messages[-1].text
        await asyncio.sleep(SLOW_SECONDS if text == "slow" else 0)
        while self.held:
            await asyncio.sleep(0.005)
        return "An answer of a few words."

    @asynccontextmanager
    async def cluster(self, workers):
        """A project whose runs go to so many new workers, and their processes."""
        (self.folder / "fanfold.toml").write_text(
            f'model = "openai/scripted"\nstore = "{self.url}"\n[cluster]\n'
            f'temporal = "{self.temporal}"\ntask_queue = "bench-{uuid.uuid4().hex}"\n'
            f"worker_capacity = {CAPACITY}\nheartbeat_timeout = {HEARTBEAT_TIMEOUT}\n"
        )
        async with AsyncExitStack() as stack:
            processes = [await stack.enter_async_context(self.worker()) for _ in range(workers)]
            yield await stack.enter_async_context(Project.load(self.folder)), processes

    @asynccontextmanager
    async def worker(self):
        command = (sys.executable, "-m", "fanfold", "worker", self.folder)
        process = await asyncio.create_subprocess_exec(*command, stderr=asyncio.subprocess.PIPE)
        try:
            if b"Working on" not in (said := await process.stderr.readline()):
                sys.exit(said.decode())
            yield process
        finally:
            if process.returncode is None:
                process.kill()
            await process.wait()


async def latencies(project, turns):
    """Milliseconds per turn, one at a time, each in a new conversation."""
    times = []
    for _ in range(turns + 5):
        began = time.perf_counter()
        turn = await project.conversation().send("quick")
        times.append((time.perf_counter() - began) * 1000)
        assert turn.status == "active", turn
        await asyncio.sleep(0.1)
    return times[5:]


async def added_latency(bench, turns):
    times = {}
    for name, store in (("SQLite", f"sqlite:///{bench.folder}/s.db"), ("PostgreSQL", bench.url)):
        async with Project.load(bench.folder, model="openai/scripted", store=store) as project:
            times[f"one process, {name}"] = await latencies(project, turns)
    async with bench.cluster(1) as (project, _):
        times["cluster, one worker"] = await latencies(project, turns)
    base = statistics.median(times["one process, SQLite"])
    print(f"A turn with an instant model, ms ({turns} turns)")
    for name, each in times.items():
        median, high = statistics.median(each), statistics.quantiles(each, n=20)[-1]
        print(f"  {name:24} median {median:6.1f}   p95 {high:6.1f}   added {median - base:6.1f}")


async def turns_a_second(project, callers, seconds):
    ends = []

    async def caller():
        while time.perf_counter() < stop:
            turn = await project.conversation().send("slow")
            assert turn.status == "active", turn
            ends.append(time.perf_counter())

    start = time.perf_counter() + 3 * SLOW_SECONDS  # every worker has warmed up by then
    stop = start + seconds
    await asyncio.gather(*(caller() for _ in range(callers)))
    return sum(start <= end < stop for end in ends) / seconds


async def throughput(bench, seconds):
    print(
        f"Turns a second: {CAPACITY} at once on a worker, {SLOW_SECONDS:g} s a call ({seconds} s)"
    )
    rates = {}
    for workers in (1, 2, 4):
        async with bench.cluster(workers) as (project, _):
            rates[workers] = await turns_a_second(project, 2 * CAPACITY * workers, seconds)
        print(
            f"  workers {workers}   {rates[workers]:5.1f}   {rates[workers] / rates[1]:.2f} times"
        )


async def takeover(bench, database, how):
    """Seconds from the signal to the turn's reply. The model answers at once from then on."""
    async with bench.cluster(2) as (project, workers):
        bench.held, bench.calls = True, []
        sending = asyncio.create_task(project.conversation().send("quick"))
        while not bench.calls:
            await asyncio.sleep(0.01)
        await asyncio.sleep(HEARTBEAT_TIMEOUT / 2)
        owner = await database.fetchval("SELECT owner FROM fanfold.runs WHERE status = 'running'")
        next(each for each in workers if owner.startswith(f"{each.pid}-")).send_signal(how)
        began, bench.held = time.perf_counter(), False
        assert (await sending).status == "active"
        return time.perf_counter() - began


async def takeovers(bench, times):
    print(f"From the fault to the reply, s (heartbeat timeout {HEARTBEAT_TIMEOUT} s)")
    database = await asyncpg.connect(bench.url)
    try:
        for how in (signal.SIGKILL, signal.SIGSTOP):
            each = [await takeover(bench, database, how) for _ in range(times)]
            print(f"  {how.name}  ", "  ".join(f"{seconds:.1f}" for seconds in each))
    finally:
        await database.close()


async def main(quick):
    url, temporal = os.environ.get("TEST_POSTGRES_URL"), os.environ.get("TEST_TEMPORAL")
    if not url or not temporal:
        sys.exit('first run: eval "$(scripts/services start)"')
    server, name = await asyncpg.connect(url), f"bench_{uuid.uuid4().hex}"
    await server.execute(f"CREATE DATABASE {name}")
    try:
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(Path(folder), f"{url.rpartition('/')[0]}/{name}", temporal)
            (bench.folder / "helper.agent.abl").write_text(AGENT)
            with ScriptedEndpoint(bench.answer) as endpoint:
                os.environ.update(endpoint.env)
                async with asyncio.timeout(600):
                    await added_latency(bench, 20 if quick else 100)
                    await throughput(bench, 5 if quick else 15)
                    await takeovers(bench, 1 if quick else 3)
    finally:
        await server.execute(f"DROP DATABASE {name} WITH (FORCE)")
        await server.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="fewer turns, for a rough figure")
    asyncio.run(main(parser.parse_args().quick))
