"""`configure()`: the defaults of this process, over the working directory's `fanfold.toml`."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from fanfold.engine.store import Store
from fanfold.pipelines.compat.mirror import Mirror
from fanfold.pipelines.compat.state import StateStore, journal_and_mirror
from fanfold.pipelines.compat.tracing import Exporter, Tracer
from fanfold.pipelines.runner import Runner
from fanfold.settings import load_settings
from fanfold.settings.dispatchers import dispatcher_for
from fanfold.settings.models import models_for
from fanfold.settings.projects import is_project, own_part
from fanfold.settings.source import FILE_NAME
from fanfold.stores.urls import open_store

_VARIABLES = ("FANFOLD_MODEL", "FANFOLD_STORE", "FANFOLD_TEMPORAL")


@dataclass
class Defaults:
    """The process's configuration. `runner` is cached while its `source` stays the same."""

    overrides: dict[str, Any] = field(default_factory=dict)
    mirror: StateStore | None = None
    tracer: Tracer = field(default_factory=Tracer)
    stores: dict[tuple[Path, str], Store] = field(default_factory=dict)
    runner: Runner | None = None
    source: object = None


defaults = Defaults()


def configure(
    *,
    state_store: StateStore | str | None = None,
    trace_exporter: Any = None,
    **kwargs: Any,
) -> None:
    """Set defaults for `run()` and its kin. What a call leaves out stays as it was.

    `state_store` is a store's URL or a `StateStore`. `trace_exporter` is added to those there
    are: an object with `export(event)`, or "otel", which takes `service_name`. Other keywords
    are the keys of `fanfold.toml`, and beat it. Raises `SettingsError` for an unknown one.
    """
    service_name = kwargs.pop("service_name", None)
    if service_name is not None and trace_exporter != "otel":
        warnings.warn('service_name is used only with trace_exporter="otel"', stacklevel=2)
    exporter = None if trace_exporter is None else _exporter_for(trace_exporter, service_name)
    mirror = defaults.mirror
    if state_store is not None:
        journal, mirror = journal_and_mirror(state_store)
        kwargs.setdefault("store", journal)
    overrides = dict(defaults.overrides)
    for key, value in kwargs.items():
        if isinstance(value, Mapping) and isinstance(overrides.get(key), Mapping):
            overrides[key] = {**overrides[key], **value}
        elif value is not None:
            overrides[key] = value
    load_settings(overrides=overrides)
    defaults.overrides, defaults.mirror, defaults.runner = overrides, mirror, None
    if exporter is not None:
        defaults.tracer.add_exporter(exporter)


def current_runner() -> Runner:
    folder = Path.cwd()
    source = (folder, _changed_at(folder / FILE_NAME), *map(os.environ.get, _VARIABLES))
    runner = defaults.runner
    if runner is None or source != defaults.source:
        settings = load_settings(folder, defaults.overrides)
        store = _store(folder, settings.store)
        if is_project(settings, folder):
            store = own_part(store, settings, folder)
        store = store.encrypting()
        dispatcher = dispatcher_for(settings, store, folder)
        mirror = None if defaults.mirror is None else partial(Mirror, defaults.mirror)
        runner = Runner(settings, store, models_for(settings), dispatcher, True, mirror)
        defaults.runner, defaults.source = runner, source
    return runner


def _exporter_for(value: Any, service_name: str | None) -> Exporter:
    if value == "otel":
        from fanfold.pipelines.compat.otel import OTelExporter

        return OTelExporter(service_name or "fanfold")
    if value in ("langfuse", "helicone"):
        raise NotImplementedError(f'there is no {value} exporter; use trace_exporter="otel"')
    if isinstance(value, str):
        raise ValueError(f'unknown trace_exporter {value!r}; use "otel" or an object of your own')
    if not callable(getattr(value, "export", None)):
        raise TypeError(f"a trace_exporter needs an export(event) method, got {value!r}")
    exporter: Exporter = value
    return exporter


def _store(folder: Path, store: Store | str) -> Store:
    if not isinstance(store, str):
        return store
    if (folder, store) not in defaults.stores:
        defaults.stores.setdefault((folder, store), open_store(store))
    return defaults.stores[folder, store]


def _changed_at(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
