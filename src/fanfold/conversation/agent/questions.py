"""Everything that waits for the customer's next message, described for the readers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from fanfold.abl.expressions.values import get_path, has_value, to_text
from fanfold.abl.program import Field
from fanfold.conversation.agent.confirmation import read_answers
from fanfold.conversation.agent.digressions import by_keyword, matches_a_branch
from fanfold.conversation.agent.holding import waiting_for
from fanfold.conversation.agent.scripts import digressions
from fanfold.conversation.agent.speech import pressed
from fanfold.conversation.agent.variables import fields_named
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.acting import acts_unasked
from fanfold.conversation.gather.answers import is_coded
from fanfold.conversation.gather.fields import (
    awaited,
    is_free,
    is_locked,
    is_plain,
    options_of,
    value_of,
)
from fanfold.conversation.gather.locale import language_for, locale_of
from fanfold.conversation.gather.suggestions import offered_field
from fanfold.conversation.gather.values import match_option
from fanfold.conversation.language import Language, plain
from fanfold.conversation.moves import PERSON_BUTTONS, Asker
from fanfold.conversation.reading.detection import intent_name
from fanfold.conversation.reading.profiles import IntentProfile, profile_for
from fanfold.conversation.reading.questions import OpenQuestion
from fanfold.conversation.routing.guards import route_of, serving_routes
from fanfold.conversation.routing.strategies import fans_out
from fanfold.conversation.routing.values import slots_of
from fanfold.conversation.rules.codes import find_codes
from fanfold.conversation.state.requests import TrackedRequest
from fanfold.conversation.state.thread import (
    HeldRequests,
    Menu,
    Question,
    QuestionKind,
    Task,
    requests_in,
)


def open_questions(ctx: AgentContext) -> list[OpenQuestion]:
    agenda, questions = ctx.agenda, list[OpenQuestion]()
    if not (ctx.asked or agenda.menu or agenda.held or agenda.plan.having("waiting", "open")):
        return questions
    language = language_for(ctx)
    person = [q for q in ctx.asked if any(button.id in PERSON_BUTTONS for button in q.buttons)]
    asked = [question for question in ctx.asked if question not in person]
    live = {i: task for i, task in enumerate(agenda.plan.tasks) if task.status == "waiting"}
    floor = {i: task for i, task in enumerate(agenda.plan.tasks) if task.status == "open"}
    offered = agenda.queue and any(question.kind == "offer" for question in asked)
    resumes = language.cues("values.menu_resume").fullmatch(plain(ctx.message or ""))
    since = asked or agenda.held or live or floor
    if agenda.menu is not None and (resumes or not (agenda.menu.paused and since)):
        questions.append(_of_menu(ctx, agenda.menu, asked, language))
    elif agenda.held is not None:
        questions.append(_of_held(ctx, agenda.held, asked, language))
    elif offered:
        offer = _about(ctx, _shown("offer", "offer", asked), agenda.queue[:1], language)
        questions.append(_with_parts(ctx, offer, agenda.queue, language))
    elif live or floor:
        tasks = live or dict([floor.popitem()])
        questions += [_of_task(ctx, index, task, language) for index, task in tasks.items()]
    elif asked:
        kind = "input" if asked[-1].kind == "attachment" else asked[-1].kind
        questions.append(_of_thread(ctx, _shown("agent", kind, asked), language))
    if questions and questions[0].asker not in ("agent", "offer"):
        questions[0] = _with_those_behind(ctx, questions[0], language)
    if agenda.just_served:
        last = agenda.last_served[-1]
        codes = find_codes(ctx.message or "")
        named = any(to_text(value) in codes for value in last.values.values())
        side = intent_name(ctx, last) if named or [last] == agenda.recent[-1:] else None
        questions = [
            replace(
                each,
                after_answer=True,
                side_intent=None if side in each.intents else side,
                side_values=last.values,
            )
            for each in questions
        ]
    return questions + ([_shown("person", "offer", person)] if person else [])


def asking_context(ctx: AgentContext, task: Task) -> AgentContext | None:
    """The task's agent, or the one below it whose question is open. None if it runs elsewhere."""
    threads = list(task.thread.walk()) if task.thread else []
    thread = next((each for each in threads if each.questions), threads[0] if threads else None)
    known = (
        thread is not None
        and thread.elsewhere is None
        and thread.agent in ctx.services.program.agents
    )
    return replace(ctx, thread=thread, given=None) if known and thread else None


