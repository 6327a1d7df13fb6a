"""A turn, from the stored state to what is committed at its end."""

import json
from copy import deepcopy
from typing import Any, Literal

from pydantic import BaseModel

from fanfold.conversation import escalation, memory
from fanfold.conversation.activation import Activation
from fanfold.conversation.outcomes import Completed, Failed
from fanfold.conversation.result import turn_data
from fanfold.conversation.routing.attend import abandon, attend, make_router
from fanfold.conversation.routing.returns import write
from fanfold.conversation.rules.sensitive import hide_answer
from fanfold.conversation.services import Services
from fanfold.conversation.state import Ask, Fate, Said, State, Thread
from fanfold.conversation.voice import Speaker, Voice
from fanfold.engine.codec import dumps
from fanfold.engine.dispatch import Job
from fanfold.engine.errors import Suspended
from fanfold.engine.journal import ConversationUpdate, Ending, RunSpec, StoredMessage
from fanfold.engine.run import Caller, Rules
from fanfold.engine.scope import Scope

MAX_RESUMES = 3


class TurnInput(BaseModel):
    """All that a turn is given. It is stored with the run, so that any process can finish it."""

    type: Literal["message", "start", "human"] = "message"
    text: str = ""
    reply_to: str | None = None
    resolve: bool | str = False
    channel: str | None = None
    context: dict[str, Any] = {}
    variables: dict[str, Any] = {}


def turn_job(services: Services, spec: RunSpec) -> Job:
    given, settings = TurnInput(**json.loads(spec.input)), services.settings
    turn = _Turn(services, given)
    rules = Rules(
        model_slots=settings.runtime.max_model_calls,
        process_model_slots=settings.runtime.max_model_calls_total,
        count_model_calls=True,
        limits=settings.limits,
    )
    return Job(
        spec, turn.play, turn.cancel, rules, Caller(spec.user_id, given.channel, given.context)
    )


class _Turn:
    def __init__(self, services: Services, given: TurnInput) -> None:
        self._services = services
        self._given = given
        self._act: Activation | None = None
        self._recalled: dict[str, Any] = {}

    async def play(self, scope: Scope) -> Ending:
        act, state = self._open(scope), self._state
        if scope.run.claim.resumes > MAX_RESUMES:
            self._note(act, "failed", f"it was resumed {MAX_RESUMES} times and never finished")
            act.say(act.line("error_default"))
            return self._ending(act, "failed")
        if self._given.type == "human":
            self._take_from_person(act)
        elif state.escalation is not None and act.message is not None:
            self._note(act, "escalated", "it is for the person")
            await escalation.pass_on(act, state.escalation)
        elif state.completed:
            self._note(act, "refused", "the conversation is complete")
            act.say(act.line("conversation_complete"))
        elif act.message is not None or not state.started:
            try:
                return await self._attend(act)
            except Suspended as waiting:
                return self._pending(act, waiting.due)
        return self._ending(act)

    async def _attend(self, act: Activation) -> Ending:
        state, services = self._state, self._services
        self._recalled = await memory.recall(act.scope, services.store, services.program)
        act.remembered = deepcopy(self._recalled)
        opening, state.started = not state.started, True
        outcome = await attend(act, opening=opening)
        state.completed = isinstance(outcome, Completed)
        if (call := act.thread.escalation) is not None:
            act.thread.escalation = None
            if not await escalation.escalate(act, state, call):
                for ask in (ask for ask in act.ledger if ask.fate == "escalated"):
                    ask.settle("failed", "no person could be reached")
        elif isinstance(outcome, Failed):
            stock = "request_in_doubt" if outcome.code == "in_doubt" else "error_default"
            act.say(outcome.advice or act.line(stock, request=act.turn_input))
            return self._ending(act, "failed" if outcome.code == "llm_error" else None)
        elif act.ledger and not act.voice.lines:
            done = next((ask for ask in act.ledger if ask.fate == "answered"), None)
            act.say(act.line("request_done", request=done.text) if done else act.line("greeting"))
        return self._ending(act)

    def _pending(self, act: Activation, due: float) -> Ending:
        """Remote agents are still out. No state is committed: waking replays the whole turn."""
        for ask in (ask for ask in act.ledger if ask.fate is None):
            ask.settle("waiting", "a remote agent has yet to answer")
        act.voice.lines = [self._speaker.shown] if self._speaker.shown else []
        act.say(act.line("request_pending"))
        return Ending("waiting", dumps(turn_data(act, "pending", at_rest=True)), due=due)

    def cancel(self, scope: Scope) -> Ending:
        """Keep the text that was shown, and the answers of branches that had finished."""
        act = self._act or self._open(scope)
        act.voice.lines = [self._speaker.shown] if self._speaker.shown else []
        abandon(act)
        act.thread.escalation = None
        self._note(act, "cancelled", None)
        return self._ending(act, "cancelled")

    def _open(self, scope: Scope) -> Activation:
        services, given, stored = self._services, self._given, scope.run.claim.conversation
        self._state = state = State(thread=Thread(agent=services.entry))
        if stored is not None and stored.state is not None:
            self._state = state = State.model_validate(json.loads(stored.state))
        here = [thread.agent for thread in state.thread.walk() if thread.elsewhere is None]
        if gone := [name for name in here if name not in services.program.agents]:
            scope.emit("conversation_restarted", reason=f"the project no longer has {gone[0]}")
            kept = state.thread.variables if state.thread.agent == services.entry else {}
            state.thread = Thread(
                agent=services.entry, variables=kept, history=state.thread.history
            )
        write(state.thread.variables, given.variables)
        hide_answer(scope, services.program, state.thread, given.text)
        self._speaker = Speaker(scope)
        message = given.text if given.type == "message" else None
        self._act = Activation(
            services=services,
            scope=scope,
            thread=state.thread,
            message=message,
            turn_input=message or "",
            voice=Voice(self._speaker),
            remembered={},
            make_router=make_router,
            reply_to=given.reply_to,
        )
        return self._act

    def _take_from_person(self, act: Activation) -> None:
        given, call = self._given, self._state.escalation
        if given.text:
            act.say(given.text)
            act.thread.history.append(Said(role="assistant", text=given.text))
            act.scope.emit("human_message", text=given.text)
        if call is not None:
            call.answered |= bool(given.text)
            if given.resolve:
                decision = given.resolve if isinstance(given.resolve, str) else None
                escalation.resolve(act, self._state, call, decision)

    def _note(self, act: Activation, fate: Fate, reason: str | None) -> None:
        """Enter a message that no agent attended to in the ledger."""
        if act.turn_input and not act.ledger:
            act.ledger.append(Ask(text=act.turn_input, fate=fate, reason=reason))

    def _ending(
        self, act: Activation, mishap: Literal["failed", "cancelled"] | None = None
    ) -> Ending:
        act.end()
        state, scope = self._state, act.scope
        status = "escalated" if state.escalation else "completed" if state.completed else "active"
        now = scope.now().timestamp()
        speaker = "human" if self._given.type == "human" else "assistant"
        messages = [
            StoredMessage(role, dumps(text), scope.run.id, now)
            for role, text in (("user", act.turn_input), (speaker, act.voice.text))
            if text
        ]
        return Ending(
            status=mishap or "completed",
            result=dumps(turn_data(act, mishap or status, at_rest=status != "active")),
            flawed=any(ask.fate in ("failed", "timed_out") for ask in act.ledger),
            conversation=ConversationUpdate(status, dumps(state.model_dump()), messages),
            memory=memory.changes(scope, self._recalled, act.remembered),
        )
