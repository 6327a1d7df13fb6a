import logging
from pathlib import Path
from typing import Annotated

import typer

from fanfold.cli import output
from fanfold.cli.options import ModelName, ProjectPath, StoreUrl
from fanfold.engine.redaction import scrub


def serve(
    project: ProjectPath,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but loopback needs FANFOLD_API_KEY.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 picks one.")] = 8000,
    reload: Annotated[bool, typer.Option("--reload", help="Follow edits of the project.")] = False,
    model: ModelName = None,
    store: StoreUrl = None,
) -> None:
    """Serve the HTTP API, the console and the chat window.

    \b
    Example:
      fanfold serve desk --reload
    """
    from fanfold.server import hosting

    show_log()
    hosting.serve(Path(project).expanduser(), {"model": model, "store": store}, host, port, reload)


def show_log() -> None:
    for name, level in (("fanfold", logging.INFO), ("uvicorn", logging.WARNING)):
        logging.getLogger(name).setLevel(level)
        logging.getLogger(name).addHandler(_Notes())
        logging.getLogger(name).propagate = False


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        output.note(scrub(self.format(record)))
