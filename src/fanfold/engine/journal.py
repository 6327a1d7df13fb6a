"""The interface between a run and its storage.

Fields typed `JsonText` hold ASCII JSON, which a store keeps as it is and never parses.
Times are seconds since the epoch.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol, TypeAlias

from fanfold.engine.file import File
from fanfold.engine.remembered_lists import Addition
from fanfold.engine.traffic import TurnEntry

JsonText: TypeAlias = str
RunStatus: TypeAlias = Literal[
    "queued", "running", "interrupted", "waiting", "completed", "failed", "cancelled"
]
ENDED: frozenset[RunStatus] = frozenset({"completed", "failed", "cancelled"})
UNDER_WAY: frozenset[RunStatus] = frozenset({"queued", "running", "interrupted", "waiting"})
SideEffectStatus: TypeAlias = Literal["started", "in_doubt", "done", "unreported", "not_done"]


class Record(NamedTuple):
    """The record of one step. A later record of the same path replaces the earlier one.

    `value` is the result when `ok`, the failure when `failed`, and `null` when `started`.
    `digest` is that of its inputs and then, after a space, any version of its code.
    """

    path: str
    status: Literal["started", "ok", "failed"]
    digest: str
    value: JsonText
    usage: JsonText | None

    @property
    def inputs_digest(self) -> str:
        return self.digest.partition(" ")[0]

    @property
    def version(self) -> str | None:
        return self.digest.partition(" ")[2] or None


class StoredEvent(NamedTuple):
    """An event as stored.

    `key` identifies it in a replay, and is None for a step's start and end.
    """

    id: int
    key: str | None
    type: str
    at_ms: float
    path: str
    data: JsonText


class SideEffect(NamedTuple):
    """A call with side effects, known by its idempotency `key`.

    `run` and `path` say which step answers for it, and `node` which step of a pipeline that is
    part of. One that is `unreported` has acted, but nobody has heard so: the next call with the
    same `fingerprint` gets its `result`, and is not made. `not_done` is known not to have acted.
    """

    key: str
    run: str
    path: str
    node: str
    agent: str
    tool: str
    fingerprint: str
    status: SideEffectStatus
    at: float
    arguments: JsonText = "{}"
    result: JsonText | None = None


class Doubt(NamedTuple):
    """A call that may or may not have acted, and whose it is."""

    call: SideEffect
    project: str
    conversation: str | None


@dataclass(slots=True)
class Batch:
    """What one commit adds to a run.

    `sensitive` values and `side_effects` are kept for the run's conversation, or for the run if
    it has none. The latter go by key, and None erases one.
    """

    records: list[Record] = field(default_factory=list)
    events: list[StoredEvent] = field(default_factory=list)
    sensitive: list[JsonText] = field(default_factory=list)
    side_effects: dict[str, SideEffect | None] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class RunSpec:
    """What it takes to execute a run again: its `input`, and the `origin` of its code.

    The store fills in `project`, which is empty for a pipeline that is run outside any.
    """

    id: str
    kind: Literal["turn", "pipeline"]
    name: str
    input: JsonText
    origin: JsonText | None = None
    conversation: str | None = None
    user_id: str | None = None
    project: str = field(default="", compare=False)

    @property
    def line(self) -> str:
        """The key of the runs that go one at a time: a conversation's turns, or a pipeline's one
        run.
        """
        return (
            f"run/{self.id}" if self.conversation is None else f"conversation/{self.conversation}"
        )


@dataclass(frozen=True, slots=True)
class RunInfo:
    """A run as stored. It is `interrupted` from the moment that its process is gone.

    `has_failures` says that a branch, request or tool in it failed, even if the run completed.
    `due` is the deadline of one that waits.
    """

    spec: RunSpec
    status: RunStatus
    started: float
    ended: float | None = None
    result: JsonText | None = None
    has_failures: bool = False
    due: float | None = None
    hid_nothing: bool = field(default=False, compare=False)
    """It has just been executed here, and knew of no sensitive value. This is not stored."""

    def is_due(self, now: float) -> bool:
        """Whether it has waited for a result that has now come, or for as long as it may."""
        return self.status == "waiting" and self.due is not None and self.due <= now


@dataclass(frozen=True, slots=True)
class ConversationInfo:
    """A conversation as stored.

    `profile` is what the host said of it, and `state` what its last turn left, if any.

    The store fills in `key`, which no other project's conversation of this id has, and
    `escalated`, since when it has waited for a person. `opened` tells it from an erased one of the
    same id.
    """

    id: str
    user_id: str | None
    profile: JsonText
    status: str = "active"
    state: JsonText | None = None
    updated: float = 0.0
    key: str = field(default="", compare=False)
    escalated: float | None = None
    opened: float = field(default=0.0, compare=False)


class StoredMessage(NamedTuple):
    """A message of the transcript.

    `message_id` is what its sender called it, and `author` the name of a person who wrote it.

    `content` has what it holds beside its text: `attachments`, or `rich_content`.
    """

    role: str
    text: JsonText
    run: str
    at: float
    message_id: JsonText = "null"
    author: JsonText = "null"
    content: JsonText = "{}"


class MemoryKey(NamedTuple):
    """A persistent value. With the scope `user`, `owner` is a user's id; with `conversation`,
    a conversation's; and the value is erased with its owner.
    """

    scope: str
    owner: str
    path: str


class MemoryValue(NamedTuple):
    value: JsonText
    expires: float | None = None


class MemoryAppend(NamedTuple):
    """An append to the list as it is stored at the commit, so no other writer's item is lost."""

    additions: Sequence[Addition]
    expires: float | None = None


