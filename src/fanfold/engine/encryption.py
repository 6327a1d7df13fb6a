"""Encrypting a credential for the store, under a key that is kept outside it."""

import base64
import hashlib
import logging
import os
import secrets
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from fanfold.engine.errors import SettingsError
from fanfold.engine.redaction import keep_secret

if TYPE_CHECKING:
    from cryptography.fernet import MultiFernet

KEY_VARIABLE = "FANFOLD_SECRET_KEY"
_SHORTEST_KEY = 32


def encrypt(text: str) -> str:
    """Encrypt to URL-safe text. Raises `SettingsError` for a key that is too short."""
    return _cipher(_keys()).encrypt(text.encode(errors="surrogatepass")).decode()


def decrypt(token: str) -> str | None:
    """Decrypt, or return None if this process lacks the key that it was encrypted under."""
    from cryptography.fernet import InvalidToken

    try:
        return _cipher(_keys()).decrypt(token).decode(errors="surrogatepass")
    except InvalidToken:
        return None


def _keys() -> str:
    if keys := os.environ.get(KEY_VARIABLE, "").strip():
        return keys
    from platformdirs import user_config_path

    return _key_in(user_config_path("fanfold") / "secret.key")


@cache
def _cipher(keys: str) -> "MultiFernet":
    """Build the cipher.

    The first of the keys, which commas separate, encrypts. Any of them decrypts.
    """
    from cryptography.fernet import Fernet, MultiFernet

    listed = [keep_secret(key.strip()) for key in keys.split(",")]
    if any(len(key) < _SHORTEST_KEY for key in listed):
        raise SettingsError(
            f"a key in {KEY_VARIABLE} or secret.key has under {_SHORTEST_KEY} characters; "
            "make one with `openssl rand -hex 32`"
        )
    digests = [hashlib.sha256(os.fsencode(key)).digest() for key in listed]
    return MultiFernet([Fernet(base64.urlsafe_b64encode(digest)) for digest in digests])


@cache
def _key_in(file: Path) -> str:
    """Read the key in the file, which is made if there is none."""
    key = secrets.token_hex(32)
    try:
        if not file.exists():
            _create(file, key)
        return file.read_text(encoding="utf-8").strip()
    except OSError as error:
        logging.getLogger("fanfold").warning(
            "%s; stored credentials will not outlive this process unless %s is set",
            *(error, KEY_VARIABLE),
        )
        return key


def _create(file: Path, key: str) -> None:
    """Create the key file atomically, for its owner alone. The first of several processes wins."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=file.parent) as draft:
        draft.write(key)
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, file)
