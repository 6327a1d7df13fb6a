"""A step's PARALLEL: its calls overlap, and take effect together, in the order listed.

Each call works at a path of its own and on its own copy of the thread, so neither what it sees nor
the steps that it numbers depend on which of the others has ended.
"""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from fanfold.abl.expressions.values import set_path
from fanfold.abl.program import ParallelCall, Step
from fanfold.conversation import events
from fanfold.conversation.agent.actions import follow_up, prepare_call
from fanfold.conversation.agent.tool_calls import Invocation, run_calls
from fanfold.conversation.context import AgentContext, Transition
from fanfold.conversation.error_handlers import Fault
from fanfold.conversation.gather.acting import has_side_effects
from fanfold.conversation.gather.sources import note_source
from fanfold.conversation.reply import ReplyBuffer
from fanfold.conversation.routing_state import RoutingState
from fanfold.conversation.rules.sensitive import hide_values
from fanfold.engine.fanout import fan_out
from fanfold.engine.outcomes import Failure, Outcome
from fanfold.engine.scope import Scope

MAX_ITEMS = 100
"""The most calls that one FOR_EACH makes."""

_NOT_STARTED = "not_started"


class Joined(NamedTuple):
    """The result of a step's parallel calls.

    `move` leaves the step. Otherwise `fault` is the first call's that failed, if any did.
    """

    move: Transition
    fault: Fault | None
    partial: bool


@dataclass(frozen=True, slots=True)
class _Branch:
    """One call, with its own context and the variables that it began with.

    It has no `invocation` if its WHEN was false.
    """

    ctx: AgentContext
    before: Mapping[str, Any]
    invocation: Invocation | None

    @property
    def result(self) -> Any:
        return self.invocation and self.invocation.result


@dataclass(frozen=True, slots=True)
class _Ended:
    """An item of the list. `visible` has its own result, and those of all that it waited for."""

    branches: Sequence[_Branch]
    visible: Mapping[str, Any]

    @property
    def calls(self) -> list[Invocation]:
        return [each.invocation for each in self.branches if each.invocation]

    @property
    def succeeded(self) -> bool:
        return not any(call.fault for call in self.calls)


async def run_parallel(ctx: AgentContext, step: Step, *, retries: bool) -> Joined:
    """Run a step's parallel calls. With `retries`, ON_ERROR's RETRY applies to each call."""
    ended = await _Calls(ctx, step, retries).run()
    for entry, each in zip(step.parallel, ended, strict=True):
        _keep(ctx, entry.name, each.visible[entry.name], answered=each.succeeded)
    hide_values(ctx)
    calls = [call for each in ended for call in each.calls]
    faults = [call.fault for call in calls if call.fault]
    succeeded = len(calls) - len(faults) + sum(not each.branches for each in ended)
    outcome = "success" if not faults else "partial" if succeeded else "failure"
    ctx.trace(
        events.flow_parallel,
        step=step.name,
        outcome=outcome,
        completedCount=len(calls) - len(faults),
        failedCount=len(faults),
    )
    move = await _follow_up(ctx, calls)
    branches = [branch for each in ended for branch in each.branches]
    for branch in branches:
        _take_effect(ctx, branch)
    if move is None and (stopped := [b for b in branches if b.invocation and b.invocation.ends]):
        move = _stop_as(ctx, stopped[0])
    fault = min(faults, key=lambda each: each.code == _NOT_STARTED, default=None)
    return Joined(move, fault, outcome == "partial")


