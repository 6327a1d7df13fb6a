"""The model's routing calls: the tools that it is offered, and what becomes of its calls."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fanfold.abl.program import Route
from fanfold.conversation import events
from fanfold.conversation.agent import articles
from fanfold.conversation.agent.admission import admit
from fanfold.conversation.agent.speech import is_question
from fanfold.conversation.agent.supervise import complete_after, conclude, execute_plan
from fanfold.conversation.agent.transfers import due_handoff
from fanfold.conversation.context import AgentContext, Transition
from fanfold.conversation.gather.locale import language_for, locale_of
from fanfold.conversation.gather.mentions import mentions_in
from fanfold.conversation.language import plain
from fanfold.conversation.reading.detection import place
from fanfold.conversation.reading.drafts import Draft
from fanfold.conversation.reading.profiles import IntentProfile, profile_for
from fanfold.conversation.reading.values import read_values
from fanfold.conversation.routing import queue, tool_specs
from fanfold.conversation.routing.articles import fallbacks, is_library
from fanfold.conversation.routing.catalog import label
from fanfold.conversation.routing.guards import destination, resolve, routes_to, serving_routes
from fanfold.conversation.routing.layout import Plan
from fanfold.conversation.routing.menu import replace_menu
from fanfold.conversation.routing.merge import say_results, summary
from fanfold.conversation.routing.naming import line_about
from fanfold.conversation.routing.plan import Found, make_plan
from fanfold.conversation.routing.policy import policy_of
from fanfold.conversation.routing.results import any_redacted, for_model
from fanfold.conversation.routing.strategies import fans_out
from fanfold.conversation.routing_state import Executed
from fanfold.conversation.state.outcomes import Answered, Outcome, Returning
from fanfold.conversation.state.requests import TrackedRequest
from fanfold.conversation.state.thread import Menu
from fanfold.engine.redaction import HIDDEN
from fanfold.intents.wording import is_filler
from fanfold.models.protocol import ToolCall, ToolSpec

ROUTING_RETRIES = 2
_IN_SUMMARY = "(Its result is in the summary above.)"
_REMINDER = (
    "Nothing was passed on, and the customer has not seen that text. Make the routing call now, "
    "or else ask the customer one question."
)
_NO_REDACTED = (
    f"That text was not sent, as it has {HIDDEN} in it. The customer has seen the answers in "
    "full. Reply with nothing, or with only what still needs saying."
)


@dataclass(frozen=True, slots=True)
class Reprompt:
    """The model's text is no answer. Tell it `text` and ask again."""

    text: str


def routing_tools(ctx: AgentContext) -> list[ToolSpec]:
    """The routing tools to offer the model in this round."""
    if _is_closed(ctx):
        return []
    specs = []
    if offered := tool_specs.offered(ctx):
        env = ctx.env()
        specs = [tool_specs.tool_spec(ctx, name, routes, env) for name, routes in offered.items()]
    return [*specs, *articles.fallback_tools(ctx)]


def is_routing_call(ctx: AgentContext, call: ToolCall) -> bool:
    """Whether a call is a routing call, even to a target that does not exist."""
    routes = call.name.startswith(("handoff_to_", "delegate_to_"))
    return (routes and call.name not in ctx.agent.tools) or articles.is_fallback_call(ctx, call)


