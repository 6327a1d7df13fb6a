from typing import Annotated

import typer

from fanfold.cli import output
from fanfold.engine.errors import SettingsError

store = typer.Typer(no_args_is_help=True, rich_markup_mode=None)


@store.callback()
def about() -> None:
    """Look after a store.

    \b
    Example:
      fanfold store copy sqlite:///.fanfold/store.db postgresql://fanfold@db/fanfold
    """


@store.command()
def copy(
    source: Annotated[str, typer.Argument(metavar="FROM", help="The URL of a store not in use.")],
    target: Annotated[str, typer.Argument(metavar="TO", help="The URL of an empty store.")],
) -> None:
    """Copy every run, conversation and memory to another store, all or nothing.

    \b
    Example:
      fanfold store copy sqlite:///.fanfold/store.db postgresql://fanfold@db/fanfold
    """
    from fanfold.cli.session import session
    from fanfold.stores.copying import copy_store
    from fanfold.stores.memory import MemoryStore
    from fanfold.stores.urls import open_store

    old, new = open_store(source), open_store(target)
    if isinstance(new, MemoryStore):
        raise SettingsError("a store in memory ends with this command; copy to one that lasts")
    with session(old.aclose, new.aclose) as opened:
        copied = opened.wait(copy_store(old, new))
    runs, chats = (
        output.counted(copied["runs"], "run"),
        output.counted(copied["conversations"], "conversation"),
    )
    output.say(f"Copied {runs} and {chats}.")
