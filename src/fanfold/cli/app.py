"""The table of commands, and how each kind of ending becomes an exit status.

Every command's module is imported for `--help`, so each imports its heavy parts only when run.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from fanfold.cli import output
from fanfold.cli.commands import chat, check, detect, new, prune, resume, run, runs, serve, trace
from fanfold.cli.commands.doubts import doubts, settle
from fanfold.cli.commands.export import export
from fanfold.cli.commands.learn import learn
from fanfold.cli.commands.report import report
from fanfold.cli.commands.store import store
from fanfold.cli.commands.test import test
from fanfold.cli.commands.worker import worker
from fanfold.engine.errors import FanfoldError, SettingsError

COMMANDS: dict[str, Callable[..., None]] = {
    "new": new.new,
    "check": check.check,
    "chat": chat.chat,
    "run": run.run,
    "runs": runs.runs,
    "trace": trace.trace,
    "export": export,
    "report": report,
    "resume": resume.resume,
    "doubts": doubts,
    "settle": settle,
    "prune": prune.prune,
    "detect": detect.detect,
    "eval": detect.evaluate,
    "learn": learn,
    "test": test,
    "serve": serve.serve,
    "worker": worker,
}

# Plain help, since Rich's takes longer to import than everything else together.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for name, command in COMMANDS.items():
    app.command(name)(command)
app.add_typer(store, name="store")


def _tell_version(wanted: bool) -> None:
    if wanted:
        from fanfold import __version__

        output.say(f"fanfold {__version__}")
        raise typer.Exit


@app.callback()
def fanfold(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_tell_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """One message, many specialists, one reply.

    \b
    Example:
      fanfold new desk
      fanfold chat desk -m "Where is order 1001, and when are you open?"
      fanfold trace
    """


def invoke(arguments: Sequence[str]) -> int:
    """Run a command line, and give its exit status."""
    output.accept_any_text()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: output.warn(str(message))
            app(list(arguments), prog_name="fanfold")
    except SystemExit as end:
        return end.code if isinstance(end.code, int) else 1
    except (FanfoldError, OSError) as error:
        output.fail(str(error))
        return 2 if isinstance(error, SettingsError) else 1
    return 0
