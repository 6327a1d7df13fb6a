"""The vectors of projects' examples, kept in the user's cache folder."""

import hashlib
import json
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from fanfold.engine.threads import stop_if_abandoned
from fanfold.intents.encoder import Encoder, Floats

_KEPT = 50_000
_TABLE = "CREATE TABLE IF NOT EXISTS vectors (key BLOB UNIQUE, digest BLOB, vector BLOB)"


def embed_all(encoder: Encoder, texts: Sequence[str]) -> Floats:
    """One row per text. A cache that is damaged or cannot be written only costs time."""
    path, own = user_cache_path("fanfold") / "vectors.db", json.dumps(encoder.fingerprint)
    keys = {text: _digest(json.dumps([own, text]).encode()) for text in texts}
    known, new = dict[bytes, bytes](), dict[bytes, bytes]()
    with suppress(OSError, sqlite3.Error):
        known = _read(path, list(keys.values()))
    for text, key in keys.items():
        if key not in known:
            stop_if_abandoned()
            known[key] = new[key] = encoder.embed(text).astype("<f4").tobytes()
    if new:
        with suppress(OSError, sqlite3.Error):
            _write(path, new)
    data = b"".join(known[keys[text]] for text in texts)
    return np.frombuffer(data, dtype="<f4").reshape(len(texts), encoder.width)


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
