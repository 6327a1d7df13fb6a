"""What a cascade settles without its model, as `fanfold learn` teaches it from its own traffic.

    python benchmarks/learning.py SET_FOLDER ... [--rounds 4] [--chart docs/images/learning.svg]

A set is a folder with intents.json, train.jsonl, pool.jsonl and dev.jsonl. The project starts with
train.jsonl. Each message of the pool is a real turn, in which a scripted model places what the
detector is not sure of, and is wrong one time in ten. After each round, `learn` writes
examples.jsonl, and the detector is scored on dev.jsonl, which it is never taught.
"""

import argparse
import asyncio
import json
import random
import shutil
import tempfile
import time
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

from fanfold import Project
from fanfold.intents.cases import Case, read_cases
from fanfold.intents.scoring import score
from fanfold.models import Prompt
from fanfold.project.folder import load_folder
from fanfold.project.learning.learner import learn
from fanfold.project.services import services_of
from fanfold.testing import ScriptedModel

WRONG = 0.1
COLOURS = ("#3457d5", "#b8552a", "#1d7d55", "#8a3fb0", "#596170")
SETTINGS = """detector = "cascade"
[pipeline]
enabled = true
[multi_intent]
strategy = "parallel"
max_intents = 10
"""
SPECIALIST = """AGENT: Specialist_{}
GOAL: "Answer"
FLOW:
  entry_point: tell
  tell:
    REASONING: false
    RESPOND: "Done."
    THEN: COMPLETE
"""


class Point(NamedTuple):
    """After so many messages `seen`. Of the learned `lines`, `wrong` have the wrong intents."""

    seen: int
    lines: int
    wrong: int
    settled: float
    right: float | None
    seconds: float


class Teacher:
    """Gives a message's true intents or, one time in ten, another intent or none."""

    def __init__(self, pool: Sequence[Case], names: Sequence[str]) -> None:
        self._truth = {case.text: case.intents for case in pool}
        self._names, self._random = names, random.Random(0)

    def __call__(self, prompt: Prompt) -> object:
        if prompt.output is None or prompt.output.name != "intents":
            return "Sorry, I can't help with that."
        text = prompt.messages[-1].text
        intents = self._truth[text]
        if self._random.random() < WRONG:
            others = [(), *((name,) for name in self._names)]
            intents = self._random.choice([each for each in others if each != intents])
        found = [{"text": text, "category": name, "confidence": 0.9} for name in intents or [None]]
        return {"intents": found, "relationship": "independent"}


def write_project(folder: Path, source: Path, described: dict[str, str]) -> None:
    rows = ["SUPERVISOR: Desk", 'GOAL: "Route"', "INTENTS:"]
    rows += [
        f"  {name}: {json.dumps(text, ensure_ascii=False)}" for name, text in described.items()
    ]
    rows.append("DELEGATE:")
    for number, name in enumerate(described):
        rows += [f"  - TO: Specialist_{number}", f'    WHEN: intent.category == "{name}"']
        rows.append(f'    PURPOSE: "{name}"')
        (folder / f"{number}.agent.abl").write_text(SPECIALIST.format(number), encoding="utf-8")
    (folder / "desk.agent.abl").write_text("\n".join(rows), encoding="utf-8")
    settings = f'store = "sqlite:///{folder.as_posix()}/store.db"\n{SETTINGS}'
    (folder / "fanfold.toml").write_text(settings, encoding="utf-8")
    shutil.copyfile(source / "train.jsonl", folder / "examples.jsonl")


