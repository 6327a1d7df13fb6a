"""Stored things as JSON, with sensitive values hidden."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from fanfold.conversation import buttons
from fanfold.conversation.explain import explain
from fanfold.conversation.services import Services
from fanfold.conversation.state.thread import State
from fanfold.engine.event_fields import redact_record
from fanfold.engine.journal import ConversationInfo, RunInfo
from fanfold.engine.redaction import HIDDEN
from fanfold.engine.secret_refs import for_display
from fanfold.engine.sensitive import redactors_by_run
from fanfold.engine.store import Store, read_events, redaction_of
from fanfold.server.following import open_run
from fanfold.server.shapes import Escalation
from fanfold.server.transcripts import iso_time, read_messages


async def listed_runs(store: Store, runs: Sequence[RunInfo]) -> list[dict[str, Any]]:
    used = await store.usage([run.spec.id for run in runs])
    return [_listed_run(run) | {"cost_usd": used[run.spec.id].cost_usd} for run in runs]


def _listed_run(run: RunInfo) -> dict[str, Any]:
    return {
        "run": run.spec.id,
        "kind": run.spec.kind,
        "name": run.spec.name,
        "conversation": run.spec.conversation,
        "status": run.status,
        "failed": run.flawed,
        "started": iso_time(run.started),
        "ended": None if run.ended is None else iso_time(run.ended),
    }


async def whole_run(store: Store, run: RunInfo) -> dict[str, Any]:
    events = await read_events(store, run.spec.id)
    redact, veiled = await redaction_of(store, run.spec.id)
    result = redact_record(json.loads(run.result or "null"), redact)
    is_turn = run.spec.kind == "turn"
    # Before its first event, nothing has looked for sensitive values in a turn's message.
    message = for_display(run.spec.input).get("text") if is_turn and events else None
    account = explain(events, (result or {}).get("requests", ()) if is_turn else ())
    [listed] = await listed_runs(store, [run])
    return listed | {
        "message": HIDDEN if veiled and message else redact(message),
        "turn": result if is_turn else None,
        "result": None if is_turn else result,
        "events": [event.to_dict() for event in events],
        "explanation": asdict(account),
    }


async def listed_conversation(store: Store, conversation: ConversationInfo) -> dict[str, Any]:
    call = None
    if conversation.status == "escalated" and (state := _state(conversation)) and state.escalation:
        told = state.escalation.model_dump(include=set(Escalation.model_fields))
        redactor = redactors_by_run(await store.sensitive_in(conversation.id))
        call = redact_record(told, redactor(state.escalation.run))
    return {
        "id": conversation.id,
        "status": conversation.status,
        "user_id": conversation.user_id,
        "channel": json.loads(conversation.profile).get("channel"),
        "updated": iso_time(conversation.updated),
        "escalation": call,
    }


async def transcript(services: Services, conversation: ConversationInfo) -> dict[str, Any]:
    store = services.store
    messages = await read_messages(services, conversation.id)
    latest = next((each["run"] for each in reversed(messages) if not each["pending"]), "")
    redact = redactors_by_run(await store.sensitive_in(conversation.id))(latest)
    state = _state(conversation) if conversation.status == "active" else None
    asked = [] if state is None else list(state.thread.open_questions())
    return await listed_conversation(store, conversation) | {
        "messages": messages,
        "questions": [{"id": q.id, "text": redact(q.text), "kind": q.kind} for q in asked],
        "actions": [{"id": b.id, "label": redact(b.label)} for b in buttons.of_questions(asked)],
        "open_run": await open_run(store, conversation.id),
    }


def _state(conversation: ConversationInfo) -> State | None:
    return State.model_validate(for_display(conversation.state)) if conversation.state else None
