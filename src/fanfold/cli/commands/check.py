import re
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from fanfold.cli import output
from fanfold.cli.options import AsJson
from fanfold.engine.errors import SettingsError

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}


def check(
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="PATH...", help="Project folders, or ABL files. Default: here."),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Try this model, with five tiny calls, instead."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Find the faults in projects or ABL files, or try a model.

    Each folder is checked as a project, and all the files named as one. A lone file is checked
    without its references to other agents. No code of the project is run.

    With --model it asks that model for text, a tool call, JSON and a stream, and says what works,
    what was adjusted and what to change. NAME may be one of the project's own [models].

    \b
    Example:
      fanfold check desk
      fanfold check --model openai/gpt-6-luna
    """
    if model is not None:
        return _check_model(model.strip(), paths or ["."], as_json)
    from fanfold.project.check import check_paths

    report = check_paths(paths or ["."])
    with output.json_lines(as_json) as emit:
        for found in report.diagnostics:
            if emit is not None:
                emit(found.to_json())
            else:
                typer.echo(_coloured(output.harmless(report.render(found)), found.severity))
    if not as_json:
        counts: Counter[str] = Counter(found.severity for found in report.diagnostics)
        faults = [output.counted(counts[each], each) for each in _COLOURS if counts[each]]
        files = output.counted(len(report.files), "file")
        output.say(f"Checked {files}: {', '.join(faults) or 'no faults'}.")
    if report.errors:
        raise typer.Exit(1)
    return None


def _check_model(name: str, paths: list[str], as_json: bool) -> None:
    from fanfold.cli.session import session
    from fanfold.cli.views.findings import as_data, print_findings
    from fanfold.models.probe import probe
    from fanfold.settings import load_settings
    from fanfold.settings.models import models_for

    if len(paths) > 1 or not Path(paths[0]).is_dir():
        raise SettingsError("--model goes with one project's folder, or with none")
    settings = load_settings(paths[0])
    models = models_for(settings)
    models.check(name)
    with session(models.aclose) as opened:
        findings = opened.wait(probe(models.get(name), settings.runtime.model_timeout))
    with output.json_lines(as_json) as emit:
        if emit is None:
            print_findings(name, findings)
        else:
            for finding in findings:
                emit(as_data(name, finding))
    if not all(finding.works for finding in findings):
        raise typer.Exit(1)


def _coloured(text: str, severity: str) -> str:
    """The heading and the carets. `echo` takes the colour out again if no terminal reads it."""

    def paint(match: re.Match[str]) -> str:
        return typer.style(match[0], fg=_COLOURS[severity], bold=True)

    return re.sub(r"\A\w+\[\w+\]|(?<= )\^+$", paint, text, flags=re.MULTILINE) + "\n"
