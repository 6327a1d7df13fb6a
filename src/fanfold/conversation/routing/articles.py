"""Help articles as the target of a request that fits no intent.

A request is looked up before it is planned, so that one which no article answers stays what it
was. One that has an answer goes to its library as to a delegate.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from fanfold.conversation.context import AgentContext, RunChild
from fanfold.conversation.gather.locale import locale_of
from fanfold.conversation.routing.catalog import BUILT_IN, label, takes_fallback, trigger_categories
from fanfold.conversation.routing.plan import Found
from fanfold.conversation.routing.policy import policy_of
from fanfold.conversation.routing.topics import Articles, asides_in, requests_in
from fanfold.conversation.rules.guardrails import check_guardrails
from fanfold.conversation.rules.verdicts import Blocked, Passed
from fanfold.conversation.state.outcomes import Answered, Escalating, Outcome, Refused
from fanfold.conversation.state.requests import Destination, TrackedRequest
from fanfold.engine.outcomes import StepFailed
from fanfold.engine.scope import Scope
from fanfold.engine.step import Step
from fanfold.engine.threads import in_thread
from fanfold.knowledge.library import NOTHING

Result: TypeAlias = dict[str, Any]
"""What `Library.search` gives."""

NOTHING_FITS = "no help article answers it"


def fallbacks(ctx: AgentContext) -> list[str]:
    """The libraries that this agent tries."""
    tables = ctx.settings.knowledge
    return [name for name in tables if tables[name].fallback and takes_fallback(ctx.agent)]


def is_library(ctx: AgentContext, to: Destination | None) -> bool:
    return to is not None and to.kind == "delegate" and to.target in ctx.services.libraries


async def search(ctx: AgentContext, name: str, question: str) -> Result:
    """Search the articles, in one journaled step for each question of a turn."""
    if (key := ("articles", name, question)) not in ctx.routing.memo:

        async def work(scope: Scope) -> Result:
            result = await in_thread(partial(ctx.services.libraries[name].search, question))
            scope.note(result=result)
            return result

        scope = ctx.scope.next(f"search_{name}")
        scope.note(arguments={"query": question})
        try:
            ctx.routing.memo[key] = await Step[Result]("search").run(scope, work, [name, question])
        except StepFailed:  # which the trace shows, and which must not cost the other requests
            ctx.routing.memo[key] = NOTHING
    found = ctx.routing.memo[key]
    assert isinstance(found, dict)
    return found


def query_of(request: TrackedRequest) -> str:
    """Return a request's query: its words, unless a model reworded them or some are background."""
    query = request.arguments.get("query")
    return query if isinstance(query, str) else request.text


async def send_to_articles(
    ctx: AgentContext, request: TrackedRequest, names: Sequence[str], *, above: float = 0
) -> bool:
    """Give the request to the library with the best answer, if its confidence is `above` this."""
    results = [(await search(ctx, name, query_of(request)), name) for name in names]
    found = [(result["confidence"], name) for result, name in results if result["found"]]
    confidence, name = max(found, key=lambda each: each[0], default=(0, ""))
    if not found or confidence < above:
        return False
    # The library's own threshold has decided, so no threshold of planning may undo that.
    policy = policy_of(ctx)
    request.confidence = max(
        confidence, policy.threshold, policy.short_circuit or 0, policy.guided or 0
    )
    request.to = Destination(kind="delegate", target=name)
    request.intent = request.refusal = None
    if request.placed is not None:  # or the record would keep a guess that was not followed
        request.placed = request.placed.model_copy(update={"intent": None, "sure": False})
    request.values, request.stated, request.ranking, request.choices = {}, [], [], {}
    return True


