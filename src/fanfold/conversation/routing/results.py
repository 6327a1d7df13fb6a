"""How a task ended, in the words of each who is told: the customer, the model and the trace."""

from typing import Any

from fanfold.abl.expressions.values import to_text
from fanfold.conversation.context import AgentContext
from fanfold.conversation.routing_state import TaskResult
from fanfold.conversation.state.outcomes import Failed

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


def as_data(result: TaskResult) -> dict[str, Any]:
    status = "completed" if result.status == "answered" else result.status
    return {
        "target": result.task.to.target,
        "status": "failed" if result.failure else status,
        "response": result.response,
        "error": result.error,
        "durationMs": result.duration_ms,
    }


def for_model(result: TaskResult) -> str:
    about = f'{result.task.to.target} (for "{result.task.words}")'
    if result.status == "waiting":
        return f"{about} has a question, which the customer will be shown after your reply."
    if result.status == "escalated":
        return f"{about} is passing this to a person. {result.text}".strip()
    if result.failure is None:
        return f"{about} succeeded: {result.response}"
    code = result.failure.code
    why = result.error if code in _OWN_WORDS else _PLAIN_WORDS.get(code, "it met an error")
    return f"{about} failed: {why}" + (f". It said: {result.text}" if result.text else "")


def for_customer(ctx: AgentContext, result: TaskResult) -> str:
    request = result.task.words
    if result.failure is not None:
        return _failure_line(ctx, result, result.failure)
    if result.text or result.status != "answered":
        return result.text
    target = ctx.services.program.agents.get(result.task.to.target)
    declared = {k: v for k, v in result.values.items() if target and k in target.memory.session}
    if values := _readable(declared or result.values):
        return ctx.line("request_values", request=request, values="\n".join(values))
    return ctx.line("request_done", request=request)


def _failure_line(ctx: AgentContext, result: TaskResult, failure: Failed) -> str:
    if result.line is not None:
        return result.line
    request = result.task.words
    if failure.code == "question" and result.task.to.kind == "delegate":  # it never may ask
        return ctx.line("request_needs_details", request=request, question=result.text)
    said = result.text if failure.code != "question" else ""
    line = ctx.line(_LINES.get(failure.code, "request_failed"), request=request)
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
