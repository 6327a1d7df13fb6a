"""A journal for reading a finished run back, which gives its output the types it had."""

from collections.abc import Collection, Sequence

from fanfold.engine.journal import Batch, Claim, Ending, Record, RunInfo, RunSpec, RunStatus


class Playback:
    """Every step finds its record, and whatever the engine would write is let go."""

    def __init__(self, run: RunInfo, records: Sequence[Record]) -> None:
        self._run = run
        self._records = {record.path: record for record in records}

    async def claim(
        self, spec: RunSpec, *, reopen: Collection[RunStatus] = (), token: int | None = None
    ) -> Claim:
        return Claim(spec, 0, self._run.started, records=self._records)

    async def append(self, claim: Claim, batch: Batch) -> None:
        """Nothing is stored."""

    async def finish(self, claim: Claim, batch: Batch, ending: Ending) -> RunInfo:
        return self._run

    async def release(self, claim: Claim, status: RunStatus = "interrupted") -> None:
        """Nothing was held."""
