"""The project and pipeline that wrote credentials into a store of format 1. Never change them."""

import asyncio
from pathlib import Path

from fanfold import Project, ToolContext, step

HERE = Path(__file__).parent
MODEL_KEY = "sk-hush-55556666"


def context_of(user):
    return {
        "name": f"name-{user}",
        "access_token": f"hush-token-{user}",
        "badge": f"hush-badge-{user}",
        "password": f"hush{user}",
    }


class Lockers:
    """`used` has what each call of `unlock` was given. While it is `stuck`, that call hangs."""

    def __init__(self, store):
        self.used, self.stuck = [], False
        tools = {"echo": self.echo, "unlock": self.unlock}
        self.project = Project.load(HERE / "project", store=store, tools=tools)

    async def echo(self, ctx: ToolContext):
        return {"badge": ctx.context["badge"]}

    async def unlock(self, token, kept, found, note, ctx: ToolContext):
        self.used.append((token, kept, found["badge"], note, dict(ctx.context)))
        if self.stuck:
            await asyncio.Event().wait()
        return {}


@step
def copy(config: str) -> str:
    return config


@step(retry=1)
def check(copy: str) -> bool:
    if Path("broken").exists():
        raise RuntimeError(f"not with {copy}")
    return copy == f"key={MODEL_KEY}"


job = copy >> check
