"""The seam between runs and those who follow them: wake-ups, and live text.

Stored events never pass through here. A follower is only told that there may be more, and reads
them from the store; so a lost notice costs a delay, and a slow follower costs no memory. Runs of
this process report through `Feed.listener`. Whatever hears of runs elsewhere calls `stored` and
`text`.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal, TypeAlias

from fanfold.engine.events import Event, Listener
from fanfold.engine.journal import RunSpec

Topic: TypeAlias = tuple[Literal["run", "conversation", "messages"], str | None]
"""A follower of a conversation's `messages` is woken as one of the `conversation`, without text."""

POLL_SECONDS = 2.0
_MOST_TEXT = 512 * 1024
_COST_OF_A_PIECE = 64


class Subscription:
    """A follower's pending wake-ups and live text. It starts out `stale`."""

    def __init__(self) -> None:
        self.stale = True
        self._news = asyncio.Event()
        self._texts: dict[str, list[Event]] = {}
        self._size = 0
        self._skipping: str | None = None

    def wake(self) -> None:
        self.stale = True
        self._news.set()

    def add_text(self, run: str, event: Event) -> None:
        """A follower too far behind is told so, and gets no more of this run's text."""
        if run == self._skipping:
            return
        self._size += _cost(event)
        if self._size > _MOST_TEXT:
            self._skipping = run
            event = replace(event, data={"text": "", "skipped": True})
            self._texts, self._size = {}, _cost(event)
        self._texts.setdefault(run, []).append(event)
        self._news.set()

    def take_text(self, run: str) -> list[Event]:
        taken = self._texts.pop(run, [])
        self._size -= sum(map(_cost, taken))
        return taken

    async def wait(self) -> None:
        """Wait for a notification or, since one can be lost, until it is time to poll."""
        try:
            async with asyncio.timeout(POLL_SECONDS):
                await self._news.wait()
        except TimeoutError:
            self.stale = True
        self._news.clear()


class Feed:
    def __init__(self) -> None:
        self.closed = False
        self._subscriptions: dict[Topic, set[Subscription]] = {}

    @contextmanager
    def subscribe(self, topic: Topic) -> Iterator[Subscription]:
        subscription = Subscription()
        self._subscriptions.setdefault(topic, set()).add(subscription)
        try:
            yield subscription
        finally:
            self._subscriptions[topic].remove(subscription)
            if not self._subscriptions[topic]:
                del self._subscriptions[topic]

    def followers(self, topic: Topic) -> int:
        return len(self._subscriptions.get(topic, ()))

    def stored(self, run: str | None, conversation: str | None) -> None:
        """The store has something new of this run or conversation."""
        readers = self._subscriptions.get(("messages", conversation), ())
        for subscription in (*self._of(run, conversation), *readers):
            subscription.wake()

    def text(self, run: str, conversation: str | None, event: Event) -> None:
        for subscription in self._of(run, conversation):
            subscription.add_text(run, event)

    def listener(self, spec: RunSpec) -> Listener:
        """A listener that publishes a run which is about to start.

        Its models stream only if someone follows it now.
        """

        def on_event(event: Event) -> None:
            if event.id is None:
                self.text(spec.id, spec.conversation, event)
            else:
                self.stored(spec.id, spec.conversation)

        return Listener(on_event, text=any(self._of(spec.id, spec.conversation)))

    def close(self) -> None:
        """Let every follower read what is left, and end."""
        self.closed = True
        for subscriptions in self._subscriptions.values():
            for subscription in subscriptions:
                subscription.wake()

    def _of(self, run: str | None, conversation: str | None) -> Iterator[Subscription]:
        yield from self._subscriptions.get(("run", run), ())
        yield from self._subscriptions.get(("conversation", conversation), ())


def _cost(event: Event) -> int:
    return len(event.data["text"]) + _COST_OF_A_PIECE
