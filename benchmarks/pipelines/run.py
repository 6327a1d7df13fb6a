"""fanfold's pipelines beside their peers, in one run: python benchmarks/pipelines/run.py

Every contender calls one loopback endpoint, from a fresh process that has made a few calls to
warm up, with telemetry off. Figures are medians of five. A slow peer's figure that no target
rests on may have fewer samples, or be cut off, and then says so. It needs `uv`, to install the
peers apart from fanfold.
"""

import argparse
import os
import resource
import tempfile
import time
from pathlib import Path

from measure import CAP, Bench, add_peers_option, endpoint, peers_python

OTHERS = ("openai_agents", "pydantic_ai", "n00dles")
EVERYONE = ("fanfold", "aiohttp", "langgraph", *OTHERS)
IMPORTS = {
    "aiohttp": "import aiohttp",
    "langgraph": "import langgraph.graph, langgraph.checkpoint.sqlite.aio, langchain_openai",
    "openai_agents": "import agents",
    "pydantic_ai": "import pydantic_ai.models.openai",
    "n00dles": "import n00dles",
}


def show(bench, name, cell, *figures):
    """Print a row, and return its figures. Each is a unit, a sample's key and a conversion."""
    if not cell.samples:
        print(f"  {name:<34}cut off after {CAP:g} s", flush=True)
        return None
    values = [convert(cell.median(key)) for _, key, convert in figures]
    text = ", ".join(f"{value:,.3g} {each[0]}" for value, each in zip(values, figures, strict=True))
    few = f"  (median of {len(cell.samples)})" if len(cell.samples) < bench.samples else ""
    print(f"  {name:<34}{text}{few}", flush=True)
    return values


def verdict(what, value, *, least=None, most=None):
    target, met = (
        (f"at least {least}", value >= least) if least else (f"at most {most}", value <= most)
    )
    print(f"  => {what}: {value:,.3g} (target: {target}) {'met' if met else 'MISSED'}", flush=True)


def compare(bench, work, size, names, needed, *figures, **variables):
    cells = ((n, bench.work(n, work, size, needed=n in needed, **variables)) for n in names)
    return {name: show(bench, name, cell, *figures) for name, cell in cells}


def cpu(bench):
    print("CPU per model call (100 branches and a merge, no latency)")
    figure = ("ms", "cpu", lambda seconds: seconds * 1000 / 101)
    rows = compare(bench, "cpu", 100, EVERYONE, ("fanfold", "langgraph"), figure)
    verdict("times less than LangGraph", rows["langgraph"][0] / rows["fanfold"][0], least=6)


def serial(bench):
    print("CPU per model call (runs of three branches and a merge, one after another)")
    figure = ("ms", "cpu", lambda seconds: seconds * 1000 / 400)
    pair = ("fanfold", "langgraph")
    rows = compare(bench, "serial", 100, (*pair, "aiohttp"), pair, figure)
    verdict("times less than LangGraph", rows["langgraph"][0] / rows["fanfold"][0], least=7)


def wide(bench):
    print(
        "1,000 branches and a merge, at 200 ms a call; fanfold and aiohttp with their caps lifted"
    )
    figures = ("s", "wall", float), ("MiB", "mib", float)
    needed = ("fanfold", "aiohttp")
    rows = compare(bench, "wide", 1000, EVERYONE, needed, *figures, MODEL_CALLS_AT_ONCE="1000")
    show(bench, "fanfold, default cap of 256", bench.work("fanfold", "wide", 1000), *figures)
    verdict("times bare aiohttp", rows["fanfold"][0] / rows["aiohttp"][0], most=1.5)
    verdict("MiB", rows["fanfold"][1], most=100)


def many(bench):
    print("200 runs at once, of three branches and a merge, at 200 ms a call; caps lifted")
    figure = ("runs/s", "wall", lambda seconds: 200 / seconds)
    needed = ("fanfold", "langgraph")
    rows = compare(bench, "many", 200, EVERYONE, needed, figure, MODEL_CALLS_AT_ONCE="1000")
    capped = show(bench, "fanfold, default cap of 256", bench.work("fanfold", "many", 200), figure)
    verdict("times LangGraph, at the default cap", capped[0] / rows["langgraph"][0], least=5)
    verdict("times LangGraph", rows["fanfold"][0] / rows["langgraph"][0], least=5)


def steps(bench):
    pair = ("fanfold", "langgraph")
    for title, work, count, target in (
        ("100 wide and a merge", "plain_fan", 101, 10),
        ("in a chain of 100", "plain_chain", 100, 2.5),
    ):
        print(f"A journaled step with no model, {title}")
        figure = ("ms", "wall", lambda seconds, count=count: seconds * 1000 / count)
        rows = compare(bench, work, 100, pair, pair, figure)
        verdict(
            "times cheaper than LangGraph", rows["langgraph"][0] / rows["fanfold"][0], least=target
        )


def maps(bench):
    print("A map of a journaled step with no model")
    rows = []
    for items in (10_000, 100_000):
        figure = ("ms an item", "wall", lambda seconds, items=items: seconds * 1000 / items)
        cell = bench.work("fanfold", "map", items)
        extras = ("MiB", "mib", float), ("tasks", "tasks", float)
        rows.append(show(bench, f"fanfold, {items:,} items", cell, figure, *extras))
    small, large = rows
    verdict("time per item, large over small", large[0] / small[0], most=1.3)
    verdict("tasks, large over small", large[2] / small[2], most=1.1)


def kill(bench):
    print("kill -9 100 ms after 100 of 200 branches were answered")
    figure = ("paid for again", "again", float)
    (again,) = show(bench, "fanfold", bench.killed("fanfold"), figure)
    show(bench, "langgraph", bench.killed("langgraph", needed=False), figure)
    verdict("calls paid for again", again, most=5)


def imports(bench):
    print("Import")
    figure = ("s", "wall", float)
    (bare,) = show(bench, "fanfold", bench.imported("fanfold", "import fanfold"), figure)
    ready = bench.imported("fanfold", "from fanfold import agent, parallel, pipeline, run")
    show(bench, "fanfold, with agent and run", ready, figure)
    for name, statement in IMPORTS.items():
        show(bench, name, bench.imported(name, statement, needed=False), figure)
    verdict("seconds", bare, most=0.3)


WORKS = {each.__name__: each for each in (cpu, serial, wide, many, steps, maps, kill, imports)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one sample of each, not five")
    parser.add_argument("--only", nargs="+", choices=WORKS, default=list(WORKS))
    add_peers_option(parser)
    parser.add_argument("--scratch", type=Path, default=tempfile.gettempdir(), help="for stores")
    options = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 8192), most_files))
    os.environ["no_proxy"] = "127.0.0.1"
    python, began = peers_python(options.peers.absolute()), time.monotonic()
    with endpoint() as url:
        for name in options.only:
            WORKS[name](Bench(url, python, 1 if options.quick else 5, options.scratch))
    print(f"Took {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    main()
