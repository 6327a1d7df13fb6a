"""The store that a command reads, and the project whose part of it is meant."""

from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from fanfold.cli.session import session
from fanfold.engine.errors import SettingsError
from fanfold.settings import load_settings
from fanfold.settings.projects import is_project, own_part
from fanfold.stores.urls import open_store

if TYPE_CHECKING:
    from fanfold.engine.store import Store

T = TypeVar("T")


def store_url(flag: str | None) -> str:
    """The flag, else the environment, the working directory's settings or the default."""
    return str(flag or load_settings().store)


def store_of(project: str | None) -> str | None:
    """The store that `chat` and `serve` use for a project, if that names a folder."""
    folder = Path(project or ".").expanduser()
    return str(load_settings(folder).store) if folder.is_dir() else None


def ask_store(
    url: str | None,
    question: "Callable[[Store], Coroutine[Any, Any, T]]",
    project: str | None = None,
) -> T:
    """Asks the part of the store that is `project`'s, or else the working directory's."""
    store = open_store(store_url(url))

    async def ask() -> T:
        return await question(await _part(store, project))

    with session(store.aclose) as opened:
        return opened.wait(ask())


async def _part(store: "Store", project: str | None) -> "Store":
    folder = Path(project or ".").expanduser()
    if folder.is_dir() and is_project(settings := load_settings(folder), folder):
        return own_part(store, settings, folder)
    if project is None:
        return store
    if project not in (known := await store.projects()):
        has = f"; it has {', '.join(known)}" if known else ""
        raise SettingsError(f"{project} is no project's folder, nor a name in the store{has}")
    return store.of(project)
