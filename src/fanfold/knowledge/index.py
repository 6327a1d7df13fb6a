"""Passages, indexed by their vectors and, in SQLite's FTS5, by their terms."""

import math
import sqlite3
import threading
import weakref
from collections.abc import Collection, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from fanfold.intents.encoder import times
from fanfold.intents.vectors import Floats
from fanfold.knowledge.passages import Passage

_CANDIDATES = 12
_MOST_POSTINGS = 4000
"""BM25 scores each passage that has any term, and the commonest terms cost most and tell least."""


class Entry(NamedTuple):
    """A passage with its vector, and its terms joined by spaces."""

    passage: Passage
    vector: Floats
    terms: str


class Index:
    """A search index of passages. It is immutable, so any thread may search it while the next one
    is built.
    """

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        self._vectors = np.array([entry.vector for entry in entries])
        self._lock = threading.Lock()
        self._db = db = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, db.close).atexit = False
        db.execute("CREATE VIRTUAL TABLE passages USING fts5(terms, content='', tokenize='ascii')")
        db.execute("CREATE VIRTUAL TABLE vocabulary USING fts5vocab(passages, 'row')")
        with db:
            rows = enumerate(entry.terms for entry in entries)
            db.executemany("INSERT INTO passages (rowid, terms) VALUES (?, ?)", rows)
        self._counts: dict[str, int] = dict(db.execute("SELECT term, doc FROM vocabulary"))

    def has(self, term: str) -> bool:
        return term in self._counts

    def rarity(self, term: str) -> float:
        """Near 0 for a term that every passage has, and 1 for one that a single one has or none."""
        size = len(self.entries) + 1
        return math.log(1 + size / self._counts.get(term, 1)) / math.log(1 + size)

    def candidates(self, vector: Floats, terms: Collection[str]) -> list[Entry]:
        """The nearest passages by meaning, and the best by BM25."""
        if not self.entries:
            return []
        count = min(_CANDIDATES, len(self.entries))
        rows = set(np.argpartition(-times(self._vectors, vector), count - 1)[:count].tolist())
        if known := self._rarest(terms):
            query = "SELECT rowid FROM passages WHERE passages MATCH ? ORDER BY rank LIMIT ?"
            match = " OR ".join(f'"{term}"' for term in known)
            with self._lock:
                rows.update(row for (row,) in self._db.execute(query, [match, count]))
        return [self.entries[row] for row in sorted(rows)]

    def _rarest(self, terms: Collection[str]) -> list[str]:
        known = sorted(filter(self.has, terms), key=self._counts.__getitem__)
        postings = accumulate(self._counts[term] for term in known)
        return known[: max(1, sum(count <= _MOST_POSTINGS for count in postings))]
