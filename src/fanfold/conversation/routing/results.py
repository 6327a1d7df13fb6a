"""How a task ended, in the words of each who is told: the customer, the model and the trace."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fanfold.abl.expressions.values import to_text
from fanfold.abl.expressions.wording import in_words
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.locale import language_for
from fanfold.conversation.language import plain
from fanfold.conversation.routing.naming import line_about
from fanfold.conversation.routing_state import TaskResult
from fanfold.conversation.state.outcomes import Failed
from fanfold.conversation.visibility import copies

# Failures that routing itself words. Any other reason may hold a tool's exception text, which
# goes to the trace and never to a model that writes for the customer.
_OWN_WORDS = {"refused", "question", "blocked", "routing", "no_model"}
_PLAIN_WORDS = {
    "timeout": "it took too long",
    "in_doubt": "it is not known whether it went through",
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


def for_model(ctx: AgentContext, result: TaskResult) -> str:
    """Describe a result for a model, less hidden values.

    The task must have taken effect, so that the child's are known.
    """
    if not ctx.services.program.hides_values:
        return described(result)
    hide = copies(ctx)
    return str(hide(described(replace(result, text=hide(result.text)))))


def any_redacted(ctx: AgentContext, results: Sequence[TaskResult]) -> bool:
    """Whether a model would lack a part of some answer, and so could not pass it on."""
    texts = [result.text for result in results if result.status != "waiting"]
    return bool(copies(ctx)(texts) != texts)


def described(result: TaskResult) -> str:
    about = f'{result.task.to.target} (for "{result.task.words}")'
    if result.status == "waiting":
        return f"{about} has a question, which the customer will be shown after your reply."
    if result.status == "escalated":
        return f"{about} is passing this to a person. {result.text}".strip()
    if result.failure is None:
        return f"{about} succeeded: {result.response}"
    code = result.failure.code
    why = result.error if code in _OWN_WORDS else _PLAIN_WORDS.get(code, "it met an error")
    if why and result.route and (when := result.route.when):
        words = in_words(when)
        why = why.replace(f": WHEN {when.source} is false", words and f", which is that {words}")
    if result.record is not None and result.record.acted:
        why = f"{why}, after these had gone through: {', '.join(result.record.acted)}"
    return f"{about} failed: {why}" + (f". It said: {result.text}" if result.text else "")


def for_customer(ctx: AgentContext, result: TaskResult) -> str:
    requests = result.task.requests
    if result.failure is not None:
        return _failure_line(ctx, result, result.failure)
    if result.text or result.status != "answered":
        if result.text and _needs_naming(ctx, result):
            return line_about(ctx, "request_answer", requests, answer=result.text)
        return result.text
    target = ctx.services.program.agents.get(result.task.to.target)
    declared = {k: v for k, v in result.values.items() if target and k in target.memory.session}
    if values := _readable(declared or result.values):
        return line_about(ctx, "request_values", requests, values="\n".join(values))
    return line_about(ctx, "request_done", requests)


def _needs_naming(ctx: AgentContext, result: TaskResult) -> bool:
    """Whether an answer among several leaves it open which request it is for."""
    own, text = result.task.requests[0], plain(result.text)
    others = [
        each for each in ctx.ledger if each.to and not any(each is r for r in result.task.requests)
    ]
    if not others or result.task.authored or result.task.to.detour:
        return False
    rivals = [each for each in others if each.target == own.target]
    telling = [
        plain(to_text(value))
        for name, value in own.values.items()
        if value is not None and any(each.values.get(name) not in (None, value) for each in rivals)
    ]
    if telling:
        return not any(value in text for value in telling)
    language = language_for(ctx)
    words = language.cues("replies.bare").sub(" ", text).split()
    return language.function_words.issuperset(word for word in words if word.isalpha())


def _failure_line(ctx: AgentContext, result: TaskResult, failure: Failed) -> str:
    if result.line is not None:
        return result.line
    requests = result.task.requests
    if failure.code == "question" and result.task.to.kind == "delegate":  # it never may ask
        return line_about(ctx, "request_needs_details", requests, question=result.text)
    said = result.text if failure.code != "question" else ""
    line = line_about(ctx, _LINES.get(failure.code, "request_failed"), requests)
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
