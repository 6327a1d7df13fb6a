"""The questions that a run has for a person, and the answers that it has been offered."""

import json
import warnings
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from fanfold.engine.codec import digest, dumps
from fanfold.engine.errors import FanfoldError, SettingsError
from fanfold.engine.journal import JsonText, Record, RunInfo
from fanfold.engine.keys import unpack
from fanfold.engine.secret_refs import from_stored, without_credentials


@dataclass(frozen=True, slots=True)
class PipelineQuestion:
    """A question for a person.

    `input` is what the person is to judge, as JSON data, and `schema` the JSON Schema of an answer.
    `step` is its path in the run, and `error` says why its last answer was refused.
    """

    id: str
    name: str
    step: str
    input: Any
    schema: dict[str, Any]
    error: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__}


class PipelineWaiting(FanfoldError):
    """The run has done all that it can until its `questions` are answered. No process is held."""

    def __init__(self, run_id: str, questions: Sequence[PipelineQuestion]) -> None:
        super().__init__(run_id, questions)
        self.run_id = run_id
        self.questions = list(questions)

    def __str__(self) -> str:
        first, count = self.questions[0], len(self.questions)
        return (
            f"run {self.run_id} waits for {count:,} answer{'s' * (count != 1)}; give the first "
            f"with resume(..., {self.run_id!r}, answers={{{first.id!r}: ...}})"
        )


class AnswerRefused(SettingsError):
    """Answers did not fit their `questions`, which stay open. Any others were taken."""

    def __init__(self, questions: Sequence[PipelineQuestion]) -> None:
        faults = (f"{each.name} ({each.id}): {each.error}" for each in questions[:10])
        super().__init__(f"an answer does not fit its question, which stays: {'; '.join(faults)}")
        self.questions = list(questions)


class UnknownQuestion(SettingsError, LookupError):
    def __init__(self, run_id: str, question: str) -> None:
        super().__init__(f"run {run_id} has no question {question!r:.80}; no answer was taken")


@dataclass(slots=True)
class RunQuestions:
    """One execution's: the `answers` that it was given, by id, and the questions left `open`."""

    answers: Mapping[str, Any]
    open: dict[str, PipelineQuestion] = field(default_factory=dict)

    def to_json(self) -> JsonText:
        """Serialise the questions in the order of their steps, which is the same in every run."""
        questions = sorted(self.open.values(), key=lambda each: _in_order(each.step))
        return without_credentials(dumps({"questions": [each.to_dict() for each in questions]}))


RUN_QUESTIONS: ContextVar[RunQuestions | None] = ContextVar("fanfold_inquiry", default=None)
"""None where nobody could answer: in a conversation's turn, or a distributed map's batch."""


def question_id(run_id: str, path: str, inputs_digest: str) -> str:
    """A question about other input is another question, so an answer is for what was shown."""
    return f"q_{digest([run_id, path, inputs_digest])[:16]}"


def open_questions(run: RunInfo) -> list[PipelineQuestion]:
    if run.status != "waiting" or run.spec.kind != "pipeline":
        return []
    return [PipelineQuestion(**each) for each in json.loads(run.result or "{}")["questions"]]


def new_answers(
    run: RunInfo, records: Sequence[Record], answers: Mapping[str, Any]
) -> dict[str, Any]:
    """Select the answers whose questions have had none.

    Raises `UnknownQuestion`, where that can be told.
    """
    run_id, still_open = run.spec.id, {each.id for each in open_questions(run)}
    done = (each for each in records if each.status == "ok")
    given = {question_id(run_id, each.path, each.inputs_digest): each.value for each in done}
    for id, answer in answers.items():
        if id in given and not _agrees(answer, unpack(from_stored(given[id]))):
            warnings.warn(f"question {id} has had another answer, which stands", stacklevel=1)
        if id not in given and id not in still_open and run.status in ("waiting", "completed"):
            raise UnknownQuestion(run_id, id)
    return {id: answer for id, answer in answers.items() if id not in given}


def _agrees(answer: Any, stored: Any) -> bool:
    """The stored one also has the fields that were left to their defaults."""
    if isinstance(answer, dict) and isinstance(stored, dict):
        return all(_agrees(value, stored.get(name)) for name, value in answer.items())
    return bool(answer == stored)


def _in_order(path: str) -> list[str]:
    return [part.zfill(12) if part.isdecimal() else part for part in path.split("/")]
