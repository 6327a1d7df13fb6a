"""A child agent: the thread that it starts with, and its turn as one journaled step.

Everything in the thread is a copy, so nothing that a child does reaches its caller unasked.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy, deepcopy
from functools import partial
from typing import Any

from fanfold.abl.expressions.values import get_path, has_value, set_path
from fanfold.abl.program import Agent, DelegateRoute, HandoffRoute, History, Route
from fanfold.conversation import events
from fanfold.conversation.context import AgentContext, RunChild
from fanfold.conversation.gather.checking import compute
from fanfold.conversation.gather.fields import is_judged
from fanfold.conversation.gather.locale import locale_of
from fanfold.conversation.gather.sources import pass_down, sources_read
from fanfold.conversation.gather.units import is_converted
from fanfold.conversation.gather.values import Invalid, read_value
from fanfold.conversation.language import plain
from fanfold.conversation.memory import grant
from fanfold.conversation.moves import Given
from fanfold.conversation.provenance import note_origin
from fanfold.conversation.routing.articles import is_library
from fanfold.conversation.routing.catalog import purpose
from fanfold.conversation.routing.guards import env_for, route_of
from fanfold.conversation.routing.values import opening_fields, slots_of, sources_of, trusted_names
from fanfold.conversation.state.outcomes import (
    Answered,
    Completed,
    Failed,
    Outcome,
    Refused,
    Waiting,
)
from fanfold.conversation.state.records import ChildRecord
from fanfold.conversation.state.thread import Agenda, HistoryEntry, RemoteIds, Task, Thread
from fanfold.conversation.visibility import visible_history
from fanfold.conversation.visible_message import visible_message
from fanfold.engine.codec import codec_for
from fanfold.engine.errors import IN_DOUBT, StepTimeout
from fanfold.engine.outcomes import StepFailed
from fanfold.engine.scope import Scope
from fanfold.engine.step import Step

SUMMARY = "_handoff_summary"
_SHOWN_TO_A_TARGET = {"conversationSummary", "user", "gender", "location"}
_MESSAGE_NAMES = {
    "request",
    "user_request",
    "customer_request",
    "query",
    "message",
    "utterance",
    "latest_user_utterance",
}
_AUTO_HISTORY = 5
_REWRITES = ("redact", "filter", "fix")


async def child_thread(ctx: AgentContext, task: Task, earlier: Sequence[Task]) -> Thread:
    """A new thread for the task, or the target's parked one. `earlier` tasks lend their results."""
    if task.to.kind == "flow":
        update = {"agenda": Agenda(), "questions": [], "jump": task.to.jump}
        return ctx.thread.model_copy(update=update).model_copy(deep=True)
    if is_library(ctx, task.to):  # the caller's own guardrails judge a passage
        return Thread(agent=ctx.thread.agent, variables=deepcopy(ctx.thread.variables))
    route = route_of(ctx.agent, task.to)
    if task.to.kind == "delegate":
        child = await _delegate(ctx, task, route if isinstance(route, DelegateRoute) else None)
    else:
        child = await _handoff(ctx, task, route if isinstance(route, HandoffRoute) else None)
    _pass_origins(ctx, route, child)
    if route is not None:
        grant(ctx, route, child)
        trusted = trusted_names(ctx, route)
        child.locked = sorted(
            name for name in trusted if has_value(get_path(child.variables, name))
        )
        _preset(ctx, task, route, child)
    if results := [other for other in earlier if other.result]:
        listed = [{"request": other.words, "result": other.result} for other in results]
        child.variables["earlier_results"] = listed
        child.unseen.append("earlier_results")
        told = "\n".join(f'- "{other.words}": {other.result}' for other in results)
        child.earlier_results = f"Earlier requests of the same message, with their results:\n{told}"
    child.briefing = child.briefing.strip()
    return child


