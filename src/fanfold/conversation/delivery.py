"""What the customer has been shown, which is all that their message can answer."""

import asyncio
import json
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from fanfold.conversation.buttons import names
from fanfold.conversation.state.records import TurnInput
from fanfold.conversation.state.thread import State, Thread, UndeliveredReply
from fanfold.engine.codec import dumps
from fanfold.engine.errors import StoreError
from fanfold.engine.journal import ENDED, ConversationInfo, MemoryKey, MemoryValue, RunSpec
from fanfold.engine.store import Store

_DELIVERED = "delivered run"  # no path of an author's memory has a space


async def mark_delivered(store: Store, turn: RunSpec) -> None:
    """Note that the reply of a turn that has ended is being handed to the customer."""
    await mark_read(store, turn.conversation, [turn.id])


async def mark_read(store: Store, conversation: str | None, runs: Collection[str]) -> None:
    """As `mark_delivered`, for the replies of all these turns."""
    if (run := undelivered_run(await store.conversation(conversation or ""))) not in runs:
        return
    try:
        await _mark(store, conversation, run)
    except asyncio.CancelledError:  # the mark may be stored, but the reply goes no further
        with suppress(StoreError):
            await _mark(store, conversation, None)
        raise


def undelivered_run(stored: ConversationInfo | None) -> str | None:
    """The last turn, if its reply counts as delivered only once it is marked so."""
    run: str | None = _undelivered(stored).get("run")
    return run


async def mark_fetched(
    store: Store, stored: ConversationInfo | None, run: str | None = None
) -> None:
    """Note that an ended turn, by default the last, is being read. That delivers a reply which
    was to be fetched.
    """
    reply = _undelivered(stored)
    if stored is not None and reply.get("fetched") and run in (None, reply["run"]):
        await _mark(store, stored.id, reply["run"])


def _undelivered(stored: ConversationInfo | None) -> dict[str, Any]:
    if stored is None or stored.state is None or '"undelivered":{' not in stored.state:
        return {}
    return json.loads(stored.state).get("undelivered") or {}


async def mark_followed(store: Store, turn: RunSpec) -> None:
    """Note that a client will fetch a turn's reply, even if nobody is there when it ends."""
    run = await store.run(turn.id)
    if run is not None and run.status in ENDED:
        await mark_delivered(store, turn)
    elif run is not None and run.status != "waiting":  # of which it only hears that it is pending
        await _mark(store, turn.conversation, turn.id)


async def was_delivered(
    store: Store, turn: RunSpec, reply: UndeliveredReply, given: TurnInput
) -> bool:
    """Whether the reply before this turn got through after all. Naming a question that only
    it has asked shows so.
    """
    if any(names(given.reply_to, id) for id in reply.questions if id not in reply.repeated):
        return True
    return await _is_marked(store, turn.conversation, reply)


async def shown_confirmations(store: Store, stored: ConversationInfo) -> list[str]:
    """Return the ids of the open confirmations that have reached the customer by now."""
    if stored.state is None or '"confirmation"' not in stored.state:  # spares most turns the parse
        return []
    state = State.model_validate(json.loads(stored.state))
    unseen, reply = set(state.unshown), state.undelivered
    if reply is not None and not await _is_marked(store, stored.id, reply):
        unseen.update(reply.questions)
    return [id for id in _open_confirmations(state.thread) if id not in unseen]


def _open_confirmations(thread: Thread) -> list[str]:
    return [each.id for each in thread.open_questions() if each.kind == "confirmation"]


def unanswerable_confirmations(state: State, given: TurnInput) -> frozenset[str]:
    """Return the confirmations that `reply_to` does not name or, without one, that the sender had
    not seen.
    """
    asked = frozenset(_open_confirmations(state.thread))
    if given.reply_to:
        return frozenset(id for id in asked if not names(given.reply_to, id))
    shown = asked if given.shown is None else frozenset(given.shown)
    return asked - shown.difference(state.unshown)


async def _mark(store: Store, conversation: str | None, run: str | None) -> None:
    await store.remember({_key(conversation): MemoryValue(dumps(run))})


async def _is_marked(store: Store, conversation: str | None, reply: UndeliveredReply) -> bool:
    return dumps(reply.run) in (await store.recall([_key(conversation)])).values()


def _key(conversation: str | None) -> MemoryKey:
    return MemoryKey("conversation", conversation or "", _DELIVERED)
