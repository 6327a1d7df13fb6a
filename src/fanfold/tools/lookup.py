"""A service that says whether a value exists: its short memory, and its circuit breaker."""

import asyncio
import time
from collections.abc import Mapping
from typing import Any

from fanfold.engine.errors import LimitExceeded, StepError
from fanfold.engine.scope import Scope
from fanfold.tools.bindings import BreakerConfig
from fanfold.tools.limits import EndpointLimits
from fanfold.tools.tool import Arguments, Tool

PARAMETERS = ("value", "field")
_CACHE_SECONDS = 5
_BREAKER = BreakerConfig(threshold=3, reset_ms=30_000)


class LookupService:
    """A cached client of a lookup endpoint.

    `timeout` is in seconds. Answers are shared between callers only if it is `cached`.
    """

    def __init__(self, endpoint: Tool, timeout: float, *, cached: bool) -> None:
        self._endpoint = endpoint
        self._timeout = timeout
        self._lifetime = _CACHE_SECONDS if cached else 0
        self._limits = EndpointLimits(endpoint.name, None, _BREAKER)
        self._answers: dict[tuple[str, str], tuple[float, Any]] = {}

    async def call(self, scope: Scope, arguments: Arguments) -> Any:
        """`{found, matched_value}`. Raises `StepError`, whose text never holds the value."""
        key, now = (arguments["value"], arguments["field"]), time.monotonic()
        self._answers = {k: each for k, each in self._answers.items() if each[0] > now}
        if key in self._answers:
            return self._answers[key][1]
        with self._limits.attempt(scope):
            answer = await self._ask(scope, arguments)
        self._answers[key] = time.monotonic() + self._lifetime, answer
        return answer

    async def _ask(self, scope: Scope, arguments: Arguments) -> dict[str, Any]:
        name = self._endpoint.name
        try:
            async with asyncio.timeout(self._timeout):
                answer = await self._endpoint.call(scope, arguments)
        except TimeoutError:
            raise StepError(f"{name} timed out after {self._timeout:g}s", code="timeout") from None
        except LimitExceeded as exc:
            raise StepError(str(exc), code="limit") from None
        except StepError as exc:
            if exc.code == "validation_error":  # a customer's slip must not open the breaker
                return {"found": False}
            # A server's own words may quote the value, which may be sensitive.
            raise StepError(f"{name} failed with {exc.code}", code=exc.code) from None
        answer = answer if isinstance(answer, Mapping) else {}
        found, matched = answer.get("found"), answer.get("matched_value")
        if not isinstance(found, bool) or isinstance(matched, bool | list | Mapping):
            why = f"{name} did not answer with `found`, and perhaps a plain `matched_value`"
            raise StepError(why, code="http_error")
        return {"found": found, "matched_value": matched if found else None}
