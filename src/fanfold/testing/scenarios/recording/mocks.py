"""A turn's calls of tools and models, as a scenario's mocks and answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from fanfold.abl.program import Program
from fanfold.engine.errors import StepTimeout
from fanfold.models.json_replies import json_object
from fanfold.project.stored_conversation import LoadedStep, LoadedTurn
from fanfold.testing.scenarios.mocked_project import CLASSIFIER, SIDE_CALLS

_FOR_EVER = "1d"
_STATUS = {"auth_failure": 401, "quota": 402, "not_found": 404}
_PASSING = ("server_error", "network_error", "rate_limit")


@dataclass(frozen=True)
class RecordedCall:
    """A call that was made. That of a connection has no `arguments`."""

    tool: str
    arguments: dict[str, Any] | None
    mock: dict[str, Any]


def tool_calls(turn: LoadedTurn) -> Iterator[RecordedCall]:
    """A call that was refused, or that took an earlier one's result, had no attempt."""
    for step in _outermost(turn):
        if step.kind in ("tool", "transfer") and (attempts := step.end.get("attempts")):
            call = RecordedCall(step.end["name"], step.end.get("arguments"), _mock(step))
            yield from [call] * (attempts if _never_answered(step) else 1)


def retried(turn: LoadedTurn) -> list[str]:
    """The tools whose earlier attempts failed. The store does not keep how."""
    steps = (step for step in _outermost(turn) if step.kind in ("tool", "transfer"))
    again = (s for s in steps if s.end.get("attempts", 0) > 1 and not _never_answered(s))
    return sorted({step.end["name"] for step in again})


def model_answers(turn: LoadedTurn, program: Program) -> Iterator[tuple[str, Any]]:
    """Yield the turn's model answers, each with its key under `model`."""
    for step in _outermost(turn):
        if step.kind == "model" and (prompt := step.end.get("prompt")) is not None:
            speaker = _speaker(turn, step, prompt, program)
            yield from ((speaker, answer) for answer in _answers(step, "output" in prompt))


def _outermost(turn: LoadedTurn) -> list[LoadedStep]:
    """What a tool does inside, and a model's fallback, are part of its one answer."""
    calls = [step for step in turn.steps if step.kind in ("tool", "model")]
    return [step for step in turn.steps if not any(map(step.is_under, calls))]


def _never_answered(step: LoadedStep) -> bool:
    return step.end["status"] == "cancelled" or step.end.get("errorType") == StepTimeout.__name__


def _delay(step: LoadedStep) -> dict[str, str]:
    """Whole seconds, as only those count towards a timeout."""
    seconds = int(step.end.get("durationMs", 0) / 1000)
    return {"delay": f"{seconds}s"} if seconds and step.end.get("attempts") == 1 else {}


def _mock(step: LoadedStep) -> dict[str, Any]:
    if _never_answered(step):
        return {"delay": _FOR_EVER}
    if step.end["status"] == "ok":
        return {"result": step.value} | _delay(step)
    # The engine adds these words itself, with a key that is new in every run.
    error = step.end["error"].partition(f"; {step.end['name']} has side effects and ")[0]
    doubt = {"in_doubt": True} if (step.value or {}).get("unanswered") else {}
    return {"error": error, "code": step.end["code"]} | doubt | _delay(step)


def _speaker(turn: LoadedTurn, step: LoadedStep, prompt: dict[str, Any], program: Program) -> str:
    around = [each for each in turn.steps if step.is_under(each) and "target" in each.end]
    agent = str(around[-1].end["target"]) if around else turn.run.spec.name
    if (call := prompt.get("output", {}).get("name")) is None:
        return agent
    if call == "guardrail":  # a message may be screened for an agent that does not get it
        judges = [
            name
            for name, each in program.agents.items()
            for rail in each.guardrails
            if rail.asks_a_model and str(rail.llm_check) in prompt.get("system", "")
        ]
        agent = agent if agent in judges or not judges else judges[0]
    return f"{agent}.{call}" if call in SIDE_CALLS else CLASSIFIER


def _answers(step: LoadedStep, structured: bool) -> Sequence[Any]:
    attempts: int = step.end.get("attempts", 1)
    if _never_answered(step):
        return [{"delay": _FOR_EVER}] * attempts
    if step.end["status"] != "ok":
        code = step.end["code"]
        return (
            [{"error": 500}] * attempts if code in _PASSING else [{"error": _STATUS.get(code, 400)}]
        )
    text, answer = step.value["text"], dict[str, Any](_delay(step))
    if structured and (data := json_object(text, alone=True)) is not None:
        return [{"data": data} | answer]
    if made := step.value.get("tool_calls"):
        calls = [{"tool": each["name"], "arguments": each["arguments"] or {}} for each in made]
        answer = {"calls": calls} | answer
    return [({"text": text} if text else {}) | answer] if answer else [text]
