"""The credentials among a run's inputs."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from fanfold.engine.redaction import SHORTEST_SECRET

# Narrower than in a conversation's `context`, since a job's inputs are mostly data.
_RENEWABLE = re.compile(
    "(?:(?:access|refresh|id|session|auth|bearer|api)token|jwt|clientsecret|^authorization"
    "|(?:api|access|private|secret)key)$"
)
_PASSWORD = re.compile("(?:password|passwd|passphrase)$")
# Under these names a job may as well have data, so the value has to look the part.
_LIKELY = re.compile("(?<!page)(?<!next)(?<!cursor)(?<!continuation)(?:token|secret)$")
_GENERATED = re.compile(r"(?!0x)(?=.*[a-zA-Z])(?=.*[\d_])[!-~]+")
_LOGIN_IN_URL = re.compile(r"[a-z][a-z0-9+.-]*://[^\s/:@]*:[^\s/@]+@\S+", re.IGNORECASE)
_SEPARATORS = str.maketrans("", "", "_-")


class Credential(NamedTuple):
    """A credential among the inputs. One that is `listed` is an item's, and has no `path` of its
    own.
    """

    path: str
    value: str
    renewable: bool
    listed: bool


def credentials_in(data: Any, path: str = "", *, listed: bool = False) -> Iterator[Credential]:
    if isinstance(data, list):
        for item in data:
            yield from credentials_in(item, path, listed=True)
    for key, value in data.items() if isinstance(data, Mapping) else ():
        if isinstance(value, list | Mapping):
            yield from credentials_in(value, f"{path}{key}.", listed=listed)
        elif isinstance(value, str) and len(value) >= SHORTEST_SECRET:
            name = str(key).lower().translate(_SEPARATORS)
            likely = not listed and _LIKELY.search(name) and _GENERATED.fullmatch(value)
            secret = likely or _PASSWORD.search(name) or _LOGIN_IN_URL.fullmatch(value)
            if (renewable := _RENEWABLE.search(name) is not None) or secret:
                yield Credential(f"{path}{key}", value, renewable and not listed, listed)


def renewable_in(inputs: Mapping[str, Any]) -> dict[str, str]:
    """The tokens and keys that a resume may give fresh ones for, by path."""
    return {each.path: each.value for each in credentials_in(inputs) if each.renewable}
