"""Backfilling the record of traffic, once, from the results of earlier releases' turns."""

import json
from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

from fanfold.engine.journal import RunSpec
from fanfold.engine.traffic import UNPLACED, RequestEntry, TurnEntry, earlier_key
from fanfold.engine.usage import Usage
from fanfold.stores.sql import traffic
from fanfold.stores.sql.db import Backend, Db
from fanfold.stores.sql.projects import owned_by

_AT_ONCE = 100
_OPEN = ("waiting", "queued")


class _Request(NamedTuple):
    run: str
    last_run: str
    at: float
    entry: RequestEntry


async def count_earlier(backend: Backend, project: str | None) -> None:
    query = f"SELECT id, project FROM conversations WHERE uncounted = 1 AND {owned_by(project)}"

    async def count_some(db: Db) -> None:
        # Locked, so that an erasure waits, and then finds what this adds.
        for own in await db.rows(f"{query} LIMIT {_AT_ONCE} {db.locking}", project):
            await _count(db, *own)

    while await backend.ask("read", lambda db: db.rows(f"{query} LIMIT 1", project)):
        await backend.ask("write", count_some, "uncounted")


async def _count(db: Db, conversation: str, project: str) -> None:
    runs = await db.rows(
        "SELECT id, started, ended, status, input, result FROM runs"
        " WHERE conversation = ? AND project = ? AND kind = 'turn' AND ended IS NOT NULL"
        " AND id NOT IN (SELECT run FROM turns WHERE conversation = ? AND project = ?)"
        " ORDER BY seq",
        *(conversation, project) * 2,
    )
    requests: list[_Request] = []
    with_a_person = False
    for run, started, ended, status, given, result in runs:
        data = json.loads(result or "null") or {}
        before, with_a_person = with_a_person, data.get("status") == "escalated"
        if json.loads(given).get("type") == "human":
            continue
        usage, took = Usage.from_dict(data.get("usage", {})), 1000 * (ended - started)
        paid = data.get("duration_ms", took), usage.model_calls, usage.cost_usd
        spec = RunSpec(run, "turn", "", given, conversation=conversation, project=project)
        await traffic.add(db, spec, started, TurnEntry(status, *paid, with_a_person and not before))
        if not before:
            _follow(
                requests,
                [
                    _Request(run, run, started, _entry(run, each))
                    for each in data.get("requests", ())
                ],
            )
    await db.many(
        traffic.ADD_REQUEST + "NOTHING",  # this release may have given it a later status
        [traffic.request_row(conversation, project, *each) for each in map(_keyed, requests)],
    )
    await db.change(
        "UPDATE conversations SET uncounted = 0 WHERE id = ? AND project = ?", conversation, project
    )


def _entry(run: str, line: Mapping[str, Any]) -> RequestEntry:
    status = line["status"] or "cancelled"
    missed = status == "dropped" and line.get("reason") in UNPLACED
    entry = RequestEntry(
        f"{run}/{line['id']}", line["text"], status, confidence=line["confidence"], missed=missed
    )
    return entry if missed else entry._replace(intent=line["intent"], target=line["target"])


def _follow(requests: list[_Request], new: list[_Request]) -> None:
    """Match a turn's requests with those left open.

    Those releases gave a request no key, so one that was left open is known by its words. An agent
    that served alone had a line for each answer, with the words of that answer.
    """
    left_open = [at for at, each in enumerate(requests) if each.entry.status in _OPEN]
    for request in new:
        same = (at for at in left_open if requests[at].entry.text == request.entry.text)
        asked = (at for at in left_open if len(new) == 1 and _answers(request, requests[at]))
        if (at := next(chain(same, asked), None)) is None:
            requests.append(request)
        else:
            left_open.remove(at)
            entry = request.entry._replace(text=requests[at].entry.text)
            requests[at] = requests[at]._replace(last_run=request.run, entry=entry)


def _answers(later: _Request, earlier: _Request) -> bool:
    same_agent = later.entry.target is not None and later.entry.target == earlier.entry.target
    return same_agent and earlier.entry.status == "waiting" and later.entry.intent is None


def _keyed(request: _Request) -> _Request:
    if request.entry.status not in _OPEN:
        return request
    return request._replace(entry=request.entry._replace(key=earlier_key(request.entry.text)))
