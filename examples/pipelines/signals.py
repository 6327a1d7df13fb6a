"""Two agents at once, a merge, and a map over what it found. It needs no key.

    python examples/pipelines/signals.py
    fanfold run examples/pipelines/signals.py:briefing --input query="solar panels"

With FANFOLD_MODEL set, as in FANFOLD_MODEL=openai/gpt-6-luna, a real model answers.
"""

import json
import os

from pydantic import BaseModel

from fanfold import Failure, agent, parallel, pipeline, run, step
from fanfold.testing import ScriptedModel


def stand_in(prompt):
    """Answers in a model's place, from the words that it is given."""
    text = prompt.messages[0].text
    if prompt.system.startswith("Merge"):
        return json.dumps(
            [{"source": key, "claim": each} for key, each in json.loads(text).items()]
        )
    if prompt.system.startswith("Rate"):
        return str(len(text) % 5 + 1)
    return f"{prompt.system.split()[-1].rstrip('.').capitalize()} mention {text} more this week."


MODEL = os.environ.get("FANFOLD_MODEL") or ScriptedModel(stand_in)


class Signal(BaseModel):
    source: str
    claim: str


@agent(MODEL)
def scrape_news(query: str) -> str:
    """Say in one sentence how the topic is covered by newspapers."""


@agent(MODEL)
def scrape_twitter(query: str) -> str:
    """Say in one sentence how the topic is covered by posts."""


@agent(MODEL)
def merge_signals(scrape_news: str, scrape_twitter: str) -> list[Signal]:
    """Merge both reports into a list of distinct signals."""


@agent(MODEL)
def rate(signal: Signal) -> int:
    """Rate how much this signal matters, from 1 to 5."""


@step
def report(merge_signals: list[Signal], rate: list[int | Failure]) -> str:
    return "\n".join(
        f"[{'?' if isinstance(score, Failure) else score}/5] {signal.claim}"
        for signal, score in zip(merge_signals, rate, strict=True)
    )


briefing = pipeline(
    parallel(scrape_news, scrape_twitter)
    >> merge_signals
    >> rate.map(on_error="collect")
    >> report,
    name="briefing",
    timeout=20,
)

if __name__ == "__main__":
    result = run(briefing, query="heat pumps")
    print(result.output)
    print(
        f"{result.usage['model_calls']} model calls; see them with: fanfold trace {result.run_id}"
    )
