"""Side effects of a turn that an earlier release began.

That release may have read the message in another way, so a call that it made can come at another
path now, or only after a question. It is known by its arguments, and is not made again.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from fanfold.engine.codec import digest
from fanfold.engine.journal import Record, SideEffect
from fanfold.engine.scope import Scope
from fanfold.engine.step import is_unanswered


class EarlierCalls:
    """The records of calls that have not come up again, by the digest of tool and arguments."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.left = list(records)

    @classmethod
    def of_run(cls, scope: Scope, tools: Collection[str], once: Collection[str]) -> "EarlierCalls":
        """Collect the calls that the run has made of these tools.

        An unanswered call of a tool that may be called only `once` is put in doubt instead.
        """
        calls = cls()
        for record in scope.run.claim.records.values():
            tool = record.path.rpartition("/")[2].partition("#")[0]
            if tool in tools and tool in once and is_unanswered(record):
                _doubt(scope, record.path, record.inputs_digest, tool)
            elif tool in tools:
                calls.left.append(record)
        return calls

    def place(self, scope: Scope, fingerprint: str) -> None:
        """Let the step at `scope` find the record of the same call, if there is one."""
        same = [record for record in self.left if record.digest == fingerprint]
        if record := next(
            (each for each in same if each.path == scope.path), next(iter(same), None)
        ):
            self.left.remove(record)
            scope.adopt(record)


def keep_earlier_doubts(scope: Scope, thread: dict[str, Any]) -> None:
    """Take over the doubts that an earlier release kept, as fingerprints, on each thread."""
    for fingerprint in _doubts_in(thread):
        _doubt(scope, f"earlier/{fingerprint}", fingerprint)


def _doubts_in(thread: dict[str, Any]) -> Iterator[str]:
    yield from thread["progress"].get("doubts", ())
    agenda = thread["agenda"]
    plans = [agenda.get("work") or agenda.get("plan") or {}, *agenda.get("suspended", ())]
    working = [task["thread"] for plan in plans for task in plan.get("tasks", ())]
    for child in filter(None, (*working, *agenda.get("parked", {}).values())):
        yield from _doubts_in(child)


def _doubt(scope: Scope, path: str, fingerprint: str, tool: str = "") -> None:
    run, key = scope.run, digest([scope.run.id, path])
    if all(each.key != key for each in run.claim.side_effects):
        # It is no call of this turn's until the turn comes to it, so it is under no place.
        call = SideEffect(key, run.id, "", "", "", tool, fingerprint, "in_doubt", run.claim.started)
        scope.side_effects.mark(call, "in_doubt")
