from dataclasses import asdict
from typing import Annotated

import typer

from fanfold.cli import output
from fanfold.cli.options import AsJson, StoreUrl


def report(
    project: Annotated[
        str | None,
        typer.Argument(
            metavar="[PROJECT]",
            help="A project's folder or name. Default: the working directory's, or else all.",
        ),
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="AGE", help="Only the last 12h or 30d, say. Default: all.")
    ] = None,
    store: StoreUrl = None,
    as_json: AsJson = False,
) -> None:
    """Sum up the stored turns: what was asked, what was missed, how long it took, what it cost.

    \b
    Example:
      fanfold report desk --since 7d
    """
    from fanfold.cli.stores import ask_store, store_of
    from fanfold.project.report import make_report
    from fanfold.settings.ages import age_in_seconds

    age = None if since is None else age_in_seconds(since, "--since")
    made = ask_store(store or store_of(project), lambda opened: make_report(opened, age), project)
    with output.json_lines(as_json) as emit:
        if emit is not None:
            emit(asdict(made))
        elif made.turns:
            from fanfold.cli.views.report import print_report

            print_report(made)
        elif since is not None:
            output.note(f"No turns are stored for the last {since.strip()}.")
        else:
            output.note("No turns are stored. `fanfold chat` and `fanfold serve` make them.")
