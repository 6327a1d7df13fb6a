"""One agent at work on one thread, for one turn."""

import random
import string
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

from fanfold.abl.expressions.compiled import Template
from fanfold.abl.expressions.env import Env, Layers
from fanfold.abl.expressions.values import NamedText, clear_path, set_path
from fanfold.abl.program import Agent, ModelAccess, Step, Target
from fanfold.conversation import events
from fanfold.conversation.earlier_calls import EarlierCalls
from fanfold.conversation.events import AgentEventType, RequestEventType
from fanfold.conversation.generated_values import remember_generated
from fanfold.conversation.ledger import Ledger
from fanfold.conversation.locales import Tags
from fanfold.conversation.moves import Given
from fanfold.conversation.provenance import undo_refused
from fanfold.conversation.reply import ReplyBuffer
from fanfold.conversation.routing_state import RoutingState
from fanfold.conversation.services import Services
from fanfold.conversation.state.outcomes import Outcome
from fanfold.conversation.state.records import MemoryWrite
from fanfold.conversation.state.requests import TrackedRequest
from fanfold.conversation.state.thread import Agenda, Button, Question, QuestionKind, Thread
from fanfold.conversation.uploads import Upload
from fanfold.engine.event_types import EventType, Fields
from fanfold.engine.scope import Scope
from fanfold.models.protocol import Model
from fanfold.settings import Settings
from fanfold.tools.tool import Tool

Transition: TypeAlias = Outcome | Target | None
"""An outcome ends the agent's part, a target is still to be followed, and None says to go on."""

HISTORY_WINDOW = 20
_INTERACTION = ("language", "locale", "timezone")


@dataclass(frozen=True, slots=True)
class CallSite:
    """Where an agent sits, which decides what it may do.

    A child that `returns` completes in silence. One that `forwards` may give a message back to
    the waiting `parent`. `chain` names the agents above it, outermost first. Unless it `may_ask`,
    no answer of the customer's can reach it.
    """

    chain: tuple[str, ...] = ()
    returns: bool = False
    forwards: bool = False
    in_branch: bool = False
    may_ask: bool = True
    parent: str | None = None
    top: bool = True
    """Its message is the customer's, and no request that a caller has in its ledger."""


