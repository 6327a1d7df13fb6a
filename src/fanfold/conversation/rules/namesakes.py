"""Variables that have the name of a tool's parameter, and that its argument cannot stand for."""

from collections.abc import Collection

from fanfold.abl.expressions.values import Json, has_value
from fanfold.abl.program import Agent, DelegateRoute, Route, Tool
from fanfold.conversation.context import AgentContext


def counts_too(ctx: AgentContext, tool: Tool, name: str, argument: Json) -> bool:
    """Whether a rule must hold for the variable as well as for the argument.

    It must for any that has a value. A known flag, or one that a model has no say in,
    counts even while it is unset.
    """
    agent = ctx.agent
    if name in ctx.host or name in ctx.thread.locked:
        return name not in ("channel", "env")
    stored = agent.memory.persistent.get(name)
    read_only = stored is not None and stored.access == "read"
    if read_only or name in agent.satisfied_by or not ctx.model_access.may_write(name):
        return True
    is_flag = isinstance(argument, bool) and _may_be_filled(ctx, tool, name)
    return is_flag or has_value(ctx.thread.variables.get(name))


def is_known(agent: Agent, tool: Tool, name: str) -> bool:
    """Whether the agent declares or writes the variable, if only from another tool's result."""
    kept = (agent.fields, agent.memory.session, agent.memory.persistent)
    others = (each for each in agent.tools.values() if each.name != tool.name)
    results = (each.returns for each in others if each.name in agent.unpacked_tools)
    returned = {field.name for each in results if each for field in each.fields}
    written = (agent.reported_names, agent.written_names, returned)
    return any(name in each for each in (*kept, *written))


def _may_be_filled(ctx: AgentContext, tool: Tool, name: str) -> bool:
    """By the agent, by one that has handed over to it, or by a route that leads to either."""
    agents = ctx.services.program.agents
    chain = {ctx.agent.name, *ctx.thread.came_from, *ctx.site.chain} & agents.keys()
    routes = (route for each in agents.values() for route in each.routes if route.target in chain)
    known = any(is_known(agents[each], tool, name) for each in chain)
    return known or any(name in _carried(route) for route in routes)


def _carried(route: Route) -> Collection[str]:
    if isinstance(route, DelegateRoute):
        return route.input
    return (*route.passes, *(each.path for each in route.sets))
