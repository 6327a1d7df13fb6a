"""Finding the requests in a message ahead of the agent's own model."""

from dataclasses import replace
from functools import partial

from fanfold.abl.expressions.env import Env
from fanfold.abl.program import Agent
from fanfold.conversation.activation import Activation
from fanfold.conversation.routing.catalog import categories, classifier_intents
from fanfold.conversation.routing.guards import resolve, resolve_intent
from fanfold.conversation.routing.plan import Found, has_phrase
from fanfold.conversation.routing.policy import Policy
from fanfold.conversation.services import Services
from fanfold.conversation.state import Ask, Source
from fanfold.engine.scope import Scope
from fanfold.engine.step import Step
from fanfold.engine.threads import in_thread
from fanfold.intents.classifier import (
    DETECTION,
    UNAVAILABLE,
    Subject,
    classifier_prompt,
    classify,
)
from fanfold.intents.request import Detection
from fanfold.intents.wording import is_pleasantry
from fanfold.models.protocol import Message

LEXICAL_CONFIDENCE = 0.5


def local_mode(services: Services, agent: Agent) -> str | None:
    """`local` if the local detector decides for this agent, `cascade` if it goes first."""
    settings = services.settings
    routes_by_message = agent.supervisor or agent.intents or any(map(categories, agent.routes))
    if not (agent.routes and routes_by_message) or agent.flow is not None:
        return None
    if settings.model is not None or settings.detector == "cascade":
        mode = None if settings.detector == "model" else settings.detector
        return mode if agent.execution.model or settings.model is not None else "local"
    classifies = settings.pipeline.enabled and settings.pipeline.model is not None
    if classifies and agent.execution.pipeline.enabled is not False:
        return None if agent.execution.model else "cascade"
    return None if agent.execution.model else "local"


def subject_of(agent: Agent, env: Env, *, wants_needs: bool) -> Subject:
    return Subject(
        classifier_intents(agent),
        agent.goal.render(env),
        [limitation.render(env) for limitation in agent.limitations],
        {name: tool.description for name, tool in agent.tools.items()},
        wants_needs,
    )


