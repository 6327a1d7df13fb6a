"""State stores. The built-in ones are views of a journal; a user's own is a mirror."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from fanfold.engine.errors import SettingsError
from fanfold.engine.journal import ENDED, Batch, Claim, Ending, RunSpec
from fanfold.engine.secret_refs import from_stored, to_stored
from fanfold.engine.store import Store
from fanfold.pipelines.compat.context import PipelineContext
from fanfold.pipelines.compat.view import context_of
from fanfold.stores.urls import DEFAULT_URL, open_store

_DEFAULT_PATH = DEFAULT_URL.removeprefix("sqlite:///")


class StateStore(ABC):
    """A subclass is told of each step that finishes. A resume reads the journal, never this."""

    @abstractmethod
    async def save(self, run_id: str, ctx: PipelineContext) -> None: ...

    @abstractmethod
    async def load(self, run_id: str) -> PipelineContext | None: ...

    @abstractmethod
    async def delete(self, run_id: str) -> None: ...

    async def load_or_create(self, run_id: str, inputs: dict[str, Any]) -> PipelineContext:
        return await self.load(run_id) or PipelineContext(run_id, inputs)


class _JournalView(StateStore):
    """A context that is saved by hand is kept as a run of its own, so no journal is rewritten."""

    def __init__(self, url: str) -> None:
        self._journal = open_store(url)

    async def save(self, run_id: str, ctx: PipelineContext) -> None:
        spec = RunSpec(_saved(run_id), "pipeline", "saved context", "null")
        claim = await self._journal.claim(spec, reopen=ENDED)
        assert isinstance(claim, Claim)
        await self._journal.finish(claim, Batch(), Ending("completed", to_stored(ctx.to_json())))

    async def load(self, run_id: str) -> PipelineContext | None:
        saved = await self._journal.run(_saved(run_id))
        if saved is not None and saved.result is not None:
            return PipelineContext.from_dict(from_stored(saved.result))
        run = await self._journal.run(run_id)
        return None if run is None else context_of(run, await self._journal.records(run_id))

    async def delete(self, run_id: str) -> None:
        await self._journal.erase_run(run_id)
        await self._journal.erase_run(_saved(run_id))


class SQLiteStateStore(_JournalView):
    """Keeps runs in the file at `path`. `load` gives outputs as JSON data."""

    def __init__(self, path: str | Path = _DEFAULT_PATH) -> None:
        super().__init__(f"sqlite:///{path}")
        self.path = path


class InMemoryStateStore(_JournalView):
    """Keeps runs for as long as it lives. `load` gives outputs as JSON data."""

    def __init__(self) -> None:
        super().__init__("memory://")


def journal_and_mirror(state_store: object) -> tuple[Store | None, StateStore | None]:
    """Resolve `configure(state_store=...)` to the store for records, and a mirror of them."""
    if isinstance(state_store, _JournalView):
        listens = type(state_store).save is not _JournalView.save or "save" in vars(state_store)
        return state_store._journal, state_store if listens else None
    if isinstance(state_store, StateStore):
        return None, state_store
    if not isinstance(state_store, str):
        raise TypeError(f"state_store must be a URL or a StateStore, got {state_store!r}")
    if state_store.startswith("redis://"):
        raise NotImplementedError("there is no Redis store; use sqlite:// or postgresql://")
    try:
        return open_store(state_store), None
    except SettingsError as exc:
        if state_store.startswith("postgres"):
            raise
        raise TypeError(f"unsupported state_store: {exc}") from None


def _saved(run_id: str) -> str:
    return f"context:{run_id}"
