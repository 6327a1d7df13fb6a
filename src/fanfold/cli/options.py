"""The arguments and options that several commands take."""

from collections.abc import Iterable
from typing import Annotated

import typer

from fanfold.engine.errors import SettingsError

ProjectPath = Annotated[str, typer.Argument(metavar="PROJECT", help="The project's folder.")]
AsJson = Annotated[bool, typer.Option("--json", help="Write JSON alone, one value a line.")]
ModelName = Annotated[
    str | None,
    typer.Option("--model", metavar="NAME", help="A model, such as openai/gpt-6-luna."),
]
ProjectFilter = Annotated[
    str | None,
    typer.Option(
        "--project",
        metavar="PROJECT",
        help="A project's folder or name. Default: the working directory's project, or else all.",
    ),
]
StoreUrl = Annotated[
    str | None,
    typer.Option("--store", metavar="URL", help="The store, such as sqlite:///.fanfold/store.db."),
]


def pairs(flag: str, given: Iterable[str] | None) -> dict[str, str]:
    """The values of a repeated `NAME=VALUE` option, by name."""
    found: dict[str, str] = {}
    for pair in given or ():
        name, equals, value = pair.partition("=")
        if not (name := name.strip()) or not equals:
            raise SettingsError(f"{flag} takes NAME=VALUE, got {pair!r:.80}")
        if name in found:
            raise SettingsError(f"{flag} gives `{name}` twice")
        found[name] = value
    return found
