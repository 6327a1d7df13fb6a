"""`fanfold report` on 100,000 turns, beside a program that only fetches their rows.

    python benchmarks/report.py [TURNS]

The turns are written to SQLite as a turn's end writes them, four to a conversation, over 30 days.
Three in ten are missed, most in words of their own, and one conversation in ten has a sensitive
value. A report's time is that of a whole process. The console's list of requests to review is
then made from the same store, in the starter project. Each time is the median of three.
"""

import asyncio
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from fanfold import Project
from fanfold.engine.journal import Batch, ConversationUpdate, Ending, RunSpec
from fanfold.engine.traffic import RequestEntry, TurnEntry
from fanfold.project.review import make_review
from fanfold.project.starter import write_starter
from fanfold.stores.urls import open_store

WORDS = "parcel invoice refund password tent flight hotel card loan printer gift size".split()  # noqa: SIM905
ONLY_READING = """
import sqlite3, sys
db = sqlite3.connect(sys.argv[1].removeprefix("sqlite:///"))
for table in ("turns", "requests"):
    db.execute(f"SELECT * FROM {table}").fetchall()
"""


def request(chance, number):
    text = f"Do you have a {' or a '.join(chance.sample(WORDS, 4))}?"
    if chance.random() < 0.3:
        return RequestEntry(f"k{number}", text, "dropped", missed=True)
    status = chance.choices(["answered", "failed", "escalated"], [90, 5, 5])[0]
    return RequestEntry(f"k{number}", text, status, chance.choice(WORDS), placed_by="local")


async def fill(store, turns):
    chance, now = random.Random(0), time.time()

    async def converse(first):
        for number in range(first, min(first + 4, turns)):
            spec = RunSpec(f"r{number}", "turn", "Desk", "{}", conversation=f"c{first}")
            claim = await store.claim(spec)
            asked = request(chance, number)
            entry = TurnEntry("completed", chance.expovariate(1 / 800), 1, 0.001, False, [asked])
            update = ConversationUpdate("active", "{}", [], turn=entry)
            result = json.dumps({"reply": "Done.", "requests": [asked._asdict()]})
            batch = Batch(sensitive=[f'"{number:016}"'] if number % 40 == 0 else [])
            await store.finish(claim, batch, Ending("completed", result, conversation=update))

    for start in range(0, turns, 2000):
        await asyncio.gather(*map(converse, range(start, min(start + 2000, turns), 4)))

    async def spread(db):
        for table in ("turns", "requests"):
            ((first, last),) = await db.rows(f"SELECT min(at), max(at) FROM {table}")
            stretch = 30 * 86_400 / (last - first)
            await db.change(f"UPDATE {table} SET at = ? - (? - at) * ?", now, last, stretch)

    await store._backend.ask("bulk", spread)
    await store.aclose()


def timed(*arguments):
    times, cpu = [], []
    for _ in range(3):
        began, used = time.perf_counter(), sum(os.times()[2:4])
        out = subprocess.run([sys.executable, *arguments], check=True, capture_output=True).stdout
        times.append(time.perf_counter() - began)
        cpu.append(sum(os.times()[2:4]) - used)
    return f"{median(times):.2f} s, with {median(cpu):.2f} s of CPU", out


async def review(folder, url):
    write_starter(folder)
    async with Project.load(folder, store=url) as project:
        await project._turns.prepare()
        times = []
        for _ in range(3):
            began = time.perf_counter()
            await make_review(project._turns.services, project._folder.examples)
            times.append(time.perf_counter() - began)
    return median(times)


def main():
    turns = int(sys.argv[1]) if sys.argv[1:] else 100_000
    with tempfile.TemporaryDirectory() as folder:
        url = f"sqlite:///{Path(folder, 'store.db')}"
        asyncio.run(fill(open_store(url).of("desk"), turns))
        took, out = timed("-m", "fanfold", "report", "desk", "--store", url, "--json")
        assert json.loads(out)["turns"] == turns
        print(f"fanfold report: {took}")
        print(f"only fetching the rows with sqlite3: {timed('-c', ONLY_READING, url)[0]}")
        print(f"the list to review: {asyncio.run(review(Path(folder, 'desk'), url)):.2f} s")


if __name__ == "__main__":
    main()