async def try_articles(ctx: AgentContext, found: Found) -> Found:
    """Look up the detected requests that have no intent or no route. Where the local detector has
    only a guess, which would end in a menu, a likelier article is taken in its place.
    """
    if not fallbacks(ctx):
        return found
    spoken_for = (*BUILT_IN, *trigger_categories(ctx.agent))
    split = {request.split_from for request in found.requests}
    further: list[TrackedRequest] = []
    for index, request in enumerate(found.requests):
        guess = found.source == "local" and (request.confidence or 0) < policy_of(ctx).threshold
        if request.status is not None or request.split_from is not None or index in split:
            continue
        if request.intent is None:
            further += await send_each_question(ctx, request)
        elif guess and not request.stated:
            further += await send_each_question(ctx, request, above=request.confidence or 0)
        elif request.to is None and request.intent not in spoken_for:
            further += await send_each_question(ctx, request)
        elif request.to is not None and found.source == "local":
            further += await _send_asides(ctx, request, request.intent)
    if not further:
        return found
    requests = [*found.requests, *further]  # at the end, since `needs` names requests by place
    return replace(found, requests=requests, relationship=found.relationship or "independent")


async def send_each_question(
    ctx: AgentContext, request: TrackedRequest, *, above: float = 0
) -> list[TrackedRequest]:
    """If an article answers any of the requests in its words, it keeps one, and the others are
    returned. That is the first, but an intent that it was given stays with one that has no answer.
    """
    names = fallbacks(ctx)
    parts = [TrackedRequest(text=words) for words in await divide(ctx, request.text, names)]
    if not any([await send_to_articles(ctx, each, names, above=above) for each in parts]):
        return []
    kept = next((each for each in parts if request.intent and each.to is None), parts[0])
    if len(parts) > 1:
        request.text = kept.text
    elif kept.text != request.text:  # its background stays on the record
        request.arguments = {"query": kept.text}
    await send_to_articles(ctx, request, names, above=above)
    return [each for each in parts if each is not kept]


async def _send_asides(
    ctx: AgentContext, request: TrackedRequest, intent: str
) -> list[TrackedRequest]:
    names, purpose = fallbacks(ctx), label(ctx.agent, ctx.services.program, intent)
    found = await asides_in(locale_of(ctx).text(request.text), purpose, _articles(ctx, names))
    asides = [TrackedRequest(text=words) for words in found]
    return [each for each in asides if await send_to_articles(ctx, each, names)]


async def divide(ctx: AgentContext, words: str, names: Sequence[str]) -> list[str]:
    """The words of each request that these hold."""
    return await requests_in(locale_of(ctx).text(words), _articles(ctx, names))


def _articles(ctx: AgentContext, names: Sequence[str]) -> Articles:
    async def answer(part: str) -> str:
        results = [await search(ctx, name, part) for name in names]
        best = max(results, key=lambda each: each["confidence"] or 0)
        return f"{best['title']}\n{best['text']}" if best["found"] else ""

    async def likeness(text: str, other: str) -> float:
        async def work(scope: Scope) -> float:
            return await in_thread(partial(ctx.services.libraries[names[0]].likeness, text, other))

        try:
            return await Step[float]("search").run(ctx.scope.next("compare"), work, [text, other])
        except StepFailed:
            return 0

    return Articles(answer, likeness)


def article_runner(caller: AgentContext, name: str, requests: Sequence[TrackedRequest]) -> RunChild:
    """The turn of a library's task. A request that has waited is looked up afresh."""

    async def run(ctx: AgentContext) -> Outcome:
        ctx.routing.memo = dict(caller.routing.memo)
        results = [await search(ctx, name, query_of(each)) for each in requests]
        return await say_passages(ctx, results)

    return run


async def say_passages(ctx: AgentContext, results: Sequence[Result]) -> Outcome:
    """Say each best passage under its title, as the agent's guardrails leave it."""
    if not all(result["found"] for result in results):
        return Refused(NOTHING_FITS)
    titles = [result["title"] for result in results]
    text = "\n\n".join(dict.fromkeys(f"{each['title']}\n\n{each['text']}" for each in results))
    for kind in ("tool_output", "output"):
        verdict = await check_guardrails(ctx, kind, text)
        if isinstance(verdict, Blocked):
            ctx.say(verdict.message)
            return Escalating(verdict.reason) if verdict.escalate else Refused(verdict.reason)
        assert isinstance(verdict, Passed)
        text = str(verdict.content)
    ctx.say(text)
    ctx.routing.sources += [title for title in titles if title in text]
    return Answered()