class _Calls:
    def __init__(self, ctx: AgentContext, step: Step, retries: bool) -> None:
        self._ctx = ctx
        self._entries = step.parallel
        self._retries = retries
        self._scope = ctx.scope.next("parallel")
        self._slots = asyncio.Semaphore(step.max_concurrency)
        self._ended: dict[str, _Ended] = {}

    async def run(self) -> list[_Ended]:
        index = {entry.name: at for at, entry in enumerate(self._entries)}
        needs = {index[each.name]: [index[name] for name in each.after] for each in self._entries}
        _values(await fan_out(self._entries, self._run_entry, needs=needs))
        return [self._ended[entry.name] for entry in self._entries]

    async def _run_entry(self, entry: ParallelCall) -> None:
        needs = {name: self._ended[name] for name in entry.after}
        visible = {name: value for each in needs.values() for name, value in each.visible.items()}
        own = _copy(self._ctx, self._scope.child(entry.name), visible)
        result: Any
        if failed := [name for name, each in needs.items() if not each.succeeded]:
            branches = [_refused(own, entry, _NOT_STARTED, f"it needs {failed[0]}, which failed")]
            result = branches[0].result
        elif entry.for_each is None:
            branches = [await self._call(own, entry, {})]
            result = branches[0].result
        else:
            items = entry.for_each.source.evaluate(own.env())
            branches, result = await self._call_each(own, entry, entry.for_each.item, items)
        self._ended[entry.name] = _Ended(branches, visible | {entry.name: result})

    async def _call_each(
        self, ctx: AgentContext, entry: ParallelCall, name: str, items: Any
    ) -> tuple[list[_Branch], Any]:
        async def call(index: int) -> _Branch:
            own = _copy(ctx, ctx.scope.child(str(index)), {})
            return await self._call(own, entry, {name: items[index]})

        if not isinstance(items, list):
            refused = _refused(ctx, entry, "validation_error", "FOR_EACH was given no list")
        elif len(items) > MAX_ITEMS:
            why = f"FOR_EACH takes at most {MAX_ITEMS} items, and was given {len(items):,}"
            refused = _refused(ctx, entry, "limit", why)
        else:
            branches = _values(await fan_out(range(len(items)), call))
            return branches, [each.result for each in branches]
        return [refused], refused.result

    async def _call(
        self, ctx: AgentContext, entry: ParallelCall, names: Mapping[str, Any]
    ) -> _Branch:
        action, before = entry.call, dict(ctx.thread.variables)
        tool = ctx.agent.tools[action.tool]
        if action.when and not action.when.holds(ctx.env(**names)):
            return _Branch(ctx, before, None)
        if has_side_effects(ctx.services, ctx.agent, tool.name):
            why = f"the binding of {tool.name} has side effects, so it cannot run in PARALLEL"
            return _refused(ctx, entry, "blocked", why)
        prepared = prepare_call(ctx, tool, action, names)
        if not isinstance(prepared, Invocation):
            stopped = Invocation(tool, {}, ends=prepared)
            stopped.refuse(ctx, "blocked", "a constraint or a missing value stopped it", line="")
            return _Branch(ctx, before, stopped)
        async with self._slots:
            await run_calls(ctx, [prepared], retries=self._retries)
        return _Branch(ctx, before, prepared)


def _copy(ctx: AgentContext, scope: Scope, results: Mapping[str, Any]) -> AgentContext:
    variables = dict(ctx.thread.variables)
    own = {"variables": variables, "progress": ctx.thread.progress.model_copy(deep=True)}
    thread = ctx.thread.model_copy(update=own | {"questions": []})
    copy = replace(ctx, scope=scope, thread=thread, reply=ReplyBuffer(), routing=RoutingState())
    for name, result in results.items():  # a call that needs one that failed is not made
        _keep(copy, name, result, answered=True)
    hide_values(copy)
    return copy


def _keep(ctx: AgentContext, name: str, result: Any, *, answered: bool) -> None:
    set_path(ctx.thread.variables, name, result)
    if answered:
        note_source(ctx, [name], "authoritative_tool")


def _refused(ctx: AgentContext, entry: ParallelCall, code: str, reason: str) -> _Branch:
    call = Invocation(ctx.agent.tools[entry.call.tool], {})
    call.refuse(ctx, code, reason)
    return _Branch(ctx, dict(ctx.thread.variables), call)


def _values(outcomes: Sequence[Outcome[Any]]) -> list[Any]:
    """A tool's failure is a result, so a failure here is a fault of our own."""
    for outcome in outcomes:
        if isinstance(outcome, Failure):
            raise outcome.cause or RuntimeError(outcome.message)
    return [outcome.value for outcome in outcomes if not isinstance(outcome, Failure)]


async def _follow_up(ctx: AgentContext, calls: Sequence[Invocation]) -> Transition:
    """The tools' own `on_result` and `on_error`, up to the first that leaves the step."""
    for call in calls:
        started = call.ends is None and not (call.fault and call.fault.code == _NOT_STARTED)
        if started and (move := await follow_up(ctx, call)):
            return move
    return None


def _take_effect(ctx: AgentContext, branch: _Branch) -> None:
    """What the rules round a call have said, counted and cleared."""
    own, thread = branch.ctx, ctx.thread
    asked = {question.text for question in own.thread.questions}
    for line in own.reply.lines:
        if line not in ctx.reply.lines and line not in asked:
            ctx.say(line)
    for name, value in branch.before.items():
        if name not in own.thread.variables:
            thread.variables.pop(name, None)
        elif own.thread.variables[name] is not value:
            thread.variables[name] = own.thread.variables[name]
    failures = thread.progress.rules.failures
    for rule, count in own.thread.progress.rules.failures.items():
        failures[rule] = max(count, failures.get(rule, 0))
    thread.progress.has_results |= own.thread.progress.has_results
    ctx.routing.failed_tools += own.routing.failed_tools
    ctx.routing.own_calls += own.routing.own_calls
    ctx.routing.empty_searches += own.routing.empty_searches
    ctx.routing.sources += own.routing.sources


def _stop_as(ctx: AgentContext, branch: _Branch) -> Transition:
    """Leave the step as this call would have, had it been the only one."""
    assert branch.invocation is not None
    progress, own = ctx.thread.progress, branch.ctx.thread
    progress.collecting, progress.gather = own.progress.collecting, own.progress.gather
    progress.amending, progress.excused = own.progress.amending, own.progress.excused
    progress.rules.returns = own.progress.rules.returns
    ctx.thread.questions += own.questions
    for question in own.questions:
        ctx.say(question.text)
    return branch.invocation.ends
