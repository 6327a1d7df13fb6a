"""The floor: aiohttp and `gather`, with no journal, retry or cap."""

import asyncio
import os
from contextlib import asynccontextmanager
from types import SimpleNamespace

import aiohttp
from worker import BRANCH, MERGE, TOPIC


@asynccontextmanager
async def opened():
    url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"

    async def ask(model, system, text):
        messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
        async with session.post(url, json={"model": model, "messages": messages}) as response:
            return (await response.json())["choices"][0]["message"]["content"]

    def fan(width, model):
        async def run():
            branches = (ask(model, BRANCH.format(n), TOPIC) for n in range(width))
            return await ask(model, MERGE, "\n".join(await asyncio.gather(*branches)))

        return run

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        yield SimpleNamespace(fan=fan)