async def measure(source: Path, folder: Path, rounds: int) -> list[Point]:
    described = json.loads((source / "intents.json").read_text(encoding="utf-8"))
    pool, cases = read_cases(source / "pool.jsonl"), read_cases(source / "dev.jsonl")
    random.Random(0).shuffle(pool)
    write_project(folder, source, described)
    teacher, points, seen, seconds = ScriptedModel(Teacher(pool, list(described))), [], 0, 0.0
    for upto in (len(pool) * number // rounds for number in range(rounds + 1)):
        if upto:
            async with Project.load(folder, model=teacher) as project:
                for number in range(seen, upto):
                    await project.conversation(str(number)).send(pool[number].text)
            services, began = services_of(loaded := load_folder(folder)), time.process_time()
            await learn(loaded, services, write=True)
            seen, seconds = upto, time.process_time() - began
            await services.store.aclose()
        detector = services_of(load_folder(folder, {"store": "memory://"})).detectors["Desk"]
        scored = score([(case, detector.detect(case.text)) for case in cases])
        rows = map(json.loads, (folder / "examples.jsonl").read_bytes().splitlines())
        lines = [row for row in rows if "ref" in row]
        wrong = sum(set(e["intents"]) != set(pool[int(e["conversation"])].intents) for e in lines)
        point = Point(seen, len(lines), wrong, scored.settled, scored.settled_accuracy, seconds)
        right = "-" if point.right is None else f"{point.right:.1%}"
        figures = seen, point.lines, wrong, f"{point.settled:.1%}", right, f"{seconds:.0f}"
        print(f"{source.name:11}", *(f"{each:>9}" for each in figures), flush=True)
        points.append(point)
    return points


def chart(curves: dict[str, list[Point]]) -> str:
    most = max(points[-1].seen for points in curves.values())
    parts = [
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 880 320" font-family="sans-serif" '
        'font-size="13" fill="#1b1f27"><rect width="100%" height="100%" fill="#fff"/>'
    ]
    panels = ("settled", "Settled without the model", 0.0), ("right", "Of those, right", 0.8)
    for left, (field, title, usual) in zip((52, 492), panels, strict=True):
        values = [getattr(point, field) for points in curves.values() for point in points]
        low = usual if all(value is None or value >= usual for value in values) else 0.0
        parts.append(f'<text x="{left}" y="22" font-weight="bold">{title}</text>')
        for step in range(5):
            y, share = 270 - 58 * step, low + (1 - low) * step / 4
            parts.append(f'<path d="M{left} {y}h300" stroke="#dfe2e8"/>')
            parts.append(f'<text x="{left - 8}" y="{y + 4}" text-anchor="end">{share:.0%}</text>')
        for seen in range(0, most + 1, 250 if most > 500 else 100):
            x = left + 300 * seen / most
            parts.append(f'<text x="{x:.0f}" y="290" text-anchor="middle">{seen:,}</text>')
        parts.append(f'<text x="{left + 150}" y="310" text-anchor="middle">messages seen</text>')
        for (name, points), colour in zip(curves.items(), COLOURS, strict=False):
            shares = [(e.seen, share) for e in points if (share := getattr(e, field)) is not None]
            dots = [(left + 300 * n / most, 270 - 232 * (s - low) / (1 - low)) for n, s in shares]
            path = " ".join(f"{x:.0f},{y:.0f}" for x, y in dots)
            parts.append(f'<g fill="{colour}">')
            parts.append(
                f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>'
            )
            parts += [f'<circle cx="{x:.0f}" cy="{y:.0f}" r="3.5"/>' for x, y in dots]
            parts += [
                f'<text x="{x + 9:.0f}" y="{y + 4:.0f}">{escape(name)}</text>' for x, y in dots[-1:]
            ]
            parts.append("</g>")
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="+", type=Path, metavar="SET_FOLDER")
    parser.add_argument("--rounds", type=int, default=4, choices=range(1, 21), metavar="N")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg")
    options = parser.parse_args()
    heads = "seen", "learned", "wrong", "settled", "right", "learn, s"
    print(f"{'set':11}", *(f"{head:>9}" for head in heads))
    curves = {}
    for source in options.sets:
        with tempfile.TemporaryDirectory() as folder:
            curves[source.name] = asyncio.run(measure(source, Path(folder), options.rounds))
    if options.chart:
        options.chart.write_text(chart(curves), encoding="utf-8")


if __name__ == "__main__":
    main()
