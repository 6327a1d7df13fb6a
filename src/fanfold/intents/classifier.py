"""The classifier, which finds requests with one model call."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, get_args

from fanfold.common.breaker import CircuitBreaker
from fanfold.engine.codec import Codec
from fanfold.engine.outcomes import StepFailed
from fanfold.engine.retry import ONCE
from fanfold.engine.scope import Scope
from fanfold.engine.step import Step
from fanfold.intents.request import DetectedRequest, Detection, Intent, Relationship
from fanfold.models.calls import call_model
from fanfold.models.json_replies import json_object
from fanfold.models.protocol import Message, Model, OutputSchema, Prompt, Reply

EARLIER_MESSAGES = 4
MOST_REQUESTS = 12
_REQUEST_TOKENS = 60
"""Room for one request's JSON, apart from the words that it quotes."""
_MOST_TOKENS = 4000
UNAVAILABLE = "unavailable"
"""The `source` of a detection that no classifier made. Its `cause` says why."""

DETECTION: Codec[Detection] = Codec(
    asdict, lambda data: Detection(**data | {"requests": tuple(map(_restored, data["requests"]))})
)

_TASK = """\
Find every request in the customer's last message, in the order written. For each, give:
- text: the customer's own words for this request, copied exactly
- summary: a few words that can be understood alone, with "it" or "that" replaced by what is meant
- category: one of those below, or null if none fits
- confidence: how sure you are of that category, judged for each request by itself. Give 0.95 if \
its words plainly ask for that and nothing else fits, 0.7 if it is the likeliest reading but not \
the only one, 0.5 if two categories fit as well, and 0.2 for a guess. It is no rank: all may be \
0.95.
{needs}\
Leave out greetings, thanks, and whatever the customer says that they do not want. Most messages \
hold one to three requests. List none twice, and no category that was not asked for. There may be \
{most} entries at most: if there are more requests, give all the rest in the last, with no category.
Then give the relationship:
- "independent": one request, or several that can each be served without the others' results. This \
is the usual case, even if they are about the same thing.
- "dependent": one needs another's result, as in "if it has not shipped, cancel it".
- "ambiguous": only if the customer wants just one of them and has not said which. They will be \
asked to choose.
Reply with JSON alone: {{"intents": [...], "relationship": "..."}}"""
_NEEDS = "- needs: the indexes, from 0, of the other requests whose results it needs\n"


@dataclass(frozen=True)
class Subject:
    """The classifier's description of the agent that it works for. `tools` maps to descriptions."""

    intents: Sequence[Intent]
    goal: str = ""
    limitations: Sequence[str] = ()
    tools: Mapping[str, str] = field(default_factory=dict)
    wants_needs: bool = False


def classifier_breaker() -> CircuitBreaker:
    return CircuitBreaker(threshold=3, reset_seconds=60.0, clock=lambda: time.time())


async def classify(
    scope: Scope, model: Model, prompt: Prompt, *, breaker: CircuitBreaker, timeout: float
) -> Detection:
    """One journaled step, so that a replay finds the breaker as it was. It never fails."""

    async def work(scope: Scope) -> Detection:
        if breaker.is_open:
            return Detection((), None, UNAVAILABLE, False, "breaker open")
        try:
            reply = await call_model(
                scope.child("model"), model, prompt, timeout=timeout, retry=ONCE, allow_partial=True
            )
        except StepFailed as exc:
            breaker.failed()
            cause = "timeout" if exc.failure.code == "timeout" else f"error: {exc.failure.message}"
            return Detection((), None, UNAVAILABLE, False, cause)
        breaker.succeeded()
        return read_reply(reply, prompt.messages[-1].text)

    return await Step("detect", DETECTION).run(scope, work, [model.name, prompt.to_dict()])