async def run_routing_calls(
    ctx: AgentContext, calls: Sequence[ToolCall], text: str
) -> tuple[list[str], Transition]:
    """Run one round's routing calls, which `text` came beside, and give a tool result for each."""
    routing = ctx.routing
    if ctx.site.forwards and any(c.name == f"handoff_to_{ctx.site.parent}" for c in calls):
        return ["Returned."] * len(calls), Returning(ctx.message)
    message, first = ctx.message or ctx.turn_input, not routing.started_by_model
    read = [
        (await articles.read_fallback_call(ctx, call), [])
        if articles.is_fallback_call(ctx, call)
        else tool_specs.read_call(ctx, call)
        for call in calls
    ]
    requests = [request for request, _ in read]
    every = await _with_values(ctx, message, read)
    if _is_closed(ctx):
        for request in every:
            ctx.ledger.drop(request, "extra_routing_call")
        return ["Refused: nothing more can be routed in this turn."] * len(calls), None
    more = first and not _makes_one_call(ctx) and tool_specs.may_hold_more(message, requests)
    whole = first and len(requests) == 1 and not more
    found = Found(every, "calls", message if whole else requests[0].text)
    ctx.ledger.add(*every)
    unanswered = [
        request
        for call, request in zip(calls, requests, strict=True)
        if request.to is None and articles.is_fallback_call(ctx, call)
    ]
    for request in unanswered:
        ctx.ledger.drop(request, "no_intent")
    for request in every:
        place(ctx, request, "model")
    wish = admit(ctx, every)
    plan, executed = await _execute_calls(ctx, found, lead=text.strip())
    told = [_tool_result(ctx, *each, executed) for each in zip(calls, requests, strict=True)]
    if wish is not None:
        return told, wish
    routing.missed = (routing.missed or bool(unanswered)) and not routing.taken
    merges = _model_merges(ctx, plan, executed)
    if merges and not any_redacted(ctx, routing.untold):
        if len(routing.untold) > 1 or fans_out(plan.strategy):
            at = next((at for at, request in enumerate(requests) if request.to is not None), 0)
            whole_summary = summary(ctx, routing.untold)
            told = [_IN_SUMMARY if _is_in(whole_summary, each) else each for each in told]
            told[at] = whole_summary
        return told, await complete_after(ctx, executed)
    if merges:  # the round in which it would have merged may be wanted for more work
        more = tool_specs.may_hold_more(message, requests)
    then = await _conclude_calls(
        ctx,
        executed,
        may_hold_more=more and not plan.queued,
        has_own_work=merges and bool(ctx.agent.tools or ctx.agent.flow),
    )
    if then is not None:  # the model has no further round in which to say so
        routing.notices += [line_about(ctx, "request_unknown", [each]) for each in unanswered]
    if then is None and executed.results:
        told = [f"{result}\n{tool_specs.SEEN}" for result in told]
    return told, then


def lets_text_stand(ctx: AgentContext) -> bool:
    """Whether the text of the next round is sure to be accepted as the answer."""
    return not ctx.agent.routes or bool(ctx.routing.untold and ctx.routing.started_by_model)


def review_text(ctx: AgentContext, text: str) -> Reprompt | Outcome | None:
    """Judge a round that has text and no calls. None accepts the text."""
    routing = ctx.routing
    all_told = routing.started_by_model and not routing.untold
    if all_told and HIDDEN in text and ctx.services.program.hides_values:
        routing.reminders += 1
        return Reprompt(_NO_REDACTED) if routing.reminders <= ROUTING_RETRIES else Answered()
    if routing.untold or _is_closed(ctx) or not tool_specs.offered(ctx):
        routing.untold.clear()  # this text is the reply that was composed from them
        return None
    answers = policy_of(ctx).router and not text.rstrip().endswith("?")
    if not answers and not tool_specs.announces_routing(text):
        return None
    routing.reminders += 1
    ctx.emit(events.routing_retry, attempt=routing.reminders, text=text)
    if routing.reminders <= ROUTING_RETRIES:
        return Reprompt(_REMINDER)
    return _offer_routes(ctx) if tool_specs.announces_routing(text) else None


async def salvage(ctx: AgentContext) -> Outcome | None:
    """Deliver what tasks have found, when the model has failed or run out of rounds."""
    routing = ctx.routing
    if not (routing.untold or routing.started_by_model):
        return None
    await say_results(ctx, routing.untold)
    routing.untold.clear()
    return Answered()


async def answer_unrouted(ctx: AgentContext, text: str) -> bool:
    """Put an article in the place of a model's `text`, if it has done nothing with a message that
    one answers. What replies to a question of the agent's, and asks nothing, is left to the model.
    """
    routing, message = ctx.routing, ctx.message or ""
    if routing.taken or routing.own_calls or routing.untold or not fallbacks(ctx):
        return False
    if any(not is_library(ctx, each.to) for each in routing.deferred):
        return False
    if ctx.asked and not any(each.is_question for each in locale_of(ctx).text(message).clauses):
        return False
    declines = language_for(ctx).has("replies.declines", plain(text))
    if is_question(text) and not declines:  # it may be asking for what a route needs
        return False
    return await articles.answer_from_articles(ctx, message)


