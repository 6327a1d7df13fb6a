"""A message that answers something left open: a child's question, a menu, an offer or a field."""

from fanfold.conversation.agent import sorting
from fanfold.conversation.agent.supervise import begin, conclude, is_composed, supervise
from fanfold.conversation.gather.extraction import extract
from fanfold.conversation.routing import menu, queue
from fanfold.conversation.routing.desk import Desk
from fanfold.conversation.routing.execute import execute
from fanfold.conversation.routing.guards import resolve, route_of
from fanfold.conversation.routing.plan import Found
from fanfold.conversation.routing.shapes import FANNED
from fanfold.conversation.state.outcomes import Answered, Outcome, Reroute, Waiting
from fanfold.conversation.state.requests import TrackedRequest
from fanfold.conversation.state.thread import ActivePlan, HeldRequests, Menu, Task
from fanfold.intents.wording import yes_or_no

_CANCEL = ("cancel", "cancel all", "never mind", "nevermind", "stop", "forget it")
# Shorter messages are taken for answers: "the blue one" is no new topic, whatever it resembles.
_WORDS_OF_A_TOPIC = 4


async def resume_pending(desk: Desk) -> Outcome | None:
    """Serve the message from the agenda. None says that it is new, and for the agent."""
    ctx, agenda = desk.ctx, desk.agenda
    offered = agenda.queue and any(question.kind == "offer" for question in ctx.asked)
    if (shown := agenda.menu) is not None:
        asked_since = ctx.asked or agenda.held or agenda.plan.having("waiting", "open")
        if not (shown.paused and asked_since) or menu.plain(ctx.message or "") == "resume":
            return await _from_menu(desk, shown)
    if agenda.held is not None:
        return await _from_held(desk, agenda.held)
    if offered:
        return await _from_offer(desk)
    if agenda.plan.having("waiting", "open"):
        return await _from_child(desk)
    return None


async def continue_plan(desk: Desk, given: dict[int, str]) -> Outcome:
    """Continue a plan that an earlier turn began."""
    ctx, active = desk.ctx, desk.agenda.plan
    for index, task in enumerate(active.tasks):
        if index in given or task.status in ("pending", "waiting"):
            for request in task.requests if ctx.site.top or not task.authored else ():
                request.settle("waiting" if task.status == "waiting" else "queued")
                request.text = request.text if task.status != "open" else given[index]
                desk.enter(request)
    if given or any(map(active.is_ready, active.tasks)):
        await execute(desk, answers=given, composed=is_composed(desk))
    outcome = await conclude(desk)
    idle = isinstance(outcome, Answered) and not active.having("open") and not ctx.thread.escalation
    if not idle or desk.agenda.ending:
        return outcome
    if ctx.agent.flow is not None:
        return outcome if active.tasks[0].to.kind == "flow" else Reroute(None)
    return await ctx.router.due_handoff() or outcome


async def _from_child(desk: Desk) -> Outcome | None:
    ctx, active, message = desk.ctx, desk.agenda.plan, desk.ctx.message or ""
    live = {index: task for index, task in enumerate(active.tasks) if task.status == "waiting"}
    live = live or {index: task for index, task in enumerate(active.tasks) if task.status == "open"}
    if active.strategy not in FANNED:
        index, task = live.popitem()
        if task.to.returns and await _is_new_topic(desk, [task]):
            for request in task.requests if task.status == "waiting" else ():
                desk.drop(request, "set_aside")
            if task.status == "waiting":  # its question is no result for the tasks after it
                task.result = ""
            desk.park([task])
            begin(desk, ActivePlan())
            return None
        return await continue_plan(desk, {index: message})
    if menu.plain(message) in _CANCEL and not any(
        sorting.fits(ctx, t, "no") for t in live.values()
    ):
        requests = [
            request for task in active.having("pending", "waiting") for request in task.requests
        ]
        desk.agenda.plan = ActivePlan()
        return _cancel(desk, requests)
    given = sorting.sort_plainly(ctx, live, message)
    plain = ctx.reply_to or any(sorting.fits(ctx, live[i], text) for i, text in given.items())
    if not plain and await _is_new_topic(desk, list(live.values())):
        begin(desk, ActivePlan())
        return None
    if len(live) == 1:
        given = given or dict.fromkeys(live, message)
    elif not given:
        given = await sorting.sort_by_model(ctx, live, message)
    if given:
        return await continue_plan(desk, given)
    for task in live.values():
        for request in task.requests:
            desk.enter(request)
    ctx.scope.emit("answer_ambiguous", targets=[task.to.target for task in live.values()])
    ctx.say(ctx.line("answer_unclear"))
    return Waiting()


