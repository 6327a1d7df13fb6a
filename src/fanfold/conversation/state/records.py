"""What a run stores: the input of a turn, and the result of a child agent's step."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, field_validator

from fanfold.conversation.state.attachments import Attachment
from fanfold.conversation.state.outcomes import Outcome
from fanfold.conversation.state.requests import TrackedRequest
from fanfold.conversation.state.rich_content import RichContent
from fanfold.conversation.state.thread import Button, Thread
from fanfold.engine.codec import digest
from fanfold.engine.remembered_lists import Addition

READING = 2
"""Raised whenever a release may read a message into other steps than the one before did."""


class TurnInput(BaseModel):
    """All that a turn is given. It is stored with the run, so that any process can finish it."""

    type: Literal["message", "start", "human", "cancel"] = "message"
    """A `cancel` calls off all that waits for the customer."""
    reading: int = READING
    text: str = ""
    reply_to: str | None = None
    attachments: list[Attachment] = []
    message_id: str | None = None
    author: str | None = None
    """The name of the person who wrote a `human` message."""
    shown: list[str] | None = None
    """The ids of the confirmations that were open and shown when the message was sent."""
    receipt: bool = False
    """The reply counts as delivered only once the host has marked it so."""
    fetches: bool = False
    """Its client does not wait for the reply, and reads it from the run or the conversation."""
    direct: bool = False
    """Its client is the customer's own, which gives a receipt even for a reply that comes late."""
    follows: str | None = None
    """The turn before, if its reply needed a receipt and was stored when the message was sent.
    It is empty if the sender says that the message was written before that reply.
    """
    resolve: bool | str = False
    channel: str | None = None
    context: dict[str, Any] = {}
    variables: dict[str, Any] = {}

    @property
    def files(self) -> list[dict[str, str]]:
        """The attachments as JSON data."""
        return [each.model_dump() for each in self.attachments]

    @property
    def fingerprint(self) -> str:
        """The same for a message that is sent again."""
        answers = self.resolve if self.type == "human" else self.reply_to
        return digest([self.type, self.text, answers, *self.files])


class MemoryWrite(BaseModel):
    """A `value` for the persistent path `scope:path`, or an `addition` to it. None clears it.

    `rule` names the `remember` rule that made it.
    """

    name: str
    value: Any = None
    addition: Addition | None = None
    ttl: float | None = None
    rule: str | None = None


class ChildRecord(BaseModel):
    """All that a child did, so that a replay of its record leaves its caller just the same.

    `values` are the non-sensitive variables that it set, and `remembered` its persistent writes.
    `acted` names the tools with side effects that it called with success, if it then failed.
    `told` has the keys of an earlier attempt's calls that its answer tells of.
    """

    thread: Thread
    outcome: Annotated[Outcome, Field(discriminator="kind")]
    lines: list[str] = []
    rich: list[RichContent] = []
    values: dict[str, Any] = {}
    remembered: list[MemoryWrite] = []
    ledger: list[TrackedRequest] = []
    buttons: list[Button] = []
    duration_ms: float = 0.0
    acted: list[str] = []
    doubted: bool = False
    """It, or an agent below it, has left or met a call in doubt."""
    told: list[str] = []
    failed_tools: list[str] = []
    sources: list[str] = []
    """The titles of the passages that its answer rests on."""

    @field_validator("remembered", mode="before")
    @classmethod
    def _from_values(cls, stored: Any) -> Any:
        """An earlier release stored the values by name."""
        if isinstance(stored, dict):
            return [{"name": name, "value": value} for name, value in stored.items()]
        return stored

    @property
    def text(self) -> str:
        return "\n\n".join(self.lines)
