"""Which route a request takes, and whether its WHEN and ENABLED_WHEN let it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from fanfold.abl.expressions.env import Env
from fanfold.abl.expressions.values import get_path
from fanfold.abl.program import Agent, Condition, HandoffRoute, Route
from fanfold.conversation import events
from fanfold.conversation.context import AgentContext
from fanfold.conversation.routing.catalog import BUILT_IN, categories, is_prose
from fanfold.conversation.routing.values import is_detour, own_values
from fanfold.conversation.state.requests import Destination, TrackedRequest
from fanfold.engine.codec import size_of
from fanfold.engine.redaction import HIDDEN

MAX_CHAIN = 10
_LONGEST_VALUE = 500


def kind_of(route: Route) -> Any:
    return "handoff" if isinstance(route, HandoffRoute) else "delegate"


def destination(agent: Agent, route: Route) -> Destination:
    returns = route.returns if isinstance(route, HandoffRoute) else True
    index = agent.routes.index(route)
    return Destination(
        kind=kind_of(route),
        target=route.target,
        index=index,
        returns=returns,
        detour=is_detour(route),
    )


def routes_to(agent: Agent, target: str, kind: str | None = None) -> list[Route]:
    return [r for r in agent.routes if r.target == target and kind in (None, kind_of(r))]


def route_of(agent: Agent, to: Destination) -> Route | None:
    """The entry that a stored destination stands for, even if the entries have moved."""
    if to.index is not None and to.index < len(agent.routes):
        route = agent.routes[to.index]
        if route.target == to.target and kind_of(route) == to.kind:
            return route
    return next(iter(routes_to(agent, to.target, to.kind)), None)


def is_enabled(ctx: AgentContext, route: Route) -> bool:
    return route.enabled_when is None or route.enabled_when.enables(ctx.env())


def intent_of(
    ctx: AgentContext, request: TrackedRequest, route: Route | None
) -> dict[str, Any] | None:
    """Return the intent that a WHEN sees.

    A request that names its target asserts the category that is tested.
    """
    tested = categories(route) if route else ()
    confidence = 1 if request.confidence is None else request.confidence
    named = request.intent is None or (route is not None and request.intent == route.target)
    if named and tested and request.intent not in tested:
        return {"category": tested[0], "confidence": confidence}
    return (
        None if request.intent is None else {"category": request.intent, "confidence": confidence}
    )


def env_for(ctx: AgentContext, request: TrackedRequest, route: Route | None) -> Env:
    return ctx.env(**own_values(ctx, request) | {"intent": intent_of(ctx, request, route)})


def refusal(ctx: AgentContext, request: TrackedRequest, route: Route) -> str | None:
    """Return why the route's guards refuse the request, or None. Every check is traced."""
    if route.enabled_when is not None and not is_enabled(ctx, route):
        source = route.enabled_when.source
        ctx.emit(
            events.availability_refused,
            target=route.target,
            condition=source,
            result=False,
            whenOutcome="false",
        )
        return f"it is not available: ENABLED_WHEN {source} is false"
    if route.when is None:
        return None
    result = route.when.outcome(env := env_for(ctx, request, route))
    event = (
        events.handoff_condition_check
        if isinstance(route, HandoffRoute)
        else events.constraint_check
    )
    outcome = {True: "true", False: "false", None: "error"}[result]
    ctx.emit(
        events.route_condition_unresolved if result is None else event,
        target=route.target,
        condition=route.when.source,
        result=bool(result),
        whenOutcome="prose" if route.when.kind == "prose" else outcome,
        evaluatedContext=_values_read(ctx, route.when, env),
    )
    return None if result else f"its condition is not met: WHEN {route.when.source} is false"


def resolve(ctx: AgentContext, request: TrackedRequest, routes: Sequence[Route]) -> None:
    """Send the request down the first of `routes` that lets it, or mark why the first does not.

    A detour that is no longer needed is not the one that refuses it.
    """
    request.to = request.refusal = None
    for route in routes:
        why = refusal(ctx, request, route)
        if why is None or request.to is None or (request.to.detour and not is_detour(route)):
            request.to, request.refusal = destination(ctx.agent, route), why
        if why is None:
            return


