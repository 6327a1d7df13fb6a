"""When, and how soon, a failed attempt is followed by another."""

import random
from dataclasses import dataclass
from typing import Protocol


class Retry(Protocol):
    """What the retry loop needs to know."""

    @property
    def max_attempts(self) -> int: ...

    def delay(self, attempt: int, /) -> float: ...

    def is_retryable(self, exc: BaseException, /) -> bool: ...


@dataclass
class RetryPolicy:
    """Exponential back-off. `max_attempts` counts the first try, and delays are in seconds."""

    max_attempts: int = 3
    base_delay: float = 1.0
    max_delay: float = 30.0
    jitter: bool = True
    retryable_exceptions: tuple[type[BaseException], ...] = (Exception,)

    def __post_init__(self) -> None:
        if self.max_attempts < 1:
            raise ValueError(
                f"retry counts attempts, so it must be at least 1 (1 means no retry), "
                f"got {self.max_attempts}"
            )

    def delay(self, attempt: int) -> float:
        """Return the seconds to wait after attempt number `attempt`, counted from 0."""
        seconds = min(self.base_delay * 2.0 ** min(attempt, 1000), self.max_delay)
        return seconds + random.uniform(0, seconds / 10) if self.jitter else seconds

    def is_retryable(self, exc: BaseException) -> bool:
        return isinstance(exc, self.retryable_exceptions)


ONCE = RetryPolicy(max_attempts=1)
