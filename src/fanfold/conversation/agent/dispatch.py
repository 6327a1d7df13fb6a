"""Routing a message ahead of the agent's own model."""

from collections.abc import Awaitable, Callable

from fanfold.conversation.agent.admission import admit
from fanfold.conversation.agent.calling_off import call_off
from fanfold.conversation.agent.supervise import capabilities, supervise
from fanfold.conversation.agent.transfers import due_handoff, run_due_delegates
from fanfold.conversation.context import AgentContext, Transition
from fanfold.conversation.gather.fields import missing
from fanfold.conversation.gather.mentions import mentions_in
from fanfold.conversation.language.retractions import retraction
from fanfold.conversation.reading.detection import detector_mode, find_requests
from fanfold.conversation.reading.profiles import intent_profiles
from fanfold.conversation.reading.ranking import FIRM
from fanfold.conversation.reading.retracted_requests import retracted
from fanfold.conversation.routing import queue
from fanfold.conversation.routing.articles import try_articles
from fanfold.conversation.routing.catalog import trigger_categories
from fanfold.conversation.routing.plan import Found, is_small_talk
from fanfold.conversation.routing.policy import policy_of
from fanfold.conversation.state.outcomes import Answered
from fanfold.conversation.state.requests import TrackedRequest


async def route_message(
    ctx: AgentContext, meanwhile: Callable[[], Awaitable[None]] | None = None
) -> Transition:
    """Route the message of an agent with no flow. None leaves it to the agent.

    `meanwhile` is as in `find_requests`.
    """
    if not ctx.agent.routes or not ctx.message:
        return None
    taken = set(ctx.routing.taken)
    if (then := await due_handoff(ctx)) is not None:
        return then
    # One that returned in silence has had the message, and must not be given it a second time.
    served = ctx.routing.taken - taken
    if ctx.scope.side_effects.under(ctx.scope):
        ctx.routing.hidden |= {r.target for at, r in enumerate(ctx.agent.routes) if at in served}
    if ctx.model is None and detector_mode(ctx) is None:
        # With no model to call them, a specialist's delegates run once their WHEN is true.
        if missing(ctx, ctx.agent.gather):
            return None
        return await run_due_delegates(ctx) or await due_handoff(ctx)
    if (found := await find_requests(ctx, ctx.message, meanwhile)) is None:
        return None
    requests = found.requests
    for request in requests:
        if request.to is not None and request.to.index in served:
            ctx.ledger.settle(request, "answered")
        if request.target in ctx.routing.hidden:
            request.to = None
    if served and requests and all(each.status is not None for each in requests):
        return Answered()
    if sum(each.split_from is None for each in requests) == 1 and requests[0].intent is not None:
        ctx.intent = {"category": requests[0].intent, "confidence": requests[0].confidence}
    if ctx.model is None and not ctx.agent.supervisor and not any(each.to for each in requests):
        return admit(
            ctx, [each for each in requests if each.intent in trigger_categories(ctx.agent)]
        )
    clarifies = ctx.model is None and _routes_by_a_missing_field(ctx)
    if ctx.model is None and not clarifies and (line := _without_a_request(ctx, found)):
        for request in requests:
            request.to = None
            ctx.ledger.drop(request, "small_talk")
        ctx.say(line)
        return Answered()
    mentions = mentions_in(ctx, found.message)
    if retraction(mentions.text, mentions.text.clauses):
        gone = retracted(mentions, requests, intent_profiles(ctx, mentions.text.language))
        others = any(each not in gone for each in requests)
        call_off(ctx, gone, by_name=others)
        if not others:
            return Answered()
    found = await try_articles(ctx, found)
    if clarifies and all(_is_unplaced(ctx, each) for each in found.requests):
        return None  # the agent asks for the field
    queue.unqueue(ctx, found.requests)
    return await supervise(ctx, found)


def _routes_by_a_missing_field(ctx: AgentContext) -> bool:
    """Whether an answer, and no intent, is to choose between the routes."""
    whens = [route.when for route in ctx.agent.routes if route.when]
    if any(when.reads_intent for when in whens):
        return False
    return any(
        sum(field.name in when.paths for when in whens) > 1
        for field in missing(ctx, ctx.agent.gather)
    )


def _is_unplaced(ctx: AgentContext, request: TrackedRequest) -> bool:
    unsure = request.confidence is not None and request.confidence < policy_of(ctx).threshold
    unknown = request.to is None and (request.intent is None or is_small_talk(request))
    return request.status is None and (unsure or unknown)


def _without_a_request(ctx: AgentContext, found: Found) -> str | None:
    """The line for a message that greets, asks for help or calls off, and does no more."""
    text = mentions_in(ctx, found.message).text
    firm = [each for each in found.requests if each.to and (each.confidence or 0) >= FIRM]
    openers = {clause.opener for clause in text.clauses}
    profiles = intent_profiles(ctx, text.language) if firm and None not in openers else {}
    # "Cancel it" is a request where there is something to cancel, and "forget it" never is.
    firm = [
        each
        for each in firm
        if None in openers
        or (
            each.intent in profiles
            and text.language.stems(each.text) & profiles[each.intent].subject
        )
    ]
    if "cancel" in openers and None not in openers and not firm:
        return ctx.line("nothing_open")
    spoken = " ".join(clause.plain for clause in text.clauses if clause.opener is None)
    if text.language.has("people.help", spoken) and not firm:
        return capabilities(ctx)
    greets = all(is_small_talk(each) and not each.to for each in found.requests)
    if not greets and (None in openers or "cancel" in openers or firm):
        return None
    if any(entry.role == "user" for entry in ctx.thread.history):
        return ctx.line("courtesy")
    return f"{ctx.line('greeting')}\n\n{capabilities(ctx)}"
