"""Who may set the values that a route gives its target: the customer, or a trusted source."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

from fanfold.abl.expressions.values import has_value, set_path
from fanfold.abl.program import Agent, DelegateRoute, Field, HandoffRoute, Route
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.fields import is_plain, takes_answers
from fanfold.conversation.gather.units import as_given
from fanfold.conversation.routing_state import TaskResult
from fanfold.conversation.state.requests import TrackedRequest
from fanfold.engine.redaction import HIDDEN

_RECENT = 6


@dataclass(frozen=True, slots=True)
class Slot:
    """A field that the customer may fill for a request. It `feeds` these names of the target.

    It is the `caller`'s, or else the target's own. One that is asked `later` loses a tie.
    """

    field: Field
    feeds: tuple[str, ...]
    caller: bool = False
    later: bool = False

    @property
    def name(self) -> str:
        return self.field.name


def sources_of(route: Route) -> Mapping[str, str]:
    """The caller's path for each name that the route feeds."""
    return route.input if isinstance(route, DelegateRoute) else {n: n for n in route.passes}


def is_detour(route: Route | None) -> bool:
    """Whether the request is routed again when the target returns."""
    on_return = route.on_return if isinstance(route, HandoffRoute) and route.returns else None
    return on_return is not None and on_return.action == "resume_intent"


def trusted_names(ctx: AgentContext, route: Route) -> set[str]:
    """The target's names that no words and no model may set."""
    names = {name for name, path in sources_of(route).items() if _is_trusted(ctx, path)}
    if isinstance(route, HandoffRoute):
        names |= {each.path for each in route.sets}
        inherited = ctx.thread.variables.keys() - ctx.agent.fields.keys()
        names |= inherited & _written_by_others(ctx.agent) | set(ctx.thread.locked)
    return names


def slots_of(ctx: AgentContext, routes: Iterable[Route]) -> list[Slot]:
    """Return what a request for any of these routes may give values for."""
    slots: dict[str, Slot] = {}
    for route in routes:
        trusted = frozenset(trusted_names(ctx, route))
        if not (fields := _fields_on(ctx, route)):
            continue
        hosted = (name for name in fields if name in ctx.host)
        key = "slots", route, trusted, *ctx.thread.locked, *hosted
        for slot in ctx.services.derive(key, partial(_slots, ctx, route, trusted)):
            slots.setdefault(slot.name, slot)
    return list(slots.values())


def own_values(ctx: AgentContext, request: TrackedRequest) -> dict[str, Any]:
    """The caller's variables as this request has them, to be laid over the thread's."""
    names: dict[str, Any] = {}
    for name, value in request.values.items():
        if name in ctx.agent.fields:
            root = name.partition(".")[0]
            names.setdefault(
                root, None if root == name else deepcopy(ctx.thread.variables.get(root))
            )
            set_path(names, name, value)
    return names


def refresh(request: TrackedRequest, written: Mapping[str, Any]) -> None:
    """Take over what an earlier task has found out, where the customer has not said otherwise."""
    for name in request.values.keys() & written.keys() - set(request.stated):
        request.values[name] = written[name]


def note_served(ctx: AgentContext, result: TaskResult) -> None:
    """Note what a task's requests were served with."""
    task, route, record = result.task, result.route, result.record
    target = ctx.services.program.agents.get(task.to.target)
    if route is None or task.to.detour:
        return
    slots, had = slots_of(ctx, [route]), record.thread.variables if record else {}
    fields = target.fields if target else {}
    secret = {*(target.sensitive if target else ())}
    secret.update(name for slot in slots if slot.field.sensitive for name in slot.feeds)
    for request in task.requests:
        served = {
            n: request.values.get(slot.name) for slot in slots for n in slot.feeds or [slot.name]
        }
        held = {name: value for name in fields if has_value(value := as_given(had, name))}
        if result.status == "timed_out":  # its thread is as it was before any correction
            held = {name: value for name, value in held.items() if served.get(name) is None}
        served |= held
        request.served_with = {
            n: HIDDEN if n in secret else v for n, v in served.items() if has_value(v)
        }
        for slot in slots:
            value = next((served[name] for name in slot.feeds if served[name] is not None), None)
            request.values[slot.name] = request.values.get(slot.name) if value is None else value


