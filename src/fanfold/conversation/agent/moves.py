"""Applying a reading: answers, corrections, cancellations and new requests."""

from collections.abc import Sequence
from dataclasses import replace

from fanfold.conversation import events
from fanfold.conversation.agent.admission import (
    call_a_person,
    can_get_a_person,
    escalating_agent,
    model_judges_escalation,
    person_request,
)
from fanfold.conversation.agent.articles import answer_from_articles
from fanfold.conversation.agent.calling_off import call_off, cancel_everything
from fanfold.conversation.agent.corrections import refuse_late_correction
from fanfold.conversation.agent.file_replies import with_file
from fanfold.conversation.agent.flow.interruptions import call_off_work
from fanfold.conversation.agent.holding import fill_held, waiting_for
from fanfold.conversation.agent.lifecycle import follow, run_agent
from fanfold.conversation.agent.menu_replies import answer_menu
from fanfold.conversation.agent.questions import open_questions
from fanfold.conversation.agent.resuming import for_tasks, repeated, reroute, run_choice, slots_for
from fanfold.conversation.agent.supervise import set_aside_waiting, supervise
from fanfold.conversation.context import AgentContext, Transition
from fanfold.conversation.gather.locale import locale_of
from fanfold.conversation.moves import (
    Answer,
    Correction,
    Given,
    Move,
    NewRequest,
    PersonRequest,
    SortedMoves,
    sort_moves,
)
from fanfold.conversation.reading.detection import detector_mode
from fanfold.conversation.reading.profiles import asks_for_person
from fanfold.conversation.reading.questions import OpenQuestion
from fanfold.conversation.reading.replies import read_message
from fanfold.conversation.reading.values import revise
from fanfold.conversation.routing import queue
from fanfold.conversation.routing.guards import resolve, route_of
from fanfold.conversation.routing.naming import line_about
from fanfold.conversation.routing.plan import Found
from fanfold.conversation.routing.policy import policy_of
from fanfold.conversation.state.outcomes import Answered, Completed, Escalating, Outcome, Waiting
from fanfold.conversation.state.requests import TrackedRequest
from fanfold.conversation.state.thread import requests_in


async def take_message(ctx: AgentContext) -> Outcome:
    """Read the message once, and do what it asks: of what is open first, and then what is new."""
    questions = open_questions(ctx)
    wordless = ctx.upload is not None and not (ctx.message or "").strip()
    moves = sort_moves(with_file(ctx, questions, [] if wordless else await _read(ctx, questions)))
    unknown = [words for words in moves.unknown if not await answer_from_articles(ctx, words)]
    ctx.routing.missed = bool(unknown) and not (
        moves.given or moves.request or moves.cancelled or moves.withdrawn
    )
    for words in unknown:
        ctx.ledger.drop(request := TrackedRequest(text=words), "no_intent")
        ctx.say(line_about(ctx, "request_unknown", [request]))
    outcome = await _for_open(ctx, questions, moves) if questions else None
    if outcome is None and not (moves.request or moves.person):
        outcome = await run_agent(ctx)
    outcome = await reroute(ctx, outcome or Answered())
    if moves.request is not None and (ctx.thread.escalation or isinstance(outcome, Escalating)):
        ctx.agenda.queue.append(TrackedRequest(text=moves.request))  # it is left for the person
    elif moves.request is not None:
        ctx.agenda.ending |= isinstance(outcome, Completed)
        set_aside_waiting(ctx)
        ctx.message, ctx.given, ctx.reply_to, ctx.asked = moves.request, None, None, []
        outcome = await reroute(ctx, await run_agent(ctx))
    if moves.person is not None and not isinstance(outcome, Escalating):
        outcome = await _get_a_person(ctx, moves.person) or outcome
    if moves.attempted and questions and questions[0].asker != "agent" and not questions[0].reads:
        still = [each.text for each in ctx.thread.open_questions()]
        ctx.routing.missed |= (
            ctx.agenda.paused
            and (not still or "\n".join(still) == questions[0].text)
            and not questions[0].claims(ctx.message or "")
        )
    return outcome


