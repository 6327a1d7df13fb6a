"""The environment of an expression: everything outside it that its value can depend on."""

import random
import string
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, cast

from fanfold.abl.expressions.values import Json


def _now() -> datetime:
    return datetime.now(UTC)


def _unique_id(length: int) -> str:
    return "".join(random.SystemRandom().choices(string.ascii_letters + string.digits, k=length))


def _ignore(source: str, message: str) -> None:
    pass


class Layers(ChainMap[str, Json]):
    """Variables in layers, the first on top. `ChainMap.get` searches twice, and by exceptions."""

    def get(self, key: str, default: Json = None) -> Json:
        for layer in self.maps:
            if key in layer:
                return layer[key]
        return default


@dataclass(slots=True)  # a turn makes dozens, and a frozen one takes three times as long
class Env:
    """An expression's environment.

    `variables` is only read, by top-level name. `now` gives an aware time.

    Evaluation never raises: a fault goes to `on_error(source, message)`, and then a value is null
    and a condition false. `on_generated(text, source)` is told of each new id and each reading of
    the clock, and of each time that is formatted, with what it was formatted from. `on_insert(node,
    value)` is told of what each `{{…}}` gives.
    """

    variables: Mapping[str, Json]
    now: Callable[[], datetime] = _now
    unique_id: Callable[[int], str] = _unique_id
    on_error: Callable[[str, str], None] = _ignore
    on_generated: Callable[[str, str | None], None] = lambda *_: None
    on_insert: Callable[[object, Json], None] = lambda *_: None

    def bind(self, names: Mapping[str, Json]) -> "Env":
        """The same environment with `names` laid over its variables."""
        return replace(self, variables=Layers(dict(names), cast(Any, self.variables)))