class Detector:
    """Detection for one activation. Each message is looked at once by each means."""

    def __init__(self, act: Activation, policy: Policy) -> None:
        self._act = act
        self._policy = policy
        self.mode = local_mode(act.services, act.agent)
        self._seen: dict[tuple[str, str], Detection] = {}

    async def is_sure(self, message: str) -> bool:
        return self.mode == "cascade" and (await self._locally(message)).sure

    async def find(self, message: str) -> Found | None:
        """The requests with their routes, or None if nothing but the model looks for them."""
        act = self._act
        first, act.thread.agenda.routed = not act.thread.agenda.routed, True
        if is_pleasantry(message):
            act.thread.agenda.routed = not first
        if self.mode == "local" or await self.is_sure(message):
            detection = await self._locally(message)
            unsure = not any(request.category for request in detection.requests)
            return (unsure and self._lexical(message)) or self._found(detection, "local", message)
        if self._policy.pipeline or (first and self._falls_back()):
            detection = await self._by_model(message)
            if detection.source != UNAVAILABLE:
                named = any(request.category for request in detection.requests)
                always = not named and act.agent.lexical_fallback == "always"
                if always and (lexical := self._lexical(message)):
                    return lexical
                source: Source = "classifier" if self._policy.pipeline else "fallback"
                return self._found(detection, source, message)
        if act.model is None and self.mode is not None:
            return self._found(await self._locally(message), "local", message)
        return self._lexical(message)

    async def new_targets(self, message: str) -> set[str]:
        """The targets that a message is plainly for, which tells an answer from a new topic."""
        if self.mode is not None and (detection := await self._locally(message)).sure:
            found = self._found(detection, "local", message)
        elif self._policy.pipeline and self.mode != "local":
            found = self._found(await self._by_model(message), "classifier", message)
        else:
            return set()
        sure = [ask for ask in found.asks if (ask.confidence or 0) >= self._policy.topic_change]
        return {ask.to.target for ask in sure if ask.to is not None and ask.intent is not None}

    def _falls_back(self) -> bool:
        agent = self._act.agent
        return (
            agent.supervisor
            and agent.role in ("router", "orchestrator")
            and agent.multi_intent.enabled is True
            and len({route.target for route in agent.routes}) > 1
        )

    async def _locally(self, message: str) -> Detection:
        act = self._act
        if ("local", message) not in self._seen:
            detect = partial(act.services.detectors[act.agent.name].detect, message)

            async def work(_: Scope) -> Detection:
                return await in_thread(detect)

            detection = await Step("detect", DETECTION).run(act.scope.next("detect"), work, message)
            self._remember("local", message, detection)
        return self._seen["local", message]

    async def _by_model(self, message: str) -> Detection:
        act, pipeline = self._act, self._act.settings.pipeline
        model = act.model if pipeline.model is None else act.services.models.get(pipeline.model)
        if model is None:
            return Detection((), None, UNAVAILABLE, False, "no model")
        if ("model", message) not in self._seen:
            subject = subject_of(act.agent, act.env(), wants_needs=self._policy.strategy == "graph")
            history = [Message(said.role, said.text) for said in act.thread.history]
            detection = await classify(
                act.scope.next("classify"),
                model,
                classifier_prompt(subject, message, history),
                breaker=act.services.breaker,
                timeout=pipeline.timeout,
            )
            self._remember("model", message, detection)
        return self._seen["model", message]

    def _remember(self, means: str, message: str, detection: Detection) -> None:
        self._seen[means, message] = detection
        if detection.source == UNAVAILABLE:
            reason, _, error = (detection.cause or "").partition(": ")
            self._act.scope.emit(
                "pipeline_classifier_unavailable", reason=reason, error=error or None
            )
            return
        self._act.scope.emit(
            "pipeline_classify",
            intents=[vars(request) for request in detection.requests],
            relationship=detection.relationship,
            source=detection.source,
            sure=detection.sure,
            cause=detection.cause,
        )

    def _found(self, detection: Detection, source: Source, message: str) -> Found:
        act = self._act
        if source != "local" and not detection.sure:  # unreadable, so it holds no real request
            detection = replace(detection, requests=())
        asks = [
            Ask(
                text=request.text,
                intent=request.category,
                confidence=request.confidence,
                summary=request.summary,
                needs=list(request.needs),
            )
            for request in detection.requests
        ]
        for ask in asks:
            if source == "local" or ask.intent is None or ask.intent in self._policy.categories:
                resolve_intent(act, ask, by_target=source == "local" and not act.agent.intents)
        routes = [{"category": ask.intent, "target": ask.target} for ask in asks if ask.to]
        act.scope.emit("pipeline_routing_resolve", routes=routes)
        return Found(asks, source, message, detection.relationship)

    def _lexical(self, message: str) -> Found | None:
        """The best of the NLU patterns sets one category, and a route that tests it is taken."""
        act = self._act
        if act.agent.lexical_fallback == "never":
            return None
        whole = " ".join(message.casefold().split()).strip(".!? ")
        matches = [
            (pattern.casefold() == whole, len(pattern.split()), len(pattern), -place, name, pattern)
            for place, (name, patterns) in enumerate(act.agent.nlu_categories.items())
            for pattern in patterns
            if has_phrase(message, pattern)
        ]
        if not matches:
            return None
        *_, category, pattern = max(matches)
        act.intent = {"category": category, "confidence": LEXICAL_CONFIDENCE}
        act.scope.emit(
            "pipeline_intent_bridge", source="native_lexical", pattern=pattern, category=category
        )
        ask = Ask(text=message, intent=category, confidence=LEXICAL_CONFIDENCE)
        resolve(act, ask, [route for route in act.agent.routes if category in categories(route)])
        return Found([ask], "rule", message) if ask.to and not ask.refusal else None
