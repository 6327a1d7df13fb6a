"""What every adapter does: send a request, and give way where the model refuses a field."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from fanfold.engine.redaction import without_values
from fanfold.models.errors import ModelError
from fanfold.models.protocol import OnText, Prompt, Reply
from fanfold.models.providers import Target
from fanfold.models.sizes import metering

Body: TypeAlias = dict[str, Any]
# What reading a reply raises when it does not have the promised shape.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
_UNSUPPORTED = (
    "unsupported|not support|n't support|deprecated|unrecognized|unknown|"
    "not permitted|not allowed|extra_forbidden"
)
_encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, allow_nan=False).encode


@dataclass(frozen=True, slots=True)
class Concession:
    """A change to a request, made if a refusal matches the pattern `sign`."""

    name: str
    sign: str
    apply: Callable[[Body], Body]


def unsupported(field: str) -> str:
    """The sign of a field that a model does not take, as against a wrong value for it."""
    return rf"(?=.*\b{field}\b)(?=.*({_UNSUPPORTED}))"


def without(body: Body, field: str) -> Body:
    return {name: value for name, value in body.items() if name != field}


def dropping(field: str) -> Concession:
    return Concession(f"left out {field}", unsupported(field), lambda body: without(body, field))


NO_TEMPERATURE = dropping("temperature")


class BaseAdapter(ABC):
    """Models come faster than releases, so what a model refuses is learned from its refusals.

    A concession that led to an answer is made at once in later requests of the same sort.
    """

    concessions: tuple[Concession, ...] = ()

    def __init__(self, target: Target, known: Iterable[Concession] = ()) -> None:
        self.name = target.name
        self.target = target
        self._known = tuple(known)
        self._learned: dict[tuple[bool, str | None], tuple[Concession, ...]] = {}

    @abstractmethod
    def request(self, prompt: Prompt, stream: bool) -> Body: ...

    @abstractmethod
    async def send(self, body: Body, prompt: Prompt, on_text: OnText | None) -> Reply: ...

    async def complete(self, prompt: Prompt, on_text: OnText | None = None) -> Reply:
        sort = bool(prompt.tools), prompt.output.name if prompt.output else None
        conceded = self._learned.get(sort, self._known)
        body, made = self.request(prompt, on_text is not None), []
        for concession in conceded:
            if (changed := concession.apply(body)) != body:
                body = changed
                made.append(concession.name)
        while True:
            try:
                with metering(self.name, prompt.max_reply_bytes) as meter:
                    reply = await self.send(body, prompt, on_text and meter.counting(on_text))
            except ModelError as error:
                if (further := self._way_round(error, body, made)) is None:
                    error.args = (without_values(str(error), self.target.headers.values()),)
                    raise
                body, conceded = further.apply(body), (*conceded, further)
                made.append(further.name)
            else:
                if not made:
                    return reply
                self._learned[sort] = conceded
                return replace(reply, adjusted=tuple(made))

    def encode(self, body: Mapping[str, Any]) -> bytes:
        try:
            return _encode(body).encode(errors="replace")  # endpoints refuse half a surrogate pair
        except (TypeError, ValueError) as exc:
            raise ModelError(
                f"the request for {self.name} is not JSON: {exc}",
                code="invalid_request",
                permanent=True,
            ) from exc

    def _way_round(self, error: ModelError, body: Body, made: list[str]) -> Concession | None:
        if error.code == "invalid_request":
            for each in self.concessions:
                fits = each.name not in made and re.match(each.sign, str(error), re.IGNORECASE)
                if fits and each.apply(body) != body:
                    return each
        return None
