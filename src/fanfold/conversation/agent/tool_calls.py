"""Running tool calls that are ready to run, between their guardrails."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from fanfold.abl.program import Tool
from fanfold.conversation import events
from fanfold.conversation.agent.articles import note_search
from fanfold.conversation.agent.constraints import enforce
from fanfold.conversation.context import AgentContext, Transition
from fanfold.conversation.credentials import token_names
from fanfold.conversation.error_handlers import Fault, HandlerRetry
from fanfold.conversation.gather.sources import note_source
from fanfold.conversation.generated_values import without_generated
from fanfold.conversation.rules.constraints import check_before_call
from fanfold.conversation.rules.enforcement import block
from fanfold.conversation.rules.guardrails import check_guardrails
from fanfold.conversation.rules.verdicts import Blocked, Passed
from fanfold.engine.codec import digest
from fanfold.engine.errors import IN_DOUBT, StepTimeout
from fanfold.engine.fanout import fan_out
from fanfold.engine.issued_tokens import keep_tokens_in
from fanfold.engine.journal import SideEffect
from fanfold.engine.outcomes import Failure
from fanfold.engine.scope import Scope
from fanfold.tools.tool import PRESUMED, call_tool

MAX_CALLS_AT_ONCE = 16


@dataclass(slots=True)
class Invocation:
    """One call. Once it has run it has a `value` or a `fault`, and perhaps `ends` the agent's
    part. `may_act` is as in `call_tool`. One that has had a side effect has its `key`. It is
    `presumed` to be an earlier call if that was settled as done with no result.
    """

    tool: Tool
    arguments: dict[str, Any]
    value: Any = None
    fault: Fault | None = None
    ends: Transition = None
    may_act: bool = True
    key: str | None = None
    presumed: SideEffect | None = None

    @property
    def result(self) -> Any:
        return self.value if self.fault is None else {"success": False, "error": self.fault.error}

    @property
    def inputs_digest(self) -> str:
        return digest([self.tool.name, sorted(self.arguments.items())])

    def refuse(self, ctx: AgentContext, code: str, reason: str, line: str | None = None) -> None:
        self.fault = Fault("tool_error", code, reason, line=line)
        ctx.trace(events.tool_refused, tool=self.tool.name, code=code, reason=reason)


async def run_calls(
    ctx: AgentContext, calls: Sequence[Invocation], *, retries: bool = True
) -> None:
    """Run together those that have no fault yet. With `retries`, ON_ERROR's RETRY applies.

    Only the tools overlap. All that touches the thread or numbers a step happens in call order.
    """
    for call in calls:
        if call.fault is not None and call.fault.code == "declined" and _has_acted(ctx, call):
            call.fault, call.may_act = None, False
        if call.fault is None:
            await _admit(ctx, call)
        if call.fault is not None and _is_in_doubt(ctx, call):  # so a no does not mean "not done"
            ctx.scope.side_effects.refused(ctx.scope.child(call.tool.name))
            call.fault = replace(call.fault, in_doubt=True, line=None)
    ready = [(call, ctx.scope.next(call.tool.name)) for call in calls if call.fault is None]

    ctx.routing.own_calls += len(ready)
    for call, scope in ready:
        ctx.earlier_calls.place(scope, call.inputs_digest)

    async def run(item: tuple[Invocation, Scope]) -> Any:
        call, scope = item
        bound = ctx.services.tools[ctx.thread.agent][call.tool.name]
        return await call_tool(
            scope,
            bound,
            call.arguments,
            agent=ctx.thread.agent,
            side_effects=call.tool.side_effects,
            timeout=call.tool.timeout or ctx.agent.execution.tool_timeout,
            default_timeout=ctx.settings.runtime.tool_timeout,
            retry=HandlerRetry(ctx, "tool_error", bound.retry) if retries else None,
            stable=without_generated(ctx.thread, call.arguments),
            may_act=call.may_act,
            token_names=token_names(ctx.services),
        )

    outcomes = await fan_out(ready, run, limit=MAX_CALLS_AT_ONCE)
    for (call, scope), outcome in zip(ready, outcomes, strict=True):
        if isinstance(outcome, Failure):
            _fail(ctx, call, outcome)
        else:
            await _accept(ctx, call, scope, outcome.value)


def note_result(ctx: AgentContext, call: Invocation, paths: Sequence[str]) -> None:
    """Note that these variables hold what the tool answered. A failure is no answer of its own."""
    note_source(ctx, paths if call.fault is None else (), "authoritative_tool")


def is_past_approval(ctx: AgentContext, call: Invocation) -> bool:
    """Whether a yes could change nothing, as the same call is in doubt or has acted already.

    It is then refused, or is only to take that one's result.
    """
    bound = ctx.bound_tool(call.tool.name)
    if bound is not None and not bound.idempotent and _is_in_doubt(ctx, call):
        call.refuse(ctx, IN_DOUBT, f"{call.tool.name} may have acted already, so it is in doubt")
        return True
    call.may_act = not _has_acted(ctx, call)
    return not call.may_act


def _fingerprint(ctx: AgentContext, call: Invocation) -> str | None:
    bound = ctx.bound_tool(call.tool.name)
    stable = without_generated(ctx.thread, call.arguments)
    keep_tokens_in(call.arguments, token_names(ctx.services))
    return None if bound is None else bound.fingerprint(call.arguments, stable)


def _is_in_doubt(ctx: AgentContext, call: Invocation) -> bool:
    known = ctx.scope.side_effects
    return known.any_in_doubt and bool(
        known.in_doubt(_fingerprint(ctx, call) or "", call.inputs_digest)
    )


def _has_acted(ctx: AgentContext, call: Invocation) -> bool:
    same = _fingerprint(ctx, call)
    return same is not None and ctx.scope.side_effects.has_unreported(same, ctx.scope)


async def _admit(ctx: AgentContext, call: Invocation) -> None:
    name = call.tool.name
    if ctx.bound_tool(name) is None:
        return call.refuse(ctx, "unbound", f"tool {name} is not bound; define it in tools.py")
    verdict = await check_guardrails(ctx, "tool_input", call.arguments, tool=call.tool)
    if isinstance(verdict, Blocked):
        return _blocked(ctx, call, verdict)
    if isinstance(verdict, Passed) and isinstance(verdict.content, dict):
        call.arguments = verdict.content
    # A guardrail may have changed the arguments, and a wait for approval the values.
    if breach := check_before_call(ctx, call.tool, call.arguments, again=True):
        call.ends = enforce(ctx, breach)
        return call.refuse(ctx, "blocked", breach.reason, line="")
    return None


async def _accept(ctx: AgentContext, call: Invocation, scope: Scope, value: Any) -> None:
    made = scope.side_effects.made_at(scope)
    if value == PRESUMED and made in scope.side_effects.taken_over():
        call.presumed = made
    # A presumed result is no output of the tool.
    verdict = (
        Passed(value)
        if call.presumed
        else await check_guardrails(ctx, "tool_output", value, tool=call.tool)
    )
    if isinstance(verdict, Blocked):
        _blocked(ctx, call, verdict)
        if made:  # its answer is of no use to anybody
            scope.side_effects.mark(made, "in_doubt")
        if call.fault is not None and scope.side_effects.doubted(scope):
            call.fault = replace(call.fault, in_doubt=True)
    elif isinstance(verdict, Passed):
        call.value, ctx.thread.progress.has_results = verdict.content, True
        call.key = made.key if made else None
        note_search(ctx, call.tool.name, call.value)


def _fail(ctx: AgentContext, call: Invocation, failure: Failure) -> None:
    ctx.routing.failed_tools.append(call.tool.name)
    ctx.trace(events.tool_failed, tool=call.tool.name, code=failure.code)
    timed_out = failure.code == "timeout" or failure.error == StepTimeout.__name__
    call.fault = Fault(
        "tool_error", failure.code, failure.message, timed_out, in_doubt=failure.in_doubt
    )


def _blocked(ctx: AgentContext, call: Invocation, verdict: Blocked) -> None:
    call.refuse(ctx, "blocked", verdict.reason, line="")
    outcome = block(ctx, verdict)
    call.ends = outcome if verdict.escalate else None
