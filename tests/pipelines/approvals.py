"""A `pipelines.py` that asks, for the command line, the server, the console and a cluster."""

APPROVALS = """
import asyncio
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from fanfold import ask, step

HERE = Path(__file__).parent


class Decision(BaseModel):
    ok: bool
    notes: str = ""


class Review(BaseModel):
    ok: bool
    tone: Literal["warm", "plain"]
    stars: int = Field(le=5, description="Out of five")
    notes: str | None = None
    tags: list[str] = []


@step
def write(topic: str) -> str:
    return f"About {topic}"


@step(retry=1)
async def publish(decision: Decision) -> str:
    with (HERE / "published").open("a") as log:
        print(decision.notes or "-", file=log)
    while (HERE / f"hold-{decision.notes}").exists():
        await asyncio.sleep(0.02)
    assert decision.notes != "break", "the press is broken"
    return "published" if decision.ok else "dropped"


job = write >> ask("approve", returns=Decision) >> publish
each = job.map()
titled = write >> ask("title")
reviews = (write >> ask("review", returns=Review)).map()
"""


def published(folder):
    log = folder / "published"
    return log.read_text().split() if log.exists() else []
