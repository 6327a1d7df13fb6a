"""One turn's accounting of delivery: what the customer missed before it, and has yet to see."""

from fanfold.conversation import delivery
from fanfold.conversation.context import AgentContext
from fanfold.conversation.reply import BETWEEN, ReplyStream
from fanfold.conversation.state.records import TurnInput
from fanfold.conversation.state.thread import State, Thread, UndeliveredReply
from fanfold.engine.scope import Scope
from fanfold.engine.store import Store


class DeliveryTracker:
    """Make it when the state is loaded, before the turn changes any question.

    `lead` is the text of a missed reply that this turn's reply opens with. `seen` holds the ids of
    the open questions that the customer has been shown.
    """

    def __init__(
        self, store: Store, state: State, given: TurnInput, stream: ReplyStream, *, attended: bool
    ) -> None:
        self._store = store
        self._state = state
        self._given = given
        self._stream = stream
        self._attended = attended
        self.lead = ""
        self._missed: UndeliveredReply | None = None
        self._missed_calls: list[str] = []
        self._open_before = [each.text for each in state.thread.open_questions()]
        self.seen = {question.id for question in state.thread.open_questions()}
        self.seen -= set(state.unshown)
        self._suspended = {question.id for question in state.thread.suspended_questions()}

    async def find_missed(self, scope: Scope) -> UndeliveredReply | None:
        """Return the reply before this turn, if it reached nobody."""
        self._missed = await self._missed_reply(scope)
        return self._missed

    async def _missed_reply(self, scope: Scope) -> UndeliveredReply | None:
        state, given = self._state, self._given
        reply, spec = state.undelivered, scope.run.claim.spec
        if reply is None or given.type != "message":
            return None
        if reply.attended and reply.run != given.follows:
            # The message waited in line for that turn, whose own client gets the reply. But it
            # was written without it, so it may ask for the same thing again.
            self.seen.difference_update(reply.questions)
            self._missed_calls = reply.calls
            return None
        if not await delivery.was_delivered(self._store, spec, reply, given):
            self.seen.difference_update(reply.questions)
            return reply
        state.undelivered = None
        scope.side_effects.mark_delivered(reply.calls)
        return None

    def must_read_first(self, missed: UndeliveredReply) -> bool:
        """Whether the message could answer that reply, or ask again for what it reports."""
        state = self._state
        asks = not (state.completed or state.escalation) and any(state.thread.open_questions())
        return asks or missed.message == self._given.fingerprint

    def catch_up(self, scope: Scope) -> None:
        """Open the reply with any missed one, and let the message take over that one's calls."""
        if (missed := self._missed) is not None:
            self.lead = missed.text
            self._stream.line(missed.text)
            self._missed_calls = missed.calls
        scope.side_effects.missed(self._missed_calls)

    def account_for_calls(
        self, ctx: AgentContext, notices: list[str], aborted: str | None
    ) -> list[str]:
        """Return the keys of the calls that the reply reports.

        A reply of nothing but questions and `notices` reports none.
        """
        scope, questions = ctx.scope, ctx.thread.open_questions()
        asked = {each.text for each in questions if each.kind in ("field", "confirmation")}
        if not ctx.agenda.unfinished():  # or else a request that waits may yet repeat them
            scope.side_effects.told(scope, self._missed_calls)
        if aborted is not None:
            scope.side_effects.failed(scope, ctx.thread.agent)
            # The missed reply that it opens with still tells of its own calls.
            if aborted == "failed" and self.lead and not ctx.agenda.unfinished():
                return self._missed_calls
        elif self._missed is not None and not self.lead:  # the reply is that one, said again
            return self._missed.calls
        elif self.lead or not asked.union(notices).issuperset(ctx.reply.lines):
            held = {key for each in ctx.thread.walk() for key in each.progress.unannounced}
            return scope.side_effects.reported(_asking(ctx.thread, self._open_before), held)
        return []

    def record_reply(
        self, ctx: AgentContext, reply: str, calls: list[str], aborted: str | None
    ) -> None:
        """Record what the customer has yet to see of this turn."""
        state, given, claim = self._state, self._given, ctx.scope.run.claim
        cancelled = aborted == "cancelled"
        new = [each for each in state.thread.open_questions() if each.id not in self.seen]
        read = reply if self._stream.has_reader else ""
        unshown = [each for each in new if cancelled and each.text not in read]
        if not cancelled:  # a reply such as a guardrail's may not ask them either
            unshown = [each for each in new if each.id in state.unshown and each.text not in reply]
        state.unshown = [each.id for each in unshown]
        # The client of a turn that was pending fetches its reply, and gives no receipt.
        unsure = given.receipt and claim.previous != "waiting" and bool(new or calls)
        unsure |= given.direct and claim.previous == "waiting"
        unsure &= not cancelled
        if any(each.kind != "confirmation" for each in unshown):  # which would take any answer
            missed = self._missed if self._missed and self._missed.text not in read else None
            owed, calls = (missed.text, missed.calls) if missed else ("", calls)
            asked = (each.text for each in unshown if each.text not in owed)
            reply, unsure = BETWEEN.join(filter(None, (owed, *asked))), True
        if (unsure or not self._attended) and reply and given.type != "human":
            state.undelivered = UndeliveredReply(
                run="" if unshown else claim.spec.id,
                message=given.fingerprint,
                text=reply,
                questions=[each.id for each in new],
                repeated=[each.id for each in new if each.id in self._suspended],
                calls=calls,
                attended=self._attended and not unshown,
                fetched=given.fetches and self._attended,
            )
            return
        ctx.scope.side_effects.mark_delivered(calls)
        # A message that waited in line and failed leaves the reply before it to tell of its calls.
        overtaken = self._missed is None and self._missed_calls and not ctx.agenda.unfinished()
        if (read if cancelled else reply) and not (overtaken and aborted == "failed"):
            state.undelivered = None


def _asking(thread: Thread, texts: list[str]) -> set[str]:
    """The agents that have one of these questions open."""
    return {each.agent for each in thread.walk() if any(q.text in texts for q in each.questions)}
