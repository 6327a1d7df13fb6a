"""The work on a long message is bounded, and ends when nobody waits for it."""

import asyncio
import random
import threading

import pytest

from fanfold.engine.threads import in_thread
from fanfold.intents.encoder import Encoder
from fanfold.intents.local import LocalDetector
from tests.intents.desks import BILLING, CANCEL, REFUND, SHIPPING, categories

DESK = LocalDetector([REFUND, SHIPPING, BILLING, CANCEL])


def chatter(length):
    chance, words = (
        random.Random(length),
        ["saw", "blue", "garden", "sang", "hill", "old", "walked"],
    )
    text = " ".join(f"I {' '.join(chance.sample(words, 2))} it." for _ in range(length // 10))
    return text[:length].rpartition(".")[0] + ". "


@pytest.fixture
def before_embedding(monkeypatch):
    """Functions to call with each text that the real encoder is given."""
    DESK.load()
    watchers, embed = [], Encoder.embed

    def watched(encoder, text):
        for watch in watchers:
            watch(text)
        return embed(encoder, text)

    monkeypatch.setattr(Encoder, "embed", watched)
    return watchers


def test_the_longest_message_costs_no_more_than_a_far_shorter_one(before_embedding):
    shorter, longest = [], []
    for texts, length in (shorter, 4000), (longest, 32_000):
        before_embedding[:] = [texts.append]
        DESK.detect(chatter(length))
    assert 0 < len(longest) < 1.5 * len(shorter)


@pytest.mark.parametrize("filler", [chatter(15_000), "Where has my late parcel got to? " * 450])
def test_a_request_in_the_middle_is_found_and_the_doubt_is_given(filler):
    detection = DESK.detect(f"{filler}Please send me a copy of the last invoice. {filler}")
    assert "billing" in categories(detection)
    assert (detection.sure, "very long" in detection.cause) == (False, True)


async def test_cancelling_stops_the_reading(before_embedding):
    texts, begun, cancelled, ended = [], threading.Event(), threading.Event(), threading.Event()
    before_embedding += [texts.append, lambda _: begun.set(), lambda _: cancelled.wait()]

    def detect():
        try:
            DESK.detect(chatter(32_000))
        finally:
            ended.set()

    reading = asyncio.create_task(in_thread(detect))
    await asyncio.to_thread(begun.wait)
    reading.cancel()
    await asyncio.wait([reading])
    cancelled.set()
    await asyncio.to_thread(ended.wait)
    assert len(texts) == 1
