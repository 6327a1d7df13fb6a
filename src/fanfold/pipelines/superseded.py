"""The records that a run no longer rests on, since steps were run again and it went another way.

They are kept, with what they cost, in case it goes back that way. Read-outs pass them over.
"""

import json

from fanfold.engine.codec import dumps
from fanfold.engine.journal import Record
from fanfold.engine.run import Run
from fanfold.engine.store import Store

_PATH = "superseded"


def note_superseded(run: Run) -> None:
    """Record the superseded paths, at the end of an execution that may have run steps again.

    It is stored with the ending.
    """
    records = run.claim.records

    def is_current(path: str) -> bool:
        """A step that was replayed stands for all that it did."""
        above = path.rpartition("/")[0]
        while above and above not in run.reached:
            above = above.rpartition("/")[0]
        return path in run.reached or (above in records and records[above].status == "ok")

    paths = [path for path in records if path != _PATH and not is_current(path)]
    if paths or _PATH in records:
        run.writer.add(Record(_PATH, "ok", "", dumps(paths), None))


async def superseded_in(store: Store, run_id: str) -> frozenset[str]:
    found = await store.records_at(run_id, [_PATH])
    return frozenset(json.loads(found[0].value) if found else ())
