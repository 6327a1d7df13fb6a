"""A turn as its caller gets it: the same shape in Python, in `--json` and over HTTP."""

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from fanfold.conversation import buttons
from fanfold.conversation.context import AgentContext
from fanfold.engine.events import Event
from fanfold.engine.journal import RunInfo
from fanfold.engine.usage import Usage


@dataclass(frozen=True, slots=True)
class Request:
    """A line of the ledger: a request that was found, its status, and the `values` that it
    was served with, redacted where sensitive.
    """

    id: str
    text: str
    intent: str | None
    confidence: float | None
    target: str | None
    status: str
    reason: str | None
    values: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Question:
    """What awaits the customer.

    `kind` is `field`, `confirmation`, `input`, `menu`, `offer` or `attachment`.
    """

    id: str
    text: str
    kind: str


@dataclass(frozen=True, slots=True)
class Action:
    """A button or a menu option."""

    id: str
    label: str


@dataclass(frozen=True, slots=True)
class Turn:
    conversation: str
    run: str
    status: str
    reply: str
    requests: list[Request]
    questions: list[Question]
    actions: list[Action]
    usage: Usage
    duration_ms: float
    events: list[Event] = field(repr=False)
    rich_content: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def _of(cls, run: RunInfo, events: list[Event]) -> Self:
        data = json.loads(run.result or "{}")
        return cls(
            conversation=run.spec.conversation or "",
            run=run.spec.id,
            status=data.get("status", run.status),
            reply=data.get("reply", ""),
            requests=[Request(**each) for each in data.get("requests", ())],
            questions=[Question(**each) for each in data.get("questions", ())],
            actions=[Action(**each) for each in data.get("actions", ())],
            usage=Usage.from_dict(data.get("usage", {})),
            duration_ms=data.get("duration_ms", 0.0),
            events=events,
            rich_content=data.get("rich_content", []),
        )

    def to_dict(self) -> dict[str, Any]:
        """The turn as JSON data. It has `rich_content` only if there is any."""
        data = asdict(replace(self, events=[]))  # copying the events would cost more than a turn
        if not self.rich_content:
            del data["rich_content"]
        events = [event.to_dict() for event in self.events]
        return data | {"usage": self.usage.to_dict(), "events": events}


read_turn = Turn._of


def turn_data(ctx: AgentContext, status: str, *, at_rest: bool) -> dict[str, Any]:
    """What is stored of a turn. A conversation `at_rest` awaits no answer."""
    run = ctx.scope.run
    redact = run.writer.redact
    questions = [] if at_rest else list(ctx.thread.open_questions())
    loose = buttons.of_reply(run.id, ctx.buttons, questions)
    return {
        "conversation": run.claim.spec.conversation,
        "run": run.id,
        "status": status,
        "reply": ctx.reply.text,
        **({"rich_content": ctx.reply.rich_content} if ctx.reply.rich else {}),
        "requests": [
            {
                "id": f"q{number}",
                "text": redact(request.text),
                "intent": request.intent,
                "confidence": request.confidence,
                "target": request.target,
                "status": request.status,
                "reason": redact(request.reason),
                "values": redact.by_name(request.served_with),
            }
            for number, request in enumerate(ctx.ledger, 1)
        ],
        "questions": [
            question.model_dump(include={"id", "text", "kind"}) for question in questions
        ],
        "actions": [
            *(button.model_dump() for button in buttons.of_questions(questions)),
            *({"id": id, "label": button.label} for id, button in loose.items()),
        ],
        "usage": run.usage.to_dict(),
        "duration_ms": run.writer.elapsed_ms,
    }
