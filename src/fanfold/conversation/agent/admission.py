"""What a request must pass before it is planned: escalation triggers and constraints."""

from collections.abc import Sequence
from dataclasses import replace

from fanfold.abl.program import Agent
from fanfold.conversation.agent.triggers import check_triggers
from fanfold.conversation.context import AgentContext
from fanfold.conversation.escalation import build_escalation
from fanfold.conversation.gather.locale import language_for
from fanfold.conversation.reading.detection import LEXICAL_CONFIDENCE
from fanfold.conversation.routing.catalog import (
    PERSON,
    categories,
    person_intent,
    trigger_categories,
)
from fanfold.conversation.routing.guards import intent_of, resolve, route_of
from fanfold.conversation.routing.naming import line_about
from fanfold.conversation.routing.policy import policy_of
from fanfold.conversation.routing.values import own_values
from fanfold.conversation.rules.constraints import check_constraints
from fanfold.conversation.state.outcomes import Escalating
from fanfold.conversation.state.requests import TrackedRequest
from fanfold.conversation.state.thread import Thread

_ASKED = "The customer asked for a person"


def admit(ctx: AgentContext, requests: Sequence[TrackedRequest]) -> Escalating | None:
    """Test each request with its own intent and values. One that fails gets its status here."""
    wish = None
    for request in requests:
        sure = request.confidence is None or request.confidence >= min(
            policy_of(ctx).threshold, LEXICAL_CONFIDENCE if ctx.intent else 1
        )
        route = route_of(ctx.agent, request.to) if request.to else None
        values = {
            n: v for n, v in own_values(ctx, request).items() if v != ctx.thread.variables.get(n)
        }
        intent = intent_of(ctx, request, route) if sure else None
        names = values | ({"intent": intent} if intent else {})
        fired = check_triggers(ctx, **names) if names and ctx.agent.escalation else None
        if fired is None and sure and request.to is None and _is_for_a_person(ctx, request):
            fired = _without_a_trigger(ctx, request)
        if fired is not None:
            request.to, request.served_by = None, ctx.agent.name
            ctx.ledger.settle(request, "escalated", fired.reason)
            wish = wish or fired
        elif values and request.to and (breach := check_constraints(ctx, **values)):
            if not breach.proceed:
                ctx.ledger.settle(request, "refused", breach.reason)
            ctx.routing.notices.append(
                breach.text
                or ("" if breach.proceed else line_about(ctx, "request_refused", [request]))
            )
    return wish


def person_request(ctx: AgentContext, words: str) -> TrackedRequest:
    intent = person_intent(ctx.agent, language_for(ctx)) or PERSON
    request = TrackedRequest(text=words, intent=intent, confidence=1)
    resolve(ctx, request, [route for route in ctx.agent.routes if intent in categories(route)])
    return request


def can_get_a_person(ctx: AgentContext) -> bool:
    language = language_for(ctx)
    return escalating_agent(ctx) is not None or person_intent(ctx.agent, language) is not None


def escalating_agent(ctx: AgentContext) -> Agent | None:
    """The agent, or else one that handed it the conversation, if it has an ESCALATE block."""
    agents = ctx.services.program.agents
    names = (ctx.agent.name, *reversed(ctx.thread.came_from))
    return next((agents[n] for n in names if n in agents and agents[n].escalation), None)


def model_judges_escalation(ctx: AgentContext) -> bool:
    triggers = ctx.agent.escalation.triggers if ctx.agent.escalation else ()
    return ctx.model is not None and any(each.when.kind != "expression" for each in triggers)


def call_a_person(ctx: AgentContext, request: TrackedRequest) -> Escalating | None:
    """Pass the customer on, by the trigger on that intent if there is one. None if it cannot be."""
    agent, wish = escalating_agent(ctx), None
    if agent is not None:
        host = (
            ctx
            if agent is ctx.agent
            else replace(ctx, thread=Thread(agent=agent.name, variables=dict(ctx.thread.variables)))
        )
        intent = person_intent(agent, language_for(ctx))
        if intent in trigger_categories(agent):
            wish = check_triggers(host, intent={"category": intent, "confidence": 1})
        else:
            wish = Escalating(_ASKED, transfer=True)
        if wish is not None and host is not ctx:
            ctx.thread.escalation = build_escalation(host, wish)
    request.served_by = ctx.agent.name
    if wish is None:
        ctx.ledger.record(request, "refused", "no person can be reached from here")
        ctx.routing.notices.append(ctx.line("escalation_unavailable"))
    else:
        ctx.ledger.record(request, "escalated", wish.reason)
    return wish


def name_escalated(ctx: AgentContext) -> None:
    """Beside an answer, say which requests go to a person, unless the customer asked for one."""
    left = ctx.ledger.having("escalated")
    asked = any(_is_for_a_person(ctx, each) or each.reason == _ASKED for each in left)
    answered = {each.text for each in ctx.ledger.having("answered")}
    if answered and not asked and (named := [each for each in left if each.text not in answered]):
        ctx.say(line_about(ctx, "request_escalated", named))


def _is_for_a_person(ctx: AgentContext, request: TrackedRequest) -> bool:
    language = language_for(ctx)
    return request.intent is not None and request.intent in (
        PERSON,
        person_intent(ctx.agent, language),
    )


def _without_a_trigger(ctx: AgentContext, request: TrackedRequest) -> Escalating | None:
    """With a model, what no rule passes to a person is left to it."""
    left_to_model = ctx.model is not None and (
        model_judges_escalation(ctx) or escalating_agent(ctx) is None
    )
    return None if left_to_model else call_a_person(ctx, request)
