"""Side effects of a turn that an earlier release began.

That release may have read the message in another way, so a call that it made can come at another
path now, or only after a question. It is known by its arguments, and is not made again.
"""

from collections.abc import Collection, Iterable

from fanfold.engine.journal import Record
from fanfold.engine.scope import Scope


class EarlierCalls:
    """The records of calls that have not come up again, by the digest of tool and arguments."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.left = list(records)

    @classmethod
    def of_run(cls, scope: Scope, tools: Collection[str]) -> "EarlierCalls":
        """Those that the run has made of these tools."""
        records = scope.run.claim.records.values()
        return cls(
            each for each in records if each.path.rpartition("/")[2].partition("#")[0] in tools
        )

    def place(self, scope: Scope, fingerprint: str) -> None:
        """Let the step at `scope` find the record of the same call, if there is one."""
        same = [record for record in self.left if record.digest == fingerprint]
        if record := next(
            (each for each in same if each.path == scope.path), next(iter(same), None)
        ):
            self.left.remove(record)
            scope.adopt(record)
