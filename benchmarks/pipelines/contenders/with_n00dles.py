"""n00dles, with its default SQLite store."""

from contextlib import asynccontextmanager
from functools import partial
from types import SimpleNamespace

from n00dles import agent, arun, parallel, pipeline
from worker import BRANCH, MERGE, TOPIC


@asynccontextmanager
async def opened():
    yield SimpleNamespace(fan=fan)


def asking(name, prompt, model):
    def ask(topic: str) -> str: ...

    ask.__name__ = name
    return agent(f"openai/{model}", prompt=prompt)(ask)


def fan(width, model):
    group = parallel(*(asking(f"b{n}", BRANCH.format(n), model) for n in range(width)))
    return partial(arun, pipeline(group >> asking("merge", MERGE, model)), topic=TOPIC)
