import re
from collections import Counter
from typing import Annotated

import typer

from fanfold.cli import output
from fanfold.cli.options import AsJson

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}


def check(
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="PATH...", help="Project folders, or ABL files. Default: here."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Find the faults in projects or ABL files.

    Each folder is checked as a project, and all the files named as one. A lone file is checked
    without its references to other agents. No code of the project is run.

    \b
    Example:
      fanfold check desk
    """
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


def _coloured(text: str, severity: str) -> str:
    """The heading and the carets. `echo` takes the colour out again if no terminal reads it."""

    def paint(match: re.Match[str]) -> str:
        return typer.style(match[0], fg=_COLOURS[severity], bold=True)

    return re.sub(r"\A\w+\[\w+\]|(?<= )\^+$", paint, text, flags=re.MULTILINE) + "\n"
