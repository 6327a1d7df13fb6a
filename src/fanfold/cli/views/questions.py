"""The questions of a run that waits, and how to answer them."""

import json
from collections.abc import Iterator, Sequence

from fanfold.cli.output import counted, one_line
from fanfold.cli.schemas import outline
from fanfold.pipelines.questions import PipelineQuestion

_SHOWN = 10
_LONGEST_INPUT = 2000
_MOST_LINES = 20
_LONGEST_LINE = 600


def question_lines(
    run_id: str, questions: Sequence[PipelineQuestion], resume: str | None
) -> Iterator[str]:
    """`resume` is the command that finds the run, and None if its store is not kept."""
    yield f"Run {run_id} waits for {counted(len(questions), 'answer')}."
    for question in questions[:_SHOWN]:
        yield ""
        yield one_line(f"{question.id}  {question.name}, at {question.step}")
        if question.input is not None:
            yield from (f"  | {line}" for line in _input_lines(question.input))
        yield f"  expects: {one_line(outline(question.schema)):.{_LONGEST_LINE}}"
        if question.error is not None:
            yield f"  refused: {one_line(question.error):.{_LONGEST_LINE}}"
    yield ""
    if rest := len(questions[_SHOWN:]):
        yield f"There are {rest:,} more" + (f": {resume} --json" if resume else ".")
    if resume is None:
        yield "Its store is in memory, so it cannot be answered; run it with another --store."
    else:
        yield f"To answer: {resume} --answer {questions[0].id}='ANSWER'"


def _input_lines(subject: object) -> list[str]:
    """Each is set off by its caller, so that none can pass for a line of fanfold's own."""
    is_text = isinstance(subject, str)
    text = str(subject) if is_text else json.dumps(subject, ensure_ascii=False)
    lines = text[:_LONGEST_INPUT].splitlines()
    if len(text) <= _LONGEST_INPUT and len(lines) <= _MOST_LINES:
        return lines
    return [*lines[:_MOST_LINES], f"… ({len(text):,} characters; `resume --json` has them all)"]
