"""A customer's conversation in AG-UI's terms: its input read, and its events written."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ag_ui import core
from pydantic import ValidationError

from fanfold.engine.codec import digest
from fanfold.server.customers.schemas import CustomerMessage
from fanfold.server.customers.views import View
from fanfold.server.problems import Problem, json_text


class ClientMessage(NamedTuple):
    """A message as the client holds it."""

    id: str
    role: str
    text: object
    author: str | None = None


def last_message(given: core.RunAgentInput) -> tuple[CustomerMessage | None, bool]:
    """The customer's last, and whether the client holds a reply to it. Raises `Problem`."""
    if given.resume:
        raise _invalid("no run ends with an interrupt; send the answer as a user message")
    answered = False
    for message in reversed(given.messages):
        if isinstance(message, core.UserMessage):
            return _read(message), answered
        answered |= message.role == "assistant"
    return None, answered


def lacks_latest_reply(given: core.RunAgentInput, view: View) -> bool:
    """Whether the client's history shows that it has not had the whole of it. One that sends no
    history shows nothing.
    """
    held = [each for each in given.messages if each.role in ("user", "assistant")]
    replies = (each for each in reversed(view.said) if each["role"] != "user")
    if len(held) < 2 or (latest := next(replies, None)) is None:
        return False
    id, text = line_id(latest), latest["text"]
    others = {line_id(each) for each in view.said} - {id}
    return not any(
        each.content == text or (each.id == id and not text.startswith(str(each.content or "")))
        for each in held
        if each.role == "assistant" and each.id not in others
    )


def line_id(said: dict[str, Any]) -> str:
    """A customer's message keeps the id that they gave it."""
    if said["role"] != "user":
        return reply_id(said["run"])
    return str(said["message_id"] or f"m_{digest([said['run'], 'user'])[:24]}")


def reply_id(run: str) -> str:
    """The id of a run's reply. It is known before the reply is stored, and hides the run."""
    return f"m_{digest([run, 'reply'])[:24]}"


def encoded(*events: core.BaseEvent) -> bytes:
    """The library's own encoder fails on half of a surrogate pair, which a text may hold."""
    lines = (f"data: {json_text(event.model_dump(by_alias=True))}\n\n" for event in events)
    return "".join(lines).encode()


def run_error(problem: Problem) -> bytes:
    return encoded(core.RunErrorEvent(message=problem.detail, code=problem.code))


class RunEncoder:
    """Writes the events of one run, and keeps track of what they leave the client holding."""

    def __init__(self, given: core.RunAgentInput) -> None:
        self._ids: dict[str, Any] = {"thread_id": given.thread_id, "run_id": given.run_id}
        self._held = [ClientMessage(each.id, each.role, each.content) for each in given.messages]
        self._reply: str | None = None
        self._text = ""

    def start(self) -> bytes:
        return encoded(core.RunStartedEvent(**self._ids, protocol_version=core.PROTOCOL_VERSION))

    def piece(self, run: str, text: str) -> bytes:
        """More of a turn's reply. A client that holds part of it gets the rest from `finish`."""
        id, events = reply_id(run), list[core.BaseEvent]()
        if not text or any(line.id == id for line in self._held):
            return b""
        if self._reply is None:
            events.append(core.TextMessageStartEvent(message_id=id, role="assistant"))
        self._reply, self._text = id, self._text + text
        return encoded(*events, core.TextMessageContentEvent(message_id=id, delta=text))

    def rest(self, run: str, reply: str) -> bytes:
        """Encode the text of the whole reply that the streamed pieces have left out."""
        return self.piece(run, reply[len(self._text) :]) if reply.startswith(self._text) else b""

    def finish(self, view: View) -> bytes:
        """The client is left with the stored conversation, whatever it sent."""
        lines = [_line(each) for each in view.said]
        events: list[core.BaseEvent] = []
        if self._reply is not None:
            events.append(core.TextMessageEndEvent(message_id=self._reply))
            self._held.append(ClientMessage(self._reply, "assistant", self._text))
            if all(line.id != self._reply for line in lines):  # it says that the answer is pending
                lines.append(self._held[-1])
        events += _snapshots(self._held, lines)
        state = core.StateSnapshotEvent(snapshot=view.state)
        return encoded(*events, state, core.RunFinishedEvent(**self._ids))


def _snapshots(
    held: Sequence[ClientMessage], lines: Sequence[ClientMessage]
) -> Iterator[core.BaseEvent]:
    """A client adds the messages that are new to it at the end. So if some belong further up, it
    is first cut back to those that it has in their places.
    """
    if [line[:3] for line in held] == [line[:3] for line in lines]:
        return
    ids = {line.id for line in lines}
    kept = [line.id for line in held if line.id in ids]
    pairs = enumerate(zip(kept, lines, strict=False))
    if (place := next((n for n, (id, line) in pairs if id != line.id), None)) is not None:
        yield core.MessagesSnapshotEvent(messages=[_message(line) for line in lines[:place]])
    yield core.MessagesSnapshotEvent(messages=[_message(line) for line in lines])


def _line(said: dict[str, Any]) -> ClientMessage:
    role = "user" if said["role"] == "user" else "assistant"
    return ClientMessage(line_id(said), role, said["text"], said["author"])


def _message(line: ClientMessage) -> core.Message:
    if line.role == "user":
        return core.UserMessage(id=line.id, content=str(line.text))
    return core.AssistantMessage(id=line.id, content=str(line.text), name=line.author)


def _read(message: core.UserMessage) -> CustomerMessage:
    parts = [message.content] if isinstance(message.content, str) else message.content
    texts = []
    for part in parts:
        if not isinstance(part, str | core.TextPart):
            raise _invalid(f"a message may hold only text, and this one has a part `{part.type}`")
        texts.append(part if isinstance(part, str) else part.text)
    reply_to = (message.metadata or {}).get("reply_to")
    try:
        return CustomerMessage(text="\n".join(texts), message_id=message.id, reply_to=reply_to)
    except ValidationError as error:
        fault = error.errors()[0]
        name = "metadata.reply_to" if fault["loc"] == ("reply_to",) else "id"
        why = fault["msg"].removeprefix("Value error, ")
        raise _invalid(f"`{name}` of the last user message: {why}") from None


def _invalid(detail: str) -> Problem:
    return Problem(422, "invalid_request", detail)
