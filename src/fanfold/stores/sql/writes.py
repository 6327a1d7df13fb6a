"""The journal's operations. Each runs inside a transaction, and refuses before it writes."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from fanfold.engine.codec import digest
from fanfold.engine.errors import Fenced
from fanfold.engine.journal import (
    ENDED,
    Batch,
    Behind,
    Claim,
    ConversationInfo,
    ConversationUpdate,
    Ending,
    JsonText,
    RunInfo,
    RunSpec,
    RunStatus,
)
from fanfold.engine.traffic import TurnEntry
from fanfold.stores.claims import StoredRun, decide, sensitive_owner
from fanfold.stores.sql import outbox, reads, side_effects, traffic
from fanfold.stores.sql.db import Db, one
from fanfold.stores.sql.memory import remember
from fanfold.stores.sql.packing import compress, pack_journal
from fanfold.stores.sql.runs import ClaimKey, Runs, claim_key

OWNED = "id = ? AND token = ? AND started = ? AND status = 'running'"
_WOKEN = "SELECT 1 FROM runs WHERE seq = ? AND woken = 1"


async def claim(
    db: Db, runs: Runs, spec: RunSpec, reopen: Collection[RunStatus], token: int | None
) -> Claim | RunInfo | Behind:
    own = await runs.find(db, spec.id, lock=True)
    open_turn = await runs.open_turn(db, spec if own is None else own.info.spec)
    granted = decide(spec, own, open_turn, reopen=reopen, token=token, now=time.time())
    if not isinstance(granted, Claim):
        return granted
    if own is not None:
        granted = await _with_history(db, granted, own, in_cluster=token is not None)
    await _store_claim(db, granted)
    project = granted.spec.project
    return replace(
        granted,
        sensitive=await reads.sensitive(db, project, *sensitive_owner(spec)),
        conversation=await reads.conversation(db, project, spec.conversation),
        side_effects=await side_effects.of_owner(db, granted.spec),
    )


async def append(db: Db, claim: Claim, batch: Batch) -> int:
    """Add a batch to a claimed run, and return the run's row."""
    row = await one(db, f"SELECT seq FROM runs WHERE {OWNED} {db.locking}", *claim_key(claim))
    if row is None:
        raise Fenced(claim.spec.id)
    await add(db, [(row[0], claim, batch)])
    return int(row[0])


async def add(db: Db, batches: Sequence[tuple[int, Claim, Batch]]) -> None:
    """Add batches to the runs in these rows, whose claims the caller has checked."""
    await db.many(
        "INSERT INTO records (run, path, status, digest, value, usage) VALUES (?, ?, ?, ?, ?, ?)"
        " ON CONFLICT (run, path) DO UPDATE SET status = excluded.status,"
        " digest = excluded.digest, value = excluded.value, usage = excluded.usage",
        [(seq, *record) for seq, _, batch in batches for record in batch.records],
    )
    await db.many(
        "INSERT INTO events (run, id, key, type, at_ms, path, data) VALUES (?, ?, ?, ?, ?, ?, ?)",
        [(seq, *event) for seq, _, batch in batches for event in batch.events],
    )
    await db.many(
        "INSERT INTO sensitive (scope, owner, value, project) VALUES (?, ?, ?, ?)",
        [
            (*sensitive_owner(claim.spec), value, claim.spec.project)
            for _, claim, batch in batches
            for value in batch.sensitive
        ],
    )
    await side_effects.write(db, [(claim, batch) for _, claim, batch in batches])


async def finish(db: Db, claim: Claim, batch: Batch, ending: Ending) -> RunInfo:
    seq, now = await append(db, claim, batch), time.time()
    ended = now if ending.status in ENDED else None
    if ending.status == "waiting" and await one(db, _WOKEN, seq):
        ending = replace(ending, due=now)  # what it waits for came after it had looked
    if ending.conversation is not None:
        await _update_conversation(db, claim.spec, ending.conversation, now)
    if ended is not None and (turn := await _turn_entry(db, claim, ending, now)):
        await traffic.add(db, claim.spec, claim.started, turn)
    await remember(db, claim.spec.project, ending.memory)
    # A pipeline's run may be opened again, and its records are read one at a time.
    is_final = ended is not None and claim.spec.kind == "turn"
    journal = await pack_journal(db, seq) if is_final else None
    await db.change(
        "UPDATE runs SET status = ?, owner = NULL, ended = ?, result = ?, flawed = ?, due = ?,"
        " journal = ? WHERE seq = ?",
        *(ending.status, ended, ending.result, int(ending.has_failures), ending.due, journal, seq),
    )
    return RunInfo(
        claim.spec,
        ending.status,
        claim.started,
        ended,
        ending.result,
        ending.has_failures,
        ending.due,
    )


