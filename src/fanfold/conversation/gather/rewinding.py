"""Where a flow goes back to when a value is corrected, so that nothing rests on the old one."""

from collections.abc import Collection
from functools import lru_cache

from fanfold.abl.program import Call, Delegate, Flow, Goto, Handoff, Step
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.acting import has_side_effects, parts_of
from fanfold.conversation.state.progress import FlowPosition

_BEFORE_THE_CALL = ("enter", "check", "check_failed", "attachment", "gather", "call")


def restart_for(ctx: AgentContext, names: Collection[str]) -> FlowPosition | None:
    """The place from which the flow uses these variables, or None if it may have acted since.

    That is the first step that gathers one of them, or else the start.
    """
    flow, here = ctx.agent.flow, ctx.thread.progress.place
    assert flow is not None
    if here is None or here.step not in flow.steps:
        return FlowPosition(step=flow.entry)
    passed = [
        name
        for name in _reachable(flow, flow.entry)
        if name == here.step or here.step in _reachable(flow, name, here.step)
    ]
    gathering = [name for name in passed if any(f.name in names for f in flow.steps[name].gather)]
    gathered = {field.name for name in gathering for field in flow.steps[name].gather}
    start = gathering[0] if gathering and gathered >= set(names) else flow.entry
    between = [name for name in _reachable(flow, start, here.step) if name in passed]
    if any(_may_act(ctx, flow.steps[name]) for name in between if name != here.step):
        return None
    step = flow.steps[here.step]
    done = step.actions if here.phase in _BEFORE_THE_CALL else step
    awaits_yes = {pending.tool for pending in ctx.thread.progress.pending}
    if (start != here.step or here.phase not in _BEFORE_THE_CALL) and _may_act(
        ctx, done, awaits_yes
    ):
        return None
    if start not in gathering:
        return FlowPosition(step=start)
    early = flow.steps[start].respond_before_gather
    return FlowPosition(step=start, phase="gather", presented=True, responded=early)


def _may_act(ctx: AgentContext, part: object, spared: Collection[str] = ()) -> bool:
    reasons = isinstance(part, Step) and part.reasoning
    tools = [each.tool for each in parts_of(part) if isinstance(each, Call)]
    if isinstance(part, Step) and reasons:
        tools += ctx.agent.tools if part.available_tools is None else part.available_tools
    return any(isinstance(each, Delegate | Handoff) for each in parts_of(part)) or any(
        has_side_effects(ctx.services, ctx.agent, tool) for tool in tools if tool not in spared
    )


@lru_cache(maxsize=4096)
def _reachable(flow: Flow, start: str, stop: str | None = None) -> tuple[str, ...]:
    """The steps that can follow `start`, nearest first, without going on from `stop`."""
    found = [start]
    for name in found:
        nexts = (each.step for each in parts_of(flow.steps[name]) if isinstance(each, Goto))
        found += [each for each in dict.fromkeys(nexts) if each not in found and name != stop]
    return tuple(found)
