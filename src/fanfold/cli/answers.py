"""The parser of `--answer`."""

import json
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from fanfold.cli.schemas import types_of
from fanfold.engine.errors import SettingsError
from fanfold.pipelines.questions import PipelineQuestion

_WITH_ID = re.compile(r"(q_\w+)=(.*)", re.DOTALL)


def read_answers(given: Sequence[str], questions: Sequence[PipelineQuestion]) -> dict[str, Any]:
    """Parse answers by question id, from `ID=JSON` or, if only one question is open, `JSON`."""
    by_id = {question.id: question for question in questions}
    answers: dict[str, Any] = {}
    for each in given:
        found = _WITH_ID.fullmatch(each)
        id, text = found.groups() if found else (_only(questions).id, each)
        if id in answers:
            raise SettingsError(f"--answer answers {id} twice")
        answers[id] = _value(text, by_id.get(id))
    return answers


def _only(questions: Sequence[PipelineQuestion]) -> PipelineQuestion:
    if len(questions) != 1:
        raise SettingsError(
            f"the run has {len(questions):,} open questions, so write --answer ID=JSON; "
            "`fanfold trace RUN` shows their ids"
        )
    return questions[0]


def _value(text: str, question: PipelineQuestion | None) -> Any:
    """Where text will do, `42` is text too, unless a number would do as well."""
    types = {"any"} if question is None else types_of(question.schema)
    try:
        data = json.loads(text, parse_constant=_refuse)
    except (ValueError, RecursionError):
        if question is None or types & {"string", "any"}:
            return text
        raise SettingsError(
            f"the answer to {question.name} ({question.id}) must be JSON, got {text!r:.80}"
        ) from None
    fits = types & {"any", *_NAMES[type(data)]}
    return text if "string" in types and not fits else data


def _refuse(constant: str) -> NoReturn:
    raise ValueError(constant)


_NAMES: dict[type, tuple[str, ...]] = {
    str: ("string",),
    bool: ("boolean",),
    int: ("integer", "number"),
    float: ("number",),
    list: ("array",),
    dict: ("object",),
    type(None): ("null",),
}
