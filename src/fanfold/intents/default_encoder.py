"""The encoder that the confidences in weights.json were fitted on. Fit again if it changes."""

import hashlib
from pathlib import Path

NAME = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"

_MODEL_SHA256 = "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1"
_TOKENIZER_SHA256 = "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0"


def is_fitted(model: Path, tokenizer: Path) -> bool:
    # The hub's cache names a large file by its SHA-256, which spares reading 23 MB at each start.
    same_model = model.resolve().name == _MODEL_SHA256 or _sha256(model) == _MODEL_SHA256
    return same_model and _sha256(tokenizer) == _TOKENIZER_SHA256


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