async def account_for_message(ctx: AgentContext, earlier: int, answer: str) -> None:
    """Enter in the ledger what a supervisor's model has routed to nobody.

    `earlier` entries were made before it read the message, and `answer` is its text.
    """
    if not (ctx.agent.supervisor and ctx.agent.routes and ctx.site.top and ctx.message):
        return
    entries = list(ctx.ledger)[earlier:]
    left = _left_out(ctx, ctx.message, entries)
    if not left and ctx.routing.taken:
        return
    declines = language_for(ctx).has("replies.declines", plain(answer))
    for words in left:
        if (
            entries
            and not ctx.routing.own_calls
            and await articles.answer_from_articles(ctx, words)
        ):
            continue
        request = TrackedRequest(text=words)
        if not declines and (ctx.routing.own_calls or (is_question(answer) and not entries)):
            ctx.ledger.add(request)
        else:
            ctx.ledger.drop(request, "not_routed_by_model")
    # One with no tools and no persona has nothing of its own to answer from.
    unserved = (
        bool(left) and not is_question(answer) and not ctx.agent.tools and ctx.agent.persona is None
    )
    ctx.routing.missed |= (
        (declines or unserved) and not ctx.routing.taken and not ctx.routing.own_calls
    )


def _left_out(ctx: AgentContext, message: str, entries: Sequence[TrackedRequest]) -> list[str]:
    """The requests in a message that none of these ledger entries stands for."""
    quotes = [plain(each.quote) for each in entries if each.split_from is None]
    language, said = language_for(ctx), plain(message)
    known = language.stems(" ".join(quotes))
    # Only quotes show what is left out. Most leave no word out, so the message needs no parse.
    if entries and (any(each not in said for each in quotes) or language.stems(said) <= known):
        return []
    text = locale_of(ctx).text(message)
    clauses = [clause for clause in text.clauses if clause.opener is None]
    if not entries:
        return [] if is_filler(message) or not clauses or ctx.agenda.paused else [message]
    asking = (each for each in clauses if each.asks and not each.fragment)
    new = (each for each in asking if language.stems(each.plain) - known)
    return [
        text.source[each.start : each.end]
        for each in new
        if not any(each.plain in quote or quote in each.plain for quote in quotes)
    ]


async def _with_values(
    ctx: AgentContext, message: str, read: Sequence[tuple[TrackedRequest, list[Route]]]
) -> list[TrackedRequest]:
    """The calls' requests, each with its own values and the route that those let it take."""
    drafts = []
    for request, routes in read:
        if not is_library(ctx, request.to):
            request.to = destination(ctx.agent, routes[0]) if routes else None
        on_detour = request.to is not None and request.to.detour
        profile = profile_for(ctx, routes, None, language_for(ctx))
        drafts.append(Draft(request, _carried(ctx, message, request) if on_detour else profile))
    requests = await read_values(ctx, message, drafts)
    for request in (each for each in requests if not is_library(ctx, each.to)):
        to = request.to
        resolve(ctx, request, routes_to(ctx.agent, to.target, to.kind) if to else [])
    return requests


def _carried(ctx: AgentContext, message: str, request: TrackedRequest) -> IntentProfile:
    """The identifiers of a request on a detour, so that it can be repaired while it waits.

    Several that are no plain list are left for the model to sort out when it is back.
    """
    mentions = mentions_in(ctx, message)
    text = mentions.text
    profile = profile_for(ctx, serving_routes(ctx.agent, request), None, text.language)
    one_clause = sum(not (each.opener or each.fragment) for each in text.clauses) < 2
    slots = [
        slot
        for slot in profile.slots
        if slot.field.pattern and (one_clause or len(mentions.of(slot.field)) < 2)
    ]
    return replace(profile, slots=slots)


