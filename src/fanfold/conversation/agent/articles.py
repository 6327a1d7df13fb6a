"""An agent's own dealings with help articles: its model's searches, and naming their sources."""

from typing import Any

from fanfold.conversation.context import AgentContext
from fanfold.conversation.escalation import build_escalation, most_urgent
from fanfold.conversation.ledger import status_of
from fanfold.conversation.routing.articles import (
    NOTHING_FITS,
    fallbacks,
    is_library,
    say_passages,
    search,
    send_each_question,
    send_to_articles,
)
from fanfold.conversation.routing.naming import line_about
from fanfold.conversation.rules.guardrails import check_guardrails
from fanfold.conversation.rules.verdicts import Passed
from fanfold.conversation.state.outcomes import Answered, Completed, Escalating, Outcome, Refused
from fanfold.conversation.state.requests import TrackedRequest
from fanfold.knowledge.tool import DESCRIPTION, PARAMETERS
from fanfold.models.protocol import ToolCall, ToolSpec

NO_ARTICLE = "No help article answers this. Say that you cannot help with it, and do not guess."


def fallback_tools(ctx: AgentContext) -> list[ToolSpec]:
    """Searches that are planned as routing calls are. One under TOOLS is the agent's own call."""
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
    request = known or TrackedRequest(text=text or ctx.message or ctx.turn_input)
    request.needs = []
    await send_to_articles(ctx, request, [call.name])
    return request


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
        outcome = await say_passages(ctx, [await search(ctx, request.to.target, request.text)])
        ctx.ledger.record(request, status_of(outcome), getattr(outcome, "reason", None))
        if isinstance(outcome, Escalating):
            call = build_escalation(ctx, outcome)
            ctx.thread.escalation = most_urgent(ctx.thread.escalation, call)
    return True


def note_search(ctx: AgentContext, tool: str, result: Any) -> None:
    """Keep count of what a call of the agent's own has found, if it is a search."""
    if tool not in ctx.services.libraries or not isinstance(result, dict):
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
