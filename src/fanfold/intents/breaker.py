"""Spares customers the wait for a classifier that is down."""

import time

FAILURES_TO_OPEN = 3
OPEN_SECONDS = 60.0


class Breaker:
    """Opens for a minute after three failures in a row. After that, one more failure reopens it."""

    def __init__(self) -> None:
        self._failures = 0
        self._opened = 0.0

    @property
    def is_open(self) -> bool:
        return self._failures >= FAILURES_TO_OPEN and time.time() < self._opened + OPEN_SECONDS

    def succeeded(self) -> None:
        self._failures = 0

    def failed(self) -> None:
        self._failures += 1
        self._opened = time.time()