def opening_given(ctx: AgentContext, task: Task, route: Route | None) -> Given | None:
    """Return what the request's reading found for the fields that its target reads it for."""
    request, target = task.requests[0], _declared(ctx, task.to.target)
    opening = {field.name for field in opening_fields(target)}
    names = {
        name: slot.name
        for slot in slots_of(ctx, [route] if route else [])
        for name in slot.feeds
        if name in opening and slot.name in request.values
    }
    if not names:
        return None
    found = {**{n: v for n, v in request.values.items() if v is not None}, **request.rejected}
    values = {name: found[slot] for name, slot in names.items() if slot in found}
    choices = {
        name: request.choices[slot] for name, slot in names.items() if request.choices.get(slot)
    }
    settled = [name for name in values if request.exact or names[name] not in request.stated]
    return Given(task.message, values, choices, tuple(settled))


def _pass_origins(ctx: AgentContext, route: Route | None, child: Thread) -> None:
    inherited = {name: name for name in (*child.variables, *ctx.thread.progress.gather.origins)}
    pass_down(ctx, child, inherited | dict(sources_of(route) if route else {}))
    for each in route.sets if isinstance(route, HandoffRoute) else ():
        note_origin(ctx.services.program, child, each.path, sources_read(ctx, each.value))


def _preset(ctx: AgentContext, task: Task, route: Route, child: Thread) -> None:
    """Fill the fields that the target gathers later, so that it does not ask for what was said."""
    request, target = task.requests[0], _declared(ctx, child.agent)
    if any(
        rail.kind in ("input", "both") and rail.action in _REWRITES for rail in target.guardrails
    ):
        return
    opening = {field.name for field in opening_fields(target)}
    for slot in slots_of(ctx, [route]):
        for name in slot.feeds:
            field, value = target.fields.get(name), request.values.get(slot.name)
            if field is None or name in opening or field.active_when or is_judged(field):
                continue
            if value is not None:
                _fill(ctx, child, {name: value}, ())
            elif choices := request.choices.get(slot.name):
                child.progress.gather.choices[name] = choices


async def _delegate(ctx: AgentContext, task: Task, route: DelegateRoute | None) -> Thread:
    child, skipped = Thread(agent=task.to.target), []
    if route is not None:
        env = env_for(ctx, task.requests[0], route)
        child.briefing = purpose(route, env)
        authored = {name: get_path(env.variables, path) for name, path in route.input.items()}
        skipped = _fill(ctx, child, await _arguments(ctx, task) | _set(authored), route.input)
    ctx.emit(events.delegate_start, target=child.agent, purpose=child.briefing, skipped=skipped)
    return child


async def _handoff(ctx: AgentContext, task: Task, route: HandoffRoute | None) -> Thread:
    route = route or HandoffRoute(target=task.to.target, at=ctx.agent.at)
    env = env_for(ctx, task.requests[0], route)
    summary = purpose(route, env)
    child = ctx.agenda.parked.pop(route.target, None) or _inherit(ctx, task, route, summary)
    child.briefing = summary
    child.elsewhere = None if route.remote is None else RemoteIds()
    authored = {name: get_path(env.variables, name) for name in route.passes}
    quoted = plain(task.message) in plain(ctx.turn_input)  # or else it may be a model's words
    named = (name for name in route.passes if name in _MESSAGE_NAMES)
    message = {name: task.message for name in named if quoted or ctx.model_access.may_write(name)}
    given = await _arguments(ctx, task) | _set(authored)
    assigned = {each.path: each.value.evaluate(env) for each in route.sets}
    passed = _set(message) | given | assigned
    skipped = _fill(ctx, child, passed, route.passes)
    child.variables.pop(SUMMARY, None)
    child.variables |= _set({SUMMARY: summary})
    child.unseen = [name for name in child.unseen if name not in passed]
    ctx.emit(
        events.handoff,
        to=child.agent,
        context=passed | ({"summary": summary} if summary else {}),
        returnExpected=task.to.returns,
        reasonCode="handoff_return_expected" if task.to.returns else "handoff_permanent",
        skipped=skipped,
    )
    if assigned:
        ctx.emit(events.handoff_context_set_applied, fields=list(_set(assigned)))
    if resolved := [name for name in _set(message) if name not in given | assigned]:
        ctx.emit(events.handoff_context_pass_resolved, fields=resolved)
    if fields := _declared(ctx, child.agent).fields:
        ctx.emit(
            events.handoff_context_seed,
            seededFields=[name for name in fields if name in passed],
            remainingWaitingFields=[
                name
                for name, field in fields.items()
                if field.required and not has_value(child.variables.get(name))
            ],
        )
    return child