async def _turn_entry(db: Db, claim: Claim, ending: Ending, now: float) -> TurnEntry | None:
    """Return a turn's traffic entry.

    One that broke off without any counts too, with what it paid.
    """
    if ending.conversation is not None:
        return ending.conversation.turn
    if claim.spec.kind != "turn" or claim.spec.conversation is None:
        return None
    (usage,) = (await reads.usage(db, [claim.spec.id])).values()
    return TurnEntry(ending.status, 1000 * (now - claim.started), usage.model_calls, usage.cost_usd)


async def release(db: Db, given_up: Mapping[ClaimKey, RunStatus]) -> None:
    await db.many(
        f"UPDATE runs SET status = ?, owner = NULL WHERE {OWNED}",
        [(status, *held) for held, status in given_up.items()],
    )


async def _store_claim(db: Db, claim: Claim) -> None:
    spec = claim.spec
    await db.change(
        """INSERT INTO runs (id, kind, name, conversation, user_id, origin, input,
            owner, token, resumes, steps, started, project, status, flawed)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'running', 0)
        ON CONFLICT (id) DO UPDATE SET name = excluded.name, origin = excluded.origin,
            input = excluded.input, owner = excluded.owner, token = excluded.token,
            resumes = excluded.resumes, steps = excluded.steps, woken = 0, status = 'running'""",
        *(spec.id, spec.kind, spec.name, spec.conversation, spec.user_id, spec.origin, spec.input),
        *(await db.me(), claim.token, claim.resumes, len(claim.records), claim.started),
        spec.project,
    )


async def _with_history(db: Db, claim: Claim, own: StoredRun, *, in_cluster: bool) -> Claim:
    records = await reads.records(db, claim.spec.id)
    keys = await db.rows("SELECT key FROM events WHERE run = ? AND key IS NOT NULL", own.seq)
    ((last_event,),) = await db.rows("SELECT max(id) FROM events WHERE run = ?", own.seq)
    # Workers come and go for reasons of their own, and a pipeline may outlast many servers, so
    # only a run that gets nowhere is to blame.
    advancing = (in_cluster or claim.spec.kind == "pipeline") and len(records) > own.steps
    return replace(
        claim,
        resumes=min(claim.resumes, 1) if advancing else claim.resumes,
        records={record.path: record for record in records},
        event_keys=frozenset(key for (key,) in keys),
        last_event=last_event or 0,
    )


async def _update_conversation(
    db: Db, spec: RunSpec, update: ConversationUpdate, now: float
) -> None:
    await db.change(
        """INSERT INTO conversations
            (id, project, key, user_id, status, updated, packed_state, urgency, escalated, profile)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, '{}')
        ON CONFLICT (id, project) DO UPDATE SET status = excluded.status,
            updated = excluded.updated, state = NULL, packed_state = excluded.packed_state,
            urgency = excluded.urgency,
            escalated = CASE WHEN excluded.escalated IS NOT NULL
                THEN coalesce(conversations.escalated, excluded.escalated) END""",
        *(spec.conversation, spec.project, _key(spec.project, spec.conversation)),
        *(spec.user_id, update.status, now, compress(update.state), update.urgency),
        now if update.status == "escalated" else None,
    )
    if update.outgoing is not None:
        await outbox.add(db, spec, update.outgoing)
    await db.many(
        "INSERT INTO messages"
        " (conversation, project, role, text, run, at, message_id, author, content)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [(spec.conversation, spec.project, *message) for message in update.messages],
    )


async def open_conversation(db: Db, project: str, new: ConversationInfo) -> ConversationInfo:
    if (stored := await reads.conversation(db, project, new.id)) is not None:
        return stored
    now = time.time()
    new = replace(new, updated=new.updated or now, key=_key(project, new.id), opened=now)
    await db.change(
        f"INSERT INTO conversations ({reads.CONVERSATION}, project)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        *(new.id, new.user_id, new.profile, new.status, new.state, new.updated, new.key),
        *(new.escalated, new.opened, project),
    )
    return new


async def change_profile(
    db: Db, project: str, conversation_id: str, change: Callable[[JsonText], JsonText]
) -> ConversationInfo | None:
    if (stored := await reads.conversation(db, project, conversation_id)) is None:
        return None
    profile = change(stored.profile)
    await db.change(
        "UPDATE conversations SET profile = ? WHERE id = ? AND project = ?",
        *(profile, conversation_id, project),
    )
    return replace(stored, profile=profile)


def _key(project: str, conversation_id: str | None) -> str:
    return digest([project, conversation_id])
