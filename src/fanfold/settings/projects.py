"""A project's name, and its part of a store."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fanfold.engine.errors import SettingsError
from fanfold.engine.store import Store
from fanfold.settings.schema import Settings
from fanfold.settings.source import read_source


def project_name(settings: Settings, folder: Path) -> str:
    return settings.name or _folder_name(folder)


def is_project(settings: Settings, folder: Path) -> bool:
    """Whether a working directory is a project's folder, and not merely above one."""
    agents = any(folder.glob("*.abl")) or any((folder / "agents").rglob("*.abl"))
    return settings.name is not None or agents


def own_part(store: Store, settings: Settings, folder: Path) -> Store:
    """The view of the store that belongs to the project in `folder`."""
    name, folder = project_name(settings, folder), folder.resolve()

    def owner_of(origin: Mapping[str, Any]) -> str:
        if "file" in origin:  # a pipeline, which need not have been any project's
            source = Path(origin["file"]).parent
            return name if source == folder else _name_at(source, Path("agents")) or ""
        source = Path(origin.get("project", folder))
        return name if source == folder else _name_at(source, Path()) or name

    return store.of(name, owner_of)


def _name_at(folder: Path, agents: Path) -> str | None:
    """The name of another project, if it is still there. Its other settings may be broken."""
    try:
        if not folder.is_absolute() or not any((folder / agents).rglob("*.abl")):
            return None
        name = read_source(folder).data.get("name")
    except (OSError, SettingsError):
        name = None
    return name if isinstance(name, str) and name.isprintable() and name else _folder_name(folder)


def _folder_name(folder: Path) -> str:
    name = folder.resolve().name or "/"
    return "".join(each if each.isprintable() else "?" for each in name)
