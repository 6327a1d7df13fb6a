"""The vectors of projects' examples, kept in the user's cache folder."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from fanfold.engine.threads import stop_if_abandoned
from fanfold.intents.encoder import Encoder
from fanfold.intents.vectors import Floats

_KEPT = 50_000
_IN_MEMORY = 20_000
_MOST_THREADS = 4
_ROUND = 64
_TABLE = "CREATE TABLE IF NOT EXISTS vectors (key BLOB UNIQUE, digest BLOB, vector BLOB)"


def embed_all(encoder: Encoder, texts: Sequence[str], *, keep: bool = True) -> Floats:
    """One row per text. A cache that is damaged or cannot be written only costs time.

    Unless they are to `keep`, as customers' words are not, new vectors stay in memory.
    """
    path, keys = _path(), _keys(encoder, texts)
    known = dict[bytes, bytes]()
    with suppress(OSError, sqlite3.Error):
        known = _read(path, list(keys.values()))
    missing = [text for text, key in keys.items() if key not in known]
    vectors = _embed_each(partial(_embed if keep else _embed_again, encoder), missing)
    new = {keys[text]: vector for text, vector in zip(missing, vectors, strict=True)}
    known |= new
    if new and keep:
        with suppress(OSError, sqlite3.Error):
            _write(path, new)
    data = b"".join(known[keys[text]] for text in texts)
    return np.frombuffer(data, dtype="<f4").reshape(len(texts), encoder.width)


def forget(encoder: Encoder, texts: Sequence[str]) -> None:
    """Remove these texts' vectors, and their bytes, from the cache."""
    keys = [(key,) for key in _keys(encoder, texts).values()]
    with suppress(OSError, sqlite3.Error):
        if _path().is_file():
            with closing(sqlite3.connect(_path())) as db, db:
                db.execute("PRAGMA secure_delete = ON")
                db.executemany("DELETE FROM vectors WHERE key = ?", keys)


def _embed_each(embed: Callable[[str], bytes], texts: Sequence[str]) -> list[bytes]:
    """Many texts are shared among threads. Each has a call of its own, so no vector changes."""
    vectors = list[bytes]()
    with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1), "fanfold-embed") as pool:
        # The process cannot exit while the pool has work, so it gets a round at a time.
        for start in range(0, len(texts), _ROUND):
            stop_if_abandoned()
            share = texts[start : start + _ROUND]
            vectors += pool.map(embed, share) if len(share) == _ROUND else map(embed, share)
    return vectors


def _embed(encoder: Encoder, text: str) -> bytes:
    return encoder.embed(text).astype("<f4").tobytes()


_embed_again = lru_cache(maxsize=_IN_MEMORY)(_embed)


def _path() -> Path:
    return user_cache_path("fanfold") / "vectors.db"


def _keys(encoder: Encoder, texts: Sequence[str]) -> dict[str, bytes]:
    own = json.dumps(encoder.fingerprint)
    return {text: _digest(json.dumps([own, text]).encode()) for text in texts}


def _read(path: Path, keys: Sequence[bytes]) -> dict[bytes, bytes]:
    try:
        with closing(sqlite3.connect(path)) as db:
            query = "SELECT key, digest, vector FROM vectors WHERE key = ?"
            rows = [row for key in keys for row in db.execute(query, [key])]
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            path.unlink()
        raise
    whole = (row for row in rows if isinstance(row[2], bytes))
    return {key: vector for key, digest, vector in whole if _digest(key + vector) == digest}


def _write(path: Path, vectors: Mapping[bytes, bytes]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = [(key, _digest(key + vector), vector) for key, vector in vectors.items()]
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(_TABLE)
        db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)
        db.execute("DELETE FROM vectors WHERE rowid <= last_insert_rowid() - ?", [_KEPT])


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
