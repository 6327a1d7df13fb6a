"""Credentials in data that a run goes on with: stored as references, and restored on reading.

A reference holds a short fingerprint of the credential, which is looked for among those that the
process knows and in its environment.
"""

import hashlib
import json
import logging
import os
import re
from typing import Any
from urllib.parse import quote

from fanfold.engine.codec import dumps
from fanfold.engine.redaction import HIDDEN, keep_secret, known_secrets, map_leaves, scrub

_OPEN = "[redacted:"
# Text that only looks like a reference is escaped, so that nobody can ask for a credential by one.
_ESCAPED = f"{_OPEN}]"
_NUMBER = f"{_OPEN}number]"
_REFERENCE = re.compile(rf"{re.escape(_OPEN)}([0-9a-f]{{8}})?]")


def to_stored(text: str) -> str:
    """JSON text with a reference in place of each credential."""
    if _OPEN not in text and scrub(text) == text:
        return text
    references = {secret: f"{_OPEN}{_fingerprint(secret)}]" for secret in known_secrets()}
    references[_OPEN] = _ESCAPED
    pattern = re.compile("|".join(map(re.escape, references)))

    def refer(leaf: str | float) -> str | float:
        written = leaf if isinstance(leaf, str) else dumps(leaf)
        stored, count = pattern.subn(lambda found: references[found[0]], written)
        return leaf if not count else stored if isinstance(leaf, str) else _NUMBER + stored

    return dumps(map_leaves(json.loads(text), refer))


def from_stored(text: str) -> Any:
    """The data that `to_stored` was given. A credential that is no longer known stays hidden."""
    data = json.loads(text)
    if _OPEN not in text:
        return data
    wanted = set(filter(None, _REFERENCE.findall(text)))
    variables = [value.strip() for value in os.environ.values()]
    encoded = [quote(value, safe="", errors="replace") for value in variables]
    secrets = {
        fingerprint: keep_secret(candidate)
        for candidate in (*variables, *encoded, *known_secrets())
        if (fingerprint := _fingerprint(candidate)) in wanted
    }
    if wanted - secrets.keys():
        logging.getLogger("fanfold").warning(
            "a stored value held a credential that is no longer set; %s takes its place", HIDDEN
        )

    def restore(leaf: str | float) -> Any:
        if not isinstance(leaf, str):
            return leaf
        written = _REFERENCE.sub(
            lambda found: secrets.get(found[1], HIDDEN) if found[1] else _OPEN,
            leaf.removeprefix(_NUMBER),
        )
        is_number = leaf.startswith(_NUMBER) and HIDDEN not in written
        return json.loads(written) if is_number else written

    return map_leaves(data, restore)


def _fingerprint(secret: str) -> str:
    return hashlib.blake2b(secret.encode(errors="replace"), digest_size=4).hexdigest()
