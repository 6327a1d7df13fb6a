import shlex
from pathlib import Path
from typing import Annotated

import typer

from fanfold.cli import output


def new(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="Where to write it.")],
) -> None:
    """Write a small working project, which needs no key.

    It never overwrites a file.

    \b
    Example:
      fanfold new desk
    """
    from fanfold.project.starter import FIRST_MESSAGE, write_starter

    place = Path(folder).expanduser()
    files = write_starter(place)
    output.say("\n".join([f"Wrote {place}:", *(f"  {file}" for file in files)]))
    output.say(f'\nTry it:\n  fanfold chat {shlex.quote(str(place))} -m "{FIRST_MESSAGE}"')
    output.say("  fanfold trace")
