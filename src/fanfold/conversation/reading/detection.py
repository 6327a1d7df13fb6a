"""Finding the requests in a message ahead of the agent's own model."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from fanfold.abl.expressions.env import Env
from fanfold.abl.program import Agent
from fanfold.conversation import events
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.locale import language_for
from fanfold.conversation.gather.mentions import mentions_in
from fanfold.conversation.reading.drafts import Draft
from fanfold.conversation.reading.follow_ups import Recent
from fanfold.conversation.reading.local_requests import read_requests
from fanfold.conversation.reading.profiles import (
    identifiers,
    intent_profiles,
    profile_for,
)
from fanfold.conversation.reading.ranking import Ranker
from fanfold.conversation.reading.values import read_values
from fanfold.conversation.routing.articles import is_library
from fanfold.conversation.routing.catalog import (
    PERSON,
    categories,
    classifier_intents,
    person_intent,
    trigger_categories,
)
from fanfold.conversation.routing.guards import resolve, resolve_intent, route_of, routes_for
from fanfold.conversation.routing.naming import line_about
from fanfold.conversation.routing.plan import Found, has_phrase, relationship_of
from fanfold.conversation.routing.policy import policy_of
from fanfold.conversation.services import Services
from fanfold.conversation.state.requests import Placement, Source, TrackedRequest
from fanfold.conversation.visibility import visible_history
from fanfold.conversation.visible_message import restored, visible_message
from fanfold.engine.scope import Scope
from fanfold.engine.step import Step
from fanfold.engine.threads import in_thread
from fanfold.engine.traffic import PlacedBy
from fanfold.intents.classifier import (
    DETECTION,
    UNAVAILABLE,
    Subject,
    classifier_prompt,
    classify,
)
from fanfold.intents.request import DetectedRequest, Detection
from fanfold.intents.wording import is_pleasantry
from fanfold.models.protocol import Message

LEXICAL_CONFIDENCE = 0.5
_TRACED = ("text", "category", "confidence", "summary", "needs")


def local_mode(services: Services, agent: Agent) -> str | None:
    """Return `local` if the local detector decides for this agent, `cascade` if it goes first."""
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


def detector_mode(ctx: AgentContext) -> str | None:
    key = "detector", ctx.thread.agent
    return ctx.services.derive(key, lambda: local_mode(ctx.services, ctx.agent))


async def is_sure(ctx: AgentContext, message: str) -> bool:
    return bool(message) and detector_mode(ctx) == "cascade" and (await _locally(ctx, message)).sure


async def find_requests(
    ctx: AgentContext, message: str, meanwhile: Callable[[], Awaitable[None]] | None = None
) -> Found | None:
    """The requests with their routes, or None if nothing but the model looks for them.

    `meanwhile` starts what is to run beside the classifier, if that is asked.
    """
    if (
        ctx.routing.resumed
        and all(r.intent for r in ctx.routing.resumed)
        and detector_mode(ctx) == "local"
    ):
        return _found_again(ctx, message)
    first, ctx.agenda.routed = not ctx.agenda.routed, True
    if is_pleasantry(message):
        ctx.agenda.routed = not first
    if detector_mode(ctx) == "local" or await is_sure(ctx, message):
        detection = await _locally(ctx, message)
        unsure = not any(request.category for request in detection.requests)
        return (unsure and await _lexical(ctx, message)) or await _found(
            ctx, detection, "local", message
        )
    if policy_of(ctx).pipeline or (first and _falls_back(ctx)):
        if meanwhile is not None and ("model", message) not in ctx.routing.detections:
            await meanwhile()
        detection = await classify_message(ctx, message)
        if detection.source != UNAVAILABLE:
            named = any(request.category for request in detection.requests)
            always = not named and ctx.agent.lexical_fallback == "always"
            if always and (lexical := await _lexical(ctx, message)):
                return lexical
            source: Source = "classifier" if policy_of(ctx).pipeline else "fallback"
            return await _found(ctx, detection, source, message)
    if ctx.model is None and detector_mode(ctx) is not None:
        return await _found(ctx, await _locally(ctx, message), "local", message)
    return await _lexical(ctx, message)


def _falls_back(ctx: AgentContext) -> bool:
    agent = ctx.agent
    return (
        agent.supervisor
        and agent.role in ("router", "orchestrator")
        and agent.multi_intent.enabled is True
        and len({route.target for route in agent.routes}) > 1
    )


async def _locally(ctx: AgentContext, message: str) -> Detection:
    if ("local", message) not in ctx.routing.detections:
        detector, mentions = ctx.services.detectors[ctx.agent.name], mentions_in(ctx, message)
        language = mentions.text.language
        profiles, threshold = intent_profiles(ctx, language), policy_of(ctx).threshold
        recent = [
            Recent(intent_name(ctx, each), each.values) for each in reversed(ctx.agenda.recent)
        ]
        person = person_intent(ctx.agent, language) or PERSON
        reachable = ctx.agent.escalation is not None

        def detect() -> Detection:
            if detector.scripted:
                return detector.detect(message)
            read, rank, labelled = detector.readings_for(message)
            ranker = Ranker(mentions, profiles, rank, threshold)
            return read_requests(ranker, read, labelled, recent, person, reachable)

        async def work(_: Scope) -> Detection:
            await ctx.services.labels.refresh(ctx.services.store)
            return await in_thread(detect)

        detection = await Step("detect", DETECTION).run(ctx.scope.next("detect"), work, message)
        _remember(ctx, "local", message, detection)
    return ctx.routing.detections["local", message]


async def classify_message(ctx: AgentContext, message: str) -> Detection:
    pipeline = ctx.settings.pipeline
    model = ctx.model if pipeline.model is None else ctx.services.models.get(pipeline.model)
    if model is None:
        return Detection((), None, UNAVAILABLE, False, "no model")
    if ("model", message) not in ctx.routing.detections:
        subject = subject_of(ctx.agent, ctx.env(), wants_needs=policy_of(ctx).strategy == "graph")
        history = [Message(said.role, said.text) for said in visible_history(ctx)]
        detection = await classify(
            ctx.scope.next("classify"),
            model,
            classifier_prompt(subject, visible_message(ctx, message), history),
            breaker=ctx.services.breaker,
            timeout=pipeline.timeout,
        )
        quoted = (replace(r, text=restored(ctx, message, r.text)) for r in detection.requests)
        _remember(ctx, "model", message, replace(detection, requests=tuple(quoted)))
    return ctx.routing.detections["model", message]


def _remember(ctx: AgentContext, means: str, message: str, detection: Detection) -> None:
    ctx.routing.detections[means, message] = detection
    if detection.source == UNAVAILABLE:
        reason, _, error = (detection.cause or "").partition(": ")
        ctx.emit(events.pipeline_classifier_unavailable, reason=reason, error=error or None)
        return
    requests = detection.requests or (
        [DetectedRequest(message, None, 0.0)] if means == "model" else []
    )
    ctx.emit(
        events.pipeline_classify,
        intents=[{key: getattr(each, key) for key in _TRACED} for each in requests],
        relationship=detection.relationship,
        source=detection.source,
        sure=detection.sure,
        cause=detection.cause,
    )


async def _found(ctx: AgentContext, detection: Detection, source: Source, message: str) -> Found:
    if source != "local" and not detection.sure:  # unreadable, so it holds no real request
        detection = replace(detection, requests=())
    language = language_for(ctx)
    profiles, drafts = intent_profiles(ctx, language), []
    for each in detection.requests:
        request = TrackedRequest(
            text=each.text,
            intent=each.category,
            confidence=each.confidence,
            summary=each.summary,
            needs=list(each.needs),
            ranking=list(each.ranking),
        )
        name = each.category or ""
        profile = profiles.get(name) or profile_for(
            ctx, routes_for(ctx.agent, name) if name else (), name, language
        )
        if source == "local" and (each.confidence or 0) < policy_of(ctx).threshold:
            profile = replace(profile, slots=())  # its values are read once it is picked
            done = (intent_name(ctx, r) for r in ctx.agenda.recent if r.status == "answered")
            if each.follow_up and profile.acts_unasked and name in done:
                ctx.say(line_about(ctx, "request_already_done", [request]))
        drafts.append(Draft(request, profile, each.follow_up))
    requests = await read_values(ctx, message, drafts, identifiers(profiles.values()))
    for request in requests:
        if source == "local" or request.intent in (None, *policy_of(ctx).categories):
            resolve_intent(ctx, request, by_target=source == "local" and not ctx.agent.intents)
        local = source == "local"
        place(ctx, request, "local" if local else "model", sure=local and detection.sure)
    routes = [{"category": each.intent, "target": each.target} for each in requests if each.to]
    found = Found(requests, source, message, detection.relationship)
    ctx.emit(events.pipeline_routing_resolve, routes=routes, relationship=relationship_of(found))
    return found


def _found_again(ctx: AgentContext, message: str) -> Found:
    """The requests that are back from a detour, as they were read before it."""
    requests = list(ctx.routing.resumed)
    for request in requests:
        first = next(at for at, each in enumerate(requests) if each.intent == request.intent)
        request.split_from = None if requests[first] is request else first
        request.confidence = max(request.confidence or 0, policy_of(ctx).threshold)
        resolve_intent(ctx, request, by_target=not ctx.agent.intents)
    return Found(requests, "local", message, "independent")


def intent_name(ctx: AgentContext, request: TrackedRequest) -> str:
    """The name by which the local detector knows what a request is for."""
    if is_library(ctx, request.to):
        return ""
    if not ctx.agent.intents:
        return request.target or ""
    route = route_of(ctx.agent, request.to) if request.to else None
    return request.intent or next(iter(categories(route) if route else ()), "")


def place(ctx: AgentContext, request: TrackedRequest, by: PlacedBy, *, sure: bool = False) -> None:
    """Note who placed a request. A route with several intents does not say which one it has."""
    route = route_of(ctx.agent, request.to) if request.to else None
    unknown = ctx.agent.intents and not request.intent and route and len(categories(route)) > 1
    intent = None if unknown else intent_name(ctx, request) or request.intent
    if request.to is not None and request.to.detour:  # its target is only on the way
        intent = request.intent
    request.placed = Placement(agent=ctx.agent.name, by=by, intent=intent, sure=sure)


async def _lexical(ctx: AgentContext, message: str) -> Found | None:
    """The best of the NLU patterns sets one category, and a route that tests it is taken."""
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
    ctx.emit(
        events.pipeline_intent_bridge, source="native_lexical", pattern=pattern, category=category
    )
    request = TrackedRequest(text=message, intent=category, confidence=LEXICAL_CONFIDENCE)
    routes = [route for route in ctx.agent.routes if category in categories(route)]
    profile = profile_for(ctx, routes, category, language_for(ctx))
    requests = await read_values(ctx, message, [Draft(request, profile)])
    for each in requests:
        resolve(ctx, each, routes)
        place(ctx, each, "rule")
    taken = (request.to and not request.refusal) or category in trigger_categories(ctx.agent)
    return Found(requests, "rule", message) if taken else None
