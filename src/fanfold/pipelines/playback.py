"""A journal for reading a finished run back, which gives its output the types it had."""

from collections.abc import Collection, Sequence

from fanfold.engine.file import File
from fanfold.engine.journal import (
    Batch,
    Claim,
    Ending,
    Journal,
    Record,
    RunInfo,
    RunSpec,
    RunStatus,
)


class Playback:
    """Every step finds its record, and whatever the engine would write is let go."""

    def __init__(self, run: RunInfo, records: Sequence[Record], store: Journal) -> None:
        self._store = store
        self._run = run
        self._records = {record.path: record for record in records}

    async def claim(
        self, spec: RunSpec, *, reopen: Collection[RunStatus] = (), token: int | None = None
    ) -> Claim:
        return Claim(spec, 0, self._run.started, records=self._records)

    async def append(self, claim: Claim, batch: Batch) -> None:
        """Nothing is stored."""

    async def keep_files(self, holder: Claim | str, files: Sequence[File]) -> None:
        """Nothing is stored."""

    async def file(self, run_id: str, digest: str) -> bytes | None:
        return await self._store.file(run_id, digest)

    async def finish(self, claim: Claim, batch: Batch, ending: Ending) -> RunInfo:
        return self._run

    async def release(self, claim: Claim, status: RunStatus = "interrupted") -> None:
        """Nothing was held."""