async def _read(ctx: AgentContext, questions: Sequence[OpenQuestion]) -> list[Move]:
    """A caller's reading stands. With nothing open, requests are found as they are routed."""
    message, given = ctx.message or "", ctx.given
    if not questions:
        return _person_unasked(ctx, message)
    asker = questions[0].asker
    own = asker == "agent"
    person = can_get_a_person(ctx) and not (
        own and questions[0].reads and model_judges_escalation(ctx)
    )
    unread = given is None or (given.values, given.decision, given.pick) == (None, None, None)
    if unread or len(questions) > 1:
        moves, source = await read_message(ctx, questions, person=person)
        if given is None or not own or any(isinstance(move, PersonRequest) for move in moves):
            if source and not (own and all(isinstance(move, Answer) for move in moves)):
                listed = [{"kind": move.kind, "words": move.words} for move in moves]
                ctx.trace(events.message_read, source=source, moves=listed)
            return moves
    assert given is not None
    corrections = [Correction(asker, message, given.corrections)] if given.corrections else []
    return [
        Answer(asker, message, given.values, given.choices, given.decision, given.pick),
        *corrections,
    ]


def _person_unasked(ctx: AgentContext, message: str) -> list[Move]:
    """A request for a person, where no detector or classifier is going to look for one."""
    if not ctx.site.top or escalating_agent(ctx) is None or model_judges_escalation(ctx):
        return []
    detects = detector_mode(ctx) == "local" or (ctx.agent.routes and policy_of(ctx).pipeline)
    if detects or ctx.agent.flow is not None or ctx.agent.nlu_categories:
        return []
    text = locale_of(ctx).text(message)
    people = [clause for clause in text.clauses if asks_for_person(clause, text.language)]
    if not people or person_request(ctx, message).to is not None:
        return []
    others = [clause for clause in text.clauses if clause.asks and clause not in people]
    words = [message[clause.start : clause.end] for clause in people]
    rest = " ".join(text.blanked([clause.span for clause in people]).split()).strip(" ,.")
    return [
        *([NewRequest(rest)] if others else []),
        PersonRequest(" ".join(words) if others else message),
    ]


async def _get_a_person(ctx: AgentContext, words: str) -> Outcome | None:
    request = person_request(ctx, words)
    if request.to is None:
        return call_a_person(ctx, request)
    set_aside_waiting(ctx)
    ctx.asked = []
    return await reroute(
        ctx, await follow(ctx, await supervise(ctx, Found([request], "choice", words)))
    )


async def _for_open(
    ctx: AgentContext, questions: Sequence[OpenQuestion], moves: SortedMoves
) -> Outcome | None:
    """None says that the message is the agent's own to handle."""
    asker = questions[0].asker
    given = moves.given.get(asker)
    if None in moves.cancelled:
        cancel_everything(ctx)
    elif "offer" in moves.withdrawn:
        call_off(ctx, queue.take(ctx, moves.withdrawn["offer"]), by_name=True)
    offer = moves.given.get("person")
    if offer is not None and offer.decision is False and len(moves.given) == 1:
        ctx.say(ctx.line("multi_intent_queue_declined_ack"))
        if asker == "person":
            return Answered()
    if asker == "person":
        return None
    if asker == "agent":
        return await _for_agent(ctx, given, moves)
    if asker == "menu":
        transition = await answer_menu(ctx, moves)
    elif asker == "held":
        transition = await _for_held(ctx, given, moves)
    elif asker == "offer":
        transition = await _for_offer(ctx, given, moves)
    else:
        transition = await for_tasks(ctx, questions, moves)
    return None if transition is None else await follow(ctx, transition)