def _with_those_behind(
    ctx: AgentContext, question: OpenQuestion, language: Language
) -> OpenQuestion:
    later = [
        _about(ctx, OpenQuestion(index, None), task.requests[:1], language)
        for index, task in enumerate(ctx.agenda.plan.tasks)
        if task.status == "pending" and isinstance(question.asker, int)
    ]
    return replace(question, later=later, queued=_each(ctx, "offer", ctx.agenda.queue, language))


def _with_parts(
    ctx: AgentContext,
    question: OpenQuestion,
    requests: Sequence[TrackedRequest],
    language: Language,
) -> OpenQuestion:
    if len(requests) < 2 and question.kind != "menu":
        return question
    return replace(question, parts=_each(ctx, question.asker, requests, language))


def _each(
    ctx: AgentContext, asker: Asker, requests: Sequence[TrackedRequest], language: Language
) -> list[OpenQuestion]:
    return [
        _about(ctx, OpenQuestion(asker, None, place=place), [request], language)
        for place, request in enumerate(requests)
    ]


def _shown(asker: Asker, kind: QuestionKind | None, asked: Sequence[Question]) -> OpenQuestion:
    buttons = [button for question in asked for button in question.buttons]
    labels = [plain(button.label) or button.id for button in buttons]
    return OpenQuestion(
        asker,
        kind,
        "\n".join(question.text for question in asked),
        ids={*(question.id for question in asked), *(button.id for button in buttons)},
        buttons=[button.id for button in buttons],
        labels={
            text: b.id for text, b in zip(labels, buttons, strict=True) if labels.count(text) == 1
        },
    )


def _about(
    ctx: AgentContext,
    question: OpenQuestion,
    requests: Sequence[TrackedRequest],
    language: Language,
) -> OpenQuestion:
    """The question with what its requests are about, and with the values that they agree on."""
    profiles = [_profile(ctx, request, language) for request in requests]
    fields = {field.name: field for profile in profiles for field in profile.fields}
    values = {}
    for name in fields:
        had = [each.values[name] for each in requests if each.values.get(name) is not None]
        if had and all(value == had[0] for value in had):
            values[name] = had[0]
    subject = frozenset().union(*(profile.subject for profile in profiles))
    return replace(
        question,
        fields=list(fields.values()),
        values=values,
        intents=[intent_name(ctx, request) for request in requests],
        topic=frozenset().union(*(profile.topic for profile in profiles)),
        subject=subject,
        action=subject,
    )


def _profile(ctx: AgentContext, request: TrackedRequest, language: Language) -> IntentProfile:
    routes = serving_routes(ctx.agent, request)
    return profile_for(ctx, routes, intent_name(ctx, request), language)


def _of_menu(
    ctx: AgentContext, menu: Menu, asked: Sequence[Question], language: Language
) -> OpenQuestion:
    numbers = [str(number) for number in range(1, len(menu.options) + 1)]
    labels = dict(zip(reversed([*map(plain, menu.labels)]), reversed(numbers), strict=True))
    shown = _shown("menu", "menu", asked)
    question = replace(
        shown, ids={*shown.ids, *numbers}, buttons=numbers, labels=labels, guesses=menu.guesses
    )
    if menu.guesses:
        return question
    return _with_parts(ctx, _about(ctx, question, menu.options, language), menu.options, language)


def _of_held(
    ctx: AgentContext, held: HeldRequests, asked: Sequence[Question], language: Language
) -> OpenQuestion:
    lacking = waiting_for(held)
    question = _about(ctx, _shown("held", "field", asked), lacking or held.requests, language)
    fields = {field.name: field for field in question.fields}
    if held.field in ctx.agent.fields:
        fields.setdefault(held.field, ctx.agent.fields[held.field])
    choices = lacking[0].choices.get(held.field) if lacking else None
    return replace(
        _with_parts(ctx, question, requests_in(held), language),
        fields=list(fields.values()),
        asked=[held.field],
        free=_is_free(fields.get(held.field), language),
        values={name: value for name, value in question.values.items() if name != held.field},
        choices={held.field: choices} if choices else {},
        claims=partial(_answers_suggestion, ctx),
        reads=ctx.model is not None,
    )


