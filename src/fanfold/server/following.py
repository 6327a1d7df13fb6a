"""Event streams of a run or a conversation: stored events, with live text between them."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from typing import TypeAlias

from fanfold.conversation.runner import open_turns
from fanfold.engine.events import Event
from fanfold.engine.journal import ENDED, RunInfo
from fanfold.engine.store import Store, read_events
from fanfold.server.feed import Feed, Subscription

EventBatch: TypeAlias = tuple[str, list[Event]]
"""A run's id, and its next events."""

_PAGE = 100


class EventCursor:
    """A follower's place: it has had the events of `run` up to the id `after`."""

    def __init__(self, run: str | None = None, after: int = 0) -> None:
        self.run = run
        self.after = after

    async def advance(
        self, store: Store, subscription: Subscription, run: str
    ) -> AsyncIterator[EventBatch]:
        """Yield the stored events of `run` past this cursor, a page at a time."""
        after = self.after if run == self.run else 0
        while events := await read_events(store, run, after=after, limit=_PAGE):
            after = events[-1].id or 0
            self.run, self.after = run, after
            more = len(events) == _PAGE
            texts = subscription.take_text(run) if not more or events[-1].type == "run_end" else []
            yield run, _interleaved(events, texts)
            if not more:
                return

    def texts(self, subscription: Subscription) -> EventBatch | None:
        """Live text, which waits until its run's first event has been told."""
        if self.run is not None and self.after and (texts := subscription.take_text(self.run)):
            return self.run, texts
        return None


async def follow_run(
    store: Store,
    feed: Feed,
    subscription: Subscription,
    cursor: EventCursor,
    over: Callable[[], Awaitable[bool]],
) -> AsyncGenerator[EventBatch, None]:
    """Ends once `over` says so and nothing is left to tell."""
    run = cursor.run or ""
    while True:
        if subscription.stale:
            subscription.stale = False
            last = feed.closed or await over()  # asked first, so that its last events are read
            async for told in cursor.advance(store, subscription, run):
                yield told
            if last:
                return
        if texts := cursor.texts(subscription):
            yield texts
        await subscription.wait()


async def follow_conversation(
    store: Store, feed: Feed, conversation: str, cursor: EventCursor, subscription: Subscription
) -> AsyncGenerator[EventBatch, None]:
    """Ends when the conversation is erased or the server stops."""
    while True:
        if subscription.stale:
            subscription.stale = False
            last = feed.closed
            runs = await runs_since(store, conversation, cursor.run)
            for run in runs:
                async for told in cursor.advance(store, subscription, run.spec.id):
                    yield told
                if run.status not in ENDED:  # any later ones are queued behind it
                    break
            if last or (not runs and await store.conversation(conversation) is None):
                return
        if texts := cursor.texts(subscription):
            yield texts
        await subscription.wait()


async def present(store: Store, conversation: str) -> EventCursor:
    """The place after all turns that have ended, and before the one under way."""
    latest = await store.runs(conversation=conversation, limit=1)
    if (run := await open_run(store, conversation)) is not None:
        return EventCursor(run)
    if not latest:
        return EventCursor()
    events = await store.events(latest[0].spec.id)
    return EventCursor(latest[0].spec.id, events[-1].id if events else 0)


async def open_run(store: Store, conversation: str) -> str | None:
    """The earliest turn that has not ended."""
    turns = await open_turns(store, conversation)
    return turns[0].spec.id if turns else None


async def runs_since(store: Store, conversation: str, first: str | None) -> list[RunInfo]:
    """Oldest first, from `first` on. If that one has been pruned, all that are left."""
    found: list[RunInfo] = []
    size = 2
    while True:
        before = found[-1].spec.id if found else None
        page = await store.runs(conversation=conversation, before=before, limit=size)
        for run in page:
            found.append(run)
            if run.spec.id == first:
                return found[::-1]
        if len(page) < size:
            return found[::-1]
        size = _PAGE


def _interleaved(events: list[Event], texts: list[Event]) -> list[Event]:
    """In the order of their times, with the text inside the run's start and end."""
    told: list[Event] = []
    waiting = texts[::-1]
    for event in events:
        ends = event is events[-1] and event.type == "run_end"
        while waiting and event.id != 1 and (ends or waiting[-1].at_ms < event.at_ms):
            told.append(waiting.pop())
        told.append(event)
    return told + waiting[::-1]
