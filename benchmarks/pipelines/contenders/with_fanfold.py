"""fanfold, with its default SQLite journal."""

import asyncio
import os
from contextlib import asynccontextmanager
from functools import partial, reduce
from operator import rshift
from types import SimpleNamespace

from worker import BRANCH, MERGE, TOPIC

from fanfold import agent, aresume, arun, configure, parallel, step


@asynccontextmanager
async def opened():
    if cap := os.environ.get("MODEL_CALLS_AT_ONCE"):
        configure(runtime={"max_model_calls_total": int(cap)})
    yield SimpleNamespace(
        fan=fan, plain_fan=plain_fan, plain_chain=plain_chain, map=mapped, resumable=resumable
    )


def asking(name, prompt, model):
    def ask(topic: str) -> str: ...

    ask.__name__ = name
    return agent(f"openai/{model}", prompt=prompt)(ask)


def doing(name):
    async def work(topic: str) -> str:
        return name

    work.__name__ = name
    return step(work)


def flow(width, model):
    @agent(f"openai/{model}", prompt=MERGE)
    def merge(answers: dict) -> str: ...

    return parallel(*(asking(f"b{n}", BRANCH.format(n), model) for n in range(width))) >> merge


def fan(width, model):
    return partial(arun, flow(width, model), topic=TOPIC)


def plain_fan(width):
    @step
    async def merge(answers: dict) -> int:
        return len(answers)

    return partial(arun, parallel(*(doing(f"s{n}") for n in range(width))) >> merge, topic=TOPIC)


def plain_chain(length):
    return partial(arun, reduce(rshift, (doing(f"s{n}") for n in range(length))), topic=TOPIC)


def mapped(items):
    @step
    async def tasks(n: int) -> int:
        return 0 if n % 1000 != 999 else len(asyncio.all_tasks())

    async def run():
        return {"tasks": max((await arun(tasks.map(), n=range(items))).output)}

    return run


def resumable(width):
    target = flow(width, "slow")
    return SimpleNamespace(
        start=partial(arun, target, topic=TOPIC, run_id="killed"),
        resume=partial(aresume, target, "killed"),
    )
