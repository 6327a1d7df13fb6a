from dataclasses import asdict
from pathlib import Path
from textwrap import indent
from typing import Annotated

import typer

from fanfold.cli import output
from fanfold.cli.options import AsJson, ModelName, ProjectPath


def test(
    project: ProjectPath,
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Scenario files. Default: PROJECT/tests/*.yaml."),
    ] = None,
    keyword: Annotated[
        str, typer.Option("-k", metavar="TEXT", help="Only scenarios with this in their name.")
    ] = "",
    junit: Annotated[
        Path | None, typer.Option("--junit", metavar="FILE", help="Also write JUnit XML.")
    ] = None,
    model: ModelName = None,
    as_json: AsJson = False,
) -> None:
    """Play a project's scenarios against mocks.

    Delays and timeouts take no real time. No store is touched, and no model is called unless
    --model is given.

    \b
    Example:
      fanfold test desk --junit report.xml
    """
    from fanfold.testing.scenarios.junit import write_junit
    from fanfold.testing.scenarios.play import find_cases, play

    folder, results = Path(project).expanduser(), []
    with output.json_lines(as_json) as emit:
        for case in find_cases(folder, files or (), keyword):
            results.append(result := play(folder, case, model))
            if emit is not None:
                emit({"passed": not result.failures, **asdict(result)})
                continue
            output.say(f"{'FAILED' if result.failures else 'ok    '}  {result.name}")
            for failure in result.failures:
                output.say(indent(failure, " " * 8))
    if junit is not None:
        write_junit(results, junit)
    failed = sum(bool(result.failures) for result in results)
    if not as_json:
        output.say(f"{len(results) - failed} passed, {failed} failed")
    if failed:
        raise typer.Exit(1)