@dataclass
class AgentContext:
    """One agent's part of a turn.

    `message` is what this agent is to act on, and `turn_input` the customer's whole message.

    `asked` holds the questions that the thread had open when the message came, and `reply_to` the
    id of a question or button that the message names. `buttons` are offered with the reply.
    `unanswerable` are the ids of open confirmations that the message cannot be meant for.
    `input` is what expressions read under that name, where it is not the message, and
    `earlier_turn_input` what they read as `turn_input` while a stalled call's work is finished.
    `given` is what a reading has found in the message for this agent.
    `following_up` names the tools whose `on_result` or `on_error` is running.
    `screened` names the agents whose input guardrails have had this turn's message.
    `memory_writes` are what the turn has changed of `remembered`, in order.
    """

    services: Services
    scope: Scope
    thread: Thread
    message: str | None
    turn_input: str
    reply: ReplyBuffer
    remembered: dict[str, Any]
    run_child: "RunChild"
    ledger: Ledger
    site: CallSite = field(default_factory=CallSite)
    reply_to: str | None = None
    unanswerable: frozenset[str] = frozenset()
    upload: Upload | None = None
    given: Given | None = None
    intent: dict[str, Any] | None = None
    asked: list[Question] = field(default_factory=list)
    buttons: list[Button] = field(default_factory=list)
    earlier_calls: EarlierCalls = field(default_factory=EarlierCalls)
    routing: RoutingState = field(default_factory=RoutingState)
    input: str | None = None
    earlier_turn_input: str | None = None
    following_up: set[str] = field(default_factory=set)
    screened: set[str] = field(default_factory=set)
    memory_writes: list[MemoryWrite] = field(default_factory=list)

    @cached_property
    def agent(self) -> Agent:
        return self.services.program.agents[self.thread.agent]

    @property
    def step(self) -> Step | None:
        """The step of its flow that the agent is at."""
        flow, place = self.agent.flow, self.thread.progress.place
        return flow.steps.get(place.step) if flow and place else None

    @property
    def agenda(self) -> Agenda:
        return self.thread.agenda

    @property
    def settings(self) -> Settings:
        return self.services.settings

    @cached_property
    def model(self) -> Model | None:
        return self.services.model_for(self.agent)

    @property
    def model_access(self) -> ModelAccess:
        return self.services.program.access(self.thread.agent)

    @property
    def window(self) -> int:
        """How many earlier messages its model may see."""
        window = self.agent.execution.conversation_history_window
        return HISTORY_WINDOW if window is None else window

    @cached_property
    def host(self) -> Mapping[str, Any]:
        """What the host says of the session. It lies over the variables, so no write changes it.

        `channel`, `system` and `env` are left out for an agent with a variable of that name.
        """
        run = self.scope.run
        caller, context = run.caller, dict(run.caller.context)
        conversation = run.claim.spec.conversation
        channel = caller.channel or "digital"
        identity = {"user_id": caller.user_id, "session_id": conversation}
        session: dict[str, Any] = {
            "channel": channel,
            "sessionId": conversation,
            "userId": caller.user_id,
        }
        spoken = {name: context[name] for name in _INTERACTION if name in context}
        session["interaction"] = {"current": {"language": self.agent.language} | spoken}
        named = dict(context)
        for name, sources in self._source_limits.items():
            if "system" not in sources:
                clear_path(named, name)
        agent = self.services.program.agents.get(self.thread.agent)
        own = agent.own_names if agent else ()
        # What the context says of the channel's name counts only if the caller has given none.
        given, system = named.get("channel"), named.get("system", {})
        parts = given if isinstance(given, Mapping) else {"name": given}
        merged: dict[str, Any] = {
            "channel": NamedText(caller.channel or str(parts.get("name") or channel), parts)
        }
        if isinstance(system, Mapping):
            said = caller.channel or system.get("channel") or merged["channel"]
            merged["system"] = {**system, "channel": str(said)}
        return {
            **named,
            **{name: value for name, value in merged.items() if name not in own},
            **{name: value for name, value in identity.items() if value is not None},
            "session": context | session,
            "caller": context | identity | {"channel": channel},
            "_metadata": context,
            **({} if "env" in own else {"env": dict(self.settings.config)}),
        }

    @property
    def _source_limits(self) -> Mapping[str, frozenset[str]]:
        agent = self.services.program.agents.get(self.thread.agent)
        return agent.satisfied_by if agent else {}

    def enforce_sources(self) -> None:
        """Undo the writes that `satisfied_by` forbids. Every reading of variables begins so."""
        program = self.services.program
        if program.limits_sources and self.thread.agent in program.agents:
            for name, sources in undo_refused(self.agent, self.thread):
                if not self.scope.count(f" {self.thread.agent} refused {name} {sorted(sources)}"):
                    self.trace(events.gather_source_refused, field=name, sources=sorted(sources))

    @cached_property
    def _layers(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The host's names that lie over the variables, and those that lie under them."""
        over = dict(self.host)
        # A route may pass a variable of such a name, which then comes first.
        yielding = {"channel", "system", "env"} - self.scope.run.caller.context.keys()
        return over, {name: over.pop(name) for name in yielding if name in over}

    @property
    def trusted_names(self) -> Collection[str]:
        """The host's names that lie over the variables."""
        return self._layers[0].keys()

    def bound_tool(self, name: str) -> Tool | None:
        """Return the tool that is bound to the one that the agent declares under this name."""
        return self.services.tools.get(self.thread.agent, {}).get(name)

    def env(self, **names: Any) -> Env:
        """Return what an expression sees, with `names` laid over it."""
        self.enforce_sources()
        heard = (self.message or "") if self.input is None else self.input
        message = {"input": heard, "turn_input": self.earlier_turn_input or self.turn_input}
        if self.intent is not None:
            names.setdefault("intent", self.intent)
        host, stand_ins = self._layers
        if language := self.thread.progress.language:
            host = dict(host)
            set_path(host, "session.interaction.current.language", language)
            if "-" in language:  # it names a region too
                set_path(host, "session.interaction.current.locale", language)
        variables = Layers(names, message, host, self.thread.variables, stand_ins)
        return Env(
            variables, self.scope.now, self._unique_id, self._expression_failed, self._generated
        )

    def line(self, key: str, /, **names: Any) -> str:
        """A stock line: the agent's wording under MESSAGES, or that of the customer's language."""
        line = self.agent.messages.get(key) or self.services.locales.line(key, self.locale_tags())
        return line.render(self.env(**names))

    def own_line(self, key: str) -> Template | None:
        """The wording of a stock line, if it is the agent's or the project's."""
        locales = self.services.locales
        return self.agent.messages.get(key) or locales.own_line(key, self.locale_tags())

    def locale_tags(self) -> Tags:
        """The locale files that apply, the customer's language first."""
        context, services = self.scope.run.caller.context, self.services
        language, locale = context.get("language"), context.get("locale")
        return services.locales.choose(
            (
                self.thread.progress.language,
                language if isinstance(language, str) else None,
                locale if isinstance(locale, str) else None,
                self.agent.language,
                services.program.agents[services.entry].language,
            )
        )

    def child(
        self, scope: Scope, thread: Thread, message: str, site: CallSite, reply: ReplyBuffer
    ) -> "AgentContext":
        return AgentContext(
            self.services,
            scope,
            thread,
            message,
            self.turn_input,
            reply,
            self.remembered,
            self.run_child,
            Ledger(scope),
            site,
            unanswerable=self.unanswerable,
            upload=self.upload,
            earlier_calls=self.earlier_calls,
            screened=self.screened,
            memory_writes=self.memory_writes,
        )

    def hand_over(self, successor: Thread) -> None:
        """Put another thread in this one's place. Nothing else changes a thread's agent."""
        for name in Thread.model_fields:
            setattr(self.thread, name, getattr(successor, name))
        for cached in ("agent", "model", "host", "_layers"):
            vars(self).pop(cached, None)

    def _generated(self, text: str, source: str | None) -> None:
        if source is None or source in self.thread.progress.generated:
            remember_generated(self.thread, [text])

    def emit(self, event: EventType[Fields], /, *_: Fields.args, **data: Fields.kwargs) -> None:
        self.scope.add_event(event.name, data)

    def trace_request(
        self,
        event: RequestEventType[Fields],
        request: TrackedRequest,
        /,
        *_: Fields.args,
        **data: Fields.kwargs,
    ) -> None:
        """Emit an event that names a request and its target."""
        self.scope.add_event(
            event.name, {"request": request.text, "target": request.target, **data}
        )

    def trace(
        self, event: AgentEventType[Fields], /, *_: Fields.args, **data: Fields.kwargs
    ) -> None:
        """Emit an event that names this agent."""
        self.scope.add_event(event.name, {"agent": self.thread.agent, **data})

    def say(self, text: str) -> None:
        self.reply.say(text)

    def ask(
        self, text: str, kind: QuestionKind, buttons: Sequence[Button] = (), *, say: bool = True
    ) -> Question:
        """Leave a question open on the thread. Pass `say=False` if it has been said already."""
        question = Question(
            id=f"ask_{self.scope.seed()[:8]}", text=text, kind=kind, buttons=list(buttons)
        )
        self.thread.questions.append(question)
        if say:
            self.say(text)
        return question

    def _unique_id(self, length: int) -> str:
        letters = string.ascii_letters + string.digits
        return "".join(random.Random(self.scope.seed()).choices(letters, k=length))

    def _expression_failed(self, source: str, message: str) -> None:
        self.trace(events.expression_error, source=source, error=message)


RunChild: TypeAlias = Callable[[AgentContext], Awaitable[Outcome]]
"""Runs a child agent's turn. Agents run agents, so this is the one call that points upward."""
