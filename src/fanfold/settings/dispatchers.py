"""The dispatcher that settings call for: this process, or a cluster."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from fanfold.engine.dispatch import Dispatcher, LocalDispatcher
from fanfold.engine.errors import SettingsError
from fanfold.engine.extras import needs_extra
from fanfold.engine.handover import SharedStore
from fanfold.engine.store import Store
from fanfold.settings.schema import Settings

if TYPE_CHECKING:
    from fanfold.cluster.dispatcher import ClusterDispatcher


def dispatcher_for(settings: Settings, store: Store, folder: Path) -> Dispatcher:
    if settings.cluster.temporal is None:
        return LocalDispatcher(store)
    return cluster_dispatcher(settings, store, folder)


def left_behind(settings: Settings, given: Mapping[str, object]) -> list[str]:
    """A warning for each of the things `given` by a caller that its workers will not get."""
    return [
        f"{name} has no effect on a cluster's runs, since its workers use their own"
        for name, value in given.items()
        if value and settings.cluster.temporal is not None
    ]


def cluster_dispatcher(settings: Settings, store: Store, folder: Path) -> "ClusterDispatcher":
    """Connects to nothing yet. The files that `[cluster]` names are looked for in `folder`."""
    if not isinstance(store, SharedStore):
        raise SettingsError(
            "a cluster needs a PostgreSQL store, since workers on other machines cannot reach a "
            "SQLite file or this process's memory; set `store` or FANFOLD_STORE to "
            "postgresql://… (`fanfold store copy` moves the data), or remove `temporal`"
        )
    try:
        from fanfold.cluster.dispatcher import ClusterDispatcher
        from fanfold.cluster.temporal import Temporal
    except ModuleNotFoundError as exc:
        raise SettingsError(f"[cluster] {needs_extra('cluster')}") from exc
    temporal = Temporal(settings.cluster, folder)
    return ClusterDispatcher(store, temporal, wait=settings.runtime.on_busy == "wait")