def _of_task(ctx: AgentContext, index: int, task: Task, language: Language) -> OpenQuestion:
    asked = list(task.thread.open_questions()) if task.thread and task.status == "waiting" else []
    kinds: list[QuestionKind] = [
        q.kind if q.kind in ("field", "confirmation") else "input" for q in asked
    ]
    kind: QuestionKind | None = (
        kinds[-1] if kinds else "input" if task.status == "waiting" else None
    )
    about = _about(ctx, _shown(index, kind, asked), task.requests[:1], language)
    if (child := asking_context(ctx, task)) is None:
        return replace(about, fields=(), values={}, reads=True)
    question = _of_thread(child, about, language)
    route = route_of(ctx.agent, task.to)
    thinks = child.model is not None and (child.step.reasoning if child.step else True)
    forwards = task.to.kind == "handoff" and not fans_out(ctx.agenda.plan.strategy)
    question = replace(question, gives_back=thinks and forwards)
    # A value is known by the caller's field where the child has none, or only a plain one.
    fields, values = {field.name: field for field in question.fields}, dict(question.values)
    for slot in slots_of(ctx, [route] if route and child.thread is task.thread else []):
        for name in slot.feeds:
            if name in fields and is_plain(fields[name]) and not is_plain(slot.field):
                fields[name] = replace(slot.field, name=name)
            elif name not in child.agent.fields and has_value(
                value := get_path(child.thread.variables, name)
            ):
                fields[name], values[name] = replace(slot.field, name=name), value
    on_detour = task.to.detour and not task.authored
    waiting = about.fields if on_detour else ()
    carried = {f.name: f for f in waiting if f.name in about.values and f.name not in fields}
    return replace(
        _with_parts(ctx, question, task.requests if on_detour else (), language),
        fields=list((fields | carried).values()),
        free=any(_is_free(fields.get(name), language) for name in question.asked),
        values=values | {name: about.values[name] for name in carried},
        carried=list(carried),
    )


def _of_thread(ctx: AgentContext, question: OpenQuestion, language: Language) -> OpenQuestion:
    """The question with what the agent that asked it has, and has authored."""
    agent, progress, step = ctx.agent, ctx.thread.progress, ctx.step
    known = {
        **agent.fields,
        **{field.name: field for field in fields_named(ctx, progress.gather.asked)},
    }
    known |= {field.name: field for field in (step.gather if step else ())}
    fields = [field for field in known.values() if not is_locked(ctx, field)]
    tools = [agent.tools[each.tool] for each in progress.pending if each.tool in agent.tools]
    action = language.stems(
        " ".join(f"{each.name} {each.description}" for each in tools).replace("_", " ")
    )
    subject = question.subject | language.stems(agent.goal.source)
    return replace(
        question,
        asked=progress.gather.asked if question.kind == "field" else (),
        fields=fields,
        free=any(_is_free(each, language) for each in fields if each.name in progress.gather.asked),
        values={
            field.name: value for field in fields if (value := value_of(ctx, field)) is not None
        },
        choices={
            n: each for n, each in progress.gather.choices.items() if n in progress.gather.asked
        },
        topic=question.topic | subject,
        subject=subject,
        action=action,
        acts_unasked=acts_unasked(ctx.services, agent),
        verbs=language.content(
            word
            for each in tools
            for about in (each.name, each.description)
            for word in plain(about.replace("_", " ")).split()[:1]
        ),
        claims=partial(_claims, ctx),
        reads=ctx.model is not None or bool(step and any(digressions(agent, step))),
    )


def _claims(ctx: AgentContext, text: str) -> bool:
    """Whether the agent's author has said what these words do, or they number its approvals."""
    progress, step = ctx.thread.progress, ctx.step
    if (
        len(progress.pending) > 1
        and read_answers(progress.pending, text, language_for(ctx)) is not None
    ):
        return True
    if pressed(ctx, text) or (step is not None and by_keyword(ctx, step, text)):
        return True
    if _answers_suggestion(ctx, text):
        return True
    worded = all(clause.opener for clause in locale_of(ctx).text(text).clauses)
    if worded and any(
        match_option(field, options_of(field), text.strip(" .!")) for field in awaited(ctx)
    ):
        return True
    return not progress.pending and not progress.gather.asked and matches_a_branch(ctx, text)


def _answers_suggestion(ctx: AgentContext, text: str) -> bool:
    """Whether "Did you mean …?" is open, and the words begin with a yes or a no to it."""
    clauses = locale_of(ctx).text(text).clauses if offered_field(ctx, awaited(ctx)) else []
    openers = [clause.opener for clause in clauses if clause.opener != "filler"]
    return bool(openers) and openers[0] in ("yes", "weak_yes", "no") and "cancel" not in openers


def _is_free(field: Field | None, language: Language) -> bool:
    return field is not None and is_free(field) and not is_coded(field, language)