async def _is_new_topic(desk: Desk, tasks: list[Task]) -> bool:
    ctx, message = desk.ctx, desk.ctx.message or ""
    if ctx.reply_to or any(t.status == "waiting" and sorting.fits(ctx, t, message) for t in tasks):
        return False
    return await _is_for_others(desk, {task.to.target for task in tasks})


async def _is_for_others(desk: Desk, targets: set[str | None] | set[str]) -> bool:
    message = desk.ctx.message or ""
    if len(message.split()) < _WORDS_OF_A_TOPIC or yes_or_no(message) is not None:
        return False
    return bool(await desk.detector.new_targets(message) - targets)


async def _from_held(desk: Desk, held: HeldRequests) -> Outcome | None:
    ctx = desk.ctx
    field, desk.agenda.held = ctx.agent.fields.get(held.field), None
    if menu.plain(ctx.message or "") in _CANCEL:
        return _cancel(desk, held.requests)
    if await _is_for_others(desk, {request.target for request in held.requests}):
        queue.enqueue(desk, [request for request in held.requests if request.to is not None])
        return None
    if field is not None:
        result = await extract(ctx, ctx.agent.gather, asked=[field.name], corrections=True)
        for rejection in result.rejected:
            ctx.say(rejection.line)
    for request in held.requests:
        request.status = request.reason = None
    return await supervise(desk, Found(held.requests, held.source, held.message, held.relationship))


async def _from_offer(desk: Desk) -> Outcome | None:
    ctx, agenda = desk.ctx, desk.agenda
    accepted, request = queue.offer_answer(desk), agenda.queue[0]
    if accepted is None:
        desk.park(agenda.plan.having("open"))
        return None
    desk.finished = True
    if any(request is expired for expired in queue.expire(desk)):
        ctx.say(ctx.line("multi_intent_queue_expired", request=request.text))
        return Answered()
    agenda.queue.pop(0)
    if accepted:
        desk.trace("multi_intent_queue_accepted", request)
        return await _run_choice(desk, request)
    desk.trace("multi_intent_queue_declined", request)
    desk.drop(request, "declined")
    ctx.say(ctx.line("multi_intent_queue_declined_ack"))
    return Answered()


async def _from_menu(desk: Desk, shown: Menu) -> Outcome | None:
    ctx, said = desk.ctx, menu.plain(desk.ctx.message or "")
    requests = shown.options[:1] if shown.guesses else shown.options
    if said in _CANCEL or (
        shown.guesses and (said in ("none", "neither") or yes_or_no(said) is False)
    ):
        desk.agenda.menu = None
        return _cancel(desk, requests)
    index = None if said in ("pause", "resume") else await menu.picked(desk, shown)
    if index is not None:
        desk.agenda.menu, choice = None, shown.options[index]
        desk.trace("multi_intent_disambiguate_choice", choice, index=index + 1)
        desk.enter(choice)
        queue.enqueue(
            desk,
            [] if shown.guesses else [request for request in requests if request is not choice],
        )
        return await _run_choice(desk, choice)
    if said not in ("pause", "resume") and shown.paused:
        return None
    if shown.guesses and len(said.split()) > 1:  # the customer has put it another way
        desk.agenda.menu = None
        desk.trace_drop(requests[0], "rephrased")
        return None
    shown.paused = said == "pause"
    for request in requests:
        desk.enter(request)
    if said != "resume":
        ctx.say(ctx.line(f"multi_intent_disambiguation_{'paused' if shown.paused else 'reprompt'}"))
    return Waiting()


async def _run_choice(desk: Desk, request: TrackedRequest) -> Outcome | None:
    """Time has passed, so the guards are checked again."""
    ctx = desk.ctx
    request.status, request.reason, request.needs = None, None, []
    if request.to is not None and request.to.kind != "flow":
        route = route_of(ctx.agent, request.to)
        resolve(ctx, request, [route] if route else [])
    return await supervise(desk, Found([request], "choice", request.text))


def _cancel(desk: Desk, requests: list[TrackedRequest]) -> Outcome:
    for request in requests:
        desk.drop(request, "the customer cancelled it")
        request.status = "cancelled"
    desk.finished = True
    desk.ctx.say(desk.ctx.line("multi_intent_disambiguation_cancelled"))
    return Answered()
