"""What a turn adds to the record of its project's traffic."""

from collections.abc import Sequence

from fanfold.conversation.context import AgentContext
from fanfold.conversation.state.requests import Placement, TrackedRequest
from fanfold.conversation.state.thread import State, Thread
from fanfold.engine.redaction import scrub
from fanfold.engine.traffic import UNPLACED, RequestEntry, TurnEntry

_OPEN = ("waiting", "queued")


class Tally:
    """Tracks what becomes of the requests that are open as a turn begins."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._with_a_person = state.escalation is not None
        self._held = _held(state.thread)

    def close(self, ctx: AgentContext, aborted: str | None) -> TurnEntry:
        """Return the turn's entry, and note in the state the requests that now wait on the agent in
        charge.
        """
        state, run, held = self._state, ctx.scope.run, _held(self._state.thread)
        # What is written to a person asks nothing of the desk.
        requests = [] if self._with_a_person else list(ctx.ledger)
        # These made way for the same request in a later message.
        statuses = dict.fromkeys(sorted(self._held - held), "dropped")
        if state.awaiting:
            # An agent that serves alone has a line for each message, even for a mere answer.
            answer = next((each for each in requests if self._is_own(each)), None)
            requests = [each for each in requests if each is not answer]
            status = answer.status if answer else self._outcome(requests, aborted)
            statuses |= dict.fromkeys(state.awaiting, status or "cancelled")
        entries = _entries(ctx, requests)
        now = statuses | {entry.key: entry.status for entry in entries}
        state.awaiting = [key for key, status in now.items() if status in _OPEN and key not in held]
        return TurnEntry(
            status=aborted or "completed",
            latency_ms=run.writer.elapsed_ms,
            model_calls=run.usage.model_calls,
            cost_usd=run.usage.cost_usd,
            escalated=state.escalation is not None and not self._with_a_person,
            requests=entries,
            statuses=list(statuses.items()),
            failed_tools=ctx.routing.failed_tools,
        )

    def _is_own(self, request: TrackedRequest) -> bool:
        is_new = request.placed is None and request.key not in self._held
        return is_new and request.to is None and request.served_by is not None

    def _outcome(self, requests: Sequence[TrackedRequest], aborted: str | None) -> str:
        """Of a request that the agent had asked about, if the ledger has no line for the answer."""
        if self._state.escalation is not None:
            return "escalated"
        if any(each.to is not None and each.key not in self._held for each in requests):
            return "waiting" if self._state.thread.questions else "dropped"
        return "waiting" if any(self._state.thread.open_questions()) else aborted or "answered"


def _held(thread: Thread) -> set[str]:
    """The keys of the requests that wait in its agenda, or in any below it."""
    agenda = thread.agenda
    below = (task.thread for plan in (agenda.plan, *agenda.suspended) for task in plan.tasks)
    own = {request.key for request in agenda.unfinished()}
    return own.union(*(_held(each) for each in below if each is not None))


def _entries(ctx: AgentContext, requests: list[TrackedRequest]) -> list[RequestEntry]:
    entries: dict[str, RequestEntry] = {}
    for request in requests:  # one that is back from a detour has two lines, and the last holds
        entry = _entry(request, scrub(ctx.scope.run.writer.redact(request.text)))
        if request.reason == "rephrased" and (meant := _rewording(request, requests)):
            entry = entry._replace(intent=meant.intent, placed_by="correction", agent=meant.agent)
        entries[entry.key] = entry
    return list(entries.values())


def _entry(request: TrackedRequest, text: str) -> RequestEntry:
    placed, status = request.placed, request.status or "cancelled"
    guessed = placed is not None and placed.by is None
    missed = guessed or (status == "dropped" and request.reason in UNPLACED)
    entry = RequestEntry(request.key, text, status, confidence=request.confidence, missed=missed)
    if placed is None:  # an agent served it without routing it, or an earlier release read it
        return entry if missed else entry._replace(intent=request.intent, target=request.target)
    # That a model found no intent is worth learning too.
    declined = placed.by == "model" and request.intent is None and request.to is None
    if missed:
        return entry._replace(agent=placed.agent, placed_by="model" if declined else None)
    return entry._replace(
        intent=placed.intent,
        target=request.target,
        sure=placed.sure,
        placed_by=placed.by if placed.intent or request.to or declined else None,
        agent=placed.agent,
    )


def _rewording(request: TrackedRequest, requests: list[TrackedRequest]) -> Placement | None:
    """How the words that took a request's place were placed, if they leave no doubt."""
    others = [each for each in requests if each.key != request.key]
    if len(others) != 1 or others[0].status not in ("answered", "waiting"):
        return None
    placed = others[0].placed
    return placed if placed is not None and placed.by and placed.intent else None
