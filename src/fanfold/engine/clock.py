"""A timeout that pauses while its step waits its turn."""

import asyncio


class Clock:
    """A timer that ends after `seconds` of work, or at `deadline` on the loop's clock, paused or
    not.
    """

    __slots__ = ("_deadline", "_left", "_loop", "_pauses", "_since", "timeout")

    def __init__(self, seconds: float | None, deadline: float | None) -> None:
        self._loop = asyncio.get_running_loop()
        self._left = seconds
        self._deadline = deadline
        self._pauses = 0
        self._since = self._loop.time()
        self.timeout = asyncio.timeout_at(self._end())

    @property
    def past_deadline(self) -> bool:
        return self._deadline is not None and self.timeout.when() == self._deadline

    def pause(self) -> None:
        self._pauses += 1
        if self._pauses == 1 and self._left is not None and not self.timeout.expired():
            self._left -= self._loop.time() - self._since
            self.timeout.reschedule(self._deadline)

    def resume(self) -> None:
        self._pauses -= 1
        if self._pauses == 0 and self._left is not None and not self.timeout.expired():
            self._since = self._loop.time()
            self.timeout.reschedule(self._end())

    def _end(self) -> float | None:
        if self._left is None:
            return self._deadline
        end = self._since + self._left
        return end if self._deadline is None else min(end, self._deadline)
