"""What the customer has been shown, which is all that their message can answer."""

import json
from collections.abc import Iterator

from fanfold.abl.program import Program
from fanfold.conversation.state.records import TurnInput
from fanfold.conversation.state.thread import State, Thread, UndeliveredReply
from fanfold.engine.codec import dumps
from fanfold.engine.journal import ENDED, MemoryKey, MemoryValue, RunInfo, RunSpec
from fanfold.engine.store import Store

_DELIVERED = "delivered run"  # no path of an author's memory has a space


async def mark_delivered(store: Store, turn: RunInfo) -> None:
    """Note that a turn's reply was asked for, even if nobody is there when it ends."""
    spec = turn.spec
    if turn.status in ENDED:
        stored = await store.conversation(spec.conversation or "")
        reply = json.loads(stored.state or "{}").get("undelivered") if stored else None
        if reply is None or reply["run"] != spec.id:
            return
    if turn.status != "waiting":  # of which the caller only hears that it is pending
        await store.remember({_key(spec): MemoryValue(dumps(spec.id))})


async def undelivered_reply(
    store: Store, turn: RunSpec, state: State, given: TurnInput
) -> UndeliveredReply | None:
    """The reply before this turn, if it reached nobody. Naming a question of it shows it did."""
    reply = state.undelivered
    if reply is None or given.type != "message":
        return None
    if any(_names(given.reply_to, question) for question in reply.questions):
        return None
    marks = await store.recall([_key(turn)])
    return None if dumps(reply.run) in marks.values() else reply


def open_confirmations(thread: Thread) -> list[str]:
    return [each.id for each in thread.open_questions() if each.kind == "confirmation"]


def unanswerable_confirmations(state: State, given: TurnInput) -> frozenset[str]:
    """Those that `reply_to` does not name or, without one, that the sender had not seen."""
    asked = frozenset(open_confirmations(state.thread))
    if given.reply_to:
        return frozenset(id for id in asked if not _names(given.reply_to, id))
    shown = asked if given.shown is None else frozenset(given.shown)
    return asked - shown.difference(state.unshown)


def is_stale(program: Program, state: State, reply_to: str | None) -> bool:
    """Whether `reply_to` names nothing that is open or on offer."""
    return reply_to not in set(_answerable(program, state)) if reply_to else False


def _answerable(program: Program, state: State) -> Iterator[str]:
    yield from state.actions
    for question in state.thread.open_questions():
        yield question.id
        yield from (button.id for button in question.buttons)
    for thread in state.thread.walk():
        yield from (offer.id for offer in thread.progress.offers)
        if (agent := program.agents.get(thread.agent)) is not None:
            place = thread.progress.place
            step = agent.flow.steps.get(place.step) if agent.flow and place else None
            handlers = (*agent.action_handlers, *(step.on_action if step else ()))
            yield from (handler.id for handler in handlers)


def _names(reply_to: str | None, question_id: str) -> bool:
    return reply_to in (question_id, f"{question_id}_yes", f"{question_id}_no")


def _key(turn: RunSpec) -> MemoryKey:
    return MemoryKey("conversation", turn.conversation or "", _DELIVERED)
