"""Back-off, rate limits and circuit breakers for remote tools."""

import random
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

from fanfold.common.breaker import CircuitBreaker
from fanfold.engine.errors import StepError
from fanfold.engine.scope import Scope
from fanfold.tools.bindings import Binding, BreakerConfig, RetrySchedule

_WINDOW_SECONDS = 60.0


@dataclass(frozen=True)
class Backoff:
    """A binding's retries, as the engine's retry loop asks for them."""

    max_attempts: int
    first_delay: float
    schedule: RetrySchedule

    @classmethod
    def of(cls, binding: Binding) -> Self:
        schedule = binding.retry_policy or RetrySchedule(strategy="fixed")
        retries = binding.retry if schedule.max_retries is None else schedule.max_retries
        first = schedule.initial_delay_ms
        return cls(retries + 1, binding.retry_delay if first is None else first / 1000, schedule)

    def delay(self, attempt: int) -> float:
        schedule, seconds = self.schedule, self.first_delay
        if schedule.strategy == "exponential":
            seconds = min(seconds * schedule.multiplier**attempt, schedule.max_delay_ms / 1000)
        return random.uniform(0, seconds) if schedule.jitter == "full" else seconds

    def is_retryable(self, exc: BaseException) -> bool:
        return isinstance(exc, StepError)


class EndpointLimits:
    """One endpoint's rate limit and circuit breaker, in this process."""

    def __init__(self, tool: str, per_minute: int | None, breaker: BreakerConfig | None) -> None:
        self._tool = tool
        self._per_minute = per_minute
        self._breaker = None
        if breaker is not None:
            reset_seconds = breaker.reset_ms / 1000
            self._breaker = CircuitBreaker(
                breaker.threshold, reset_seconds, lambda: time.monotonic()
            )
        self._calls: deque[float] = deque()

    @contextmanager
    def attempt(self, scope: Scope) -> Iterator[None]:
        """Let one attempt through and learn from how it ends, or raise `StepError`."""
        self._admit(time.monotonic())
        try:
            yield
        except StepError as exc:
            self._ended(failed=not exc.permanent)
            raise
        except BaseException:
            # A timeout arrives here as a cancellation. Any other says nothing of the endpoint.
            if any(clock.timeout.expired() for clock in scope.clocks):
                self._ended(failed=True)
            raise
        self._ended(failed=False)

    def _admit(self, now: float) -> None:
        if (breaker := self._breaker) is not None and (left := breaker.seconds_left):
            raise StepError(
                f"{self._tool} failed {breaker.failures} times in a row, so its circuit breaker "
                f"refuses calls for another {left:.1f}s",
                code="circuit_open",
                permanent=True,
            )
        if self._per_minute is not None:
            while self._calls and self._calls[0] <= now - _WINDOW_SECONDS:
                self._calls.popleft()
            if len(self._calls) >= self._per_minute:
                raise StepError(
                    f"{self._tool} has made the {self._per_minute} calls a minute that its "
                    "rate_limit allows",
                    code="rate_limit",
                    retry_after=self._calls[0] + _WINDOW_SECONDS - now,
                )
            self._calls.append(now)
        if breaker is not None:
            breaker.start_probe()

    def _ended(self, *, failed: bool) -> None:
        if self._breaker is None:
            return
        if failed:
            self._breaker.failed()
        else:
            self._breaker.succeeded()