def classifier_prompt(subject: Subject, message: str, history: Sequence[Message] = ()) -> Prompt:
    sections = {
        "Categories": [f"{each.name}: {each.description}".rstrip(": ") for each in subject.intents],
        "The assistant's goal": [subject.goal] if subject.goal else [],
        "Its limitations": subject.limitations,
        "Its tools": [f"{name}: {about}".rstrip(": ") for name, about in subject.tools.items()],
    }
    parts = [_TASK.format(needs=_NEEDS if subject.wants_needs else "", most=MOST_REQUESTS)]
    parts += [f"{title}:\n- " + "\n- ".join(lines) for title, lines in sections.items() if lines]
    return Prompt(
        system="\n\n".join(parts),
        messages=(*history[-EARLIER_MESSAGES:], Message("user", message)),
        output=OutputSchema("intents", _schema(subject)),
        temperature=0,
        max_tokens=min(MOST_REQUESTS * _REQUEST_TOKENS + len(message), _MOST_TOKENS),
        reasoning_is_extra=True,
    )


def read_reply(reply: Reply, message: str) -> Detection:
    """Whatever cannot be read becomes one request of no category, with the cause."""
    if reply.finish in ("truncated", "refused"):
        return _unread(message, f"the classifier's answer was {reply.finish}")
    if not reply.text.strip():
        return _unread(message, "the classifier's answer was empty")
    if (data := json_object(reply.text)) is None:
        return _unread(message, "the classifier's answer was not JSON")
    items = data.get("intents")
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        return _unread(message, "the classifier's answer had no list of intents")
    odd = [item.get("confidence") for item in items if _confidence(item) != item.get("confidence")]
    cause = f"confidences that are not numbers from 0 to 1: {odd!r:.200}" if odd else None
    stated: Any = str(data.get("relationship")).lower()
    relationship = stated if stated in get_args(Relationship) else None
    requests = tuple(_request(item, message) for item in items)
    return Detection(requests, relationship, "model", sure=True, cause=cause)


def _restored(data: dict[str, Any]) -> DetectedRequest:
    lists: dict[str, Any] = {key: tuple(data.get(key, ())) for key in ("needs", "ranking")}
    return DetectedRequest(**data | lists)


def _unread(message: str, cause: str) -> Detection:
    return Detection((DetectedRequest(message, None, 0.0),), None, "model", sure=False, cause=cause)


def _request(item: dict[str, Any], message: str) -> DetectedRequest:
    summary = _text(item.get("summary"))
    return DetectedRequest(
        text=_text(item.get("text")) or summary or message,
        category=_text(item.get("category")) or None,
        confidence=_confidence(item),
        summary=summary,
        needs=read_needs(item.get("needs")),
    )


def read_needs(needs: object) -> tuple[int, ...]:
    """A model's list of indexes. What is no index becomes -1, which planning then refuses."""
    if needs is None:
        return ()
    items = needs if isinstance(needs, list) else [needs]
    return tuple(item if type(item) is int else -1 for item in items)


def _text(value: object) -> str:
    return value.strip() if isinstance(value, str) else ""


def _confidence(item: dict[str, Any]) -> float:
    try:
        number = float(item.get("confidence", 0))
    except (TypeError, ValueError, OverflowError):
        return 0.0
    return min(max(number, 0.0), 1.0) if math.isfinite(number) else 0.0


def _schema(subject: Subject) -> dict[str, Any]:
    names = [intent.name for intent in subject.intents]
    intent: dict[str, Any] = {
        "text": {"type": "string"},
        "summary": {"type": "string"},
        "category": {"anyOf": [{"type": "string", "enum": names}, {"type": "null"}]},
        "confidence": {"type": "number"},
    }
    if subject.wants_needs:
        intent["needs"] = {"type": "array", "items": {"type": "integer"}}
    return _object(
        intents={"type": "array", "items": _object(**intent), "maxItems": MOST_REQUESTS},
        relationship={"type": "string", "enum": list(get_args(Relationship))},
    )


def _object(**properties: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
