import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from fanfold.cli import output
from fanfold.cli.options import AsJson, ProjectFilter, StoreUrl
from fanfold.engine.errors import FanfoldError, RunNotFound

if TYPE_CHECKING:
    from fanfold.engine.events import Event
    from fanfold.engine.journal import RunInfo
    from fanfold.engine.store import Store
    from fanfold.engine.usage import Usage


def trace(
    run_id: Annotated[
        str | None, typer.Argument(metavar="RUN", help="Default: the latest run.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Draw every item of a wide map.")
    ] = False,
    project: ProjectFilter = None,
    store: StoreUrl = None,
    as_json: AsJson = False,
) -> None:
    """Draw a run's steps, and say why each request went where it did.

    With --json it writes the run's events.

    \b
    Example:
      fanfold trace
    """
    from fanfold.cli.stores import ask_store

    run, events, usage = ask_store(store, lambda opened: _read(opened, run_id), project)
    with output.json_lines(as_json) as emit:
        if emit is not None:
            for event in events:
                emit(event.to_dict())
        else:
            from fanfold.cli.views.trace import print_trace

            print_trace(run, events, usage, everything=everything)
            if run.status == "waiting":
                _print_questions(run, store)


def _print_questions(run: "RunInfo", store: str | None) -> None:
    from fanfold.cli.session import with_store
    from fanfold.cli.stores import ask_store, store_url
    from fanfold.cli.views.questions import question_lines
    from fanfold.project.questions import shown_questions

    if questions := ask_store(store, lambda opened: shown_questions(opened.of(None), run)):
        resume = with_store(f"fanfold resume {shlex.quote(run.spec.id)}", store_url(store))
        output.say("\n".join(["", *question_lines(run.spec.id, questions, resume)]))


async def _read(store: "Store", run_id: str | None) -> "tuple[RunInfo, list[Event], Usage]":
    from fanfold.engine.store import read_events

    if run_id is None:
        if not (latest := await store.runs(limit=1)):
            raise FanfoldError("no runs are stored; `fanfold chat` and `fanfold run` make them")
        run_id = latest[0].spec.id
    if (run := await store.of(None).run(run_id)) is None:
        raise RunNotFound(run_id)
    return run, await read_events(store, run_id), (await store.usage([run_id]))[run_id]
