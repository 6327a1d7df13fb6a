"""Variables that have the name of a tool's parameter, and that its argument cannot stand for."""

from collections.abc import Collection

from fanfold.abl.expressions.values import Json, has_value
from fanfold.abl.program import Agent, DelegateRoute, Route, Tool
from fanfold.conversation.context import AgentContext


def counts_too(ctx: AgentContext, tool: Tool, name: str, argument: Json) -> bool:
    """Whether a rule must hold for the variable as well as for the argument.

    It must for any that has a value. While it is unset, an argument stands only for what the
    customer or the model could have supplied anyway, and never for a flag.
    """
    if has_value(ctx.thread.variables.get(name)) or _is_protected(ctx, name):
        return True
    callers = _callers(ctx)
    carried = any(name in _carried(route) for route in _routes_to(ctx, callers))
    if isinstance(argument, bool):
        return carried or any(is_known(each, tool, name) for each in callers)
    writers = callers if carried and name not in ctx.agent.fields else [ctx.agent]
    return any(name in each.computed_names(tool) for each in writers)


def is_known(agent: Agent, tool: Tool, name: str) -> bool:
    """Whether the agent declares or writes the variable, if only from another tool's result."""
    return name in agent.own_names or name in agent.computed_names(tool)


def _is_protected(ctx: AgentContext, name: str) -> bool:
    """Whether it comes from a trusted source, or a model has no say in it."""
    stored = ctx.agent.memory.persistent.get(name)
    return (
        name in ctx.trusted_names
        or name in ctx.thread.locked
        or (stored is not None and stored.access == "read")
        or name in ctx.agent.satisfied_by
        or not ctx.model_access.may_write(name)
    )


def _callers(ctx: AgentContext) -> list[Agent]:
    """The agent, and those that have handed over or delegated to it."""
    agents = ctx.services.program.agents
    names = {ctx.agent.name, *ctx.thread.came_from, *ctx.site.chain}
    return [agents[name] for name in names if name in agents]


def _routes_to(ctx: AgentContext, targets: list[Agent]) -> list[Route]:
    names, agents = {each.name for each in targets}, ctx.services.program.agents.values()
    return [route for each in agents for route in each.routes if route.target in names]


def _carried(route: Route) -> Collection[str]:
    if isinstance(route, DelegateRoute):
        return route.input
    return (*route.passes, *(each.path for each in route.sets))
