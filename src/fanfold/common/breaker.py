"""A circuit breaker, which spares callers the wait for a service that is down."""

from collections.abc import Callable


class CircuitBreaker:
    """Opens for `reset_seconds` after `threshold` failures in a row. One more then reopens it."""

    def __init__(self, threshold: int, reset_seconds: float, clock: Callable[[], float]) -> None:
        self.threshold = threshold
        self.reset_seconds = reset_seconds
        self.failures = 0
        self._clock = clock
        self._opened = 0.0

    @property
    def seconds_left(self) -> float:
        """The time until it lets a call through: 0 if it is closed."""
        if self.failures < self.threshold:
            return 0.0
        return max(0.0, self._opened + self.reset_seconds - self._clock())

    @property
    def is_open(self) -> bool:
        return self.seconds_left > 0

    def start_probe(self) -> None:
        """If the service has been failing, keep other calls out until this one has ended."""
        self._opened = self._clock()

    def succeeded(self) -> None:
        self.failures = 0

    def failed(self) -> None:
        self.failures += 1
        self._opened = self._clock()
