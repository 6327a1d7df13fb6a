"""How long a provider asks its callers to wait, in each of the ways that it may say so."""

import math
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime

# A reset is when the whole allowance is back. There is room for one more call far sooner.
_AFTER_A_REFUSAL, _AFTER_AN_ANSWER = 60.0, 5.0
_RESETS = {
    "x-ratelimit-remaining": "x-ratelimit-reset",
    **{f"x-ratelimit-remaining-{of}": f"x-ratelimit-reset-{of}" for of in ("requests", "tokens")},
    **{
        f"anthropic-ratelimit-{of}-remaining": f"anthropic-ratelimit-{of}-reset"
        for of in ("requests", "tokens", "input-tokens", "output-tokens")
    },
}
_UNITS = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0}
_PART = r"(\d{1,9}(?:\.\d{1,9})?)(ms|s|m|h)"
_IN_BODY = re.compile(rf'(?:"retryDelay": "|try again in )((?:{_PART}){{1,4}})')
_EPOCH = 1e9


def retry_after(status: int, headers: Mapping[str, str], body: str) -> float | None:
    """Return the seconds to wait after a refusal. `headers` are in lower case."""
    given = headers.get("retry-after", "")
    for text, unit in (headers.get("retry-after-ms"), 0.001), (given, 1):
        with suppress(ValueError):
            if text and math.isfinite(seconds := float(text) * unit):
                return max(0.0, seconds)
    if given:
        from email.utils import mktime_tz, parsedate_tz

        with suppress(ValueError, OverflowError):
            if date := parsedate_tz(given):
                return max(0.0, mktime_tz(date) - time.time())
    if in_body := _IN_BODY.search(body):
        return _seconds(in_body[1])
    if status != 429:
        return None
    # A call is refused for its size, too, while some tokens are left.
    resets = [*_spent(headers)] or [_seconds(headers.get("x-ratelimit-reset-tokens", ""))]
    return min(max(resets), _AFTER_A_REFUSAL) or None


def pause_after(headers: Mapping[str, str]) -> float:
    """Return the seconds to wait after an answer that has used up an allowance."""
    return min(max(_spent(headers), default=0.0), _AFTER_AN_ANSWER)


def _spent(headers: Mapping[str, str]) -> Iterator[float]:
    for remaining, reset in _RESETS.items():
        if headers.get(remaining) == "0":
            yield _seconds(headers.get(reset, ""))


def _seconds(text: str) -> float:
    """Parse a wait from now: "6m0s", seconds, a Unix time in s or ms, or an ISO time."""
    if re.fullmatch(f"(?:{_PART})+", text):
        return sum(float(count) * _UNITS[unit] for count, unit in re.findall(_PART, text))
    with suppress(ValueError):
        number = float(text)
        at = number / 1000 if number > 1000 * _EPOCH else number
        return max(0.0, at - time.time() if at > _EPOCH else at)
    with suppress(ValueError, OverflowError):
        return max(0.0, datetime.fromisoformat(text).timestamp() - time.time())
    return 0.0
