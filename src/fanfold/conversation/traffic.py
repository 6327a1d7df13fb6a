"""What a turn adds to the record of its project's traffic."""

from fanfold.conversation.context import AgentContext
from fanfold.conversation.state.requests import Placement, TrackedRequest
from fanfold.engine.redaction import scrub
from fanfold.engine.traffic import UNPLACED, RequestEntry, TurnEntry


def turn_entry(ctx: AgentContext, status: str, *, escalated: bool) -> TurnEntry:
    run, requests = ctx.scope.run, list(ctx.ledger)
    entries: dict[str, RequestEntry] = {}
    for request in requests:  # one that is back from a detour has two lines, and the last holds
        entry = _entry(request, scrub(run.writer.redact(request.text)))
        if request.reason == "rephrased" and (meant := _rewording(request, requests)):
            entry = entry._replace(intent=meant.intent, placed_by="correction", agent=meant.agent)
        entries[entry.key] = entry
    usage, took = run.usage, run.writer.elapsed_ms
    return TurnEntry(
        status, took, usage.model_calls, usage.cost_usd, escalated, [*entries.values()]
    )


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
