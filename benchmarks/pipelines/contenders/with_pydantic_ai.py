"""Pydantic AI, in parallel through `gather`. It keeps no journal."""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

from openai import AsyncOpenAI
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from worker import BRANCH, MERGE, TOPIC


@asynccontextmanager
async def opened():
    def fan(width, name):
        model = OpenAIChatModel(name, provider=OpenAIProvider(openai_client=client))
        branches = [Agent(model, instructions=BRANCH.format(n)) for n in range(width)]
        merge = Agent(model, instructions=MERGE)

        async def run():
            results = await asyncio.gather(*(each.run(TOPIC) for each in branches))
            await merge.run("\n".join(each.output for each in results))

        return run

    async with AsyncOpenAI() as client:
        yield SimpleNamespace(fan=fan)
