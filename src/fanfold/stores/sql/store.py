"""The `Store` interface, the same on every database."""

import asyncio
import atexit
import copy
import time
import weakref
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Self, TypeVar

from fanfold.engine.customers import Allowance, Feedback, Spent, Token
from fanfold.engine.errors import StoreError
from fanfold.engine.file import File
from fanfold.engine.journal import (
    Batch,
    Behind,
    Claim,
    ConversationInfo,
    Doubt,
    Ending,
    JsonText,
    MemoryChanges,
    MemoryKey,
    Outgoing,
    Record,
    RunInfo,
    RunSpec,
    RunStatus,
    StoredEvent,
    StoredMessage,
)
from fanfold.engine.labels import Label, LabelsVersion
from fanfold.engine.listing import ConversationPage, ConversationQuery
from fanfold.engine.store import EncryptContext, OwnerOf
from fanfold.engine.traffic import RequestCount, RequestKind, StoredRequest, StoredTurn
from fanfold.engine.usage import Usage
from fanfold.stores.sql import (
    customers,
    erasing,
    files,
    inbox,
    labels,
    listing,
    outbox,
    projects,
    reads,
    search,
    side_effects,
    traffic,
    writes,
)
from fanfold.stores.sql.db import Backend, Db, Operation
from fanfold.stores.sql.earlier_credentials import encrypt_earlier
from fanfold.stores.sql.earlier_traffic import count_earlier
from fanfold.stores.sql.first_use import FirstUse
from fanfold.stores.sql.memory import remember
from fanfold.stores.sql.runs import RunFilter, Runs, claim_key

T = TypeVar("T")