def _inherit(ctx: AgentContext, task: Task, route: HandoffRoute, summary: str) -> Thread:
    caller = ctx.thread
    inherited = {
        name: deepcopy(value)
        for name, value in _set(caller.variables).items()
        if name not in ctx.agent.fields and not name.startswith("_")
        if name not in ("granted_memory", "earlier_results")
    }
    history = list(visible_history(ctx))
    if ctx.message and ctx.message != task.message:  # the rest of the message is context too
        history.append(HistoryEntry(role="user", text=visible_message(ctx, ctx.message)))
    goes_back = caller.came_from[-1:] == [route.target]
    came_from = caller.came_from[:-1] if goes_back else [*caller.came_from, caller.agent]
    return Thread(
        agent=route.target,
        variables=inherited | {"handoff_from": caller.agent},
        unseen=[name for name in inherited if name not in _SHOWN_TO_A_TARGET],
        history=_recent(history, route.history, summary),
        came_from=[] if task.to.returns else came_from,
    )


def _recent(history: list[HistoryEntry], wanted: History, summary: str) -> list[HistoryEntry]:
    counts = {"full": len(history), "last_n": wanted.count, "auto": 0 if summary else _AUTO_HISTORY}
    count = counts.get(wanted.mode) or 0
    return history[-count:] if count else []


async def _arguments(ctx: AgentContext, task: Task) -> dict[str, Any]:
    """What the routing calls gave, less what no model may write and what a field rejects."""
    target = _declared(ctx, task.to.target)
    given = {name: value for each in task.requests for name, value in _set(each.arguments).items()}
    route = route_of(ctx.agent, task.to)
    for slot in slots_of(ctx, [route] if route else []):  # the reading has weighed these already
        if (value := task.requests[0].values.get(slot.name)) is not None:
            given |= {name: value for name in slot.feeds if name in given}
    given = _set(given)
    kept = {}
    for name, value in given.items():
        if name in target.sensitive:
            ctx.scope.hide(value)
        field = target.fields.get(name)
        with suppress(Invalid):
            if ctx.model_access.may_write(name) and field is None:
                kept[name] = value
            elif ctx.model_access.may_write(name) and field is not None:
                kept[name] = await compute(
                    [field], partial(read_value, field, value, locale_of(ctx))
                )
    if refused := [name for name in given if name not in kept]:
        ctx.emit(events.routing_arguments_refused, target=target.name, fields=refused)
    return kept


def _fill(
    ctx: AgentContext, child: Thread, values: Mapping[str, Any], expected: Iterable[str]
) -> list[str]:
    """Write the values into the child, and name the `expected` ones that there are none for."""
    target = _declared(ctx, child.agent)
    checked = {field.name for field in target.all_fields if field.lookup or field.conversion}
    child.progress.gather.unchecked += [
        path
        for path in values
        if path in checked
        if not is_converted(ctx.thread.variables, values[path])
    ]
    for path, value in values.items():
        if path in target.sensitive:
            ctx.scope.hide(value)
        set_path(child.variables, path, deepcopy(value))
    return [name for name in expected if name not in values]


