"""Stored things as JSON, with sensitive values hidden."""

import json
from dataclasses import asdict
from typing import Any

from fanfold.conversation import buttons
from fanfold.conversation.explain import explain
from fanfold.conversation.services import Services
from fanfold.conversation.state.thread import State
from fanfold.engine.event_fields import redact_record
from fanfold.engine.journal import ConversationInfo, RunInfo
from fanfold.engine.secret_refs import for_display
from fanfold.engine.sensitive import redactors_by_run
from fanfold.engine.store import read_events, redaction_of
from fanfold.project.questions import shown_questions
from fanfold.server.following import open_run
from fanfold.server.listings import listed_conversations, listed_run
from fanfold.server.transcripts import instance_of, iso_time, read_messages


async def whole_run(services: Services, run: RunInfo) -> dict[str, Any]:
    store = services.store
    events = await read_events(store, run.spec.id)
    redact, _ = await redaction_of(store, run.spec.id)
    result = redact_record(json.loads(run.result or "null"), redact)
    is_turn = run.spec.kind == "turn"
    account = explain(events, (result or {}).get("requests", ()) if is_turn else ())
    return await listed_run(services, run) | {
        "turn": result if is_turn else None,
        "result": None if is_turn or run.status == "waiting" else result,
        "questions": [each.to_dict() for each in await shown_questions(store, run)],
        "events": [event.to_dict() for event in events],
        "explanation": asdict(account),
    }


async def transcript(services: Services, conversation: ConversationInfo) -> dict[str, Any]:
    store = services.store
    messages = await read_messages(services, conversation.id)
    latest = next((each["run"] for each in reversed(messages) if not each["pending"]), "")
    redact = redactors_by_run(await store.sensitive_in(conversation.id))(latest)
    state = _state(conversation) if conversation.status == "active" else None
    asked = [] if state is None else list(state.thread.open_questions())
    labels = {} if state is None else buttons.on_offer(state, asked)
    [listed] = await listed_conversations(store, [conversation])
    return listed | {
        "instance": instance_of(conversation),
        "messages": messages,
        "questions": [{"id": q.id, "text": redact(q.text), "kind": q.kind} for q in asked],
        "actions": [{"id": id, "label": redact(label)} for id, label in labels.items()],
        "open_run": await open_run(store, conversation.id),
        "feedback": [
            {
                "run": each.run,
                "helpful": each.helpful,
                "comment": redact(json.loads(each.comment)),
                "at": iso_time(each.at),
            }
            for each in await store.feedback(conversation=conversation.id)
        ],
    }


def _state(conversation: ConversationInfo) -> State | None:
    return State.model_validate(for_display(conversation.state)) if conversation.state else None
