"""A turn's events and ledger as plain sentences: why each request went where it did."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

from fanfold.abl.expressions.values import to_text
from fanfold.conversation.ledger import DROP_REASONS, DropReason
from fanfold.conversation.routing.strategies import STRATEGIES
from fanfold.engine.events import Event

Data: TypeAlias = Mapping[str, Any]

_FATES = {
    "answered": "It was answered",
    "failed": "It failed",
    "timed_out": "It ran out of time",
    "refused": "It was refused",
    "queued": "It is queued",
    "waiting": "It waits for the customer",
    "dropped": "It was dropped",
    "escalated": "It was passed to a person",
    "cancelled": "It was cancelled",
}
_MOVES = {
    "answer": "an answer",
    "correction": "a correction",
    "cancel": "calling something off",
    "withdraw": "calling off one of several requests",
    "repeat": "the same request with another value",
    "request": "a new request",
    "person": "a request for a person",
    "unknown": "a request that fits no intent",
}
_GUARD_EVENTS = ("handoff_condition_check", "constraint_check", "route_condition_unresolved")


@dataclass(frozen=True, slots=True)
class Account:
    """The explanation of a turn.

    `decisions` tell of the message as a whole, in order. `requests` has sentences by id.
    """

    decisions: list[str]
    requests: dict[str, list[str]]


def explain(events: Sequence[Event], ledger: Sequence[Data]) -> Account:
    """Explain a turn.

    `ledger` is a turn's `requests`, as JSON data. A turn that has not ended has none.
    """
    planned = {event.path for event in events if event.type == "multi_intent_plan_built"}
    decisions = [
        sentence
        for event in events
        if not (event.type == "pipeline_tiered_action" and event.path in planned)
        if (tell := _DECISIONS.get(event.type)) and (sentence := tell(event.data))
    ]
    stories = {request["id"]: list(_story(request, events)) for request in ledger}
    return Account(list(dict.fromkeys(decisions)), stories)


def _story(request: Data, events: Sequence[Event]) -> Iterator[str]:
    intent, target, status = request["intent"], request["target"], request["status"]
    if intent is not None:
        sure = request["confidence"]
        how_sure = f" (confidence {sure:.2f})" if isinstance(sure, int | float) else ""
        route = f", which goes to {target}" if target and target != intent else ""
        yield f"It was read as {intent}{how_sure}{route}."
    elif target is not None:
        chosen = any(target in _called(event.data) for event in events)
        yield f"The model sent it to {target}." if chosen else f"It went to {target}."
    checks = [e.data for e in events if e.type in _GUARD_EVENTS and e.data.get("target") == target]
    passed = [check for check in checks if check.get("whenOutcome") == "true"]
    if passed and status not in ("refused", "dropped"):
        yield f"Its guard held: WHEN {passed[-1]['condition']}."
    elif any(check.get("whenOutcome") == "error" for check in checks):
        yield "Its guard could not be worked out, which counts as false."
    if values := request.get("values"):
        listed = ", ".join(f"{name} = {to_text(value)}" for name, value in values.items())
        yield f"Its values: {listed}."
    yield _fate(status, request["reason"])


def _fate(status: str, reason: str | None) -> str:
    fate = _FATES.get(status, f"It is {status}")
    if status == "dropped" and reason:
        return f"{fate}, because {DROP_REASONS.get(cast(DropReason, reason), reason)}."
    return f"{fate}: {reason.rstrip('.')}." if reason else f"{fate}."


def _found(data: Data) -> str:
    who = "The local detector" if data.get("source") == "local" else "The classifier"
    count, related = len(data["intents"]), data.get("relationship")
    what = {0: "no request", 1: "one request"}.get(count, f"{count} requests")
    how = "but not how they relate" if related == "ambiguous" else f"which are {related}"
    doubt = "A fault" if data.get("sure") else "It was not sure"
    cause = f" {doubt}: {data['cause'].rstrip('.')}." if data.get("cause") else ""
    return f"{who} found {what}{f', {how}' if count > 1 and related else ''}.{cause}"


def _plan(data: Data) -> str:
    strategy, declared = data["strategy"], data["declaredStrategy"]
    why = data["reason"].replace("it is declared", f"MULTI_INTENT has `strategy: {declared}`")
    return f"The plan was {STRATEGIES[strategy].description}, because {why}."


def _tier(data: Data) -> str | None:
    if data["tier"] == "short_circuit" and data["reason"].startswith("one request"):
        return "Its confidence is over the threshold, so it was routed at once."
    return f"Planning found that {data['reason']}." if data.get("reason") else None


def _called(data: Data) -> list[str]:
    """The targets of the routing calls in a model step's reply."""
    reply = data.get("reply") if data.get("kind") == "model" else None
    names = [call["name"] for call in reply["tool_calls"]] if isinstance(reply, dict) else []
    prefixes = ("delegate_to_", "handoff_to_")
    return [name.split("_to_", 1)[1] for name in names if name.startswith(prefixes)]


def _calls(data: Data) -> str | None:
    targets = _called(data)
    calls = "a routing call" if len(targets) == 1 else f"{len(targets)} routing calls together"
    return f"The model made {calls}: {', '.join(targets)}." if targets else None


def _moves(data: Data) -> str | None:
    who = "The model" if data["source"] == "model" else "The local reader"
    moves = [
        f'"{move["words"]}" as {_MOVES[move["kind"]]}' for move in data["moves"] if move["words"]
    ]
    return f"{who} took {', and '.join(moves)}." if moves else None


def _unavailable(data: Data) -> str:
    return f"The classifier gave no answer: {data.get('error') or data['reason']}."


def _saying(template: str) -> Callable[[Data], str]:
    class Fields(dict[str, Any]):
        def __missing__(self, key: str) -> str:
            return "unknown"

    return lambda data: template.format_map(Fields(data))


_DECISIONS: dict[str, Callable[[Data], str | None]] = {
    "pipeline_classify": _found,
    "pipeline_classifier_unavailable": _unavailable,
    "pipeline_tiered_action": _tier,
    "multi_intent_plan_built": _plan,
    "step_end": _calls,
    "message_read": _moves,
} | {
    type: _saying(template)
    for type, template in {
        "pipeline_intent_bridge": 'The words "{pattern}" are an NLU pattern of {category}.',
        "multi_intent_flow_detected": "The message fits several branches of the flow's step.",
        "multi_intent_graph_invalid": "The requests make no graph: {reason}.",
        "multi_intent_queue_accepted": 'The customer agreed to go on with "{request}".',
        "multi_intent_queue_surfaced": 'The customer was offered "{request}" from the queue.',
        "multi_intent_disambiguate_choice": 'The customer chose "{request}" from the menu.',
        "tool_failed": "The tool {tool} failed for {agent}.",
        "plan_held": "Nothing runs until the customer gives {field}, which a route needs.",
        "routing_retry": "The model wrote text where a routing call was due.",
        "resume_intent": "A specialist handed back, and the message was routed again.",
        "guardrail_error": "The guardrail {guardrail} could not be judged: {reason}.",
        "guardrail_violation": "The guardrail {guardrail} was tripped.",
        "escalation": "The conversation was escalated: {reason}.",
        "conversation_restarted": "The conversation began afresh, because {reason}.",
    }.items()
}
