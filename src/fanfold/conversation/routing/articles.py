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
from fanfold.conversation.routing.catalog import BUILT_IN, takes_fallback, trigger_categories
from fanfold.conversation.routing.plan import Found
from fanfold.conversation.routing.policy import policy_of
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
_MOST_QUESTIONS = 6


def fallbacks(ctx: AgentContext) -> list[str]:
    """The libraries that this agent tries."""
    tables = ctx.settings.knowledge
    return [name for name in tables if tables[name].fallback and takes_fallback(ctx.agent)]


def is_library(ctx: AgentContext, to: Destination | None) -> bool:
    return to is not None and to.kind == "delegate" and to.target in ctx.services.libraries


async def search(ctx: AgentContext, name: str, question: str) -> Result:
    """One journaled search for each question of a turn."""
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


async def send_to_articles(
    ctx: AgentContext, request: TrackedRequest, names: Sequence[str], *, above: float = 0
) -> bool:
    """Give the request to the library with the best answer, if its confidence is `above` this."""
    results = [(await search(ctx, name, request.text), name) for name in names]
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
    if not (names := fallbacks(ctx)):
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
            await send_to_articles(ctx, request, names, above=request.confidence or 0)
        elif request.to is None and request.intent not in spoken_for:
            await send_to_articles(ctx, request, names)
    if not further:
        return found
    requests = [*found.requests, *further]  # at the end, since `needs` names requests by place
    return replace(found, requests=requests, relationship=found.relationship or "independent")


async def send_each_question(ctx: AgentContext, request: TrackedRequest) -> list[TrackedRequest]:
    """A detector leaves neighbouring questions with no intent as one request, and one passage must
    not pass for the answer to all. If any has an answer, the request keeps the first question,
    and the others are returned.
    """
    names, (first, *others) = fallbacks(ctx), _questions(ctx, request.text)
    results = [await search(ctx, name, words) for words in (first, *others) for name in names]
    if not any(result["found"] for result in results):
        return []
    request.text, further = first, [TrackedRequest(text=words) for words in others]
    for each in (request, *further):
        await send_to_articles(ctx, each, names)
    return further


def _questions(ctx: AgentContext, words: str) -> list[str]:
    """The words, cut before each further clause that asks about something of its own."""
    text = locale_of(ctx).text(words)
    language, clauses = text.language, text.clauses
    asking = [at for at, each in enumerate(clauses) if each.asks and not each.opener]
    cuts = [
        at
        for at in asking[1:]
        if language.stems(clauses[at].plain) - language.light_words
        if not (clauses[at].fragment or language.has("values.pronouns", clauses[at].plain))
    ][: _MOST_QUESTIONS - 1]
    if not cuts:
        return [words]
    spans = zip([0, *cuts], [*cuts, len(clauses)], strict=True)
    questions = []
    for start, end in spans:
        said, joiner = (
            text.source[clauses[start].start : clauses[end - 1].end],
            clauses[start].joiner,
        )
        questions.append(
            said[len(joiner) :].lstrip(" ,") if said.lower().startswith(joiner) else said
        )
    return questions


def article_runner(caller: AgentContext, name: str, requests: Sequence[TrackedRequest]) -> RunChild:
    """The turn of a library's task. A request that has waited is looked up afresh."""

    async def run(ctx: AgentContext) -> Outcome:
        ctx.routing.memo = dict(caller.routing.memo)
        return await say_passages(ctx, [await search(ctx, name, each.text) for each in requests])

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
