"""What a turn costs, beside a LangGraph supervisor: python benchmarks/turns/cost.py

A turn opens a conversation, and is a routing call, three specialists and a merge, against an
endpoint that answers at once. Ten turns are under way at a time. Both sides store to SQLite, each
from a process of its own, and take their samples by turns. Bytes are the growth of the database.
"""

import argparse
import asyncio
import json
import os
import sqlite3
import sys
import tempfile
import time
from contextlib import ExitStack, asynccontextmanager, closing
from pathlib import Path
from statistics import median

from hotel import THREE, write_project

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "pipelines"))
from measure import QUIET, add_peers_option, endpoint, peers_python, started  # noqa: E402

AT_ONCE, TURNS = 10, 100
STORE = "store.db"


@asynccontextmanager
async def with_fanfold(url):
    from fanfold import Project

    write_project(Path())
    settings = {
        "model": "desk",
        "models": {"desk": {"model": "openai/desk", "base_url": url}},
        "multi_intent": {"strategy": "parallel"},
        "store": f"sqlite:///{STORE}",
    }
    async with Project.load(".", **settings) as project:

        async def turn():
            done = await project.conversation().send(THREE)
            assert [each.status for each in done.requests] == ["answered"] * 3, done
            assert done.usage.model_calls == 5, done

        yield turn


@asynccontextmanager
async def with_langgraph(url):
    from uuid import uuid4

    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    from with_langgraph import graph

    async with AsyncSqliteSaver.from_conn_string(STORE) as saver:
        desk = graph(ChatOpenAI(model="desk", base_url=url, api_key="none"), saver)

        async def turn():
            config = {"configurable": {"thread_id": str(uuid4())}}
            state = await desk.ainvoke({"messages": [("user", THREE)]}, config)
            assert len(state["messages"]) == 6, state

        yield turn


def stored_bytes():
    with closing(sqlite3.connect(STORE)) as db:
        pages = "SELECT (page_count - freelist_count) * page_size"
        tables = "pragma_page_count, pragma_freelist_count, pragma_page_size"
        return db.execute(f"{pages} FROM {tables}").fetchone()[0]


async def play(name, url):
    """For each line of input, play the turns and print what one cost."""
    async with {"fanfold": with_fanfold, "langgraph": with_langgraph}[name](url) as turn:

        async def customer():
            for _ in range(TURNS // AT_ONCE):
                await turn()

        await turn()
        for _ in sys.stdin:
            size, cpu = stored_bytes(), time.process_time()
            await asyncio.gather(*(customer() for _ in range(AT_ONCE)))
            cpu = time.process_time() - cpu
            sample = {"ms": cpu * 1000 / TURNS, "kb": (stored_bytes() - size) / 1000 / TURNS}
            print(json.dumps(sample), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=7)
    add_peers_option(parser)
    options = parser.parse_args()
    pythons = {"fanfold": sys.executable, "langgraph": peers_python(options.peers.absolute())}
    samples = {name: [] for name in pythons}
    with ExitStack() as stack:
        url, players = stack.enter_context(endpoint()), {}
        for name, python in pythons.items():
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            command = [python, __file__, "--play", name, url]
            players[name] = stack.enter_context(
                started(command, cwd=folder, env=os.environ | QUIET, text=True, bufsize=1)
            )
        for _ in range(1 + options.samples):  # the first warms up
            for name, player in players.items():
                player.stdin.write("\n")
                samples[name].append(json.loads(player.stdout.readline()))
    for key, what, target in (("ms", "CPU", 5), ("kb", "stored", 2)):
        ours, theirs = ([each[key] for each in samples[name][1:]] for name in pythons)
        times = median(peer / own for own, peer in zip(ours, theirs, strict=True))
        print(
            f"{what}: fanfold {median(ours):.1f} {key}, LangGraph {median(theirs):.1f} {key}; "
            f"{times:.2f} times less (target {target}) {'met' if times >= target else 'MISSED'}"
        )


if __name__ == "__main__":
    asyncio.run(play(*sys.argv[2:])) if sys.argv[1:2] == ["--play"] else main()