MemoryChanges: TypeAlias = Mapping[MemoryKey, MemoryValue | MemoryAppend | None]


class Outgoing(NamedTuple):
    """A message that is kept until its connection takes it. `key` is its idempotency key."""

    key: str
    connection: str
    payload: JsonText
    attempts: int = 0


@dataclass(frozen=True, slots=True)
class ConversationUpdate:
    """What a turn changes in its conversation.

    An escalated conversation has an `urgency`, and the lowest is listed first.
    """

    status: str
    state: JsonText
    messages: Sequence[StoredMessage]
    urgency: int | None = None
    outgoing: Outgoing | None = None
    turn: TurnEntry | None = None


@dataclass(frozen=True, slots=True)
class Ending:
    """Everything that is committed together when a run ends. None in `memory` erases a value.

    A run that ends as `waiting` is to be executed again at `due`, if nothing wakes it before.
    """

    status: RunStatus
    result: JsonText
    has_failures: bool = False
    conversation: ConversationUpdate | None = None
    memory: MemoryChanges = field(default_factory=dict)
    due: float | None = None


@dataclass(frozen=True, slots=True)
class Claim:
    """The right to write to a run, with what was stored of it when the right was taken.

    `previous` is its status before, and None for a new run. `resumes` counts the claims that
    found it interrupted, this one included.
    """

    spec: RunSpec
    token: int
    started: float
    previous: RunStatus | None = None
    resumes: int = 0
    records: Mapping[str, Record] = field(default_factory=dict)
    event_keys: Collection[str] = frozenset()
    last_event: int = 0
    sensitive: Sequence[JsonText] = ()
    conversation: ConversationInfo | None = None
    side_effects: Sequence[SideEffect] = ()


@dataclass(frozen=True, slots=True)
class Behind:
    """The conversation has a turn that is interrupted or due, which must be finished first."""

    run: RunInfo


class Journal(Protocol):
    """The storage that a run writes to.

    Every method raises `StoreError` when the store cannot serve it.
    """

    async def claim(
        self, spec: RunSpec, *, reopen: Collection[RunStatus] = (), token: int | None = None
    ) -> Claim | RunInfo | Behind:
        """Create the run, or take it over, in one transaction.

        A run that has ended is returned as it is, unless its status is in `reopen`. Taking a
        run over stores the new `input`, and the new `origin` if there is one. Raises `RunBusy`
        if a living process owns the run, and `ConversationBusy` if another turn of its
        conversation is running or waiting. A cluster passes its own `token`, which takes the
        run from any owner with a lower one, and raises `Fenced` otherwise.
        """

    async def append(self, claim: Claim, batch: Batch) -> None:
        """Commit a batch, or raise `Fenced`. Appends made at the same time share a commit."""

    async def keep_files(self, holder: Claim | str, files: Sequence[File]) -> None:
        """Store files for as long as a run lasts. One that is stored already is not written again.

        `holder` is the run's claim, which may be `Fenced`, or the id of a run about to start.
        """

    async def file(self, run_id: str, digest: str) -> bytes | None:
        """Return the content of a file, if this run holds it."""

    async def finish(self, claim: Claim, batch: Batch, ending: Ending) -> RunInfo:
        """Commit the last batch and the ending together and give the run up, or raise `Fenced`."""

    async def release(self, claim: Claim, status: RunStatus = "interrupted") -> None:
        """Give the run up unfinished. Never raises: if the store cannot be written, the run
        still counts as interrupted in this process.
        """
