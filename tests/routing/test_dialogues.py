"""Whole conversations over random projects, models and messages."""

import random

import pytest

from fanfold.testing import ScriptedModel
from tests.routing import hotel as h

STRATEGIES = ("parallel", "sequential", "primary_queue", "disambiguate", "auto", "graph")
SHORT = ("yes", "no", "1", "2", "six", "pause", "resume", "cancel", "thanks")
MESSAGES = (h.BOTH, h.ALL, h.BOTH, h.ALL, *h.WORDS.values(), *SHORT)


def random_project(rng):
    kinds = {
        name: rng.choice(("delegate", "returning", "returning", "for good")) for name in h.WORDS
    }
    blocks, agents = {"DELEGATE": "", "HANDOFF": ""}, {}
    for name, kind in kinds.items():
        guard = " AND vip == true" if rng.random() < 0.15 else ""
        lines = [f'WHEN: intent.category == "{name.lower()}"{guard}']
        lines += ["RETURN: true"] if kind == "returning" else []
        blocks["DELEGATE" if kind == "delegate" else "HANDOFF"] += h.route(name, *lines)
        asks = "hour" if kind != "delegate" and rng.random() < 0.4 else None
        then = "ESCALATE" if rng.random() < 0.04 else "COMPLETE"
        agents[name] = h.specialist(name, asks=asks, then=then)
    multi = h.multi(
        strategy=rng.choice(STRATEGIES),
        max_intents=rng.randint(1, 3),
        unknown_relationship_strategy=rng.choice(("parallel", "sequential", "disambiguate")),
    )
    routes = [f"{key}:\n{text}" for key, text in blocks.items() if text]
    return [h.INTENTS, multi, *routes], agents


def naive_model(rng):
    """Routes by the words of the last message, and repeats whatever results it is given."""

    def answer(prompt):
        last = prompt.messages[-1]
        named = [name for name, words in h.WORDS.items() if words in last.text]
        if prompt.output is not None:
            scores = {name.lower(): rng.choice((0.95, 0.95, 0.7, 0.55)) for name in named}
            relationship = rng.choice(("independent", "dependent", "ambiguous"))
            return h.classified(relationship, **scores) if prompt.output.name == "intents" else "{}"
        offered = [tool.name.partition("_to_") for tool in prompt.tools]
        made = [h.calls(to, kind=kind)[0] for kind, _, to in offered if to in named]
        return made if made and last.role == "user" else "Noted."

    return ScriptedModel(answer)


async def broken():
    raise RuntimeError("a secret cause")


@pytest.mark.parametrize("seed", range(40))
async def test_every_request_of_every_turn_has_a_fate_and_a_reply(hotel, seed):
    rng = random.Random(seed)
    sections, agents = random_project(rng)
    hotel.write(*sections, agents=agents)
    chat = hotel.chat(
        naive_model(rng),
        {"taxi": broken} if rng.random() < 0.2 else None,
        pipeline={"enabled": rng.random() < 0.5},
        runtime={
            "branch_questions": rng.choice(("fail", "ask")),
            "merge": rng.choice(("model", "join")),
            "progressive": rng.random() < 0.3,
        },
    )
    story, before = [*sections], "active"
    for message in (rng.choice((h.BOTH, h.ALL)), *rng.choices(MESSAGES, k=7)):
        hotel.called.clear()
        turn = await chat.send(message)
        story.append(f"> {message}\n{turn.reply}\n{h.fates(turn)}")
        told = "\n".join(story)
        assert turn.status != "failed", told
        assert all(request.status for request in turn.requests), told
        assert turn.reply or before == "escalated", told
        assert "secret" not in turn.reply, told
        before = turn.status
