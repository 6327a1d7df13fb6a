"""A child agent's part of a turn, as one journaled step."""

from collections.abc import Awaitable, Callable
from copy import deepcopy
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BaseModel, Field

from fanfold.conversation.activation import Activation
from fanfold.conversation.outcomes import Failed, Outcome
from fanfold.conversation.state import Ask, Button, Thread
from fanfold.conversation.voice import BETWEEN
from fanfold.engine.codec import codec_for
from fanfold.engine.outcomes import StepFailed
from fanfold.engine.scope import Scope
from fanfold.engine.step import Step


class Visit(BaseModel):
    """All that a child did, so that a replay of its record leaves its caller just the same.

    `values` are the non-sensitive variables that it set, and `remembered` its persistent writes.
    """

    thread: Thread
    outcome: Annotated[Outcome, Field(discriminator="kind")]
    lines: list[str] = []
    values: dict[str, Any] = {}
    remembered: dict[str, Any] = {}
    ledger: list[Ask] = []
    buttons: list[Button] = []
    duration_ms: float = 0.0

    @property
    def text(self) -> str:
        return BETWEEN.join(self.lines)


async def visit(
    child: Activation,
    attend: Callable[[Activation], Awaitable[Outcome]],
    *,
    kind: str,
    timeout: float | None = None,
    deadline: float | None = None,
) -> Visit:
    """Run `child` on a copy of its thread. Running out of time is an outcome like any other."""
    writer = child.scope.run.writer
    began = writer.elapsed_ms

    async def work(scope: Scope) -> Visit:
        thread = Thread.model_validate(child.thread.model_dump())  # a deep copy, made quickly
        act = replace(child, thread=thread, remembered=deepcopy(child.remembered))
        outcome = await attend(act)
        act.end()
        scope.note(outcome=outcome.kind, error=getattr(outcome, "reason", None))
        return Visit(
            thread=act.thread,
            outcome=outcome,
            lines=act.voice.lines,
            values=writer.redact(values_set(act, child.thread)),
            remembered=changed(child.remembered, act.remembered),
            ledger=act.ledger,
            buttons=act.buttons,
            duration_ms=round(writer.elapsed_ms - began, 1),
        )

    child.scope.note(target=child.thread.agent, request=child.message)
    step = Step(kind, codec_for(Visit), timeout=timeout, deadline=deadline)
    try:
        result: Visit = await step.run(
            child.scope, work, [child.thread.model_dump(), child.message]
        )
    except StepFailed as exc:
        failed = Failed(exc.failure.message, exc.failure.code)
        took = round(writer.elapsed_ms - began, 1)
        return Visit(thread=child.thread, outcome=failed, lines=child.voice.lines, duration_ms=took)
    return result


def changed(before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    """What was written. A value that was removed is None."""
    return {key: after.get(key) for key in before | after if before.get(key) != after.get(key)}


def values_set(act: Activation, before: Thread) -> dict[str, Any]:
    sensitive = () if act.thread.elsewhere else act.agent.sensitive
    return {
        name: value
        for name, value in changed(before.variables, act.thread.variables).items()
        if value is not None and not name.startswith("_") and name not in sensitive
    }