async def _for_agent(ctx: AgentContext, given: Given | None, moves: SortedMoves) -> Outcome | None:
    """The agent has asked for itself. Its model, if it has one, takes what is no answer."""
    thinks = ctx.model is not None and (ctx.step.reasoning if ctx.step else True)
    if ctx.thread.progress.interruption and moves.person is None:
        ctx.given = Given(ctx.message or "")  # its flow reads what is to become of its work
        return None
    if moves.cancelled and not thinks and ctx.site.top:
        return call_off_work(ctx)
    if moves.person is not None:
        ctx.thread.questions = list(ctx.asked)
        return Waiting()
    if (
        given is not None
        and given.corrections
        and refuse_late_correction(ctx, ctx, given.corrections)
    ):
        given = Given(given.words, {})
    several = {
        name: [given.values[name], value]
        for each in moves.repeats
        for name, value in each.values.items()
        if value is not None and given and given.values and name in given.values
    }
    if given is not None and several:  # one agent serves one request at a time
        given = Given(
            given.words,
            {n: v for n, v in (given.values or {}).items() if n not in several},
            several,
        )
    elif moves.repeats:
        ctx.ledger.drop(request := TrackedRequest(text=moves.repeats[0].words), "multi_intent_off")
        ctx.routing.notices.append(line_about(ctx, "request_left_out", [request]))
    ctx.given = given or Given(ctx.message or "")
    ctx.reply_to = ctx.given.pick or ctx.reply_to
    if given is not None and (moves.unknown or moves.repeats) and ctx.site.top:
        ctx.ledger.add(TrackedRequest(text=given.words))
        ctx.message = ctx.message if thinks else given.words
    if given is not None and given.corrections and ctx.agent.flow is None:
        ctx.given = replace(given, values={})
    return None


async def _for_held(ctx: AgentContext, given: Given | None, moves: SortedMoves) -> Transition:
    held = ctx.agenda.held
    if held is None:
        return Answered()
    waiting = requests_in(held)
    if moves.cancelled:
        ctx.agenda.held, ctx.thread.progress.gather.asked = None, []
        return call_off(ctx, waiting)
    call_off(ctx, [waiting[place] for place in moves.withdrawn.get("held", ())], by_name=True)
    repeats = []
    for repeat in moves.repeats:
        meant = None if repeat.place is None else waiting[repeat.place]
        if meant is not None and meant.values.get(held.field) is None:
            await revise(ctx, meant, slots_for(ctx, meant), repeat.values)
        else:
            repeats.append((repeat.values, meant))
    lacking = waiting_for(held)
    if given is None and lacking and not repeats:
        return Waiting()
    ctx.agenda.held, given = None, given or Given("", {})
    for request in lacking or requests_in(held):
        others = {n: v for n, v in (given.values or {}).items() if n not in ctx.agent.fields}
        await revise(ctx, request, slots_for(ctx, request), given.corrections | others)
    if given.values != {} or given.choices:
        await fill_held(ctx, held, given)
    requests = list(held.requests)
    for values, meant in repeats:
        for request in lacking if meant is None else [meant]:
            requests.append(again := await repeated(ctx, request, values))
            again.split_from = (
                next(at for at, each in enumerate(requests) if each is request)
                if request.split_from is None
                else request.split_from
            )
    for request in (each for each in requests if each.status in ("waiting", None)):
        ctx.ledger.reopen(request)
        route = route_of(ctx.agent, request.to) if request.to else None
        revised = given.corrections or moves.repeats or request.split_from is not None
        if route is not None and revised:
            resolve(ctx, request, [route])
    return await supervise(ctx, Found(requests, held.source, held.message, held.relationship))


async def _for_offer(ctx: AgentContext, given: Given | None, moves: SortedMoves) -> Transition:
    agenda = ctx.agenda
    if not agenda.queue:
        return Answered()
    request = agenda.queue[0]
    accepted = given and {"yes": True, "no": False}.get(given.pick or "", given.decision)
    for repeat in moves.repeats:
        queue.enqueue(ctx, [await repeated(ctx, request, repeat.values)])
    if given is not None and (changes := {**(given.values or {}), **given.corrections}):
        await revise(ctx, request, slots_for(ctx, request), changes)
        ctx.ledger.add(request)
        return Answered()
    if accepted is None:
        ctx.thread.park(agenda.plan.having("open"))
        return None if moves.attempted else Answered()
    if any(request is expired for expired in queue.expire(ctx)):
        ctx.say(line_about(ctx, "multi_intent_queue_expired", [request]))
        return Answered()
    agenda.queue.pop(0)
    if accepted:
        ctx.trace_request(events.multi_intent_queue_accepted, request)
        return await run_choice(ctx, request)
    ctx.trace_request(events.multi_intent_queue_declined, request)
    ctx.ledger.drop(request, "declined")
    ctx.say(ctx.line("multi_intent_queue_declined_ack"))
    return Answered()
