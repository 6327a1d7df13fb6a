import re
import time
from typing import Annotated

import typer

from fanfold.cli import output
from fanfold.cli.options import StoreUrl
from fanfold.engine.errors import SettingsError

_UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}


def prune(
    older_than: Annotated[
        str | None,
        typer.Option(metavar="AGE", help="Runs that ended longer ago, such as 12h or 30d."),
    ] = None,
    conversation: Annotated[
        str | None, typer.Option(metavar="ID", help="A conversation, with its messages and runs.")
    ] = None,
    user: Annotated[
        str | None, typer.Option(metavar="ID", help="A customer's conversations, runs and memory.")
    ] = None,
    store: StoreUrl = None,
) -> None:
    """Erase old runs, a conversation, or all of a customer.

    \b
    Example:
      fanfold prune --older-than 30d
    """
    from fanfold.cli.session import ask_store

    match older_than, conversation, user:
        case str(age), None, None:
            before = time.time() - _seconds(age)
            erased = ask_store(store, lambda opened: opened.erase_runs(ended_before=before))
        case None, str(chat), None:
            erased = ask_store(store, lambda opened: opened.erase_conversation(chat))
        case None, None, str(customer):
            erased = ask_store(store, lambda opened: opened.erase_user(customer))
        case _:
            raise SettingsError("give exactly one of --older-than, --conversation and --user")
    output.say(f"Erased {output.counted(erased, 'run')}.")


def _seconds(age: str) -> float:
    if match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([a-zA-Z]+)", age.strip()):
        unit = match[2].lower()
        for name, seconds in _UNITS.items():
            # A capital M may well mean months, and a wrong guess here cannot be undone.
            if unit in (name[0], name[:3], name, f"{name}s") and match[2] != "M":
                return float(match[1]) * seconds
    raise SettingsError(
        f"--older-than takes a number and a unit (s, m, h, d or w), as in 30d; got {age!r:.80}"
    )
