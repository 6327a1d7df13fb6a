"""The journal's operations. Each runs inside a transaction, and refuses before it writes."""

import time
from collections.abc import Collection, Mapping
from dataclasses import replace
from sqlite3 import Connection

from fanfold.engine.errors import Fenced
from fanfold.engine.journal import (
    ENDED,
    Batch,
    Behind,
    Claim,
    ConversationInfo,
    ConversationUpdate,
    Ending,
    MemoryKey,
    MemoryValue,
    RunInfo,
    RunSpec,
    RunStatus,
)
from fanfold.stores.claims import decide, sensitive_owner
from fanfold.stores.sqlite import reads
from fanfold.stores.sqlite.runs import Runs, Tenure, tenure

_OWNED = "id = ? AND token = ? AND started = ? AND status = 'running'"


def claim(
    db: Connection, runs: Runs, spec: RunSpec, reopen: Collection[RunStatus], token: int | None
) -> Claim | RunInfo | Behind:
    own = runs.find(db, spec.id)
    open_turn = runs.open_turn(db, spec)
    granted = decide(spec, own, open_turn, reopen=reopen, token=token, now=time.time())
    if not isinstance(granted, Claim):
        return granted
    _store_claim(db, granted, runs.database.owners.join())
    if own is not None:
        granted = _with_history(db, granted, own.seq)
    return replace(
        granted,
        sensitive=reads.sensitive(db, *sensitive_owner(spec)),
        conversation=reads.conversation(db, spec.conversation),
    )


def append(db: Connection, claim: Claim, batch: Batch) -> int:
    """Returns the run's row."""
    row = db.execute(f"SELECT seq FROM runs WHERE {_OWNED}", tenure(claim)).fetchone()
    if row is None:
        raise Fenced(claim.spec.id)
    if batch.records:
        db.executemany(
            "INSERT OR REPLACE INTO records (run, path, status, digest, value, usage)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            [row + record for record in batch.records],
        )
    if batch.events:
        db.executemany(
            "INSERT INTO events (run, id, key, type, at_ms, path, data)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            [row + event for event in batch.events],
        )
    for value in batch.sensitive:
        db.execute("INSERT INTO sensitive VALUES (?, ?, ?)", (*sensitive_owner(claim.spec), value))
    return int(row[0])


def finish(db: Connection, claim: Claim, batch: Batch, ending: Ending) -> RunInfo:
    seq, now = append(db, claim, batch), time.time()
    ended = now if ending.status in ENDED else None
    db.execute(
        "UPDATE runs SET status = ?, owner = NULL, ended = ?, result = ?, flawed = ? WHERE seq = ?",
        (ending.status, ended, ending.result, ending.flawed, seq),
    )
    if ending.conversation is not None:
        _update_conversation(db, claim.spec, ending.conversation, now)
    _remember(db, ending.memory)
    return RunInfo(claim.spec, ending.status, claim.started, ended, ending.result, ending.flawed)


def release(db: Connection, given_up: Mapping[Tenure, RunStatus]) -> None:
    db.executemany(
        f"UPDATE runs SET status = ?, owner = NULL WHERE {_OWNED}",
        [(status, *held) for held, status in given_up.items()],
    )


def _store_claim(db: Connection, claim: Claim, owner: str) -> None:
    spec = claim.spec
    about = (spec.id, spec.kind, spec.name, spec.conversation, spec.user_id)
    db.execute(
        """INSERT INTO runs (id, kind, name, conversation, user_id, origin, input,
            owner, token, resumes, started, status, flawed)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'running', 0)
        ON CONFLICT (id) DO UPDATE SET name = excluded.name, origin = excluded.origin,
            input = excluded.input, owner = excluded.owner, token = excluded.token,
            resumes = excluded.resumes, status = 'running'""",
        (*about, spec.origin, spec.input, owner, claim.token, claim.resumes, claim.started),
    )


def _with_history(db: Connection, claim: Claim, seq: int) -> Claim:
    run = (seq,)
    keys = db.execute("SELECT key FROM events WHERE run = ? AND key IS NOT NULL", run)
    (last_event,) = db.execute("SELECT max(id) FROM events WHERE run = ?", run).fetchone()
    return replace(
        claim,
        records={record.path: record for record in reads.records(db, claim.spec.id)},
        event_keys=frozenset(key for (key,) in keys),
        last_event=last_event or 0,
    )


def _update_conversation(
    db: Connection, spec: RunSpec, update: ConversationUpdate, now: float
) -> None:
    db.execute(
        """INSERT INTO conversations (id, user_id, status, updated, state, profile)
        VALUES (?, ?, ?, ?, ?, '{}')
        ON CONFLICT (id) DO UPDATE
        SET status = excluded.status, updated = excluded.updated, state = excluded.state""",
        (spec.conversation, spec.user_id, update.status, now, update.state),
    )
    db.executemany(
        "INSERT INTO messages (conversation, role, text, run, at) VALUES (?, ?, ?, ?, ?)",
        [(spec.conversation, *message) for message in update.messages],
    )


def _remember(db: Connection, memory: Mapping[MemoryKey, MemoryValue | None]) -> None:
    for key, value in memory.items():
        if value is None:
            db.execute("DELETE FROM memory WHERE scope = ? AND owner = ? AND path = ?", key)
        else:
            db.execute(
                "INSERT OR REPLACE INTO memory (scope, owner, path, value, expires)"
                " VALUES (?, ?, ?, ?, ?)",
                key + value,
            )


def open_conversation(db: Connection, new: ConversationInfo) -> ConversationInfo:
    if (stored := reads.conversation(db, new.id)) is not None:
        return stored
    new = replace(new, updated=new.updated or time.time())
    db.execute(
        f"INSERT INTO conversations ({reads.CONVERSATION}) VALUES (?, ?, ?, ?, ?, ?)",
        (new.id, new.user_id, new.profile, new.status, new.state, new.updated),
    )
    return new
