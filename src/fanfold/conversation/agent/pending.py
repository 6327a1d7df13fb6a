"""A message that answers something left open: a child's question, a menu, an offer or a field."""

import re

from fanfold.conversation.agent import sorting
from fanfold.conversation.agent.supervise import begin, conclude, is_composed, supervise
from fanfold.conversation.agent.transfers import due_handoff
from fanfold.conversation.context import AgentContext, Transition
from fanfold.conversation.gather.extraction import extract
from fanfold.conversation.reading.detection import new_targets
from fanfold.conversation.routing import queue
from fanfold.conversation.routing.execute import Executed, execute
from fanfold.conversation.routing.guards import resolve, route_of
from fanfold.conversation.routing.menu import plain
from fanfold.conversation.routing.plan import Found
from fanfold.conversation.routing.strategies import fans_out
from fanfold.conversation.state.outcomes import Answered, Outcome, Reroute, Waiting
from fanfold.conversation.state.requests import TrackedRequest
from fanfold.conversation.state.thread import ActivePlan, HeldRequests, Menu, Task
from fanfold.intents.wording import yes_or_no

_CANCEL = ("cancel", "cancel all", "never mind", "nevermind", "stop", "forget it")
# Shorter messages are taken for answers: "the blue one" is no new topic, whatever it resembles.
_WORDS_OF_A_TOPIC = 4


async def resume_pending(ctx: AgentContext) -> Transition:
    """Serve the message from the agenda. None says that it is new, and for the agent."""
    agenda = ctx.agenda
    offered = agenda.queue and any(question.kind == "offer" for question in ctx.asked)
    if (shown := agenda.menu) is not None:
        asked_since = ctx.asked or agenda.held or agenda.plan.having("waiting", "open")
        if not (shown.paused and asked_since) or plain(ctx.message or "") == "resume":
            return await _from_menu(ctx, shown)
    if agenda.held is not None:
        return await _from_held(ctx, agenda.held)
    if offered:
        return await _from_offer(ctx)
    if agenda.plan.having("waiting", "open"):
        return await _from_child(ctx)
    return None


async def continue_plan(ctx: AgentContext, given: dict[int, str]) -> Transition:
    """Continue a plan that an earlier turn began."""
    active = ctx.agenda.plan
    for index, task in enumerate(active.tasks):
        if index in given or task.status in ("pending", "waiting"):
            for request in task.requests if ctx.site.top or not task.authored else ():
                ctx.ledger.settle(request, "waiting" if task.status == "waiting" else "queued")
                request.text = request.text if task.status != "open" else given[index]
                ctx.ledger.add(request)
    executed = Executed()
    if given or any(map(active.is_ready, active.tasks)):
        executed = await execute(ctx, answers=given, composed=is_composed(ctx))
    outcome = await conclude(ctx, executed)
    idle = isinstance(outcome, Answered) and not active.having("open") and not ctx.thread.escalation
    if not idle or ctx.agenda.ending:
        return outcome
    if ctx.agent.flow is not None:
        return outcome if active.tasks[0].to.kind == "flow" else Reroute(None)
    return await due_handoff(ctx) or outcome


async def _from_child(ctx: AgentContext) -> Transition:
    active, message = ctx.agenda.plan, ctx.message or ""
    live = {index: task for index, task in enumerate(active.tasks) if task.status == "waiting"}
    live = live or {index: task for index, task in enumerate(active.tasks) if task.status == "open"}
    if not fans_out(active.strategy):
        index, task = live.popitem()
        if task.to.returns and await _is_new_topic(ctx, [task]):
            for request in task.requests if task.status == "waiting" else ():
                ctx.ledger.drop(request, "set_aside")
            if task.status == "waiting":  # its question is no result for the tasks after it
                task.result = ""
            ctx.thread.park([task])
            begin(ctx, ActivePlan())
            return None
        return await continue_plan(ctx, {index: message})
    if plain(message) in _CANCEL and not any(sorting.fits(ctx, t, "no") for t in live.values()):
        requests = [
            request for task in active.having("pending", "waiting") for request in task.requests
        ]
        ctx.agenda.plan = ActivePlan()
        return _cancel(ctx, requests)
    given = sorting.sort_plainly(ctx, live, message)
    fitting = ctx.reply_to or any(sorting.fits(ctx, live[i], text) for i, text in given.items())
    if not fitting and await _is_new_topic(ctx, list(live.values())):
        begin(ctx, ActivePlan())
        return None
    if len(live) == 1:
        given = given or dict.fromkeys(live, message)
    elif not given:
        given = await sorting.sort_by_model(ctx, live, message)
    if given:
        return await continue_plan(ctx, given)
    for task in live.values():
        for request in task.requests:
            ctx.ledger.add(request)
    ctx.emit("answer_ambiguous", targets=[task.to.target for task in live.values()])
    ctx.say(ctx.line("answer_unclear"))
    return Waiting()


