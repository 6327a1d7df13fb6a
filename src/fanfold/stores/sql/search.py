"""Finding a phrase, whatever its case, in stored text.

No index of words is kept, since it would slow every turn and hold traces of what was erased. A
table is read a window at a time, so that writes can pass. `LIKE` only narrows down the rows.
"""

import json
import re

from fanfold.engine.sensitive import redactors_by_run
from fanfold.stores.sql import reads
from fanfold.stores.sql.db import Db
from fanfold.stores.sql.projects import owned_by

WINDOW = 20_000
LIKE = "LIKE ? ESCAPE '!'"


def plain_pattern(phrase: str) -> str:
    """Return a pattern for `lower()` of a column. Databases differ on case beyond ASCII."""
    return "".join(_literal(each) if each.isascii() else "_" for each in phrase)


def json_pattern(phrase: str) -> str:
    """Return a pattern for `lower()` of ASCII JSON, where cases differ in hexadecimal digits."""
    return "".join(map(_in_json, phrase))


async def windows(db: Db, table: str) -> list[range]:
    """Return ranges of `seq` that cover the table, latest first."""
    [(first, last)] = await db.rows(
        f"SELECT (SELECT min(seq) FROM {table}), (SELECT max(seq) FROM {table})"
    )
    stops = () if last is None else range(last + 1, first, -WINDOW)
    return [range(stop - WINDOW, stop) for stop in stops]


async def conversations_saying(db: Db, project: str | None, phrase: str, window: range) -> set[str]:
    """Find conversations with a message that has the phrase once sensitive values are hidden."""
    rows = await db.rows(
        "SELECT conversation, run, text, EXISTS (SELECT 1 FROM sensitive"
        "  WHERE scope = 'conversation' AND owner = messages.conversation) FROM messages"
        f" WHERE seq >= ? AND seq < ? AND {owned_by(project)} AND lower(text) {LIKE}",
        *(window.start, window.stop, project, f"%{json_pattern(phrase)}%"),
    )
    hiding = list({row[0] for row in rows if row[3]})
    hidden = await reads.sensitive_by_conversation(db, project, hiding)
    found, wanted = set[str](), phrase.lower()
    for conversation, run, stored, _ in rows:
        if conversation not in found:
            text = json.loads(stored)
            if conversation in hidden:
                text = redactors_by_run(hidden[conversation])(run)(text)
            if wanted in text.lower():
                found.add(conversation)
    return found


def _literal(text: str) -> str:
    return re.sub("[!%_]", r"!\g<0>", text.lower())


def _in_json(letter: str) -> str:
    cases = {letter, letter.lower(), letter.upper(), letter.title()}
    forms = [json.dumps(case)[1:-1].lower() for case in cases if len(case) == 1]
    if len(set(map(len, forms))) > 1:
        return "%"
    return "".join(_literal(at[0]) if len(set(at)) == 1 else "_" for at in zip(*forms, strict=True))
