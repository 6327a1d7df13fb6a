"""Pages of conversations and of runs, with sensitive values hidden."""

import base64
import json
from collections.abc import Collection, Sequence
from typing import Annotated, Any

from pydantic import Field, FiniteFloat, TypeAdapter

from fanfold.conversation.escalation import PRIORITIES
from fanfold.conversation.services import Services
from fanfold.conversation.state.thread import Escalation
from fanfold.engine.event_fields import redact_record
from fanfold.engine.journal import ENDED, ConversationInfo, JsonText, RunInfo, RunStatus
from fanfold.engine.listing import ConversationQuery, Order, Place
from fanfold.engine.redaction import HIDDEN
from fanfold.engine.secret_refs import for_display
from fanfold.engine.sensitive import redactors_by_run
from fanfold.engine.store import Store
from fanfold.server.problems import Problem
from fanfold.server.schemas import Id
from fanfold.server.transcripts import is_withheld, iso_time

_LISTED_CHARS = 300
_TOLD = {"agent", "reason", "priority", "tags", "context", "remaining"}
_PLACES: dict[Order, TypeAdapter[Any]] = {
    "recent": TypeAdapter(tuple[FiniteFloat, Id]),
    "urgent": TypeAdapter(tuple[Annotated[int, Field(ge=0, lt=len(PRIORITIES))], FiniteFloat, Id]),
}


async def conversation_page(store: Store, query: ConversationQuery) -> dict[str, Any]:
    found, following, total = await store.conversations(query)
    cursor = following and base64.urlsafe_b64encode(json.dumps(following).encode()).decode()
    listed = await listed_conversations(store, found)
    return {"conversations": listed, "next": cursor and cursor.rstrip("="), "total": total}


def read_cursor(cursor: str, order: Order) -> Place:
    """The place that a page's `next` stands for."""
    try:
        place: Place = _PLACES[order].validate_json(base64.urlsafe_b64decode(f"{cursor}=="))
    except ValueError:
        detail = "`before` takes the `next` of a page in the same order"
        raise Problem(400, "bad_cursor", detail) from None
    return place


async def listed_conversations(
    store: Store, conversations: Sequence[ConversationInfo]
) -> list[dict[str, Any]]:
    late = await store.undelivered([each.id for each in conversations])
    escalated = [each.id for each in conversations if each.status == "escalated"]
    hidden = await store.sensitive_by_conversation(escalated)
    return [
        {
            "id": each.id,
            "status": each.status,
            "user_id": each.user_id,
            "channel": json.loads(each.profile).get("channel"),
            "updated": iso_time(each.updated),
            "undelivered": late.get(each.id, 0),
            "escalation": _escalation(each, hidden.get(each.id, ()), late.get(each.id, 0)),
        }
        for each in conversations
    ]


def escalated_since(conversation: ConversationInfo) -> str:
    return iso_time(conversation.escalated or conversation.updated)


def _escalation(
    conversation: ConversationInfo, hidden: Sequence[JsonText], late: int
) -> dict[str, Any] | None:
    if conversation.status != "escalated" or conversation.state is None:
        return None
    call = Escalation.model_validate(for_display(conversation.state)["escalation"])
    told: dict[str, Any] = redact_record(
        call.model_dump(include=_TOLD), redactors_by_run(hidden)(call.run)
    )
    return told | {
        "since": escalated_since(conversation),
        "answered": call.answered,
        "awaiting": call.wrote_again or not call.answered,
        "undelivered": late,
    }


async def run_page(
    services: Services,
    *,
    conversation: str | None,
    status: Collection[RunStatus] | None,
    has_failures: bool,
    phrase: str,
    before: str | None,
    limit: int,
) -> dict[str, Any]:
    """The phrase is looked for in what is shown, so a hidden value finds nothing."""
    found: list[tuple[RunInfo, str | None]] = []
    size = max(limit + 1, 100 if phrase else 0)
    while len(found) <= limit:
        runs = await services.store.runs(
            conversation=conversation,
            status=status,
            has_failures=has_failures,
            mentioning=phrase,
            before=before,
            limit=size,
        )
        shown = zip(runs, await _messages(services, runs), strict=True)
        found += [(run, message) for run, message in shown if _mentions(run, message, phrase)]
        if len(runs) < size:
            break
        before = runs[-1].spec.id
    following = found[limit - 1][0].spec.id if len(found) > limit else None
    clipped = [(run, _clipped(message)) for run, message in found[:limit]]
    return {"runs": await _listed(services.store, clipped), "next": following}


async def listed_run(services: Services, run: RunInfo) -> dict[str, Any]:
    """A run as it is listed, with its whole message."""
    [message] = await _messages(services, [run])
    return (await _listed(services.store, [(run, message)]))[0]


async def _listed(store: Store, runs: Sequence[tuple[RunInfo, str | None]]) -> list[dict[str, Any]]:
    used = await store.usage([run.spec.id for run, _ in runs])
    return [
        {
            "run": run.spec.id,
            "kind": run.spec.kind,
            "name": run.spec.name,
            "conversation": run.spec.conversation,
            "user_id": run.spec.user_id,
            "message": message,
            "status": run.status,
            "failed": run.has_failures,
            "all_failed": _all_failed(run),
            "started": iso_time(run.started),
            "ended": None if run.ended is None else iso_time(run.ended),
            "cost_usd": used[run.spec.id].cost_usd,
        }
        for run, message in runs
    ]


def _all_failed(run: RunInfo) -> bool:
    """A turn may complete though each of its requests has failed."""
    if run.status != "completed" or run.spec.kind != "turn" or not run.has_failures:
        return run.status == "failed"
    requests = json.loads(run.result or "{}").get("requests", ())
    return {each["status"] in ("failed", "timed_out") for each in requests} == {True}


async def _messages(services: Services, runs: Sequence[RunInfo]) -> list[str | None]:
    """What each turn answers. A pipeline has no message."""
    turns = [run for run in runs if run.spec.kind == "turn"]
    unended = [run.spec.id for run in turns if run.status not in ENDED]
    withheld = {run for run in unended if await is_withheld(services, run)}
    # Last, so that it covers all that was read.
    hidden = await services.store.sensitive_by_conversation(
        list({run.spec.conversation or "" for run in turns})
    )
    redactors = {each: redactors_by_run(values) for each, values in hidden.items()}
    usual = redactors_by_run(())

    def message(run: RunInfo) -> str | None:
        text: str | None = for_display(run.spec.input).get("text")
        if text and run.spec.id in withheld:
            return HIDDEN
        shown: str | None = redactors.get(run.spec.conversation or "", usual)(run.spec.id)(text)
        return shown

    return [message(run) if run.spec.kind == "turn" else None for run in runs]


def _mentions(run: RunInfo, message: str | None, phrase: str) -> bool:
    texts = (message, run.spec.id, run.spec.name, run.spec.conversation, run.spec.user_id)
    return any(phrase.lower() in text.lower() for text in texts if text)


def _clipped(message: str | None) -> str | None:
    too_long = message is not None and len(message) > _LISTED_CHARS
    return f"{message[:_LISTED_CHARS]}…" if message and too_long else message
