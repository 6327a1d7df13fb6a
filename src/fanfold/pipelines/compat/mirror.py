"""The mirror, which saves each finished step to a user's own `StateStore`."""

import asyncio
from collections.abc import Mapping
from typing import Any, Protocol

from fanfold.engine.errors import StoreError
from fanfold.pipelines.compat.context import PipelineContext


class Saver(Protocol):
    async def save(self, run_id: str, ctx: PipelineContext) -> None: ...


class MirrorError(StoreError):
    """Carries the store's own `error` out of the run, past every retry and fallback."""

    def __init__(self, error: Exception) -> None:
        super().__init__(f"the state store could not save: {error}")
        self.error = error


class Mirror:
    def __init__(self, store: Saver, run_id: str, inputs: Mapping[str, Any]) -> None:
        self._store = store
        self._run_id = run_id
        self._inputs = dict(inputs)
        self._completed: dict[str, Any] = {}
        self._turn = asyncio.Lock()

    async def __call__(self, name: str, output: Any) -> None:
        """Saves are made one at a time, each with a context of its own."""
        async with self._turn:
            self._completed.pop(name, None)
            self._completed[name] = output
            done = dict(self._completed)
            context = PipelineContext(self._run_id, self._inputs, done, list(done))
            try:
                await self._store.save(self._run_id, context)
            except Exception as exc:
                raise MirrorError(exc) from exc
