"""The vectors of a project's examples, kept in the user's cache folder."""

import hashlib
import json
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from fanfold.intents.encoder import Encoder, Floats

_KEPT_FILES = 64
_DIGEST_BYTES = 32


def embed_all(encoder: Encoder, texts: Sequence[str]) -> Floats:
    """One row per text. A cache that is damaged or cannot be written only costs time."""
    key = hashlib.sha256(json.dumps([encoder.fingerprint, list(texts)]).encode()).hexdigest()
    path = user_cache_path("fanfold") / "index" / f"{key}.f32"
    data = _read(path)
    if data is None:
        data = np.array([encoder.embed(text) for text in texts], dtype="<f4").tobytes()
        with suppress(OSError):
            _write(path, data)
    return np.frombuffer(data, dtype="<f4").reshape(len(texts), encoder.width)


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    digest, data = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return data if hashlib.sha256(data).digest() == digest else None


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(uuid.uuid4().hex)
    partial.write_bytes(hashlib.sha256(data).digest() + data)
    partial.replace(path)
    # Each edit of the examples makes a new file.
    for old in sorted(path.parent.iterdir(), key=lambda file: file.stat().st_mtime)[:-_KEPT_FILES]:
        old.unlink()
