"""Credentials in the data that a run resumes with: stored as references, restored on reading.

A reference to one of the process's own credentials holds a fingerprint, which is looked for
among those that the process knows and in its environment. A run's credential can be found nowhere
else, so its reference holds it encrypted.
"""

import hashlib
import json
import logging
import os
import re
from collections.abc import Collection
from functools import cache
from typing import Any

from fanfold.engine.codec import dumps
from fanfold.engine.encryption import KEY_VARIABLE, decrypt, encrypt
from fanfold.engine.issued_tokens import keep_issued, may_name_a_token, tokens_in
from fanfold.engine.redaction import (
    HIDDEN,
    ISSUED,
    LOST,
    escapes,
    keep_for_run,
    keep_secret,
    kind_of_secret,
    known_secrets,
    map_leaves,
    scrub,
    scrub_json,
)

_OPEN = "[redacted:"
# Text that only looks like a reference is escaped, so that nobody can ask for a credential by one.
_ESCAPED = f"{_OPEN}]"
# Inside its encryption, these say what kind of secret it is. The last is known only by its key.
_MARKS = {"host": "", "login": "\0", "held": "\1", None: "\2"}
_NUMBER = f"{_OPEN}number]"
_REFERENCE = re.compile(rf"{re.escape(_OPEN)}(?:([0-9a-f]{{32}})|encrypted:([\w=-]+))?]", re.ASCII)

log = logging.getLogger("fanfold")


def to_stored(text: str, *, credentials: Collection[str] = (), named: Collection[str] = ()) -> str:
    """Replace each credential in JSON text with a reference.

    `credentials` are encrypted where they are a whole value, however short they are. So is what
    stands under the name of a token, or is `named`, though that is not made a secret on reading.
    """
    if may_name_a_token(text):
        named = {*named, *(token for _, token in tokens_in(json.loads(text)))}
    if not credentials and not named and _OPEN not in text and scrub(text) == text:
        return text
    pattern = re.compile("|".join(map(re.escape, (*known_secrets(), _OPEN))))

    @cache
    def reference(secret: str) -> str:
        kind = "host" if secret in credentials else kind_of_secret(secret)
        if kind is not None or _is_only_named(secret, named):
            return f"{_OPEN}encrypted:{encrypt(_MARKS[kind] + secret)}]"
        return _ESCAPED if secret == _OPEN else f"{_OPEN}{_fingerprint(secret)}]"

    def refer(leaf: str | float) -> str | float:
        if isinstance(leaf, str) and (leaf in credentials or _is_only_named(leaf, named)):
            return reference(leaf)
        written = leaf if isinstance(leaf, str) else dumps(leaf)
        stored, count = pattern.subn(lambda found: reference(found[0]), written)
        return leaf if not count else stored if isinstance(leaf, str) else _NUMBER + stored

    return dumps(map_leaves(json.loads(text), refer))


def from_stored(text: str) -> Any:
    """Restore the data that `to_stored` was given.

    A credential that is no longer known, or cannot be decrypted, is `LOST`.
    """
    data = json.loads(text)
    if _OPEN not in text:
        return data
    references = _REFERENCE.findall(text)
    secrets = _find({fingerprint for fingerprint, _ in references if fingerprint})
    secrets |= {token: _decrypted(token) for token in {token for _, token in references if token}}

    def restore(leaf: str | float) -> Any:
        if not isinstance(leaf, str):
            return leaf
        written = _REFERENCE.sub(
            lambda found: secrets.get(name, LOST) if (name := found[1] or found[2]) else _OPEN,
            leaf.removeprefix(_NUMBER),
        )
        is_number = leaf.startswith(_NUMBER) and LOST not in written
        return json.loads(written) if is_number else written

    return map_leaves(data, restore)


def has_references(text: str) -> bool:
    return _OPEN in text


def for_display(text: str) -> Any:
    """Return the data that `to_stored` was given, with each credential hidden."""
    shown = _REFERENCE.sub(
        lambda found: _OPEN if found[0] == _ESCAPED else HIDDEN, text.replace(_NUMBER, "")
    )
    return json.loads(shown)


def without_credentials(text: str) -> str:
    """Hide each credential in JSON text for good, those known only by their names included."""
    return dumps(for_display(to_stored(text))) if may_name_a_token(text) else scrub_json(text)


def _is_only_named(text: str, named: Collection[str]) -> bool:
    return (
        text in named and text not in (HIDDEN, LOST) and scrub(text) == text and _OPEN not in text
    )


def _find(wanted: set[str]) -> dict[str, str]:
    """Find the credentials that have these fingerprints."""
    if not wanted:
        return {}
    variables = {each for value in os.environ.values() for each in escapes(value.strip())}
    secrets = {
        fingerprint: keep_secret(candidate)
        for candidate in (*variables, *known_secrets())
        if (fingerprint := _fingerprint(candidate)) in wanted
    }
    if wanted - secrets.keys():
        log.warning("a stored value held a credential that is no longer set")
    return secrets


def _decrypted(token: str) -> str:
    if (secret := decrypt(token)) is None:
        log.warning("a stored credential was encrypted under another key; see %s", KEY_VARIABLE)
        return LOST
    if secret[:1] not in _MARKS.values():
        return keep_for_run(secret)
    for kind in ISSUED:
        if secret.startswith(_MARKS[kind]):
            keep_issued(secret[1:], kind)
    return secret[1:]


def _fingerprint(secret: str) -> str:
    return hashlib.blake2b(secret.encode(errors="replace"), digest_size=16).hexdigest()
