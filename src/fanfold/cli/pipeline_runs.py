"""Pipeline runs and their printed results, for `run` and `resume`."""

import json
import shlex
from collections.abc import Callable, Coroutine
from dataclasses import replace
from typing import Any, NoReturn

import typer

from fanfold.cli import output
from fanfold.cli.session import CliSession, session
from fanfold.cli.views.questions import question_lines
from fanfold.engine.dispatch import LocalDispatcher
from fanfold.engine.errors import FanfoldError
from fanfold.engine.store import Store
from fanfold.pipelines.api import configured_runner
from fanfold.pipelines.configuration import configure
from fanfold.pipelines.errors import PipelineFailure
from fanfold.pipelines.questions import PipelineWaiting
from fanfold.pipelines.results import RunResult, as_data
from fanfold.pipelines.runner import Runner
from fanfold.project.questions import redacted
from fanfold.settings.dispatchers import left_behind

WAITING = 3
"""The exit status of a run that waits for an answer."""


def execute(
    work: Callable[[Runner], Coroutine[Any, Any, RunResult]],
    emit: output.Emit | None,
    *,
    model: str | None,
    store: str | None,
    name: str | None = None,
) -> None:
    """Call it once the pipeline's file is loaded: the flags beat that file's `configure()`."""
    configure(model=model, store=store, name=name)
    runner = configured_runner()
    for warning in left_behind(runner.settings, {"--model": model}):
        output.warn(warning)
    dispatcher = runner.dispatcher or LocalDispatcher(runner.store)
    closers = (runner.models.aclose, runner.store.aclose)
    with session(*closers, dispatcher=dispatcher, store=runner.settings.store) as opened:
        try:
            result = opened.wait(work(replace(runner, dispatcher=dispatcher)))
        except PipelineWaiting as waiting:
            _tell_waiting(opened, runner.store, waiting, emit, model)
        except PipelineFailure as failure:
            advice = opened.advice(f"fanfold resume {shlex.quote(failure.run_id)}")
            again = f"\nFinished steps are stored; to try the rest again: {advice}"
            raise FanfoldError(f"{failure}{again if advice else ''}") from failure
        stored = opened.wait(runner.store.run(result.run_id))
        if stored is not None and stored.has_failures:
            advice = opened.advice(f"fanfold resume {shlex.quote(result.run_id)} --retry-failed")
            output.warn("some steps failed" + (f"; to try them again: {advice}" if advice else ""))
        data = as_data(result)
        if emit is not None:
            return emit(data)
        value = data["output"]
        is_text = isinstance(value, str)
        output.say(value if is_text else json.dumps(value, indent=2, ensure_ascii=False))
        if advice := opened.advice(f"fanfold trace {shlex.quote(result.run_id)}"):
            output.note(f"To see its steps: {advice}")
    return None


def _tell_waiting(
    opened: CliSession,
    store: Store,
    waiting: PipelineWaiting,
    emit: output.Emit | None,
    model: str | None,
) -> NoReturn:
    run_id = waiting.run_id
    questions = opened.wait(redacted(store, run_id, waiting.questions))
    if emit is not None:
        listed = [each.to_dict() for each in questions]
        emit({"run_id": run_id, "status": "waiting", "questions": listed})
    else:
        words = ["fanfold", "resume", run_id, *(("--model", model) if model else ())]
        output.say("\n".join(question_lines(run_id, questions, opened.advice(shlex.join(words)))))
    raise typer.Exit(WAITING)
