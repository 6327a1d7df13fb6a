"""Rate limiting: when the next call to a model may start."""

import asyncio
import math
import random
import threading
import time
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass

from fanfold.engine.slots import Slots
from fanfold.engine.step import MAX_RETRY_AFTER
from fanfold.models.errors import ModelError

MINUTE = 60.0
PATIENCE = MAX_RETRY_AFTER  # seconds for which a model may refuse every call
_LONGEST_BACK_OFF = 30.0
_BURST = 5  # calls that may start together under a low stated limit, so that branches overlap
_FIRST_RATE = 10.0  # calls a second after a first 429, which tells nothing of the true limit
_LOWEST_RATE = 0.1


@dataclass(slots=True)
class Permit:
    """Permission for one model call. It is void if a pause has begun since it was given."""

    pauses: int
    at: float = 0.0
    tokens: int = 0
    queued: bool = False


class Pacer:
    """Keeps calls within a model's stated limits, and finds the unstated ones from its 429s.

    A 429 pauses every call. They then leave one by one, at a rate that rises with each answer
    and falls with each further 429, as TCP's does. Event loops in several threads may share it.
    """

    def __init__(
        self, requests_per_minute: float | None = None, tokens_per_minute: float | None = None
    ) -> None:
        self.counts_tokens = tokens_per_minute is not None
        self._max_requests = requests_per_minute or math.inf
        self._max_tokens = tokens_per_minute or math.inf
        self._stated = self.counts_tokens or requests_per_minute is not None
        self._lock = threading.Lock()
        self._turnstile = Slots(1)
        self._last_minute: deque[Permit] = deque()
        self._tokens = 0
        self._due = 0.0  # when the next call would start if calls were evenly spaced
        self._learned: float | None = None
        self._refused_rate = math.inf
        self._rate_set_at = 0  # in pauses
        self._rate_tried = False
        self._pauses = 0
        self._paused_until = 0.0
        self._fruitless_pauses = 0
        self._refusing_since = 0.0
        self._given_up: str | None = None

    def try_enter(self, tokens: int) -> Permit | None:
        """Acquire a permit now, if that needs no wait and overtakes nobody."""
        if not self._stated and self._learned is None and time.monotonic() >= self._paused_until:
            return Permit(self._pauses)
        if not self._turnstile.try_acquire():
            return None
        try:
            permit = self._admit(tokens)
            return permit if isinstance(permit, Permit) else None
        finally:
            self._turnstile.release()

    async def enter(self, owner: Hashable, tokens: int) -> Permit:
        """Acquire a permit for one model call.

        Owners take turns. Raises if waiting is pointless.
        """
        await self._turnstile.acquire(owner)
        try:
            while not isinstance(permit := self._admit(tokens), Permit):
                await asyncio.sleep(min(permit, 0.25))  # an answer may shorten the wait
        finally:
            self._turnstile.release()
        permit.queued = True
        return permit

    def holds(self, permit: Permit) -> bool:
        return permit.pauses == self._pauses

    def give_back(self, permit: Permit) -> None:
        """Release a permit that was not used."""
        with self._lock:
            self._settle(permit, 0)

    def answered(self, permit: Permit, tokens: int, pause: float = 0.0) -> None:
        if pause:
            with self._lock:
                self._paused_until = max(self._paused_until, time.monotonic() + pause)
        if not self._stated and self._learned is None:
            return
        with self._lock:
            self._fruitless_pauses, self._given_up = 0, None
            self._settle(permit, tokens or permit.tokens)
            self._rate_tried |= permit.pauses >= self._rate_set_at
            if self._learned is not None and permit.queued and self.holds(permit):
                near_the_limit = 0.6 < self._learned / self._refused_rate < 1.2
                self._learned += 0.05 if near_the_limit else 1.0

    def refused(self, permit: Permit, error: ModelError) -> None:
        """Record a 429. Calls that were under way together count as one."""
        with self._lock:
            now = time.monotonic()
            self._settle(permit, 0)
            pause = error.retry_after or 0.0
            if self.holds(permit):
                pause = max(pause, self._slow_down(now, told=bool(pause)))
            if self._fruitless_pauses == 0:
                self._refusing_since = now
            if now + pause - self._refusing_since > PATIENCE:
                self._given_up = f"{error} (its rate limit does not lift within {PATIENCE:g}s)"
                pause = min(pause, _LONGEST_BACK_OFF)
            self._paused_until = max(self._paused_until, now + pause)

    def _slow_down(self, now: float, told: bool) -> float:
        """Begin a pause, and say how long it should last at least."""
        self._pauses += 1
        if self._fruitless_pauses == 0:
            self._refusing_since = now
        if self._learned is None:
            self._set_rate(min(_FIRST_RATE, self._max_requests / MINUTE))
        elif self._rate_tried:  # otherwise it is still paying for earlier calls, not for this rate
            self._refused_rate = self._learned
            self._set_rate(max(_LOWEST_RATE, self._learned * 0.7))
        back_off = (0.01 if told else 0.25) * 2.0 ** min(self._fruitless_pauses, 16)
        self._fruitless_pauses += 1
        return min(back_off * random.uniform(1, 1.25), _LONGEST_BACK_OFF)

    def _set_rate(self, rate: float) -> None:
        self._learned, self._rate_set_at, self._rate_tried = rate, self._pauses, False

    def _admit(self, tokens: int) -> Permit | float:
        """Return a permit, or the seconds until it is worth asking again."""
        with self._lock:
            now = time.monotonic()
            if now < self._paused_until:
                if self._given_up:
                    raise ModelError(self._given_up, code="rate_limit", permanent=True)
                return self._paused_until - now
            self._forget(now)
            rate = min(self._max_requests / MINUTE, self._learned or math.inf)
            # Even a learned rate gets a little slack, since a sleep always overshoots.
            slack = 0.02 if self._learned else (max(rate, _BURST) - 1) / rate
            if rate != math.inf and (early := self._due - slack - now) > 0:
                return early
            if self._last_minute and (
                len(self._last_minute) >= self._max_requests
                or self._tokens + tokens > self._max_tokens
            ):
                return self._last_minute[0].at + MINUTE - now
            self._due = max(self._due, now) + 1 / rate
            permit = Permit(self._pauses, now, tokens)
            if self._stated:
                self._last_minute.append(permit)
                self._tokens += tokens
            return permit

    def _forget(self, now: float) -> None:
        while self._last_minute and self._last_minute[0].at + MINUTE <= now:
            self._tokens -= self._last_minute.popleft().tokens
        if self._learned is not None and now > self._paused_until + MINUTE:
            self._learned, self._refused_rate = None, math.inf
            self._fruitless_pauses, self._given_up = 0, None

    def _settle(self, permit: Permit, tokens: int) -> None:
        """Replace a call's estimate with what it used, if it still counts."""
        if self._last_minute and permit.at >= self._last_minute[0].at:
            self._tokens += tokens - permit.tokens
            permit.tokens = tokens
