"""Requests that wait for one of the supervisor's own fields."""

from collections.abc import Sequence
from dataclasses import replace

from fanfold.abl.expressions.values import clear_path, get_path, set_path
from fanfold.conversation import events
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.asking import (
    prompt_for,
    question_of_choice,
    quick_replies,
    rejection_line,
)
from fanfold.conversation.gather.extraction import extract
from fanfold.conversation.gather.fields import missing, value_of
from fanfold.conversation.moves import Given
from fanfold.conversation.reading.detection import detector_mode
from fanfold.conversation.routing.guards import env_for, is_enabled, resolve, route_of
from fanfold.conversation.routing.layout import Plan
from fanfold.conversation.routing.naming import line_about
from fanfold.conversation.routing.plan import Found
from fanfold.conversation.routing.values import own_values, refresh
from fanfold.conversation.state.outcomes import Waiting
from fanfold.conversation.state.requests import TrackedRequest
from fanfold.conversation.state.thread import HeldRequests, requests_in


async def wanted_field(ctx: AgentContext, found: Found, plan: Plan) -> str | None:
    """Return one of the supervisor's own fields that the plan's tasks cannot do without."""
    if not plan.tasks or found.source in ("flow", "rule") or ctx.agent.flow is not None:
        return None
    requests = [found.requests[task.requests[0]] for task in plan.tasks if not task.needs]
    if (wanted := _wanting(ctx, requests)) and detector_mode(ctx) == "cascade" and ctx.model:
        # A sure cascade has spared the extraction call, which now turns out to be needed.
        fields = [ctx.agent.fields[name] for name in wanted]
        filled = (await extract(ctx, fields)).filled
        for request in found.requests:
            refresh(request, {f.name: value_of(ctx, f) for f in fields if f.name in filled})
        wanted = _wanting(ctx, requests)
    return wanted[0] if wanted else None


def resolve_again(ctx: AgentContext, found: Found) -> bool:
    """Test refused requests again, as a field may have been filled since. True if any passes."""
    passed = False
    for request in found.requests:
        route = route_of(ctx.agent, request.to) if request.to and request.refusal else None
        if route and route.when and route.when.holds(env_for(ctx, request, route)):
            resolve(ctx, request, [route])
            passed |= request.refusal is None
    return passed


def hold(ctx: AgentContext, found: Found, name: str) -> Waiting:
    ctx.agenda.held = HeldRequests(
        requests=list(found.requests),
        relationship=found.relationship,
        source=found.source,
        message=found.message,
        field=name,
    )
    for request in found.requests:
        ctx.ledger.add(request)
        if request.status is None:
            ctx.ledger.settle(request, "waiting", f"needs {name}")
    ctx.emit(events.plan_held, field=name, requests=[request.text for request in found.requests])
    return Waiting()


def ask_for_held(ctx: AgentContext, held: HeldRequests) -> None:
    if (field := ctx.agent.fields.get(held.field)) is None:
        return
    lacking = waiting_for(held)
    ctx.thread.progress.gather.asked = [field.name]
    choices = lacking[0].choices.get(field.name) if lacking else None
    question = question_of_choice(ctx, field, choices) if choices else prompt_for(ctx, field)
    served = any(each.values.get(field.name) is not None for each in held.requests)
    if served and lacking:  # another request has its value, so the customer must know whose this is
        question = line_about(ctx, "request_answer", lacking, answer=question)
    ctx.ask(question, "field").quick_replies = quick_replies(ctx, field)


def waiting_for(held: HeldRequests) -> list[TrackedRequest]:
    """The requests that the next answer is for. One about "my other order" is asked apart."""
    name = held.field
    lacking = [
        each for each in requests_in(held) if name in each.values and each.values[name] is None
    ]
    return [each for each in lacking if each.choices.get(name) == lacking[0].choices.get(name)]


async def fill_held(ctx: AgentContext, held: HeldRequests, given: Given) -> None:
    """Read the answer for the field, and give its value to the requests that lack one."""
    if (field := ctx.agent.fields.get(held.field)) is None:
        return
    variables, lacking = ctx.thread.variables, waiting_for(held)
    before = get_path(variables, field.name)
    clear_path(variables, field.name)
    ctx.thread.progress.gather.choices.pop(field.name, None)  # they are not this answer's
    reader = replace(ctx, message=given.words, given=given)
    extraction = await extract(reader, ctx.agent.gather, asked=[field.name], corrections=True)
    for rejection in extraction.rejected:
        ctx.say(rejection_line(ctx, rejection))
    choices = ctx.thread.progress.gather.choices.pop(field.name, None)
    for request in lacking:
        filled = {
            name: get_path(variables, name) for name in extraction.filled if name in request.values
        }
        request.values |= filled
        request.stated += [name for name in filled if name not in request.stated]
        if field.name in filled:
            request.choices.pop(field.name, None)
        elif choices:
            request.choices[field.name] = choices
    if field.name not in extraction.filled and before is not None:
        set_path(variables, field.name, before)


def _wanting(ctx: AgentContext, requests: Sequence[TrackedRequest]) -> list[str]:
    guarded, required = set[str](), set[str]()
    for request in requests:
        route = route_of(ctx.agent, request.to) if request.to else None
        if request.refusal and route and route.when and is_enabled(ctx, route):
            env = env_for(ctx, request, route)
            guarded.update(() if route.when.holds(env) else route.when.wanting(env))
        if any(field.required for field in ctx.agent.gather):
            variables = ctx.thread.variables | own_values(ctx, request)
            view = replace(ctx, thread=ctx.thread.model_copy(update={"variables": variables}))
            required.update(field.name for field in missing(view, ctx.agent.gather))
    names = [field.name for field in ctx.agent.gather]
    return [name for name in names if name in guarded] or [
        name for name in names if name in required
    ]
