"""The credentials among a run's inputs."""

import re
from collections.abc import Mapping
from typing import Any

from fanfold.engine.redaction import SHORTEST_SECRET

# Narrower than in a conversation's `context`, since a job's inputs are mostly data.
_RENEWABLE = re.compile(
    "(?:(?:access|refresh|id|session|auth|bearer|api)token|jwt|clientsecret"
    "|(?:api|access|private|secret)key)$"
)
_PASSWORD = re.compile("(?:password|passwd|passphrase)$")


def credentials_in(inputs: Mapping[str, Any]) -> dict[str, str]:
    return _named(inputs, _RENEWABLE) | _named(inputs, _PASSWORD)


def renewed(inputs: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, str]:
    """The stored tokens and keys that `inputs` has others for, by name."""
    fresh = _named(inputs, _RENEWABLE)
    return {n: old for n, old in _named(stored, _RENEWABLE).items() if fresh.get(n, old) != old}


def _named(inputs: Mapping[str, Any], pattern: re.Pattern[str]) -> dict[str, str]:
    return {
        name: value
        for name, value in inputs.items()
        if isinstance(value, str) and len(value) >= SHORTEST_SECRET
        if pattern.search(name.lower().replace("_", ""))
    }