def resolve_intent(ctx: AgentContext, request: TrackedRequest, *, by_target: bool) -> None:
    """Route a classified request: the first route that is true for it wins.

    If none is, it is refused by a route that tests its category, or else has no route. Prose
    says nothing of a category, so such a route takes only the one that is named after its target.
    """
    agent = ctx.agent
    if request.intent is None:
        return resolve(ctx, request, _catch_all(agent))
    if by_target:
        return resolve(ctx, request, routes_to(agent, request.intent))
    routes = [each for each in agent.routes if not is_prose(each) or each.target == request.intent]
    testing = [each for each in routes if is_prose(each) or request.intent in categories(each)]
    # A route that holds for any message must not swallow a greeting.
    if request.intent not in BUILT_IN or request.intent == "escalation":
        resolve(ctx, request, routes)
        if request.refusal is None:
            return None
    return resolve(
        ctx, request, testing or ([] if request.intent in BUILT_IN else _untested(agent))
    )


@lru_cache(maxsize=4096)
def routes_for(agent: Agent, intent: str) -> Sequence[Route]:
    """The routes that a request of this intent can take, whatever their guards say now."""
    testing = [route for route in agent.routes if intent in categories(route)]
    return (
        testing or routes_to(agent, intent) or ([] if intent in BUILT_IN else _untested(agent)[:1])
    )


def _untested(agent: Agent) -> list[Route]:
    """The routes that any intent may take."""
    routes = (route for route in agent.routes if not is_prose(route))
    return [route for route in routes if not (route.when and route.when.reads_intent)]


def serving_routes(agent: Agent, request: TrackedRequest) -> Sequence[Route]:
    """The request's route or, while it is on a detour or has none, those that it may take."""
    route = route_of(agent, request.to) if request.to else None
    if route is not None and not is_detour(route):
        return [route]
    if request.intent or route is None:
        return routes_for(agent, request.intent or "")
    tested = [each for name in categories(route) for each in routes_for(agent, name)]
    return list(dict.fromkeys(tested)) or list(agent.routes)


def cycle(ctx: AgentContext, to: Destination) -> str | None:
    """Return why going to this target would loop or run too deep, or None."""
    if to.kind == "flow":
        return None
    thread, above = ctx.thread, ctx.site.chain
    chain = (*dict.fromkeys((*thread.came_from, *above)), thread.agent)
    goes_back = to.kind == "handoff" and thread.came_from[-1:] == [to.target]
    if to.target in chain and not (goes_back and above.count(to.target) < 2):
        what = "Delegate cycle detected" if to.kind == "delegate" else "Handoff cycle detected"
        return f"{what}: {' -> '.join((*(above or thread.came_from), thread.agent, to.target))}"
    if max(len(chain), len(above) + 1) >= MAX_CHAIN:
        return f"the chain of agents would be more than {MAX_CHAIN} long"
    return None


def _catch_all(agent: Agent) -> list[Route]:
    """Where routes test categories, a handoff that is plainly true takes whatever fits none."""
    if not any(categories(route) for route in agent.routes):
        return []
    return [route for route in agent.handoffs if route.when is not None and route.when.always]


def _values_read(ctx: AgentContext, condition: Condition, env: Env) -> dict[str, Any]:
    """For the trace. A sensitive value may be too short to be hidden there by its text."""
    secret, values = [f"{name}." for name in (*ctx.agent.sensitive, "env")], {}
    for path in condition.paths:
        value, own = get_path(env.variables, path), f"{path}."
        if value is not None and any(own.startswith(s) or s.startswith(own) for s in secret):
            value = HIDDEN
        elif (size := size_of(value)) > _LONGEST_VALUE:
            value = f"[{size:,} characters]"
        values[path] = value
    return values
