"""How long a customer waits, beside a LangGraph supervisor: python benchmarks/turns/run.py

The endpoint takes 600 ms to its first token and then writes 50 tokens a second. A word of text is
a token, and so are four characters of a tool call. The merged reply is two thirds as long as the
answers that it merges. Both sides store to SQLite, and have had one turn to warm up.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from hotel import FIVE, GOALS, NEEDS, REQUESTS, THREE, write_project

from fanfold import Project
from fanfold.testing import ScriptedEndpoint, delayed, tool_call

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "pipelines"))
from measure import QUIET, add_peers_option, peers_python  # noqa: E402

FIRST_TOKEN, TOKENS_A_SECOND = 0.6, 50
QUICK = {"detector": "cascade", "runtime": {"merge": "join", "progressive": True}}


def scripted(lengths):
    """An endpoint whose specialists answer with so many words each."""

    def answer(prompt):
        if not prompt.tools:
            name = next(name for name, goal in GOALS.items() if goal in prompt.system)
            return " ".join(["word"] * lengths[name])
        if prompt.messages[-1].role == "tool":
            return " ".join(["word"] * (sum(lengths.values()) * 2 // 3))
        asks_needs = "needs" in prompt.tools[0].parameters["properties"]
        calls = [
            tool_call(
                f"delegate_to_{name}",
                request=REQUESTS[name],
                **({"needs": NEEDS[name]} if asks_needs and name in NEEDS else {}),
            )
            for name in lengths
        ]
        texts = [(call.name, json.dumps(call.arguments)) for call in calls]
        # The endpoint itself charges a token for each word of the arguments.
        tokens = sum(len(name + text) / 4 - len(text.split(" ")) for name, text in texts)
        return delayed(tokens / TOKENS_A_SECOND, calls)

    return ScriptedEndpoint(answer, latency=FIRST_TOKEN, tokens_per_second=TOKENS_A_SECOND)


async def with_fanfold(endpoint, message, strategy, count, **settings):
    models = {"scripted": {"model": "openai/scripted", "base_url": endpoint.url}}
    settings |= {"model": "scripted", "models": models, "multi_intent": {"strategy": strategy}}
    samples = []
    async with Project.load(".", **settings) as project:
        for _ in range(count + 1):
            began, first, spans = time.perf_counter(), None, []
            async for event in project.conversation().stream(message):
                if event.type == "text" and first is None:
                    first = time.perf_counter() - began
                if event.data.get("kind") in ("branch", "delegate"):
                    spans.append(event.at_ms / 1000)
            whole, turn = time.perf_counter() - began, event.data["turn"]
            assert {request["status"] for request in turn["requests"]} == {"answered"}, turn
            calls = turn["usage"]["model_calls"]
            samples.append(
                {"calls": calls, "first": first, "whole": whole, "tasks": spans[-1] - spans[0]}
            )
    return samples[1:]


def with_langgraph(endpoint, python, count):
    before = endpoint.usage.model_calls
    command = [python, HERE / "with_langgraph.py", endpoint.url, str(count)]
    output = subprocess.check_output(command, env=os.environ | QUIET, text=True)
    calls = (endpoint.usage.model_calls - before) / (count + 1)
    return [json.loads(line) | {"calls": calls} for line in output.splitlines()]


def show(name, samples):
    row = {key: median(sample[key] for sample in samples) for key in samples[0]}
    spread = max(each["whole"] for each in samples) - min(each["whole"] for each in samples)
    tasks = f", tasks {row['tasks']:.3f} s" if "tasks" in row else ""
    print(
        f"  {name:<38}{row['calls']:g} calls, first text {row['first']:.2f} s, "
        f"whole reply {row['whole']:.2f} s (spread {spread:.2f} s){tasks}",
        flush=True,
    )
    return row


def verdict(what, value, met):
    print(f"  => {what}: {value:.2f} {'met' if met else 'MISSED'}", flush=True)


def three_requests(words, python, count):
    print(f"Three independent requests, answered in {words} words")
    with scripted(dict(zip(GOALS, words, strict=False))) as endpoint:
        peer = show("LangGraph supervisor", with_langgraph(endpoint, python, count))
        usual = asyncio.run(with_fanfold(endpoint, THREE, "parallel", count))
        show("fanfold, ABL's parallel", usual)
        quick = asyncio.run(with_fanfold(endpoint, THREE, "parallel", count, **QUICK))
    ours = show("fanfold, cascade, progressive, join", quick)
    first, whole = peer["first"] / ours["first"], peer["whole"] / ours["whole"]
    verdict("first text, times sooner (target 3)", first, first >= 3)
    verdict("whole reply, times sooner (target 2)", whole, whole >= 2)
    verdict("routing and merge calls (target 0)", ours["calls"] - 3, ours["calls"] == 3)


def five_requests(words, count):
    print(f"Five requests of {words} words, two of which each need another")
    with scripted(dict.fromkeys(GOALS, words)) as endpoint:
        chain, graph = (
            show(f"fanfold, {name}", asyncio.run(with_fanfold(endpoint, FIVE, name, count)))
            for name in ("sequential", "graph")
        )
    over = 100 * (graph["tasks"] / (2 * (FIRST_TOKEN + words / TOKENS_A_SECOND)) - 1)
    shorter = chain["tasks"] / graph["tasks"]
    verdict("percent over the critical path (target 5)", over, over <= 5)
    verdict("times shorter than sequential (target 2.3)", shorter, shorter >= 2.3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=3)
    add_peers_option(parser)
    options = parser.parse_args()
    python = peers_python(options.peers.absolute())
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_project(Path(folder))
        three_requests((20, 30, 40), python, options.samples)
        three_requests((30, 30, 30), python, options.samples)
        five_requests(30, options.samples)


if __name__ == "__main__":
    main()
