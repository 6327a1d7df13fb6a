"""How a task ended, in the words of each who is told: the customer, the model and the trace."""

import json
from dataclasses import dataclass, field
from typing import Any

from fanfold.abl.expressions.values import to_text
from fanfold.conversation.context import AgentContext
from fanfold.conversation.state.outcomes import Failed
from fanfold.conversation.state.requests import RequestStatus
from fanfold.conversation.state.thread import Task

# Failures that routing itself words. Any other reason may hold a tool's exception text, which
# goes to the trace and never to a model that writes for the customer.
_OWN_WORDS = {"refused", "question", "blocked", "routing", "no_model"}
_PLAIN_WORDS = {
    "timeout": "it took too long",
    "in_doubt": "it is not known whether it went through, so it must not be tried again",
}
_LINES = {
    "refused": "request_refused",
    "question": "request_needs_answer",
    "timeout": "request_timed_out",
    "in_doubt": "request_in_doubt",
}


@dataclass
class TaskResult:
    """`text` is what the agent said, and `values` the non-sensitive variables that it set.

    `line` replaces the stock line for a failure.
    """

    task: Task
    status: RequestStatus
    text: str = ""
    values: dict[str, Any] = field(default_factory=dict)
    failure: Failed | None = None
    line: str | None = None
    duration_ms: float = 0.0

    @classmethod
    def failed(cls, task: Task, failure: Failed, text: str = "") -> "TaskResult":
        fates: dict[str, RequestStatus] = {"timeout": "timed_out", "refused": "refused"}
        return cls(task, fates.get(failure.code, "failed"), text, failure=failure)

    @property
    def error(self) -> str | None:
        return None if self.failure is None else self.failure.reason

    @property
    def summary_status(self) -> str:
        return (
            "completed" if self.status == "answered" else "failed" if self.failure else self.status
        )

    @property
    def response(self) -> str:
        if self.text or self.failure:
            return self.text
        return json.dumps(self.values, ensure_ascii=False)

    def as_data(self) -> dict[str, Any]:
        return {
            "target": self.task.to.target,
            "status": self.summary_status,
            "response": self.response,
            "error": self.error,
            "durationMs": self.duration_ms,
        }

    def for_model(self) -> str:
        about = f'{self.task.to.target} (for "{self.task.words}")'
        if self.status == "waiting":
            return f"{about} has a question, which the customer will be shown after your reply."
        if self.status == "escalated":
            return f"{about} is passing this to a person. {self.text}".strip()
        if self.failure is None:
            return f"{about} succeeded: {self.response}"
        code = self.failure.code
        why = self.error if code in _OWN_WORDS else _PLAIN_WORDS.get(code, "it met an error")
        return f"{about} failed: {why}" + (f". It said: {self.text}" if self.text else "")

    def for_customer(self, ctx: AgentContext) -> str:
        request = self.task.words
        if self.failure is not None:
            return self._failure_line(ctx, self.failure)
        if self.text or self.status != "answered":
            return self.text
        target = ctx.services.program.agents.get(self.task.to.target)
        declared = {k: v for k, v in self.values.items() if target and k in target.memory.session}
        if values := _readable(declared or self.values):
            return ctx.line("request_values", request=request, values="\n".join(values))
        return ctx.line("request_done", request=request)

    def _failure_line(self, ctx: AgentContext, failure: Failed) -> str:
        if self.line is not None:
            return self.line
        if failure.code == "question" and self.task.to.kind == "delegate":  # it never may ask
            return ctx.line("request_needs_details", request=self.task.words, question=self.text)
        said = self.text if failure.code != "question" else ""
        line = ctx.line(_LINES.get(failure.code, "request_failed"), request=self.task.words)
        return " ".join(filter(None, (said, line, failure.advice)))


def _readable(values: dict[str, Any], indent: str = "") -> list[str]:
    lines = []
    for name, value in values.items():
        start = f"{indent}- {name.replace('_', ' ').capitalize()}:"
        if isinstance(value, dict):
            lines += [start, *_readable(value, indent + "  ")]
        elif value is not None:
            lines.append(f"{start} {_word(value)}")
    return lines


def _word(value: Any) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case list():
            return "; ".join(map(_word, value)) or "none"
        case dict():
            return ", ".join(f"{key.replace('_', ' ')} {_word(v)}" for key, v in value.items())
    return to_text(value)
