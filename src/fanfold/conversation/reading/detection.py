"""Finding the requests in a message ahead of the agent's own model."""

from dataclasses import replace
from functools import partial

from fanfold.abl.expressions.env import Env
from fanfold.abl.program import Agent
from fanfold.conversation.context import AgentContext
from fanfold.conversation.routing.catalog import categories, classifier_intents
from fanfold.conversation.routing.guards import resolve, resolve_intent
from fanfold.conversation.routing.plan import Found, has_phrase
from fanfold.conversation.routing.policy import Policy
from fanfold.conversation.services import Services
from fanfold.conversation.state.requests import Source, TrackedRequest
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

    def __init__(self, ctx: AgentContext, policy: Policy) -> None:
        self._ctx = ctx
        self._policy = policy
        self.mode = local_mode(ctx.services, ctx.agent)
        self._seen: dict[tuple[str, str], Detection] = {}

    async def is_sure(self, message: str) -> bool:
        return self.mode == "cascade" and (await self._locally(message)).sure

    async def find(self, message: str) -> Found | None:
        """The requests with their routes, or None if nothing but the model looks for them."""
        ctx = self._ctx
        first, ctx.thread.agenda.routed = not ctx.thread.agenda.routed, True
        if is_pleasantry(message):
            ctx.thread.agenda.routed = not first
        if self.mode == "local" or await self.is_sure(message):
            detection = await self._locally(message)
            unsure = not any(request.category for request in detection.requests)
            return (unsure and self._lexical(message)) or self._found(detection, "local", message)
        if self._policy.pipeline or (first and self._falls_back()):
            detection = await self._by_model(message)
            if detection.source != UNAVAILABLE:
                named = any(request.category for request in detection.requests)
                always = not named and ctx.agent.lexical_fallback == "always"
                if always and (lexical := self._lexical(message)):
                    return lexical
                source: Source = "classifier" if self._policy.pipeline else "fallback"
                return self._found(detection, source, message)
        if ctx.model is None and self.mode is not None:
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
        sure = [
            request
            for request in found.requests
            if (request.confidence or 0) >= self._policy.topic_change
        ]
        return {
            request.to.target
            for request in sure
            if request.to is not None and request.intent is not None
        }

    def _falls_back(self) -> bool:
        agent = self._ctx.agent
        return (
            agent.supervisor
            and agent.role in ("router", "orchestrator")
            and agent.multi_intent.enabled is True
            and len({route.target for route in agent.routes}) > 1
        )

    async def _locally(self, message: str) -> Detection:
        ctx = self._ctx
        if ("local", message) not in self._seen:
            detect = partial(ctx.services.detectors[ctx.agent.name].detect, message)

            async def work(_: Scope) -> Detection:
                return await in_thread(detect)

            detection = await Step("detect", DETECTION).run(ctx.scope.next("detect"), work, message)
            self._remember("local", message, detection)
        return self._seen["local", message]

    async def _by_model(self, message: str) -> Detection:
        ctx, pipeline = self._ctx, self._ctx.settings.pipeline
        model = ctx.model if pipeline.model is None else ctx.services.models.get(pipeline.model)
        if model is None:
            return Detection((), None, UNAVAILABLE, False, "no model")
        if ("model", message) not in self._seen:
            subject = subject_of(ctx.agent, ctx.env(), wants_needs=self._policy.strategy == "graph")
            history = [Message(said.role, said.text) for said in ctx.thread.history]
            detection = await classify(
                ctx.scope.next("classify"),
                model,
                classifier_prompt(subject, message, history),
                breaker=ctx.services.breaker,
                timeout=pipeline.timeout,
            )
            self._remember("model", message, detection)
        return self._seen["model", message]

    def _remember(self, means: str, message: str, detection: Detection) -> None:
        self._seen[means, message] = detection
        if detection.source == UNAVAILABLE:
            reason, _, error = (detection.cause or "").partition(": ")
            self._ctx.scope.emit(
                "pipeline_classifier_unavailable", reason=reason, error=error or None
            )
            return
        self._ctx.scope.emit(
            "pipeline_classify",
            intents=[vars(request) for request in detection.requests],
            relationship=detection.relationship,
            source=detection.source,
            sure=detection.sure,
            cause=detection.cause,
        )

    def _found(self, detection: Detection, source: Source, message: str) -> Found:
        ctx = self._ctx
        if source != "local" and not detection.sure:  # unreadable, so it holds no real request
            detection = replace(detection, requests=())
        requests = [
            TrackedRequest(
                text=request.text,
                intent=request.category,
                confidence=request.confidence,
                summary=request.summary,
                needs=list(request.needs),
            )
            for request in detection.requests
        ]
        for request in requests:
            if (
                source == "local"
                or request.intent is None
                or request.intent in self._policy.categories
            ):
                resolve_intent(ctx, request, by_target=source == "local" and not ctx.agent.intents)
        routes = [
            {"category": request.intent, "target": request.target}
            for request in requests
            if request.to
        ]
        ctx.scope.emit("pipeline_routing_resolve", routes=routes)
        return Found(requests, source, message, detection.relationship)

    def _lexical(self, message: str) -> Found | None:
        """The best of the NLU patterns sets one category, and a route that tests it is taken."""
        ctx = self._ctx
        if ctx.agent.lexical_fallback == "never":
            return None
        whole = " ".join(message.casefold().split()).strip(".!? ")
        matches = [
            (pattern.casefold() == whole, len(pattern.split()), len(pattern), -place, name, pattern)
            for place, (name, patterns) in enumerate(ctx.agent.nlu_categories.items())
            for pattern in patterns
            if has_phrase(message, pattern)
        ]
        if not matches:
            return None
        *_, category, pattern = max(matches)
        ctx.intent = {"category": category, "confidence": LEXICAL_CONFIDENCE}
        ctx.scope.emit(
            "pipeline_intent_bridge", source="native_lexical", pattern=pattern, category=category
        )
        request = TrackedRequest(text=message, intent=category, confidence=LEXICAL_CONFIDENCE)
        resolve(
            ctx, request, [route for route in ctx.agent.routes if category in categories(route)]
        )
        return Found([request], "rule", message) if request.to and not request.refusal else None
