"""The thread that a delegate, a handoff's target or a branch of a flow starts with.

Everything in it is a copy, so nothing that a child does reaches its caller unasked.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any

from fanfold.abl.expressions.values import get_path, has_value, set_path
from fanfold.abl.program import Agent, DelegateRoute, HandoffRoute, History, Route
from fanfold.conversation.activation import Activation
from fanfold.conversation.gather.place import place_of
from fanfold.conversation.gather.storing import compute
from fanfold.conversation.gather.values import Invalid, read_value
from fanfold.conversation.memory import grant
from fanfold.conversation.routing.catalog import purpose
from fanfold.conversation.routing.guards import env_for, route_of
from fanfold.conversation.state import Agenda, Elsewhere, Said, Task, Thread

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


async def child_thread(act: Activation, task: Task, earlier: Sequence[Task]) -> Thread:
    """A new thread for the task, or the target's parked one. `earlier` tasks lend their results."""
    if task.to.kind == "flow":
        update = {"agenda": Agenda(), "questions": [], "jump": task.to.jump}
        return act.thread.model_copy(update=update).model_copy(deep=True)
    route = route_of(act.agent, task.to)
    if task.to.kind == "delegate":
        child = await _delegate(act, task, route if isinstance(route, DelegateRoute) else None)
    else:
        child = await _handoff(act, task, route if isinstance(route, HandoffRoute) else None)
    if route is not None:
        grant(act, route, child)
    if results := [other for other in earlier if other.result]:
        listed = [{"request": other.request, "result": other.result} for other in results]
        child.variables["earlier_results"] = listed
        child.unseen.append("earlier_results")
        told = "\n".join(f'- "{other.request}": {other.result}' for other in results)
        child.briefing += f"\nEarlier requests of the same message, with their results:\n{told}"
    child.briefing = child.briefing.strip()
    return child


def passed_names(route: Route) -> Iterable[str]:
    """The fields that a routing call may fill."""
    return route.input if isinstance(route, DelegateRoute) else route.passes


async def _delegate(act: Activation, task: Task, route: DelegateRoute | None) -> Thread:
    child, skipped = Thread(agent=task.to.target), []
    if route is not None:
        env = env_for(act, task.asks[0], route)
        child.briefing = purpose(route, env)
        authored = {name: get_path(env.variables, path) for name, path in route.input.items()}
        skipped = _fill(act, child, await _arguments(act, task) | _set(authored), route.input)
    act.scope.emit("delegate_start", target=child.agent, purpose=child.briefing, skipped=skipped)
    return child


async def _handoff(act: Activation, task: Task, route: HandoffRoute | None) -> Thread:
    route = route or HandoffRoute(target=task.to.target, at=act.agent.at)
    env = env_for(act, task.asks[0], route)
    summary = purpose(route, env)
    child = act.thread.agenda.parked.pop(route.target, None) or _inherit(act, task, route, summary)
    child.briefing = summary
    child.elsewhere = None if route.remote is None else Elsewhere()
    authored = {name: get_path(env.variables, name) for name in route.passes}
    message = {name: task.message for name in route.passes if name in _MESSAGE_NAMES}
    passed = message | await _arguments(act, task) | _set(authored)
    passed |= {each.path: each.value.evaluate(env) for each in route.sets}
    skipped = _fill(act, child, passed, route.passes)
    child.unseen = [name for name in child.unseen if name not in passed]
    act.scope.emit(
        "handoff",
        to=child.agent,
        context=passed | ({"summary": summary} if summary else {}),
        returnExpected=task.to.returns,
        reasonCode="handoff_return_expected" if task.to.returns else "handoff_permanent",
        skipped=skipped,
    )
    if fields := _declared(act, child.agent).fields:
        act.scope.emit(
            "handoff_context_seed",
            seededFields=[name for name in fields if name in passed],
            remainingWaitingFields=[
                name
                for name, field in fields.items()
                if field.required and not has_value(child.variables.get(name))
            ],
        )
    return child


def _inherit(act: Activation, task: Task, route: HandoffRoute, summary: str) -> Thread:
    caller = act.thread
    inherited = {
        name: deepcopy(value)
        for name, value in _set(caller.variables).items()
        if name not in act.agent.fields and not name.startswith("_")
        if name not in ("granted_memory", "earlier_results")
    }
    history = list(caller.history)
    if act.message and act.message != task.message:  # the rest of the message is context too
        history.append(Said(role="user", text=act.message))
    goes_back = caller.came_from[-1:] == [route.target]
    came_from = caller.came_from[:-1] if goes_back else [*caller.came_from, caller.agent]
    return Thread(
        agent=route.target,
        variables=inherited | {"handoff_from": caller.agent},
        unseen=[name for name in inherited if name not in _SHOWN_TO_A_TARGET],
        history=_recent(history, route.history, summary),
        came_from=[] if task.to.returns else came_from,
    )


def _recent(history: list[Said], wanted: History, summary: str) -> list[Said]:
    counts = {"full": len(history), "last_n": wanted.count, "auto": 0 if summary else _AUTO_HISTORY}
    count = counts.get(wanted.mode) or 0
    return history[-count:] if count else []


async def _arguments(act: Activation, task: Task) -> dict[str, Any]:
    """What the routing calls gave, less what no model may write and what a field rejects."""
    target = _declared(act, task.to.target)
    declared = (*act.agent.memory.session.values(), *target.memory.session.values())
    locked = {variable.name for variable in declared if variable.readonly}
    given = {name: value for ask in task.asks for name, value in _set(ask.arguments).items()}
    kept = {}
    for name, value in given.items():
        if name in target.sensitive:
            act.scope.hide(value)
        field = target.fields.get(name)
        with suppress(Invalid):
            if name not in locked and field is None:
                kept[name] = value
            elif name not in locked and field is not None:
                kept[name] = await compute(
                    [field], partial(read_value, field, value, place_of(act))
                )
    if refused := [name for name in given if name not in kept]:
        act.scope.emit("routing_arguments_refused", target=target.name, fields=refused)
    return kept


def _fill(
    act: Activation, child: Thread, values: Mapping[str, Any], expected: Iterable[str]
) -> list[str]:
    """Write the values into the child, and name the `expected` ones that there are none for."""
    sensitive = _declared(act, child.agent).sensitive
    for path, value in values.items():
        if path in sensitive:
            act.scope.hide(value)
        set_path(child.variables, path, deepcopy(value))
    return [name for name in expected if name not in values]


def _declared(act: Activation, name: str) -> Agent:
    """An agent that runs elsewhere declares nothing here."""
    return act.services.program.agents.get(name) or Agent(
        name=name, at=act.agent.at, goal=act.agent.goal
    )


def _set(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if has_value(value)}
