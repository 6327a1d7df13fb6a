"""Which parts of an agent may have side effects, as far as its program shows."""

from collections.abc import Iterator
from dataclasses import fields as members
from dataclasses import is_dataclass, replace

from fanfold.abl.program import Agent, Call, Delegate, Goto, Handoff, Step, Tool
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.fields import is_locked
from fanfold.conversation.services import Services


def has_side_effects(services: Services, agent: Agent, tool: str) -> bool:
    declared, bound = agent.tools.get(tool), services.tools.get(agent.name, {}).get(tool)
    return bool((declared and declared.side_effects) or (bound and bound.side_effects))


def acts_unasked(services: Services, agent: Agent) -> bool:
    """Whether it has a side effect that nobody is asked to approve."""
    return any(_needs_no_yes(services, agent, tool) for tool in agent.tools.values())


def may_act_unasked(ctx: AgentContext) -> bool:
    """Whether the flow, or a child of its, has a side effect that nobody is asked to approve."""
    agent = ctx.agent
    assert agent.flow is not None
    parts = (*agent.flow.steps.values(), agent.flow.digressions, agent.action_handlers)
    children = [*_children(parts), *(route.target for route in agent.routes)]
    return acts_unasked(ctx.services, agent) or any(_is_unchecked(ctx, c) for c in children)


def acts_before_asking(ctx: AgentContext) -> bool:
    """Whether the flow may have such a side effect before it has asked the customer anything."""
    agent, flow = ctx.agent, ctx.agent.flow
    assert flow is not None
    found = [flow.entry]
    for name in found:
        step = flow.steps[name]
        part: object = step
        if any(field.required and not is_locked(ctx, field) for field in step.gather):
            part = step.actions
        elif step.on_input or step.on_action:
            part = replace(step, on_input=(), on_action=(), then=None)
        tools = [agent.tools.get(each.tool) for each in parts_of(part) if isinstance(each, Call)]
        if any(tool and _needs_no_yes(ctx.services, agent, tool) for tool in tools):
            return True
        if any(_is_unchecked(ctx, child) for child in _children(part)):
            return True
        nexts = (each.step for each in parts_of(part) if isinstance(each, Goto))
        found += [each for each in dict.fromkeys(nexts) if each not in found]
    return False


def parts_of(part: object) -> Iterator[object]:
    """A part of a program and all that it holds."""
    if isinstance(part, tuple):
        for each in part:
            yield from parts_of(each)
    elif is_dataclass(part) and type(part).__module__.startswith(
        Step.__module__.rpartition(".")[0]
    ):
        yield part
        for member in members(part):
            yield from parts_of(getattr(part, member.name))


def _needs_no_yes(services: Services, agent: Agent, tool: Tool) -> bool:
    asks = tool.needs_confirmation or tool.confirm == "when_side_effects"
    return not asks and has_side_effects(services, agent, tool.name)


def _children(part: object) -> list[str]:
    return [each.agent for each in parts_of(part) if isinstance(each, Delegate | Handoff)]


def _is_unchecked(ctx: AgentContext, child: str) -> bool:
    """Whether it acts unasked, or may: one that runs elsewhere or has children of its own."""
    agent = ctx.services.program.agents.get(child)
    if agent is None or agent.routes:
        return True
    steps = tuple(agent.flow.steps.values()) if agent.flow else ()
    return bool(_children(steps)) or acts_unasked(ctx.services, agent)
