"""Variables that have the name of a tool's parameter, and that its argument cannot stand for."""

from fanfold.abl.expressions.values import Json, has_value
from fanfold.conversation.context import AgentContext


def is_trusted(ctx: AgentContext, name: str, argument: Json) -> bool:
    """Whether the variable is one that a model has no say in.

    What a tool or a child reports is so once it has a value, and a flag even before.
    """
    agent, access = ctx.agent, ctx.model_access
    stored = agent.memory.persistent.get(name)
    if name in ctx.host or name in ctx.thread.locked:
        return name not in ("channel", "env")
    if not access.may_write(name) or name in agent.satisfied_by:
        return True
    if stored is not None and stored.access == "read":
        return True
    reported = name in agent.reported_names and name not in (*agent.fields, *access.listed)
    return reported and (isinstance(argument, bool) or _is_set(ctx, name))


def is_awaited(ctx: AgentContext, name: str) -> bool:
    """Whether the agent has such a variable, with no value so far."""
    agent = ctx.agent
    kept = (*agent.fields, *agent.memory.session, *agent.memory.persistent, *agent.reported_names)
    return name in kept and not _is_set(ctx, name)


def _is_set(ctx: AgentContext, name: str) -> bool:
    return has_value(ctx.env().variables.get(name))