def _declared(ctx: AgentContext, name: str) -> Agent:
    """An agent that runs elsewhere declares nothing here."""
    return ctx.services.program.agents.get(name) or Agent(
        name=name, at=ctx.agent.at, goal=ctx.agent.goal
    )


def _set(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if has_value(value)}


async def run_as_step(
    child: AgentContext,
    run_turn: RunChild,
    *,
    kind: str,
    timeout: float | None = None,
    deadline: float | None = None,
    target: str | None = None,
) -> ChildRecord:
    """Run `child` on a copy of its thread. Running out of time is an outcome like any other."""
    writer = child.scope.run.writer
    began, stored = writer.elapsed_ms, child.thread.model_dump()
    earlier = child.memory_writes

    async def work(scope: Scope) -> ChildRecord:
        ctx = copy(child)
        ctx.thread = Thread.model_validate(stored)  # a deep copy, made quickly
        ctx.remembered, ctx.memory_writes = deepcopy(child.remembered), [*earlier]
        outcome = accounted(ctx, await run_turn(ctx))
        acted = scope.side_effects.under(scope) if isinstance(outcome, Failed) else []
        scope.note(outcome=outcome.kind, error=getattr(outcome, "reason", None))
        return ChildRecord(
            thread=ctx.thread,
            outcome=outcome,
            lines=ctx.reply.lines,
            rich=ctx.reply.rich,
            values=writer.redact.by_name(values_set(ctx, child.thread)),
            remembered=ctx.memory_writes[len(earlier) :],
            ledger=list(ctx.ledger),
            buttons=ctx.buttons,
            duration_ms=round(writer.elapsed_ms - began, 1),
            acted=[each.tool for each in acted if each.status == "unreported"],
            told=scope.side_effects.told_under(scope),
            sources=ctx.routing.sources,
            failed_tools=ctx.routing.failed_tools,
            doubted=scope.side_effects.doubted(scope),
        )

    child.scope.note(target=target or child.thread.agent, request=child.message)
    step = Step(kind, codec_for(ChildRecord), timeout=timeout, deadline=deadline)
    try:
        result: ChildRecord = await step.run(
            child.scope, work, [stored, child.message, child.given]
        )
    except StepFailed as exc:
        code, late = exc.failure.code, exc.failure.error == StepTimeout.__name__
        failed = Failed(exc.failure.message, code, cut_off=late and code == IN_DOUBT)
        took = round(writer.elapsed_ms - began, 1)
        return ChildRecord(
            thread=child.thread, outcome=failed, lines=child.reply.lines, duration_ms=took
        )
    child.scope.side_effects.told(child.scope, result.told)
    return result


def accounted(ctx: AgentContext, outcome: Outcome) -> Outcome:
    """Return an agent's outcome, given its side effects. A call in doubt outweighs any failure."""
    scope, known, progress = ctx.scope, ctx.scope.side_effects, ctx.thread.progress
    stands_still = progress.interruption is not None or ctx.routing.handed_over
    if isinstance(outcome, Failed | Refused):
        lost = known.failed(scope, ctx.thread.agent)
        progress.unreported += lost if progress.place is not None else []
    elif isinstance(outcome, Answered | Completed | Waiting) and not stands_still:
        progress.unreported = known.told(scope, progress.unreported)
    if isinstance(outcome, Failed) and known.doubted(scope):
        return Failed(outcome.reason, IN_DOUBT, cut_off=outcome.timed_out)
    return outcome


def changed(before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    """Return the values that were written. One that was removed is None."""
    return {key: after.get(key) for key in before | after if before.get(key) != after.get(key)}


def values_set(ctx: AgentContext, before: Thread) -> dict[str, Any]:
    sensitive = () if ctx.thread.elsewhere else ctx.agent.sensitive
    return {
        name: value
        for name, value in changed(before.variables, ctx.thread.variables).items()
        if value is not None and not name.startswith("_") and name not in sensitive
    }
