import sys
from dataclasses import asdict
from pathlib import Path
from textwrap import indent
from typing import Annotated

import typer

from fanfold.cli import output
from fanfold.cli.options import AsJson, ModelName, ProjectPath, StoreUrl
from fanfold.engine.errors import FanfoldError, SettingsError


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
    record: Annotated[
        str | None,
        typer.Option(
            "--record", metavar="CONVERSATION", help="Print a stored conversation as a scenario."
        ),
    ] = None,
    store: StoreUrl = None,
    model: ModelName = None,
    as_json: AsJson = False,
) -> None:
    """Play a project's scenarios against mocks.

    Delays and timeouts take no real time. No model is called unless --model is given, and only
    --record reads a store.

    \b
    Example:
      fanfold test desk --junit report.xml
      fanfold test desk --record c_1f0c > desk/tests/refund.yaml
    """
    from fanfold.testing.scenarios.cases import find_cases
    from fanfold.testing.scenarios.junit import write_junit
    from fanfold.testing.scenarios.play import play

    folder, results = Path(project).expanduser(), []
    if record is not None:
        given = {"FILE": files, "-k": keyword, "--junit": junit, "--model": model}
        if unused := [name for name, value in given.items() if value]:
            raise SettingsError(f"--record prints one scenario, and takes no {unused[0]}")
        return _record(folder, record, store, as_json)
    if store is not None:
        raise SettingsError("--store is for --record; scenarios are played on a store in memory")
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
    return None


def _record(folder: Path, id: str, url: str | None, as_json: bool) -> None:
    from fanfold.cli.session import session
    from fanfold.project.stored_conversation import read_conversation
    from fanfold.settings import load_settings
    from fanfold.settings.projects import own_part
    from fanfold.stores.urls import open_store
    from fanfold.testing.scenarios.recording.recorder import record

    if not folder.is_dir():
        raise SettingsError(f"{folder} is not a project's folder")
    settings = load_settings(folder, {"store": url})
    store = own_part(open_store(str(settings.store)), settings, folder)
    with session(store.aclose) as opened:
        conversation = opened.wait(read_conversation(store, id))
    with output.json_lines(True) as emit:  # what tools.py prints is no part of the scenario
        recording = record(folder, conversation)
        if as_json and emit is not None:
            emit(asdict(recording))
    if not as_json:
        sys.stdout.buffer.write(recording.scenario.encode())  # UTF-8, as a scenario must be
        sys.stdout.flush()
    for note in recording.notes:
        output.warn(note)
    if recording.failures:
        raise FanfoldError("\n".join(recording.failures))
