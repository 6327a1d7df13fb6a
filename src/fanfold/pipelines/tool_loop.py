"""An agent with tools: the model is asked, and its calls are answered, until it has a reply."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from fanfold.engine.codec import Codec, digest
from fanfold.engine.errors import IN_DOUBT, StepError
from fanfold.engine.fanout import fan_out
from fanfold.engine.outcomes import Failure, Outcome
from fanfold.engine.scope import Scope
from fanfold.engine.step import Step
from fanfold.models.calls import TextOnce, ask
from fanfold.models.errors import require_whole
from fanfold.models.protocol import Message, Model, Prompt, Reply, ToolCall, ToolSpec
from fanfold.pipelines.base_step import StepCall
from fanfold.pipelines.errors import AgentOutputError
from fanfold.pipelines.flow import Flow
from fanfold.pipelines.functions import FunctionStep
from fanfold.pipelines.inner_calls import InnerCalls
from fanfold.pipelines.prompts import corrected
from fanfold.tools.python import as_tool
from fanfold.tools.tool import REPEATED, Tool, call_tool

MAX_ROUNDS = 25
MAX_CALLS_AT_ONCE = 32

_IN_DOUBT = "This call is in doubt: it may have gone through, and will not be run again."
_REPLY = Codec(Reply.to_dict, Reply.from_dict)
# A batch is a step, so that a resume shows the model the same results, errors included.
_BATCH: Step[list[Message]] = Step(
    "tools",
    Codec(
        lambda results: [each.to_dict() for each in results],
        lambda data: [Message.from_dict(each) for each in data],
    ),
)


class AgentTools:
    def __init__(self, agent: str, tools: Sequence[Any]) -> None:
        if not isinstance(tools, list | tuple):
            raise TypeError(f"{agent}: tools must be a list, as in tools=[look_up]")
        self._tools: dict[str, Tool] = {}
        for tool in map(_tool, tools):
            if self._tools.setdefault(tool.name, tool) is not tool:
                raise ValueError(f"{agent} has two tools named {tool.name}; rename one")
        self._steps = {each.name for each in tools if isinstance(each, FunctionStep)}
        self._specs = [
            ToolSpec(tool.name, tool.description, tool.parameters) for tool in self._tools.values()
        ]
        self.fingerprint = digest([spec.to_dict() for spec in self._specs])

    async def converse(
        self,
        scope: Scope,
        call: StepCall,
        model: Model,
        prompt: Prompt,
        stored: Prompt,
        check: Callable[[str], Any],
    ) -> Reply:
        """The first reply that calls no tool. One that `check` raises on is a failed attempt.

        `stored` stands for the prompt in the digests of its steps.
        """
        exchange: list[Message] = []

        async def ask_model(choice: str) -> Reply:
            sent, known_as = (
                replace(
                    each,
                    messages=[*each.messages, *exchange],
                    tools=self._specs,
                    tool_choice=choice,
                )
                for each in (prompt, stored)
            )
            return await _ask(scope.next("model"), call, model, sent, known_as, check)

        for _ in range(MAX_ROUNDS):
            reply = await ask_model("auto")
            if not reply.tool_calls:
                return reply
            answer = partial(self._answer_all, reply.tool_calls, call.flow)
            asked = [each.to_dict() for each in reply.tool_calls]
            results = await _BATCH.run(scope.next("tools"), answer, asked)
            exchange += [reply.to_message(), *results]
        return await ask_model("none")

    async def _answer_all(
        self, calls: Sequence[ToolCall], flow: Flow, scope: Scope
    ) -> list[Message]:
        placed = [(scope.next(call.name), call) for call in self._without_repeats(calls)]
        outcomes = await fan_out(
            placed, lambda pair: self._answer(*pair, flow), limit=MAX_CALLS_AT_ONCE
        )
        return [_result(call, outcome) for call, outcome in zip(calls, outcomes, strict=True)]

    def _without_repeats(self, calls: Sequence[ToolCall]) -> Iterator[ToolCall]:
        """The calls, with an error in place of each that would repeat a side effect."""
        made: set[str] = set()
        for call in calls:
            tool = self._tools.get(call.name)
            if tool is None or not tool.side_effects or call.arguments is None:
                yield call
            elif (same := tool.in_round(call.arguments)) in made:
                yield replace(call, arguments=None, error=REPEATED)
            else:
                made.add(same)
                yield call

    async def _answer(self, scope: Scope, call: ToolCall, flow: Flow) -> Any:
        if call.name not in self._tools:
            raise StepError(f"there is no tool {call.name}; there are: {', '.join(self._tools)}")
        if call.arguments is None:
            raise StepError(call.error or "the arguments are not a JSON object")
        tool, timeout = self._tools[call.name], flow.session.host.settings.runtime.tool_timeout
        if call.name in self._steps:
            tool = _with_inner_calls(tool, scope, flow)
        return await call_tool(scope, tool, call.arguments, default_timeout=timeout)


async def _ask(
    scope: Scope,
    call: StepCall,
    model: Model,
    prompt: Prompt,
    stored: Prompt,
    check: Callable[[str], Any],
) -> Reply:
    stream = TextOnce(scope.text if scope.wants_text else None)
    misfit: AgentOutputError | None = None

    async def attempt(scope: Scope) -> Reply:
        nonlocal misfit
        asked = corrected(prompt, misfit)
        reply = require_whole(model.name, await ask(scope, model, asked, stream.attempt()))
        if not reply.tool_calls:
            try:
                check(reply.text)
            except AgentOutputError as error:
                misfit = error
                raise
        elif prompt.tool_choice == "none":
            raise StepError(
                f"the model was still calling tools after {MAX_ROUNDS} rounds",
                code="limit",
                permanent=True,
            )
        return reply

    step = Step("model", _REPLY, call.retry, call.timeout, about={"model": model.name})
    try:
        return await step.run(scope, attempt, [model.name, stored.to_dict()])
    finally:
        if scope.usage is not None:
            call.trace.input_tokens += scope.usage.input_tokens
            call.trace.output_tokens += scope.usage.output_tokens


def _tool(target: Any) -> Tool:
    tool = as_tool(target)
    if isinstance(target, FunctionStep):
        return replace(tool, timeout=target.timeout, retry=target.retry or tool.retry)
    return tool


def _with_inner_calls(tool: Tool, scope: Scope, flow: Flow) -> Tool:
    """What a step's body calls belongs to the run, also where that step is a tool."""
    repeatable = tool.idempotent or not tool.side_effects
    inner = InnerCalls(scope, flow, tool.retry.max_attempts, repeatable=repeatable)
    return replace(tool, call=lambda *given: inner.attempt(partial(tool.call, *given)))


def _result(call: ToolCall, outcome: Outcome[Any]) -> Message:
    if isinstance(outcome, Failure):
        why = _IN_DOUBT if outcome.code == IN_DOUBT else outcome.message
        return Message("tool", why, tool_call_id=call.id, is_error=True)
    value = outcome.value
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return Message("tool", text, tool_call_id=call.id)
