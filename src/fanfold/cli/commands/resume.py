import json
from typing import TYPE_CHECKING, Annotated

import typer

from fanfold.cli import output
from fanfold.cli.options import AsJson, ModelName, StoreUrl
from fanfold.engine.errors import RunNotFound, SettingsError

if TYPE_CHECKING:
    from fanfold.engine.journal import RunSpec


def resume(
    run_id: Annotated[str, typer.Argument(metavar="RUN", help="As `fanfold runs` lists it.")],
    source: Annotated[
        str | None,
        typer.Argument(metavar="PROJECT or FILE.py:NAME", help="Default: where the run came from."),
    ] = None,
    answers: Annotated[
        list[str] | None,
        typer.Option(
            "--answer",
            metavar="ID=JSON",
            help="Answer a pipeline's question. Text needs no quotes, and a lone question no ID.",
        ),
    ] = None,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Run a pipeline's collected failures again.")
    ] = False,
    allow_changes: Annotated[
        bool, typer.Option("--allow-changes", help="Run a pipeline's changed steps again.")
    ] = False,
    model: ModelName = None,
    store: StoreUrl = None,
    as_json: AsJson = False,
) -> None:
    """Finish a run, repeating nothing that had finished.

    It prints the turn or the result, also of a run that has ended already. Of a pipeline
    that waits it prints the questions, and exits with 3.

    \b
    Example:
      fanfold resume r_5f0c1e9a7b3d42c8a6e1f7d2
      fanfold resume n1 --answer 'q_9b1c4e7a02d3f658={"ok": true}'
    """
    from fanfold.cli.stores import ask_store, store_url

    url = store_url(store)
    if (run := ask_store(url, lambda opened: opened.of(None).run(run_id))) is None:
        raise RunNotFound(run_id)
    with output.json_lines(as_json) as emit:
        if run.spec.kind == "turn":
            flags = {
                "--answer": answers,
                "--retry-failed": retry_failed,
                "--allow-changes": allow_changes,
            }
            if flag := next((name for name, given in flags.items() if given), None):
                raise SettingsError(f"{flag} is for pipelines, and run {run_id} is a turn")
            return _resume_turn(run.spec, source, model, url, emit)
        from fanfold.cli.answers import read_answers
        from fanfold.cli.pipeline_runs import execute
        from fanfold.pipelines.loading import PipelineOrigin
        from fanfold.pipelines.questions import open_questions
        from fanfold.project.pipelines import under_name

        given = read_answers(answers or (), open_questions(run))
        origin = (
            PipelineOrigin.parse(source) if source else PipelineOrigin.from_json(run.spec.origin)
        )
        node = origin.load()
        if run.spec.name == origin.name:  # as a server lists it
            node = under_name(node, origin.name)
        return execute(
            lambda runner: runner.resume(
                node,
                run_id,
                retry_failed=retry_failed,
                allow_changes=allow_changes,
                answers=given,
                origin=origin,
            ),
            emit,
            model=model,
            store=url,
            name=_project_of(run.spec),
        )


def _project_of(spec: "RunSpec") -> str | None:
    """A run stays its project's, wherever it is resumed from. An earlier release's has no name."""
    return spec.project if spec.project and spec.project.isprintable() else None


def _resume_turn(
    spec: "RunSpec", path: str | None, model: str | None, store: str, emit: output.Emit | None
) -> None:
    from fanfold.cli.chat_loop import ChatLoop
    from fanfold.cli.session import project_session

    origin = json.loads(spec.origin or "{}")
    if not (path := path or origin.get("project")):
        raise SettingsError(f"run {spec.id} does not say which project it is from; name the folder")
    model = model or origin.get("model")
    with project_session(path, model=model, store=store, name=_project_of(spec)) as opened:
        session, project = opened
        chat_loop = ChatLoop(session, emit)
        chat_loop.show(session.wait(project.resume(spec.id)).to_dict())
    if chat_loop.failed:
        raise typer.Exit(1)
