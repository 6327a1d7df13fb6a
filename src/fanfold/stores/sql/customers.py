"""Customers' tokens, what they have spent of their allowances, and their feedback."""

import time
from collections.abc import Sequence

from fanfold.engine.customers import Allowance, Feedback, Spent, Token
from fanfold.stores.sql.db import Db, one
from fanfold.stores.sql.projects import owned_by

EXPIRING = ("tokens", "allowances")


async def add_token(db: Db, project: str, token: Token) -> bool:
    if not await hold_conversation(db, project, token.conversation):
        return False
    await db.change(
        "INSERT INTO tokens (digest, conversation, expires, anonymous, project)"
        " VALUES (?, ?, ?, ?, ?)",
        *(token.digest, token.conversation, token.expires, int(token.anonymous), project),
    )
    if token.anonymous:  # which must be known after the token has expired
        await db.change(
            "UPDATE conversations SET anonymous = 1 WHERE id = ? AND project = ?",
            *(token.conversation, project),
        )
    return True


async def token(db: Db, project: str, digest: str) -> Token | None:
    row = await one(
        db,
        "SELECT conversation, expires, anonymous FROM tokens"
        " WHERE digest = ? AND project = ? AND expires > ?",
        *(digest, project, time.time()),
    )
    return None if row is None else Token(digest, row[0], row[1], bool(row[2]))


async def spent(db: Db, project: str, allowances: Sequence[Allowance], item: str) -> Spent | None:
    """Of the allowances with no room for `item`, return the one that will have room last."""
    now, found = time.time(), []
    counted = "FROM allowances WHERE name = ? AND project = ? AND expires > ?"
    for allowance in allowances:
        values = (allowance.name, project, now)
        query = f"SELECT expires {counted} ORDER BY expires DESC LIMIT 1 OFFSET ?"
        last = await one(db, query, *values, allowance.most - 1)
        if last and not await one(db, f"SELECT 1 {counted} AND item = ?", *values, item):
            found.append(Spent(allowance, last[0] - now))
    return max(found, key=lambda each: each.wait, default=None)


async def spend(db: Db, project: str, allowances: Sequence[Allowance], item: str) -> Spent | None:
    if (refusal := await spent(db, project, allowances, item)) is not None:
        return refusal
    now = time.time()
    await db.many(
        "INSERT INTO allowances (name, project, item, expires) VALUES (?, ?, ?, ?)"
        " ON CONFLICT (name, project, item) DO UPDATE SET expires = excluded.expires",
        [(each.name, project, item, now + each.seconds) for each in allowances],
    )
    return None


async def any_expired(db: Db) -> bool:
    for table in EXPIRING:
        if await one(db, f"SELECT 1 FROM {table} WHERE expires <= ? LIMIT 1", time.time()):
            return True
    return False


async def drop_expired(db: Db) -> None:
    for table in EXPIRING:
        await db.change(f"DELETE FROM {table} WHERE expires <= ?", time.time())


async def add_feedback(db: Db, project: str, given: Feedback) -> bool:
    if not await hold_conversation(db, project, given.conversation):
        return False
    await db.change(
        "INSERT INTO feedback (conversation, run, helpful, comment, at, project)"
        " VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (conversation, project, run) DO UPDATE"
        " SET helpful = excluded.helpful, comment = excluded.comment, at = excluded.at",
        *(given.conversation, given.run, int(given.helpful), given.comment, given.at, project),
    )
    return True


async def feedback(
    db: Db, project: str | None, conversation: str | None, since: float
) -> list[Feedback]:
    where, values = ("", []) if conversation is None else ("AND conversation = ?", [conversation])
    rows = await db.rows(
        "SELECT conversation, run, helpful, comment, at FROM feedback"
        f" WHERE {owned_by(project)} AND at >= ? {where} ORDER BY at",
        *(project, since, *values),
    )
    return [Feedback(id, run, bool(helpful), comment, at) for id, run, helpful, comment, at in rows]


async def hold_conversation(db: Db, project: str, conversation: str) -> bool:
    """Lock a conversation, and say whether it exists.

    Its erasure then waits, and finds what this transaction adds.
    """
    query = f"SELECT 1 FROM conversations WHERE id = ? AND project = ? {db.locking}"
    return await one(db, query, conversation, project) is not None
