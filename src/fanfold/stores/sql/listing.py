"""Listing conversations a page at a time. Counting and ordering read indexes alone."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from fanfold.engine.listing import ConversationPage, ConversationQuery, Place
from fanfold.stores.sql import reads, search
from fanfold.stores.sql.db import Db, Operation, Row
from fanfold.stores.sql.projects import owned_by

Read: TypeAlias = Callable[[Operation[Any]], Awaitable[Any]]

_ORDERS = {
    "recent": (("updated", "id"), "DESC", "<"),
    "urgent": (("urgency", "escalated", "id"), "ASC", ">"),
}


async def page(read: Read, project: str | None, query: ConversationQuery) -> ConversationPage:
    if query.phrase:
        places, total = await _search(read, project, query)
    else:
        rows = await read(lambda db: _rows(db, project, query, query.after, query.limit + 1))
        places, total = list(map(_place, rows)), await read(lambda db: _count(db, project, query))
    ids = [str(place[-1]) for place in places[: query.limit]]
    found = await read(lambda db: reads.conversations(db, project, ids))
    following = places[query.limit - 1] if len(places) > query.limit else None
    return ConversationPage(found, following, total)


async def _search(
    read: Read, project: str | None, query: ConversationQuery
) -> tuple[list[Place], int]:
    """Return up to one more than a page of matching conversations, and how many match."""
    saying: set[str] = set()
    look = partial(search.conversations_saying, project=project, phrase=query.phrase)
    for window in await read(lambda db: search.windows(db, "messages")):
        saying |= await read(partial(look, window=window))
    wanted = query.phrase.lower()

    async def matches(after: Place | None, most: int | None = None) -> list[Place]:
        found: list[Place] = []
        while most is None or len(found) < most:
            rows = await read(
                partial(_rows, project=project, query=query, after=after, limit=search.WINDOW)
            )
            found += [
                _place(row)
                for row in rows
                if row[-1] in saying or wanted in f"{row[-1]}\n{row[0] or ''}".lower()
            ]
            if len(rows) < search.WINDOW:
                break
            after = _place(rows[-1])
        return found

    every, most = await matches(None), query.limit + 1
    return (every if query.after is None else await matches(query.after, most))[:most], len(every)


async def _rows(
    db: Db, project: str | None, query: ConversationQuery, after: Place | None, limit: int
) -> Sequence[Row]:
    """Return the rows of a listing, each with a conversation's user and its place."""
    columns, direction, beyond = _ORDERS[query.order]
    where, values = _where(project, query)
    if after is not None:
        where += f" AND ({', '.join(columns)}) {beyond} ({', '.join('?' * len(columns))})"
    return await db.rows(
        f"SELECT user_id, {', '.join(columns)} FROM conversations WHERE {where}"
        f" ORDER BY {', '.join(f'{column} {direction}' for column in columns)} LIMIT ?",
        *(*values, *(after or ()), limit),
    )


async def _count(db: Db, project: str | None, query: ConversationQuery) -> int:
    where, values = _where(project, query)
    return int((await db.rows(f"SELECT count(*) FROM conversations WHERE {where}", *values))[0][0])


def _where(project: str | None, query: ConversationQuery) -> tuple[str, list[Any]]:
    where, values = owned_by(project), [project]
    if query.order == "urgent" or query.status == "escalated":
        where += " AND status = 'escalated'"  # written out, so that its index can be chosen
    if query.status not in (None, "escalated"):
        where += " AND status = ?"
        values.append(query.status)
    return where, values


def _place(row: Row) -> Place:
    return tuple(row)[1:]
