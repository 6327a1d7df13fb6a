"""What every adapter does: send a request, and adjust it when the model refuses a field."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from fanfold.engine.redaction import without_values
from fanfold.models import families
from fanfold.models.errors import ModelError
from fanfold.models.protocol import OnText, Prompt, Reply
from fanfold.models.providers import Target
from fanfold.models.reasoning import ReasoningFilter
from fanfold.models.sizes import Meter
from fanfold.models.tool_names import with_own_names, with_plain_names

Body: TypeAlias = dict[str, Any]
# What reading a reply raises when it does not have the promised shape.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
REASONING_TOKENS = 8192
_REASONING_OPTIONS = ("reasoning", "reasoning_effort", "thinking")
_UNSUPPORTED = (
    "unsupported|not support|n't support|deprecated|unrecognized|unknown|"
    "not permitted|not allowed|extra_forbidden"
)
_REFUSES = re.compile(f"{_UNSUPPORTED}|valid|should be|must|parse", re.IGNORECASE)
_encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, allow_nan=False).encode


@dataclass(frozen=True, slots=True)
class Concession:
    """A change to a request, made if a refusal matches the pattern `sign`.

    One that is not `lasting` says nothing of later requests.
    """

    name: str
    sign: str
    apply: Callable[[Body], Body]
    lasting: bool = True


def unsupported(field: str) -> str:
    """Return the pattern of a refusal of the field itself, as against a wrong value for it."""
    return rf"(?=.*\b{field}\b)(?=.*({_UNSUPPORTED}))"


def without(body: Body, field: str) -> Body:
    return {name: value for name, value in body.items() if name != field}


def dropping(field: str) -> Concession:
    return Concession(f"left out {field}", unsupported(field), lambda body: without(body, field))


NO_TEMPERATURE = dropping("temperature")


def merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> Body:
    """Merge tables, at any depth."""
    body = dict(under)
    for name, value in over.items():
        both = isinstance(value, Mapping) and isinstance(body.get(name), Mapping)
        body[name] = merged(body[name], value) if both else value
    return body


class BaseAdapter(ABC):
    """The base of all adapters.

    Models come faster than releases, so it learns from refusals what a model does not take.

    A concession that led to an answer is made at once in later requests of the same sort. None
    touches the user's `options`.
    """

    concessions: tuple[Concession, ...] = ()

    def __init__(self, target: Target, known: Iterable[Concession] = ()) -> None:
        self.name = target.name
        self.target = target
        self.options = target.options
        self._known = tuple(known)
        self._learned: dict[tuple[bool, str | None], tuple[Concession, ...]] = {}
        self._reasons = reasons(target)
        self._has_rule_for_parameters = target.provider == "anthropic" or any(
            family.search(target.model) for family in (families.CLAUDE, families.GEMINI)
        )
        self._may_begin_inside = families.UNTAGGED_THINKING.search(target.model) is not None
        self._began_inside = False
        self._has_template = families.HOSTED.match(target.model) is None

    @abstractmethod
    def request(self, prompt: Prompt, stream: bool) -> Body: ...

    @abstractmethod
    async def send(self, body: Body, prompt: Prompt, on_text: OnText | None) -> Reply: ...

    async def complete(self, prompt: Prompt, on_text: OnText | None = None) -> Reply:
        sent = with_plain_names(prompt, parameters=self._has_rule_for_parameters)
        cap = prompt.max_tokens if prompt.reasoning_is_extra else None
        roomy = replace(sent, max_tokens=cap + REASONING_TOKENS) if cap else sent
        first = roomy if self._reasons else sent
        reply = await self._answer(first, on_text)
        if first is not roomy and reply.finish == "truncated" and not reply.text:
            spent, self._reasons = reply.usage, True
            reply = await self._answer(roomy, on_text)
            reply.usage.add(spent)
        return with_own_names(reply, prompt)

    def encode(self, body: Mapping[str, Any]) -> bytes:
        try:
            return _encode(body).encode(errors="replace")  # endpoints refuse half a surrogate pair
        except (TypeError, ValueError) as exc:
            raise ModelError(
                f"the request for {self.name} is not JSON: {exc}",
                code="invalid_request",
                permanent=True,
            ) from exc

    async def _answer(self, prompt: Prompt, on_text: OnText | None) -> Reply:
        inside = self._may_begin_inside or self._began_inside
        text = ReasoningFilter(
            prompt, on_text, begins_inside=inside if self._has_template else None
        )
        reply = text.answer(await self._accepted(prompt, on_text and text.feed))
        self._began_inside |= text.began_inside
        if reply.finish == "stop" and prompt.output is None:  # a schema can forbid reasoning
            self._may_begin_inside = False
        return reply

    async def _accepted(self, prompt: Prompt, on_text: OnText | None) -> Reply:
        sort = bool(prompt.tools), prompt.output.name if prompt.output else None
        conceded = self._learned.get(sort, self._known)
        body, made = self.request(prompt, on_text is not None), []
        for concession in conceded:
            if (changed := concession.apply(body)) != body:
                body = changed
                made.append(concession.name)
        while True:
            try:
                with Meter(self.name, prompt.max_reply_bytes) as meter:
                    whole = merged(body, self.options)
                    reply = await self.send(whole, prompt, on_text and meter.counting(on_text))
            except ModelError as error:
                if (further := self._way_round(error, body, made)) is None:
                    error.args = (without_values(str(error), self.target.headers.values()),)
                    raise
                body, conceded = further.apply(body), (*conceded, further)
                made.append(further.name)
            else:
                if not made:
                    return reply
                self._learned[sort] = tuple(each for each in conceded if each.lasting)
                return replace(reply, adjusted=tuple(made))

    def _way_round(self, error: ModelError, body: Body, made: list[str]) -> Concession | None:
        # Local servers answer 500 to a request that they cannot read, or put in their template.
        if error.code == "invalid_request" or (error.status == 500 and _REFUSES.search(str(error))):
            for each in self.concessions:
                fits = each.name not in made and re.match(each.sign, str(error), re.IGNORECASE)
                if fits and each.apply(body) != body:
                    return each
        return None


def reasons(target: Target) -> bool:
    """Whether the model is known to spend tokens before it answers."""
    by_name = families.OPENAI_REASONING.match(target.model) or families.THINKING.search(
        target.model
    )
    return bool(by_name) or any(name in target.options for name in _REASONING_OPTIONS)
