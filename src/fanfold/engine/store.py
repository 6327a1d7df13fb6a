"""A store: the journal, and reading and erasing what it holds."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol, Self, TypeAlias

from fanfold.engine.customers import CustomerStore
from fanfold.engine.event_fields import redact_record
from fanfold.engine.events import Event
from fanfold.engine.journal import (
    Claim,
    ConversationInfo,
    Doubt,
    Journal,
    JsonText,
    MemoryChanges,
    MemoryKey,
    Outgoing,
    Record,
    RunInfo,
    RunStatus,
    StoredEvent,
    StoredMessage,
)
from fanfold.engine.labels import LabelStore
from fanfold.engine.listing import ConversationPage, ConversationQuery
from fanfold.engine.redaction import Redactor
from fanfold.engine.sensitive import SensitiveValues
from fanfold.engine.traffic import TrafficStore
from fanfold.engine.usage import Usage

_UNDER_WAY = ("queued", "running", "interrupted")

OwnerOf: TypeAlias = Callable[[Mapping[str, Any]], str]
"""Names the project of rows that were stored before projects had names, given their origin."""

EncryptContext: TypeAlias = Callable[[Mapping[str, Any]], dict[str, Any]]
"""Gives the entries of a stored context that held a credential in the clear, encrypted, and keeps
those credentials for the run.
"""


class Store(Journal, CustomerStore, LabelStore, TrafficStore, Protocol):
    """A store of runs and conversations.

    It opens on first use, and serves any event loop in any thread.

    Erased rows are gone when the call returns, and their bytes after the next compaction.
    """

    project: str | None
    """Whose data it reads, writes and erases. With None, it reads and erases everybody's."""

    def of(self, project: str | None, owner_of: OwnerOf | None = None) -> Self:
        """Return the same store as one project sees it. Closing either closes both."""

    def encrypting(self, contexts: EncryptContext | None = None) -> Self:
        """The same store, whose first use encrypts the credentials that format 1 kept in the clear:
        in pipeline runs and, with `contexts`, in conversations.
        """

    async def projects(
        self, *, conversation: str | None = None, user_id: str | None = None
    ) -> list[str]:
        """List the projects with data in the store, or those with this conversation or user."""

    async def run(self, run_id: str) -> RunInfo | None: ...

    async def run_without_result(self, run_id: str) -> RunInfo | None:
        """Return a run without its result, for a reader that must not hold a wide map's outputs."""

    async def due_runs(self, now: float, *, only_turns: bool) -> list[RunInfo]:
        """List the waiting runs that are due, as `runs` lists them.

        With `only_turns`, it takes no longer
        however many pipelines wait for an answer.
        """

    async def runs(
        self,
        *,
        conversation: str | None = None,
        status: Collection[RunStatus] | None = None,
        has_failures: bool = False,
        mentioning: str = "",
        before: str | None = None,
        limit: int | None = None,
    ) -> list[RunInfo]:
        """List runs.

        Newest first, starting after the run `before`. Inputs and results can be large, so a listed
        run has no `result` unless it is a turn with failures, and a pipeline's `input` is `null`.
        The batches of a map are left out.

        `mentioning` narrows them down to those that may hold a phrase in their id, name,
        conversation, user or message. It looks in sensitive values too.
        """

    async def records(self, run_id: str) -> list[Record]:
        """Return the latest record of each step, oldest first."""

    async def records_at(self, run_id: str, paths: Sequence[str]) -> list[Record]:
        """Return the records that exist at these paths, in any order."""

    async def usage_by_path(
        self, run_id: str, *, after: str, limit: int
    ) -> list[tuple[str, JsonText | None]]:
        """Return a page of records' paths and usage, past `after` in the store's order."""

    async def adopt_files(self, claim: Claim, run_id: str) -> None:
        """Have the claimed run hold all the files that another holds. Raises `Fenced`."""

    async def usage(self, run_ids: Sequence[str]) -> dict[str, Usage]:
        """Return what each run has paid for so far, however it ended."""

    async def events(
        self, run_id: str, *, after: int = 0, limit: int | None = None
    ) -> list[StoredEvent]: ...

    async def sensitive(self, run_id: str) -> list[JsonText]:
        """Return the sensitive values of the run, or of its whole conversation."""

    async def sensitive_in(self, conversation_id: str) -> list[JsonText]:
        """Return the sensitive values of a conversation, whose runs may have been pruned."""

    async def sensitive_by_conversation(self, ids: Sequence[str]) -> dict[str, list[JsonText]]:
        """As `sensitive_in`, for those of these conversations that have any."""

    async def doubts(
        self, *, conversation: str | None = None, run: str | None = None
    ) -> list[Doubt]:
        """List the calls in doubt, oldest first. One that a living process is making is not."""

    async def settle(self, key: str, done: bool, result: JsonText | None) -> Doubt | None:
        """Store whether a call in doubt has acted. None if there is no such call."""

    async def open_conversation(self, conversation: ConversationInfo) -> ConversationInfo:
        """Create the conversation unless it exists, and return it as stored."""

    async def change_profile(
        self, conversation_id: str, change: Callable[[JsonText], JsonText]
    ) -> ConversationInfo | None:
        """Rewrite a conversation's profile in one transaction, and return it as stored."""

    async def conversation(self, conversation_id: str) -> ConversationInfo | None: ...

    async def conversations(self, query: ConversationQuery) -> ConversationPage: ...

    async def messages(self, conversation_id: str, *, after: int = 0) -> list[StoredMessage]:
        """List messages, oldest first, without the first `after`.

        A message keeps its place for good.
        """

    async def undelivered(self, conversation_ids: Sequence[str]) -> dict[str, int]:
        """Count the messages that wait for a connection, for those conversations that have any."""

    async def due_outgoing(self, connection: str, *, limit: int) -> list[Outgoing] | None:
        """List due messages, each its conversation's earliest. None if none waits at all."""

    async def claim_outgoing(self, message: Outgoing, seconds: float) -> Outgoing | None:
        """Keep a due message from other senders for so long, or until this process ends. None if
        another has claimed it since it was read.
        """

    async def release_outgoing(self, message: Outgoing, *, retry_in: float | None) -> None:
        """Give a claimed message up for some seconds or, with None, delete it as delivered."""

    async def recall(self, keys: Sequence[MemoryKey]) -> dict[MemoryKey, JsonText]:
        """Return the persistent values that exist and have not expired."""

    async def remember(self, changes: MemoryChanges, *, once: str | None = None) -> None:
        """Write persistent values apart from any run's ending. None erases one.

        For 30 days, a later call with the same key `once` does nothing.
        """

    async def expect(self, run_id: str, key: str, ticket: str) -> None:
        """Let whoever shows `ticket`, the digest of a token, deliver the run's result `key`."""

    async def deliver(self, run_id: str, ticket: str, value: JsonText | None) -> bool | None:
        """Store a result and make its run due. False if it is late, repeated or None, and None if
        the ticket is not the run's.
        """

    async def received(self, run_id: str, key: str) -> JsonText | None: ...

    async def has_room(self) -> bool:
        """Whether the disk has room. Erasing works even when it has none."""

    async def erase_conversation(self, conversation_id: str) -> int:
        """Erase it with its messages, runs and memory. Returns the number of runs erased."""

    async def erase_user(self, user_id: str) -> int:
        """Erase a user's conversations, runs and memory. Returns the number of runs erased."""

    async def erase_run(self, run_id: str) -> bool:
        """Erase one run, whatever its status. False if there was none."""

    async def erase_runs(self, *, ended_before: float) -> int:
        """Erase old runs that have ended; conversations go on without them. Returns how many."""

    async def aclose(self) -> None:
        """Close the store, compacting it first if anything was erased."""