class SqlStore:
    _whole: "SqlStore"

    def __init__(self, backend: Backend) -> None:
        self.project: str | None = None
        self._first_use: FirstUse | None = None
        self._runs = Runs()
        self._backend = backend
        weakref.finalize(self, backend.stop).atexit = False
        _stores.add(self)

    def of(self, project: str | None, owner_of: OwnerOf | None = None) -> Self:
        part = copy.copy(self)
        part._whole = self  # which stops the backend once it is dropped
        part.project, part._first_use = project, None
        if project is not None and owner_of is not None:
            part._first_use = FirstUse(
                partial(projects.assign_earlier_rows, self._backend, project, owner_of)
            )
        return part

    def encrypting(self, contexts: EncryptContext | None = None) -> Self:
        async def encrypt() -> None:
            await self._ready()
            await encrypt_earlier(self._backend, self.project, contexts)

        part = self.of(self.project)
        part._first_use = FirstUse(encrypt)
        return part

    async def projects(
        self, *, conversation: str | None = None, user_id: str | None = None
    ) -> list[str]:
        return await self._read(lambda db: projects.names(db, conversation, user_id))

    async def claim(
        self, spec: RunSpec, *, reopen: Collection[RunStatus] = (), token: int | None = None
    ) -> Claim | RunInfo | Behind:
        if self.project and self.project != spec.project:
            spec = replace(spec, project=self.project)
        answer: Claim | RunInfo | Behind | None = None

        async def take(db: Db) -> Claim | RunInfo | Behind:
            nonlocal answer
            answer = await writes.claim(db, self._runs, spec, reopen, token)
            return answer

        async def give_back(db: Db) -> None:
            if isinstance(answer, Claim):
                await writes.release(db, {claim_key(answer): answer.previous or "interrupted"})

        await self._ready()
        await self._store_releases()
        try:
            return await self._backend.ask("write", take, spec.line)
        except asyncio.CancelledError:  # or the run would stay busy with nobody executing it
            self._backend.write_in_background(give_back, spec.line)
            raise
        except StoreError:  # the commit may have got through, with only its answer lost
            if isinstance(answer, Claim):
                self._runs.given_up[claim_key(answer)] = answer.previous or "interrupted"
            raise

    async def append(self, claim: Claim, batch: Batch) -> None:
        await self._backend.ask("write", lambda db: writes.append(db, claim, batch))

    async def keep_files(self, holder: Claim | str, files: Sequence[File]) -> None:
        by_digest = {file.digest: file for file in files}
        # One at a time, which bounds both memory and the wait of other writers.
        for digest in await self._hold(holder, list(by_digest)):
            await by_digest[digest].load()
            await self._add_file(holder, digest, by_digest[digest].data)

    async def adopt_files(self, claim: Claim, run_id: str) -> None:
        if digests := await self._read(lambda db: files.held(db, self.project, run_id)):
            await self._hold(claim, list(digests))

    async def file(self, run_id: str, digest: str) -> bytes | None:
        return await self._read(lambda db: files.content(db, self.project, run_id, digest))

    async def _hold(self, holder: Claim | str, digests: Sequence[str]) -> list[str]:
        await self._ready()
        return await self._backend.ask(
            "write", lambda db: files.hold(db, self.project, holder, digests)
        )

    async def _add_file(self, holder: Claim | str, digest: str, data: bytes) -> None:
        await self._backend.ask(
            "write", lambda db: files.add(db, self.project, holder, digest, data)
        )

    async def finish(self, claim: Claim, batch: Batch, ending: Ending) -> RunInfo:
        return await self._backend.ask("write", lambda db: writes.finish(db, claim, batch, ending))

    async def release(self, claim: Claim, status: RunStatus = "interrupted") -> None:
        self._runs.given_up[claim_key(claim)] = status
        with suppress(StoreError):  # the next claim tries again
            await self._store_releases()

    async def _store_releases(self) -> None:
        if given_up := self._runs.given_up.copy():
            await self._backend.ask("write", lambda db: writes.release(db, given_up))
            for held in given_up:
                self._runs.given_up.pop(held, None)

    async def run(self, run_id: str) -> RunInfo | None:
        stored = await self._read(lambda db: self._runs.find(db, run_id))
        if stored is None:
            return None
        visible = self.project is None or stored.info.spec.project in ("", self.project)
        return stored.info if visible else None

    async def run_without_result(self, run_id: str) -> RunInfo | None:
        return await self._read(lambda db: self._runs.without_result(db, self.project, run_id))

    async def due_runs(self, now: float, *, only_turns: bool) -> list[RunInfo]:
        return await self._read(lambda db: self._runs.due(db, self.project, now, only_turns))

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
        kept = RunFilter(self.project, conversation, status, has_failures, mentioning, before)
        listed = partial(self._runs.listed, kept=kept, limit=limit)
        if not mentioning:
            return await self._read(listed)
        found: list[RunInfo] = []
        for window in await self._read(lambda db: search.windows(db, "runs")):
            found += await self._read(partial(listed, window=window))
            if limit is not None and len(found) >= limit:
                break
        return found[:limit]

    async def records(self, run_id: str) -> list[Record]:
        return await self._read(lambda db: reads.records(db, run_id))

    async def records_at(self, run_id: str, paths: Sequence[str]) -> list[Record]:
        return await self._read(lambda db: reads.records_at(db, run_id, paths))

    async def usage_by_path(
        self, run_id: str, *, after: str, limit: int
    ) -> list[tuple[str, JsonText | None]]:
        return await self._read(lambda db: reads.usage_by_path(db, run_id, after, limit))

    async def usage(self, run_ids: Sequence[str]) -> dict[str, Usage]:
        return await self._read(lambda db: reads.usage(db, run_ids))

    async def events(
        self, run_id: str, *, after: int = 0, limit: int | None = None
    ) -> list[StoredEvent]:
        return await self._read(lambda db: reads.events(db, run_id, after, limit))

    async def sensitive(self, run_id: str) -> list[JsonText]:
        return await self._read(lambda db: reads.sensitive_of_run(db, run_id))

    async def sensitive_in(self, conversation_id: str) -> list[JsonText]:
        return await self._read(
            lambda db: reads.sensitive(db, self.project, "conversation", conversation_id)
        )

    async def sensitive_by_conversation(self, ids: Sequence[str]) -> dict[str, list[JsonText]]:
        return await self._read(lambda db: reads.sensitive_by_conversation(db, self.project, ids))

    async def doubts(
        self, *, conversation: str | None = None, run: str | None = None
    ) -> list[Doubt]:
        scope = None if conversation is None else "conversation"
        return await self._read(
            lambda db: side_effects.doubts(
                db, self._runs, self.project, scope=scope, owner=conversation, run=run
            )
        )

    async def settle(self, key: str, done: bool, result: JsonText | None) -> Doubt | None:
        await self._ready()
        return await self._backend.ask(
            "write", lambda db: side_effects.settle(db, self._runs, self.project, key, done, result)
        )

    async def open_conversation(self, conversation: ConversationInfo) -> ConversationInfo:
        await self._ready()
        return await self._backend.ask(
            "write",
            lambda db: writes.open_conversation(db, self.project or "", conversation),
            f"conversation/{conversation.id}",
        )

    async def change_profile(
        self, conversation_id: str, change: Callable[[JsonText], JsonText]
    ) -> ConversationInfo | None:
        await self._ready()
        return await self._backend.ask(
            "write",
            lambda db: writes.change_profile(db, self.project or "", conversation_id, change),
            f"conversation/{conversation_id}",
        )

    async def conversation(self, conversation_id: str) -> ConversationInfo | None:
        return await self._read(lambda db: reads.conversation(db, self.project, conversation_id))

    async def conversations(self, query: ConversationQuery) -> ConversationPage:
        return await listing.page(self._read, self.project, query)

    async def messages(self, conversation_id: str, *, after: int = 0) -> list[StoredMessage]:
        return await self._read(lambda db: reads.messages(db, self.project, conversation_id, after))

    async def undelivered(self, conversation_ids: Sequence[str]) -> dict[str, int]:
        return await self._read(lambda db: outbox.counts(db, self.project, conversation_ids))

    async def due_outgoing(self, connection: str, *, limit: int) -> list[Outgoing] | None:
        return await self._read(lambda db: outbox.due(db, self.project, connection, limit))

    async def claim_outgoing(self, message: Outgoing, seconds: float) -> Outgoing | None:
        return await self._backend.ask("write", lambda db: outbox.claim(db, message, seconds))

    async def release_outgoing(self, message: Outgoing, *, retry_in: float | None) -> None:
        await self._backend.ask("write", lambda db: outbox.release(db, message, retry_in))

    async def recall(self, keys: Sequence[MemoryKey]) -> dict[MemoryKey, JsonText]:
        return await self._read(lambda db: reads.recall(db, self.project, keys))

    async def remember(self, changes: MemoryChanges, *, once: str | None = None) -> None:
        await self._ready()
        await self._backend.ask("write", lambda db: remember(db, self.project or "", changes, once))

    async def expect(self, run_id: str, key: str, ticket: str) -> None:
        await self._backend.ask("write", lambda db: inbox.expect(db, run_id, key, ticket))

    async def deliver(self, run_id: str, ticket: str, value: JsonText | None) -> bool | None:
        return await self._backend.ask("write", lambda db: inbox.deliver(db, run_id, ticket, value))

    async def received(self, run_id: str, key: str) -> JsonText | None:
        return await self._read(lambda db: inbox.received(db, run_id, key))

    async def add_token(self, token: Token) -> bool:
        await self._ready()
        return await self._backend.ask(
            "write", lambda db: customers.add_token(db, self.project or "", token)
        )

    async def token(self, digest: str) -> Token | None:
        return await self._read(lambda db: customers.token(db, self.project or "", digest))

    async def spend(self, allowances: Sequence[Allowance], item: str) -> Spent | None:
        project = self.project or ""
        # A flood that is being refused only reads, and so holds up no writer.
        refusal = await self._read(lambda db: customers.spent(db, project, allowances, item))
        return refusal or await self._backend.ask(
            "write",
            lambda db: customers.spend(db, project, allowances, item),
            f"allowance/{allowances[0].name}",
        )

    async def drop_expired(self) -> None:
        if await self._read(customers.any_expired):
            await self._backend.ask("write", customers.drop_expired, "expired")

    async def add_feedback(self, feedback: Feedback) -> bool:
        await self._ready()
        return await self._backend.ask(
            "write", lambda db: customers.add_feedback(db, self.project or "", feedback)
        )

    async def feedback(
        self, *, conversation: str | None = None, since: float = 0.0
    ) -> list[Feedback]:
        return await self._read(
            lambda db: customers.feedback(db, self.project, conversation, since)
        )

    async def turns(self, *, since: float = 0.0) -> AsyncIterator[Sequence[StoredTurn]]:
        await self._count_earlier()
        async for batch in traffic.turns(self._read, self.project, since):
            yield batch

    async def requests(
        self, *, since: float = 0.0, kind: RequestKind = "all"
    ) -> AsyncIterator[Sequence[StoredRequest]]:
        await self._count_earlier()
        async for batch in traffic.requests(self._read, self.project, since, kind):
            yield batch

    async def request_counts(self, *, since: float = 0.0) -> list[RequestCount]:
        await self._count_earlier()
        return await self._read(lambda db: traffic.request_counts(db, self.project, since))

    async def _count_earlier(self) -> None:
        await self._ready()
        await count_earlier(self._backend, self.project)

    async def add_label(self, label: Label) -> Label | None:
        await self._ready()
        project = self.project or ""
        return await self._backend.ask(
            "write", lambda db: labels.add(db, project, label), f"labels/{project}"
        )

    async def remove_label(self, label_id: str) -> bool:
        if found := await self._read(lambda db: labels.exists(db, self.project, label_id)):
            await self._erase(lambda eraser: eraser.label(self.project, label_id))
        return found

    async def labels(self) -> list[Label]:
        return await self._read(lambda db: labels.listed(db, self.project))

    async def labels_version(self) -> LabelsVersion:
        return await self._read(lambda db: labels.version(db, self.project))

    async def erased(self, marks: Sequence[str]) -> set[str]:
        return await self._read(lambda db: labels.erased(db, marks))

    async def has_room(self) -> bool:
        return await self._read(lambda db: db.has_room())

    async def erase_conversation(self, conversation_id: str) -> int:
        return await self._erase(lambda eraser: eraser.conversation(self.project, conversation_id))

    async def erase_user(self, user_id: str) -> int:
        return await self._erase(lambda eraser: eraser.user(self.project, user_id))

    async def erase_run(self, run_id: str) -> bool:
        return bool(await self._erase(lambda eraser: eraser.run(self.project, run_id)))

    async def erase_runs(self, *, ended_before: float) -> int:
        return await self._erase(lambda eraser: eraser.old_runs(self.project, ended_before))

    async def _erase(self, erasure: erasing.Erasure) -> int:
        await self._ready()
        erased = 0
        while True:
            began = time.monotonic()
            runs, done = await self._backend.ask(
                "erase", lambda db: erasing.next_piece(db, erasure)
            )
            erased += runs
            if done:
                return erased
            # Another process polls for the write lock, and would never find it free.
            await asyncio.sleep(min(time.monotonic() - began, 0.1))

    async def aclose(self) -> None:
        """Close the store.

        Runs still claimed through this store become interrupted. Using it again reopens it.
        """
        await self._backend.close()

    async def _read(self, operation: Operation[T]) -> T:
        await self._ready()
        return await self._backend.ask("read", operation)

    async def _ready(self) -> None:
        if self._first_use is not None:
            await self._first_use.wait()


_stores: weakref.WeakSet[SqlStore] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """Leave a SQLite store as one whole file, with no log or lock beside it."""
    for store in list(_stores):
        store._backend.stop(wait=1.0)
