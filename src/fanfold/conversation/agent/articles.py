"""An agent's own dealings with help articles: its model's searches, and naming their sources."""

from typing import Any

from fanfold.conversation.context import AgentContext
from fanfold.conversation.escalation import build_escalation, most_urgent
from fanfold.conversation.gather.locale import locale_of
from fanfold.conversation.ledger import status_of
from fanfold.conversation.routing.articles import (
    NOTHING_FITS,
    divide,
    fallbacks,
    is_library,
    query_of,
    say_passages,
    search,
    send_each_question,
    send_to_articles,
)
from fanfold.conversation.routing.naming import line_about
from fanfold.conversation.routing.topics import topics_in
from fanfold.conversation.rules.guardrails import check_guardrails
from fanfold.conversation.rules.verdicts import Passed
from fanfold.conversation.state.outcomes import Answered, Completed, Escalating, Outcome, Refused
from fanfold.conversation.state.requests import TrackedRequest
from fanfold.knowledge.tool import DESCRIPTION, PARAMETERS
from fanfold.models.protocol import ToolCall, ToolSpec

NO_ARTICLE = "No help article answers this. Say that you cannot help with it, and do not guess."


def fallback_tools(ctx: AgentContext) -> list[ToolSpec]:
    """Return the searches that are planned as routing calls are.

    One under TOOLS is the agent's own call.
    """
    about = f"For a request that no specialist serves. {DESCRIPTION}"
    names = (name for name in fallbacks(ctx) if name not in ctx.agent.tools)
    return [ToolSpec(name, about, PARAMETERS) for name in names]


def is_fallback_call(ctx: AgentContext, call: ToolCall) -> bool:
    return any(call.name == spec.name for spec in fallback_tools(ctx))


async def read_fallback_call(ctx: AgentContext, call: ToolCall) -> TrackedRequest:
    """The request that a call stands for, which has no route if no article answers it."""
    query, routing = (call.arguments or {}).get("query"), ctx.routing
    text = query.strip() if isinstance(query, str) else ""
    known = next((each for each in routing.deferred if each.target == call.name), None)
    routing.deferred = [each for each in routing.deferred if each is not known]
    message = ctx.message or ctx.turn_input
    request = known or TrackedRequest(text=message)
    if known is None:
        # One search gives one passage. What it leaves is then a clause that the calls leave out.
        parts = await divide(ctx, text or message, [call.name])
        found = [each for each in parts if (await search(ctx, call.name, each))["found"]]
        text = found[0] if found else text or message
        request.text, request.arguments = _customers_words(ctx, message, text), {"query": text}
    request.needs = []
    await send_to_articles(ctx, request, [call.name])
    return request


def _customers_words(ctx: AgentContext, message: str, query: str) -> str:
    """The part of the message that a query stands for, or the whole if its words do not show."""
    text = locale_of(ctx).text(message)
    topics, sought = topics_in(text), text.language.stems(query)
    shared = [len(sought & text.language.stems(each.words)) for each in topics]
    if len(topics) < 2 or not max(shared):
        return message or query
    best = [each for each, count in zip(topics, shared, strict=True) if count == max(shared)]
    if len(best) == 1:
        return best[0].words
    return message[best[0].clauses[0].start : best[-1].clauses[-1].end]


async def answer_from_articles(ctx: AgentContext, words: str) -> bool:
    """Serve at once, outside any plan, words that nothing else has taken, if an article fits."""
    if not (names := fallbacks(ctx)):
        return False
    requests = [first := TrackedRequest(text=words), *await send_each_question(ctx, first)]
    if not any(is_library(ctx, each.to) for each in requests):
        return False
    # A classifier may have entered the same words already, as unplaced or left to the model.
    ctx.ledger.remove(
        each
        for each in ctx.ledger
        if each.text in words and each.target in (None, *names) and each.status in (None, "dropped")
    )
    for request in requests:
        if request.to is None:
            ctx.ledger.drop(request, "no_intent")
            ctx.routing.notices.append(line_about(ctx, "request_unknown", [request]))
            continue
        result = await search(ctx, request.to.target, query_of(request))
        outcome = await say_passages(ctx, [result])
        ctx.ledger.record(request, status_of(outcome), getattr(outcome, "reason", None))
        if isinstance(outcome, Escalating):
            call = build_escalation(ctx, outcome)
            ctx.thread.escalation = most_urgent(ctx.thread.escalation, call)
    return True


def note_search(ctx: AgentContext, tool: str, result: Any) -> None:
    """Keep count of what a call of the agent's own has found, if it is a search."""
    names = ctx.agent.tools[tool].library_names if tool in ctx.agent.tools else (tool,)
    if ctx.services.libraries.keys().isdisjoint(names) or not isinstance(result, dict):
        return
    if result.get("found") is False:
        ctx.routing.empty_searches += 1
    elif _model_writes(ctx):  # otherwise the author's RESPOND says what is shown
        others = result.get("others")
        passages = [result, *(others if isinstance(others, list) else ())]
        titles = (each.get("title") for each in passages if isinstance(each, dict))
        ctx.routing.sources += [title for title in titles if isinstance(title, str)]


def _model_writes(ctx: AgentContext) -> bool:
    flow = ctx.agent.flow
    reasons = flow is None or any(step.reasoning for step in flow.steps.values())
    return reasons and ctx.model is not None


async def account_for_articles(ctx: AgentContext, outcome: Outcome) -> Outcome:
    """Name the sources that the reply leaves out. A fruitless search is no answer."""
    routing = ctx.routing
    if status_of(outcome) in ("answered", "waiting") and ctx.reply.lines:
        lines = [line.strip(" *_#") for line in ctx.reply.text.splitlines()]
        if unnamed := [title for title in dict.fromkeys(routing.sources) if title not in lines]:
            await _name(ctx, unnamed, lines)
    in_vain = 0 < routing.empty_searches == routing.own_calls and not routing.taken
    if not in_vain or not isinstance(outcome, Answered | Completed):
        return outcome
    if not ctx.site.top:
        return Refused(NOTHING_FITS)
    routing.missed = True
    unsettled = ctx.ledger.having(None) if ctx.ledger else [TrackedRequest(text=ctx.turn_input)]
    for request in (each for each in unsettled if each.text):
        ctx.ledger.drop(request, "no_intent")
    return outcome


async def _name(ctx: AgentContext, titles: list[str], said: list[str]) -> None:
    """A specialist's own line of sources may be in the reply already."""
    opening = ctx.line("article_sources", titles="").strip()
    listed = "\n".join(line for line in said if opening and line.startswith(opening))
    if titles := [title for title in titles if title not in listed]:
        line = ctx.line("article_sources", titles="; ".join(titles))
        if line not in said and isinstance(
            verdict := await check_guardrails(ctx, "output", line), Passed
        ):
            ctx.say(str(verdict.content))
