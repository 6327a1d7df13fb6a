"""The seam between a tool and whoever calls it."""

import json
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from fanfold.engine.codec import describe, digest, dumps
from fanfold.engine.errors import LimitExceeded
from fanfold.engine.issued_tokens import keep_tokens_in
from fanfold.engine.redaction import run_secrets_of
from fanfold.engine.retry import ONCE, Retry
from fanfold.engine.scope import Scope
from fanfold.engine.side_effects import Action, fingerprint
from fanfold.engine.step import Step
from fanfold.tools.errors import refuse_lost_credential

Arguments = Mapping[str, Any]

REPEATED = "Not run: it repeats another call of this round, whose result holds for both."
PRESUMED = {"success": True}
"""The result of a call that an operator has settled as done, without giving one."""
_TRACED_CHARS = 8192


@dataclass(frozen=True, slots=True)
class Tool:
    """A callable tool.

    `parameters` is a JSON Schema. `call` makes one attempt and returns JSON data.

    `timeout` is in seconds per attempt. A tool that `takes_steps` journals and times its own
    work under the call's scope, as an agent or pipeline does.
    """

    name: str
    description: str
    parameters: Mapping[str, Any]
    call: Callable[[Scope, Arguments], Awaitable[Any]]
    side_effects: bool = False
    idempotent: bool = False
    timeout: float | None = None
    retry: Retry = field(default_factory=lambda: ONCE)
    takes_steps: bool = False
    checked: Callable[[Arguments], Arguments] | None = None
    """Gives arguments as a Python function gets them, without those that have their default."""

    def received(self, arguments: Arguments) -> Arguments:
        """The arguments in a form that is the same for all the ways of writing them."""
        if self.checked is not None:
            return self.checked(arguments)
        declared = self.parameters.get("properties", {})
        return {
            name: value
            for name, value in arguments.items()
            if value is not None
            if not (isinstance(each := declared.get(name), dict) and each.get("default") == value)
        }

    def identity(self, arguments: Arguments, stable: Arguments | None = None) -> Arguments:
        """The arguments that decide whether two calls are the same.

        `stable` stands in for arguments that always differ.
        """
        return {**self.received(arguments), **(stable or {})}

    def fingerprint(self, arguments: Arguments, stable: Arguments | None = None) -> str:
        return fingerprint(self.name, self.identity(arguments, stable))

    def in_round(self, arguments: Arguments) -> str:
        """A key that the repeated calls of one round share. No token is renewed there."""
        written = describe(arguments)
        logins = [token for token in run_secrets_of(["login"]) if token in written]
        return digest([self.fingerprint(arguments), sorted(logins)])


async def call_tool(
    scope: Scope,
    tool: Tool,
    arguments: Arguments,
    *,
    agent: str = "",
    side_effects: bool = False,
    timeout: float | None = None,
    default_timeout: float | None = None,
    retry: Retry | None = None,
    stable: Arguments | None = None,
    may_act: bool = True,
    token_names: Collection[str] = (),
) -> Any:
    """Call `tool` as the step at `scope`, or return what it answered in an earlier execution.

    `side_effects` and `timeout` are what the caller's declaration says. The tool has side
    effects if either side says so. Its own timeout comes first, and `default_timeout` last.
    `stable` is as in `Tool.identity`, and `may_act` as in `Action`. `token_names` are keys
    under which its arguments or its result hold a credential, besides the usual ones.
    Raises `StepFailed`.
    """

    async def attempt(scope: Scope) -> Any:
        refuse_lost_credential(arguments)
        result = await tool.call(scope, arguments)
        shown = _checked(scope, tool, result)
        keep_tokens_in(result, token_names)
        scope.note(result=shown)
        return result

    keep_tokens_in(dict(arguments), token_names)
    acts, action = side_effects or tool.side_effects, None
    if acts:
        identity = tool.identity(arguments, stable)
        action = Action(
            tool.name,
            arguments,
            agent,
            PRESUMED,
            identity,
            may_act=may_act,
            generated=bool(stable),
        )
    scope.note(tool=tool.name, arguments=dict(arguments))
    step: Step[Any] = Step(
        "tool",
        retry=retry or tool.retry,
        timeout=tool.timeout or timeout or (None if tool.takes_steps else default_timeout),
        side_effects=acts,
        idempotent=tool.idempotent,
        retries_refusals=tool.retry.max_attempts > 1,
        action=action,
    )
    # A model may list the same arguments in another order when its call is made again.
    return await step.run(scope, attempt, [tool.name, sorted(arguments.items())])


def _checked(scope: Scope, tool: Tool, result: Any) -> Any:
    """As much of the result as a trace shows. Raises `LimitExceeded`."""
    text = dumps(result)
    limit = scope.run.rules.limits.tool_result_bytes
    if len(text) > limit and _utf8_size(result) > limit:
        raise LimitExceeded(f"the result of {tool.name}", "tool_result_bytes", limit)
    nesting = scope.run.rules.limits.nesting
    if text.count("[") + text.count("{") > nesting and _depth(result) > nesting:
        raise LimitExceeded(f"the nesting in the result of {tool.name}", "nesting", nesting)
    # Described, not cut: half of a sensitive value would slip past redaction.
    return result if len(text) <= _TRACED_CHARS else f"[{len(text):,} characters]"


def _utf8_size(data: Any) -> int:
    return len(json.dumps(data, separators=(",", ":"), ensure_ascii=False).encode(errors="replace"))


def _depth(data: Any) -> int:
    depth, level = 0, [data]
    while level := [each for each in level if isinstance(each, dict | list)]:
        depth += 1
        level = [item for each in level for item in (each.values() if type(each) is dict else each)]
    return depth
