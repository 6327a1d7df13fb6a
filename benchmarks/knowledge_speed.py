"""The CPU time that a search of 10,000 passages takes, beside a plain scan of them.

python benchmarks/knowledge_speed.py [PASSAGES]

The scan embeds the question with the same encoder, and then takes each passage's cosine and shared
words in a loop. The first run embeds every passage, and later ones find the vectors in the cache.
"""

import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from fanfold.intents.default_encoder import NAME
from fanfold.intents.encoder import load_encoder
from fanfold.intents.vector_cache import embed_all
from fanfold.project.libraries import open_libraries
from fanfold.settings import load_settings

THINGS = "kettle lamp router jacket bicycle printer sofa camera watch heater blender tent"
ACTIONS = "clean return repair charge install register replace store reset insure"
MAKERS = "Alder Birch Cedar Elm Fir Hazel Larch Maple Oak Pine Rowan Willow"
SECTIONS = 10
QUERIES = 200


def write_articles(folder, passages, draw):
    """Few words, so that each is in hundreds of passages, which is the slow case."""
    texts = []
    for number in range(passages // SECTIONS):
        thing = f"{draw.choice(MAKERS.split())} {draw.choice(THINGS.split())}"
        title, sections = f"The {thing} {number}", []
        for action in ACTIONS.split()[:SECTIONS]:
            text = f"To {action} your {thing}, allow {draw.randint(2, 60)} days and call support."
            sections.append(f"## How to {action} it\n\n{text}")
            texts.append(f"{title}: How to {action} it\n{text}")
        (folder / f"{number}.md").write_text("\n\n".join([f"# {title}", *sections]))
    return texts


def timed(call, *arguments):
    began = time.process_time()
    call(*arguments)
    return time.process_time() - began


def report(name, search, questions):
    took = sorted(1000 * timed(search, question) for question in questions)
    median, high = statistics.median(took), took[len(took) * 95 // 100]
    print(f"{name}: median {median:.1f} ms, 95th percentile {high:.1f} ms, most {took[-1]:.1f} ms")


def main(folder, passages):
    draw, encoder = random.Random(0), load_encoder(NAME)
    texts = write_articles(folder, passages, draw)
    settings = load_settings(folder, {"knowledge": {"help": {"folder": "."}}})
    for name in ("first load", "restart"):
        library = open_libraries(folder, settings)["help"]
        print(f"{name} of {len(texts):,} passages: {timed(library.load):.1f} s")
    questions = [
        "how many days does it take to {} my {} {}".format(
            *(draw.choice(each.split()) for each in (ACTIONS, MAKERS, THINGS))
        )
        for _ in range(QUERIES)
    ]
    report("fanfold", library.search, questions)
    rows = list(
        zip(embed_all(encoder, texts), (set(t.lower().split()) for t in texts), strict=True)
    )

    def scan(question):
        vector, words = encoder.embed(question), set(question.lower().split())
        return max(row @ vector + len(words & own) / len(words) for row, own in rows)

    report("a plain scan", scan, questions[:40])
    (folder / "new.md").write_text("# Gift cards\n\nWe sell gift cards.")
    began = time.perf_counter()
    while not library.search("do you sell gift cards")["found"]:
        pass
    print(f"a new article is found after {time.perf_counter() - began:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if len(sys.argv) > 1 else 10_000)
