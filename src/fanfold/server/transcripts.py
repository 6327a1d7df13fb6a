"""A conversation's messages as they are read, with sensitive values hidden.

A stored message's `id` is its place in the conversation, from "1". A message whose turn has not
ended is `pending`, and has an id such as "4+1", for the first of those that follow the fourth.
"""

import json
from datetime import UTC, datetime
from typing import Any

from fanfold.abl.program import Program
from fanfold.conversation.runner import open_turns
from fanfold.conversation.services import Services
from fanfold.engine.codec import digest, dumps
from fanfold.engine.journal import ConversationInfo, RunInfo, StoredMessage
from fanfold.engine.redaction import HIDDEN
from fanfold.engine.secret_refs import for_display
from fanfold.engine.sensitive import SensitiveValues, redactors_by_run


async def read_messages(
    services: Services, conversation: str, *, after: int = 0
) -> list[dict[str, Any]]:
    """Read the messages past the first `after`, oldest first, and then the pending ones."""
    store = services.store
    # In this order, a turn that ends meanwhile is read twice, which can be told, and not missed.
    turns = await open_turns(store, conversation)
    pending = [each for run in turns if (each := await _pending(services, run))]
    stored = await store.messages(conversation, after=after)
    ended = {each.run for each in stored}
    pending = [each for each in pending if each.run not in ended]
    # Last, so that it covers all that was read.
    redactor = redactors_by_run(await store.sensitive_in(conversation))

    def shown(id: str, message: StoredMessage, *, pending: bool) -> dict[str, Any]:
        return {
            "id": id,
            "role": message.role,
            "text": redactor(message.run)(json.loads(message.text)),
            "run": message.run,
            "at": iso_time(message.at),
            "message_id": json.loads(message.message_id),
            "author": json.loads(message.author),
            "pending": pending,
            **redactor(message.run).by_name(json.loads(message.content)),
        }

    last = after + len(stored)
    return [
        *(shown(str(place), each, pending=False) for place, each in enumerate(stored, after + 1)),
        *(shown(f"{last}+{place}", each, pending=True) for place, each in enumerate(pending, 1)),
    ]


def instance_of(stored: ConversationInfo) -> str:
    """An opaque tag that differs between conversations that have had the same id."""
    return digest([stored.key, stored.user_id, stored.opened])[:32]


async def is_withheld(services: Services, run: str) -> bool:
    """Whether a turn that has not ended may yet find something to hide in its message."""
    if not _hides_anything(services.program):
        return False
    # A turn has checked its message by the event that follows `run_start`.
    if not await services.store.events(run, after=1, limit=1):
        return True
    return SensitiveValues(await services.store.sensitive(run), run).veiled


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


async def _pending(services: Services, run: RunInfo) -> StoredMessage | None:
    given = for_display(run.spec.input)
    if not given.get("text"):
        return None
    text = HIDDEN if await is_withheld(services, run.spec.id) else given["text"]
    role = "human" if given.get("type") == "human" else "user"
    sender = dumps(given.get("message_id")), dumps(given.get("author"))
    return StoredMessage(role, dumps(text), run.spec.id, run.started, *sender)


def _hides_anything(program: Program) -> bool:
    agents = program.agents.values()
    rails = (rail for agent in agents for rail in agent.guardrails)
    return any(agent.sensitive for agent in agents) or any(rail.action != "warn" for rail in rails)
