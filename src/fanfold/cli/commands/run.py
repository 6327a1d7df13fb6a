from typing import Annotated

import typer

from fanfold.cli import output
from fanfold.cli.options import AsJson, ModelName, StoreUrl, pairs


def run(
    target: Annotated[
        str, typer.Argument(metavar="FILE.py:NAME", help="A pipeline, agent or step.")
    ],
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", metavar="NAME=VALUE", help="An input. A list or object is JSON."),
    ] = None,
    run_id: Annotated[
        str | None, typer.Option(metavar="ID", help="Name the run. One that exists is resumed.")
    ] = None,
    model: ModelName = None,
    store: StoreUrl = None,
    as_json: AsJson = False,
) -> None:
    """Run a Python pipeline, and print its output.

    If it waits for an answer, this prints its questions and exits with 3.

    \b
    Example:
      fanfold run signals.py:briefing --input query="solar panels"
    """
    from fanfold.cli.pipeline_runs import execute
    from fanfold.pipelines.inputs import from_texts
    from fanfold.pipelines.loading import PipelineOrigin

    origin, texts = PipelineOrigin.parse(target), pairs("--input", inputs)
    with output.json_lines(as_json) as emit:
        node = origin.load()
        given = from_texts(node, texts)
        execute(
            lambda runner: runner.start(node, given, run_id=run_id, origin=origin),
            emit,
            model=model,
            store=store,
        )