def remember(ctx: AgentContext, result: TaskResult) -> None:
    """Keep a task's request for a follow-up, and make its values the ones last used."""
    task, request, recent = result.task, result.task.requests[-1], ctx.agenda.recent
    if result.route is None or task.to.detour or task.authored:
        return
    fields = [slot.field for slot in slots_of(ctx, [result.route])]
    lasting = {
        field.name
        for field in fields
        if not (field.transient or field.sensitive or field.satisfied_by)
    }
    values = {n: v for n, v in request.values.items() if v is not None and n in lasting}
    kept = TrackedRequest(text="", intent=request.intent, to=request.to, values=values)
    ctx.ledger.settle(kept, result.status)
    recent[:] = [*(each for each in recent if each.to != kept.to), kept][-_RECENT:]
    if result.status == "answered":
        ctx.routing.served.append(kept)
    for name in ctx.agent.fields.keys() & request.stated:
        if request.values.get(name) is not None:
            set_path(ctx.thread.variables, name, request.values[name])


def _fields_on(ctx: AgentContext, route: Route) -> list[str]:
    target = ctx.services.program.agents.get(route.target)
    return [*ctx.agent.fields, *(target.fields if target else ())]


def _slots(ctx: AgentContext, route: Route, trusted: Collection[str]) -> list[Slot]:
    if is_detour(route):
        return []
    slots = []
    agent, sources = ctx.agent, sources_of(route)
    target = ctx.services.program.agents.get(route.target)
    theirs = _with_conversions(target) if target else {}
    read = {*sources.values(), *(route.when.paths if route.when else ())}
    fed: set[str] = set()
    for field in agent.gather:
        if _is_customers(ctx, field.name) and (field.name in read or field.required):
            feeds = tuple(name for name, path in sources.items() if path == field.name)
            if field.name in theirs and field.name not in (*sources, *trusted):
                feeds += (field.name,)
            fed.update(feeds)
            readable = _readable(field, next((theirs[n] for n in feeds if n in theirs), None))
            slots.append(Slot(readable, feeds, caller=True))
    first = {field.name for field in opening_fields(target)} if target else set()
    for name, field in theirs.items():
        if target and not takes_answers(target, name):
            continue
        if name not in fed and name not in trusted and name not in ctx.host:
            slots.append(Slot(field, (name,), later=name not in first))
    return slots


def _with_conversions(agent: Agent) -> dict[str, Field]:
    """Its fields. One that is declared at top level has its unit only in the step that asks."""
    return {**agent.fields} | {
        name: replace(agent.fields[name], conversion=each)
        for name, each in agent.conversions.items()
    }


def opening_fields(agent: Agent) -> Sequence[Field]:
    """The fields that an agent reads its first message for."""
    return agent.gather if agent.flow is None else agent.flow.steps[agent.flow.entry].gather


@lru_cache(maxsize=4096)
def _readable(field: Field, fed: Field | None) -> Field:
    """A plain field is recognised as the one that it feeds is."""
    if fed is None or not is_plain(field) or field.validation:
        return field
    return replace(
        fed, name=field.name, prompt=field.prompt, sensitive=fed.sensitive or field.sensitive
    )


def _is_customers(ctx: AgentContext, path: str) -> bool:
    variable = ctx.agent.memory.session.get(path)
    barred = path in ctx.host or path in ctx.thread.locked or (variable and variable.readonly)
    return path in ctx.agent.fields and not barred and takes_answers(ctx.agent, path)


def _is_trusted(ctx: AgentContext, path: str) -> bool:
    """A name that the caller neither declares nor has is no source, and feeds nothing."""
    if _is_customers(ctx, path) or path in ("input", "turn_input"):
        return False
    agent = ctx.agent
    declared = path in agent.memory.session or path in _written_by_others(agent) or path in ctx.host
    return declared or "." in path or has_value(ctx.thread.variables.get(path))


@lru_cache(maxsize=1024)
def _written_by_others(agent: Agent) -> frozenset[str]:
    read_only = (name for name, each in agent.memory.session.items() if each.readonly)
    return frozenset((*agent.reported_names, *agent.tools, *agent.memory.persistent, *read_only))