async def _is_new_topic(ctx: AgentContext, tasks: list[Task]) -> bool:
    message = ctx.message or ""
    if ctx.reply_to or any(t.status == "waiting" and sorting.fits(ctx, t, message) for t in tasks):
        return False
    return await _is_for_others(ctx, {task.to.target for task in tasks})


async def _is_for_others(ctx: AgentContext, targets: set[str | None] | set[str]) -> bool:
    message = ctx.message or ""
    if len(message.split()) < _WORDS_OF_A_TOPIC or yes_or_no(message) is not None:
        return False
    return bool(await new_targets(ctx, message) - targets)


async def _from_held(ctx: AgentContext, held: HeldRequests) -> Transition:
    field, ctx.agenda.held = ctx.agent.fields.get(held.field), None
    if plain(ctx.message or "") in _CANCEL:
        return _cancel(ctx, held.requests)
    if await _is_for_others(ctx, {request.target for request in held.requests}):
        queue.enqueue(ctx, [request for request in held.requests if request.to is not None])
        return None
    if field is not None:
        result = await extract(ctx, ctx.agent.gather, asked=[field.name], corrections=True)
        for rejection in result.rejected:
            ctx.say(rejection.line)
    for request in held.requests:
        ctx.ledger.reopen(request)
    return await supervise(ctx, Found(held.requests, held.source, held.message, held.relationship))


async def _from_offer(ctx: AgentContext) -> Transition:
    agenda = ctx.agenda
    accepted, request = queue.offer_answer(ctx), agenda.queue[0]
    if accepted is None:
        ctx.thread.park(agenda.plan.having("open"))
        return None
    ctx.routing.offer_due = True
    if any(request is expired for expired in queue.expire(ctx)):
        ctx.say(ctx.line("multi_intent_queue_expired", request=request.text))
        return Answered()
    agenda.queue.pop(0)
    if accepted:
        ctx.trace_request("multi_intent_queue_accepted", request)
        return await _run_choice(ctx, request)
    ctx.trace_request("multi_intent_queue_declined", request)
    ctx.ledger.drop(request, "declined")
    ctx.say(ctx.line("multi_intent_queue_declined_ack"))
    return Answered()


async def _from_menu(ctx: AgentContext, shown: Menu) -> Transition:
    said = plain(ctx.message or "")
    requests = shown.options[:1] if shown.guesses else shown.options
    if said in _CANCEL or (
        shown.guesses and (said in ("none", "neither") or yes_or_no(said) is False)
    ):
        ctx.agenda.menu = None
        return _cancel(ctx, requests)
    index = None if said in ("pause", "resume") else await picked(ctx, shown)
    if index is not None:
        ctx.agenda.menu, choice = None, shown.options[index]
        ctx.trace_request("multi_intent_disambiguate_choice", choice, index=index + 1)
        ctx.ledger.add(choice)
        queue.enqueue(
            ctx,
            [] if shown.guesses else [request for request in requests if request is not choice],
        )
        return await _run_choice(ctx, choice)
    if said not in ("pause", "resume") and shown.paused:
        return None
    if shown.guesses and len(said.split()) > 1:  # the customer has put it another way
        ctx.agenda.menu = None
        ctx.ledger.trace_drop(requests[0], "rephrased")
        return None
    shown.paused = said == "pause"
    for request in requests:
        ctx.ledger.add(request)
    if said != "resume":
        ctx.say(ctx.line(f"multi_intent_disambiguation_{'paused' if shown.paused else 'reprompt'}"))
    return Waiting()


async def _run_choice(ctx: AgentContext, request: TrackedRequest) -> Transition:
    """Time has passed, so the guards are checked again."""
    ctx.ledger.reopen(request)
    request.needs = []
    if request.to is not None and request.to.kind != "flow":
        route = route_of(ctx.agent, request.to)
        resolve(ctx, request, [route] if route else [])
    return await supervise(ctx, Found([request], "choice", request.text))


def _cancel(ctx: AgentContext, requests: list[TrackedRequest]) -> Outcome:
    for request in requests:
        ctx.ledger.cancel(request)
    ctx.routing.offer_due = True
    ctx.say(ctx.line("multi_intent_disambiguation_cancelled"))
    return Answered()


_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth")


_NUMBER = re.compile(r"(?:the |option |number |no |#)?(\d{1,3}|[a-z]+)(?: one)?(?: please)?")


async def picked(ctx: AgentContext, menu: Menu) -> int | None:
    """The option that the message picks: by button, number, its very text, or its meaning."""
    count, said = len(menu.options), plain(ctx.message or "")
    names = {str(index + 1): index for index in range(count)}
    names |= {word: index for index, word in enumerate(_ORDINALS[:count])}
    if (ctx.reply_to or "") in names:
        return names[ctx.reply_to or ""]
    if (number := _NUMBER.fullmatch(said)) and number[1] in names:
        return names[number[1]]
    if said in (texts := [plain(text) for text in menu.labels]):
        return texts.index(said)
    if said.isdigit() or not said:
        return None
    targets = await new_targets(ctx, ctx.message or "")
    meant = [index for index, request in enumerate(menu.options) if request.target in targets]
    return meant[0] if len(meant) == 1 else None
