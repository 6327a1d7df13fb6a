import time
from typing import TYPE_CHECKING, Annotated

import typer

from fanfold.cli import output
from fanfold.cli.options import ProjectFilter, StoreUrl
from fanfold.engine.errors import SettingsError

if TYPE_CHECKING:
    from fanfold.engine.store import Store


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
    project: ProjectFilter = None,
    store: StoreUrl = None,
) -> None:
    """Erase old runs, a conversation, or all of a customer.

    \b
    Example:
      fanfold prune --older-than 30d
    """
    from fanfold.cli.stores import ask_store
    from fanfold.settings.ages import age_in_seconds

    match older_than, conversation, user:
        case str(age), None, None:
            before = time.time() - age_in_seconds(age, "--older-than")
            erased = ask_store(
                store, lambda opened: opened.erase_runs(ended_before=before), project
            )
        case None, str(chat), None:
            erased = ask_store(store, lambda opened: _erase_conversation(opened, chat), project)
        case None, None, str(customer):
            erased = ask_store(store, lambda opened: _erase_user(opened, customer), project)
        case _:
            raise SettingsError("give exactly one of --older-than, --conversation and --user")
    output.say(f"Erased {output.counted(erased, 'run')}.")


async def _erase_conversation(store: "Store", conversation: str) -> int:
    if store.project is None:
        _refuse_several("conversation", await store.projects(conversation=conversation))
    return await store.erase_conversation(conversation)


async def _erase_user(store: "Store", user: str) -> int:
    if store.project is None:
        _refuse_several("user", await store.projects(user_id=user))
    return await store.erase_user(user)


def _refuse_several(what: str, projects: list[str]) -> None:
    if len(projects) > 1:
        raise SettingsError(
            f"the projects {', '.join(projects)} each have a {what} of that id; "
            "name one with --project"
        )
