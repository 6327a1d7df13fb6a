"""Notifications between workers and their callers, sent through the store's notices."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Any

from fanfold.engine.events import Event
from fanfold.engine.handover import Notices
from fanfold.engine.journal import RunSpec

ANSWER_SECONDS = 1.5

# A character takes up to 12 bytes in JSON, and a notice holds under 8,000.
_LONGEST_TEXT = 300


def about_run(run_id: str) -> str:
    """The topic of a run's progress. Each message has `run`, `conversation` and `project`, and
    `text`, or `stored` and `over`.
    """
    return f"run {run_id}"


def to_cancel(run_id: str) -> str:
    return f"cancel {run_id}"


def to_owner(run_id: str, token: int) -> str:
    return f"owner {token} {run_id}"


def to_workers(task_queue: str) -> str:
    return f"workers {task_queue}"


async def answers(notices: Notices, subject: str) -> bool:
    """Whether anybody is in `answer` on this subject, with an event loop that turns."""
    await notices.listening()
    with notices.subscribe(f"from {subject}") as inbox:
        notices.send(subject, None)
        return bool(await received(inbox, ANSWER_SECONDS))


async def answer(notices: Notices, subject: str) -> None:
    """Runs until it is cancelled."""
    with notices.subscribe(subject) as inbox:
        while True:
            await inbox.get()
            notices.send(f"from {subject}", None)


async def received(inbox: asyncio.Queue[Any], seconds: float) -> list[Any]:
    """Wait for a message, and return all that have arrived. Nothing, if the time runs out."""
    messages = []
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            messages.append(await inbox.get())
    return messages + [inbox.get_nowait() for _ in range(inbox.qsize())]


class ProgressReporter:
    """Sends a run's text, and says how far its events are stored: they are read from the store."""

    def __init__(self, notices: Notices, spec: RunSpec) -> None:
        self._notices = notices
        self._spec = spec
        self._last: Event | None = None

    def on_event(self, event: Event) -> None:
        if event.id is not None:
            if self._last is None:
                asyncio.get_running_loop().call_soon(self._flush)  # one notice for a commit
            self._last = event
            return
        self._flush()
        text = event.data["text"]
        for start in range(0, len(text), _LONGEST_TEXT):
            piece = replace(event, data=event.data | {"text": text[start : start + _LONGEST_TEXT]})
            self._send(text=piece.to_dict())

    def _flush(self) -> None:
        last, self._last = self._last, None
        if last is not None:
            self._send(stored=last.id, over=last.type == "run_end")

    def _send(self, **news: Any) -> None:
        spec = self._spec
        names = {"run": spec.id, "conversation": spec.conversation, "project": spec.project}
        self._notices.send(about_run(spec.id), names | news)