async def redactor_for(store: Store, run_id: str) -> Redactor:
    return SensitiveValues(await store.sensitive(run_id), run_id).redact


async def redaction_of(store: Store, run_id: str) -> tuple[Redactor, bool]:
    """Return the run's redactor, and whether it is veiled.

    Call it after reading what is to be redacted.
    """
    values = SensitiveValues(await store.sensitive(run_id), run_id)
    if not values.veiled:
        return values.redact, False
    run = await store.run(run_id)
    if run is None or run.status in _UNDER_WAY:
        return values.redact, True
    return await redactor_for(store, run_id), False  # it may have learnt more before it ended


async def read_events(
    store: Store, run_id: str, *, after: int = 0, limit: int | None = None
) -> list[Event]:
    """Read a run's stored events as its listeners received them, with sensitive values hidden."""
    stored = await store.events(run_id, after=after, limit=limit)
    redact, veiled = await redaction_of(store, run_id)
    events = [Event.read(event, redact, veiled=veiled) for event in stored]
    ends = bool(events) and events[-1].type == "run_end"
    if ends and (run := await store.run(run_id)) is not None:
        events[-1] = with_result(events[-1], run, redact)
    return events


def with_result(run_end: Event, run: RunInfo, redact: Redactor) -> Event:
    """Add the result to a `run_end` event. It can be large, so it is stored once, with the run."""
    name = "turn" if run.spec.kind == "turn" else "result"
    result = redact_record(json.loads(run.result or "null"), redact)
    return replace(run_end, data={**run_end.data, name: result})
