"""The ledger: every request of a turn, and the only writer of a request's status."""

from collections.abc import Iterable, Iterator
from typing import Literal, TypeAlias

from fanfold.conversation import events
from fanfold.conversation.state.outcomes import Outcome
from fanfold.conversation.state.requests import RequestStatus, TrackedRequest
from fanfold.engine.codec import digest_of_json
from fanfold.engine.scope import Scope

DropReason: TypeAlias = Literal[
    "small_talk",
    "no_intent",
    "no_route",
    "unknown_category",
    "invalid_call",
    "extra_routing_call",
    "below_threshold",
    "overflow",
    "queue_full",
    "menu_full",
    "multi_intent_off",
    "need_dropped",
    "too_many_unfinished",
    "not_routed_by_model",
    "resume_intent_depth_limit",
    "declined",
    "expired",
    "rephrased",
    "guard_failed",
    "set_aside",
]
DROP_REASONS: dict[DropReason, str] = {
    "small_talk": "it is a greeting or a thank-you, and asks for nothing",
    "no_intent": "it fits none of the intents",
    "no_route": "no route takes its intent",
    "unknown_category": "the classifier gave it a category that the agent does not have",
    "invalid_call": "the model's routing call was malformed, or named no route that is open",
    "extra_routing_call": "no more routing calls were allowed in this turn",
    "below_threshold": "its confidence is under `confidence_threshold`",
    "overflow": "the message has more requests than `max_intents`",
    "queue_full": "the queue already holds `max_intents` requests",
    "menu_full": "the menu already offers `max_intents` requests",
    "multi_intent_off": "MULTI_INTENT is off, so only the likeliest request is served",
    "need_dropped": "it needs the result of a request that was dropped",
    "too_many_unfinished": "too many newer plans were begun before it finished",
    "not_routed_by_model": "it was left to the model, which made no routing call for it",
    "resume_intent_depth_limit": "it had been passed back and routed again too often",
    "declined": "the customer declined the offer to go on with it",
    "expired": "it waited in the queue for longer than `queue_max_age_ms`",
    "rephrased": "the customer put it in other words",
    "guard_failed": "its route does not allow it",
    "set_aside": "the customer turned to something else",
}

_STATUS_OF_OUTCOME: dict[str, RequestStatus] = {
    "waiting": "waiting",
    "refused": "refused",
    "failed": "failed",
    "escalating": "escalated",
}


class Ledger:
    """The requests that one agent has handled in this turn, in order. Events go to `scope`."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._requests: dict[int, TrackedRequest] = {}
        self._keys = 0
        self._unplaced: list[TrackedRequest] = []

    def __iter__(self) -> Iterator[TrackedRequest]:
        return iter(list(self._requests.values()))

    def __len__(self) -> int:
        return len(self._requests)

    def __contains__(self, request: TrackedRequest) -> bool:
        return id(request) in self._requests

    def having(self, status: RequestStatus | None) -> list[TrackedRequest]:
        return [request for request in self if request.status == status]

    def add(self, *requests: TrackedRequest) -> None:
        """Enter requests as they stand. One that is here already keeps its place."""
        for request in requests:
            self.give_key(request)
            self._requests.setdefault(id(request), request)

    def give_key(self, request: TrackedRequest) -> None:
        """Give a request a key if it has none. The key is the same in a replay."""
        if not request.key:
            self._keys += 1
            place = f"{self._scope.run.id} {self._scope.path} {self._keys}"
            request.key = digest_of_json(place)[:12]

    def remove(self, requests: Iterable[TrackedRequest]) -> None:
        for request in requests:
            self._requests.pop(id(request), None)

    def settle(
        self, request: TrackedRequest, status: RequestStatus, reason: str | None = None
    ) -> None:
        """Set a request's status. It may belong to an earlier turn's ledger."""
        request.status, request.reason = status, reason

    def record(
        self, request: TrackedRequest, status: RequestStatus, reason: str | None = None
    ) -> None:
        self.add(request)
        self.settle(request, status, reason)

    def reopen(self, request: TrackedRequest) -> None:
        """Clear the status of a request that is planned again."""
        request.status = request.reason = None

    def drop(self, request: TrackedRequest, reason: DropReason) -> None:
        self.record(request, "dropped", reason)
        self.trace_drop(request, reason)

    def drop_unless_routed(self, request: TrackedRequest, reason: DropReason) -> None:
        """Drop a request that a model may yet route. `close` traces it, if none has."""
        self.record(request, "dropped", reason)
        self._unplaced.append(request)

    @property
    def unplaced(self) -> list[TrackedRequest]:
        return [each for each in self._unplaced if each.status == "dropped" and each.to is None]

    def cancel(self, request: TrackedRequest) -> None:
        """Record that the customer has called a request off."""
        self.record(request, "cancelled", "the customer cancelled it")
        self.trace_drop(request, "the customer cancelled it")

    def trace_drop(self, request: TrackedRequest, reason: str) -> None:
        self._scope.emit(
            events.intent_dropped,
            request=request.text,
            confidence=request.confidence,
            reason=reason,
        )

    def close(self, outcome: Outcome, agent: str, *, routed: bool, others_wait: bool) -> None:
        """Leave no request without a status: what no task took, `agent` itself has served.

        If it has `routed` others, though, it has passed over those that had a route. Where
        `others_wait`, a pause is theirs, and nothing would come back to those passed over.
        """
        for request in self.unplaced:
            self.trace_drop(request, request.reason or "")
        status = status_of(outcome)
        routed |= any(each.to is not None for each in self.having("waiting"))
        for request in self.having(None):
            has_route = request.to is not None and request.to.kind != "flow"
            if routed and has_route and status in ("answered", "waiting"):
                self.drop(request, "not_routed_by_model")
                continue
            answered = has_route and others_wait and status == "waiting"
            reason = getattr(outcome, "reason", None)
            self.settle(request, "answered" if answered else status, reason)
            if has_route or request.to is None:
                request.to, request.served_by = None, agent


def status_of(outcome: Outcome) -> RequestStatus:
    return _STATUS_OF_OUTCOME.get(outcome.kind, "answered")
