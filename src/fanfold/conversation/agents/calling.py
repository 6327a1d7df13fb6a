"""Running tool calls that are ready to run, between their guardrails."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fanfold.abl.program import Tool
from fanfold.conversation.activation import Activation
from fanfold.conversation.agents.faults import Fault, HandlerRetry
from fanfold.conversation.agents.guarding import block
from fanfold.conversation.outcomes import Outcome
from fanfold.conversation.rules.guardrails import check_guardrails
from fanfold.conversation.rules.verdicts import Blocked, Passed
from fanfold.engine.codec import digest
from fanfold.engine.fanout import fan_out
from fanfold.engine.outcomes import Failure
from fanfold.engine.scope import Scope
from fanfold.tools.tool import call_tool

MAX_CALLS_AT_ONCE = 16
_DOUBTS_KEPT = 100


@dataclass(slots=True)
class Invocation:
    """One call. Once it has run it has a `value` or a `fault`, and perhaps `ends` the agent's
    part.
    """

    tool: Tool
    arguments: dict[str, Any]
    value: Any = None
    fault: Fault | None = None
    ends: Outcome | None = None

    @property
    def result(self) -> Any:
        return self.value if self.fault is None else {"success": False, "error": self.fault.error}

    @property
    def fingerprint(self) -> str:
        return digest([self.tool.name, sorted(self.arguments.items())])

    def refuse(self, act: Activation, code: str, reason: str, line: str | None = None) -> None:
        self.fault = Fault("tool_error", code, reason, line=line)
        act.trace("tool_refused", tool=self.tool.name, code=code, reason=reason)


async def run_calls(act: Activation, calls: Sequence[Invocation], *, retries: bool = True) -> None:
    """Run together those that have no fault yet. With `retries`, ON_ERROR's RETRY applies.

    Only the tools overlap. All that touches the thread or numbers a step happens in call order.
    """
    for call in calls:
        if call.fault is None:
            await _admit(act, call)
    ready = [(call, act.scope.next(call.tool.name)) for call in calls if call.fault is None]

    async def run(item: tuple[Invocation, Scope]) -> Any:
        call, scope = item
        bound = act.services.tools[act.thread.agent][call.tool.name]
        return await call_tool(
            scope,
            bound,
            call.arguments,
            side_effects=call.tool.side_effects,
            timeout=call.tool.timeout or act.agent.execution.tool_timeout,
            default_timeout=act.settings.runtime.tool_timeout,
            retry=HandlerRetry(act, "tool_error", bound.retry) if retries else None,
        )

    # A cancelled turn is stored as it stands, and must not leave a call to be made again.
    progress, doubts = act.thread.progress, act.thread.progress.doubts
    progress.doubts = doubts + [call.fingerprint for call, _ in ready if _acts_once(act, call.tool)]
    outcomes = await fan_out(ready, run, limit=MAX_CALLS_AT_ONCE)
    progress.doubts = doubts
    for (call, _), outcome in zip(ready, outcomes, strict=True):
        if isinstance(outcome, Failure):
            _fail(act, call, outcome)
        else:
            await _accept(act, call, outcome.value)


async def _admit(act: Activation, call: Invocation) -> None:
    name = call.tool.name
    if name not in act.services.tools.get(act.thread.agent, {}):
        return call.refuse(act, "unbound", f"tool {name} is not bound; define it in tools.py")
    verdict = await check_guardrails(act, "tool_input", call.arguments)
    if isinstance(verdict, Blocked):
        return _blocked(act, call, verdict)
    if isinstance(verdict, Passed) and isinstance(verdict.content, dict):
        call.arguments = verdict.content
    if call.fingerprint in act.thread.progress.doubts:
        call.refuse(act, "in_doubt", f"the same call of {name} may have acted already")
    return None


async def _accept(act: Activation, call: Invocation, value: Any) -> None:
    verdict = await check_guardrails(act, "tool_output", value)
    if isinstance(verdict, Blocked):
        _blocked(act, call, verdict)
        if _acts_once(act, call.tool):
            _doubt(act, call)
    elif isinstance(verdict, Passed):
        call.value = verdict.content


def _fail(act: Activation, call: Invocation, failure: Failure) -> None:
    code, timed_out = failure.code, failure.code == "timeout"
    if code == "in_doubt" or (timed_out and _acts_once(act, call.tool)):
        code = "in_doubt"
        _doubt(act, call)
    call.fault = Fault("tool_error", code, failure.message, timed_out)


def _blocked(act: Activation, call: Invocation, verdict: Blocked) -> None:
    call.refuse(act, "blocked", verdict.reason, line="")
    outcome = block(act, verdict)
    call.ends = outcome if verdict.escalate else None


def _acts_once(act: Activation, tool: Tool) -> bool:
    bound = act.services.tools[act.thread.agent][tool.name]
    return (tool.side_effects or bound.side_effects) and not bound.idempotent


def _doubt(act: Activation, call: Invocation) -> None:
    progress = act.thread.progress
    progress.doubts = [*progress.doubts, call.fingerprint][-_DOUBTS_KEPT:]
