"""The OpenAI Agents SDK, in parallel through `gather` as its examples do. It keeps no journal."""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

from agents import Agent, OpenAIChatCompletionsModel, Runner, set_tracing_disabled
from openai import AsyncOpenAI
from worker import BRANCH, MERGE, TOPIC


@asynccontextmanager
async def opened():
    set_tracing_disabled(True)

    def fan(width, name):
        model = OpenAIChatCompletionsModel(name, client)
        branches = [
            Agent(f"b{n}", instructions=BRANCH.format(n), model=model) for n in range(width)
        ]
        merge = Agent("merge", instructions=MERGE, model=model)

        async def run():
            results = await asyncio.gather(*(Runner.run(each, TOPIC) for each in branches))
            await Runner.run(merge, "\n".join(each.final_output for each in results))

        return run

    async with AsyncOpenAI() as client:
        yield SimpleNamespace(fan=fan)
