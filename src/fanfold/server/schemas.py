"""The schemas of requests and responses. Answers are described here for OpenAPI alone."""

import unicodedata
from typing import Annotated, Any

from fastapi import Query
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from fanfold.conversation.explain import Account
from fanfold.conversation.intake import LONGEST_ID
from fanfold.conversation.result import Action, Question, Turn
from fanfold.conversation.state.attachments import Attachment, Attachments
from fanfold.conversation.state.rich_content import RichContent
from fanfold.pipelines.questions import PipelineQuestion


def _printable(value: str) -> str:
    if not (value.strip() and len(value) <= LONGEST_ID and value.isprintable()):
        raise ValueError(f"an id is 1 to {LONGEST_ID} printable characters")
    return value


def _fits_a_path(value: str) -> str:
    if "/" in value or value in (".", ".."):
        raise ValueError("it becomes part of an address, so it cannot hold `/` or be `.` or `..`")
    return value


def _one_line(value: str) -> str:
    if not all(
        letter.isprintable() or unicodedata.category(letter) in ("Cf", "Zs") for letter in value
    ):
        raise ValueError("a search is one line, with no control characters")
    return value.strip()


Phrase = Annotated[str, Query(max_length=LONGEST_ID), AfterValidator(_one_line)]
Peek = Annotated[bool, Query(description="Read as an onlooker: no reply counts as delivered")]
Id = Annotated[str, AfterValidator(_printable)]
PathId = Annotated[Id, AfterValidator(_fits_a_path)]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class NewConversation(_Body):
    id: PathId | None = None
    user_id: Id | None = None
    channel: str | None = None
    context: dict[str, Any] | None = None
    variables: dict[str, Any] | None = None
    start: bool = False


class Message(_Body):
    text: str = ""
    message_id: Id | None = None
    reply_to: str | None = None
    attachments: Attachments | None = None
    shown: list[str] | None = None
    instance: str | None = None
    context: dict[str, Any] | None = None


class FromPerson(_Body):
    text: str | None = None
    resolve: bool | str = False
    message_id: Id | None = None
    author: str | None = None
    instance: str | None = None
    since: str | None = None


class NewLabel(_Body):
    conversation: Id
    text: str
    intents: list[str]
    run: Id | None = None


class NewRun(_Body):
    inputs: dict[str, Any] = {}
    run_id: PathId | None = None


class Answers(_Body):
    answers: dict[str, Any] = Field(min_length=1)


class Settlement(_Body):
    done: bool
    result: Any = None


class Doubt(BaseModel):
    key: str
    tool: str
    arguments: dict[str, Any]
    agent: str | None
    conversation: str | None
    run: str
    started: str


class Doubts(BaseModel):
    doubts: list[Doubt]


class Opened(BaseModel):
    id: str
    turn: Turn | None


class Accepted(BaseModel):
    run: str
    conversation: str | None


class Waiting(BaseModel):
    run: str
    status: str
    questions: list[PipelineQuestion]


class Escalation(BaseModel):
    agent: str
    reason: str
    priority: str
    tags: list[str]
    context: dict[str, Any]
    remaining: list[str]
    since: str
    answered: bool
    awaiting: bool
    undelivered: int


class ListedConversation(BaseModel):
    id: str
    status: str
    user_id: str | None
    channel: str | None
    updated: str
    undelivered: int
    escalation: Escalation | None


class Conversations(BaseModel):
    conversations: list[ListedConversation]
    next: str | None
    total: int


class Said(BaseModel):
    id: str
    role: str
    text: str
    run: str
    at: str
    message_id: str | None
    author: str | None
    pending: bool
    attachments: list[Attachment] = []
    rich_content: list[RichContent] = []


class GivenFeedback(BaseModel):
    run: str
    helpful: bool
    comment: str | None
    at: str


class Transcript(ListedConversation):
    instance: str
    messages: list[Said]
    questions: list[Question]
    actions: list[Action]
    open_run: str | None
    feedback: list[GivenFeedback]


class ListedRun(BaseModel):
    run: str
    kind: str
    name: str
    conversation: str | None
    user_id: str | None
    message: str | None
    status: str
    failed: bool
    all_failed: bool
    started: str
    ended: str | None
    cost_usd: float | None


class Runs(BaseModel):
    runs: list[ListedRun]
    next: str | None


class Run(ListedRun):
    turn: dict[str, Any] | None
    result: dict[str, Any] | None
    questions: list[PipelineQuestion]
    events: list[dict[str, Any]]
    explanation: Account


class Label(BaseModel):
    id: str
    conversation: str
    run: str | None
    text: str
    intents: list[str]
    at: str


class Labels(BaseModel):
    labels: list[Label]


class PipelineResult(BaseModel):
    run_id: str
    output: Any
    duration_ms: float
    total_tokens: int
    agent_traces: list[dict[str, Any]]
    tags: list[str]
    usage: dict[str, Any]


class ProblemDetails(BaseModel):
    type: str
    title: str
    status: int
    code: str
    detail: str