async def _execute_calls(ctx: AgentContext, found: Found, lead: str) -> tuple[Plan, Executed]:
    routing = ctx.routing
    queue.unqueue(ctx, found.requests)
    plan, earlier = make_plan(found, policy_of(ctx)), list(routing.untold)
    executed = await execute_plan(ctx, found, plan, lead=lead)
    routing.started_by_model += sum(result.status != "refused" for result in executed.results)
    if any(result.task.to.kind == "handoff" and result.text for result in executed.results):
        # Bare values that the model read before it handed off were for it alone.
        routing.untold[:] = [r for r in routing.untold if r.text or r.failure or r not in earlier]
    return plan, executed


async def _conclude_calls(
    ctx: AgentContext, executed: Executed, *, may_hold_more: bool, has_own_work: bool
) -> Transition:
    """Tell the results. None gives the model another round, for what it has yet to route."""
    outcome = await conclude(ctx, executed)
    if not isinstance(outcome, Answered) or ctx.agenda.ending or executed.ends_turn:
        return outcome
    if has_own_work or not ctx.routing.started_by_model or (may_hold_more and not _is_closed(ctx)):
        return None
    return await due_handoff(ctx) or outcome


def _is_in(whole: str, result: str) -> bool:
    return all(line in whole for line in result.splitlines())


def _makes_one_call(ctx: AgentContext) -> bool:
    policy = policy_of(ctx)
    return policy.router or not policy.enabled


def _is_closed(ctx: AgentContext) -> bool:
    """Whether the model may route no more in this turn."""
    if not ctx.routing.started_by_model:
        return False
    halted = ctx.thread.escalation is not None or ctx.agenda.ending or ctx.agenda.paused
    for_good = any(not task.to.returns for task in ctx.agenda.plan.having("open"))
    return _makes_one_call(ctx) or halted or for_good


def _model_merges(ctx: AgentContext, plan: Plan, executed: Executed) -> bool:
    """Whether the model is to turn the results that it gets into the reply."""
    if not ctx.routing.untold or executed.ends_turn or executed.reroute is not None:
        return False
    several = fans_out(plan.strategy) or plan.strategy == "sequential"
    return ctx.settings.runtime.merge == "model" or not (several and ctx.routing.started_by_model)


def _tool_result(
    ctx: AgentContext, call: ToolCall, request: TrackedRequest, executed: Executed
) -> str:
    if request.reason == "no_intent":
        return articles.NO_ARTICLE
    if request.to is None:
        names = ", ".join(tool_specs.offered(ctx)) or "none"
        return call.error or f"Refused: there is no such route. The valid ones are: {names}."
    tasks = ctx.agenda.plan.tasks
    own = [task for task in tasks if any(request is member for member in task.requests)]
    for task in tasks:  # the runs for the other values of its list
        if task.follows is not None and any(tasks[task.follows] is each for each in own):
            own += [task] if all(each.split_from is not None for each in task.requests) else []
    if told := [
        for_model(ctx, each) for each in executed.results if any(each.task is task for task in own)
    ]:
        return "\n".join(told) + (_alternative(ctx) if request.refusal else "")
    why = request.reason or request.status
    return f"Not run now; the customer is told of it separately ({why})."


def _alternative(ctx: AgentContext) -> str:
    env = ctx.env()
    true = [
        name
        for name, routes in tool_specs.offered(ctx).items()
        if any(route.when is None or route.when.holds(env) for route in routes)
    ]
    return f" The one route that is open now is {true[0]}." if len(true) == 1 else ""


def _offer_routes(ctx: AgentContext) -> Outcome:
    """Let the customer decide, since the model will not."""
    options = []
    for routes in tool_specs.offered(ctx).values():
        options.append(TrackedRequest(text=ctx.message or ctx.turn_input))
        resolve(ctx, options[-1], routes)
    labels = [label(ctx.agent, ctx.services.program, each.target or "") for each in options]
    replace_menu(ctx, Menu(options=options, labels=labels, guesses=True))
    return Answered()
