"""Errors of tool calls, under the codes that `ON_ERROR` handlers know."""

import time
from contextlib import suppress

from fanfold.engine.encryption import KEY_VARIABLE
from fanfold.engine.errors import StepError
from fanfold.engine.lost_answers import status_may_have_acted
from fanfold.engine.redaction import LOST, scrub

SANDBOX_ADVICE = (
    "fanfold does not isolate code, so it does not run `sandbox` tools; "
    "move the code to a function of the same name in tools.py"
)
_QUOTED_CHARS = 300


def bad_arguments(tool: str, why: str) -> StepError:
    """The caller's mistake. Its text goes back to a model, which may try again."""
    return StepError(f"bad arguments for {tool}: {why}", code="validation_error", permanent=True)


def refuse_lost_credential(data: object) -> None:
    """Raise if what is about to be sent holds a credential that could not be restored."""
    if LOST in str(data):
        message = (
            "the call needs a stored credential that is no longer set, or was encrypted under "
            f"another key, so it was not sent; set it again, set {KEY_VARIABLE} to that key, or "
            "pass a fresh credential in `context`"
        )
        raise StepError(message, code="auth_failure", permanent=True)


def misconfigured(why: str) -> StepError:
    return StepError(why, code="misconfigured", permanent=True)


def refusal(who: str, status: int, body: str = "", retry_after: str | None = None) -> StepError:
    """An HTTP answer that is no success. Only 429 and 5xx are worth another try.

    A server that fails, or a gateway before it, cannot say how far the request got. With 501 and
    503 it says that it did not take the request up.
    """
    codes = {401: "auth_failure", 403: "auth_failure", 429: "rate_limit"}
    said = " ".join(scrub(body).split())[:_QUOTED_CHARS]
    return StepError(
        f"{who} got HTTP {status}" + (f": {said}" if said else ""),
        code=codes.get(status, "server_error" if status >= 500 else "http_error"),
        permanent=status != 429 and status < 500,
        retry_after=_seconds(retry_after) if retry_after else None,
        may_have_acted=status_may_have_acted(status),
    )


def _seconds(retry_after: str) -> float | None:
    from email.utils import parsedate_to_datetime

    with suppress(ValueError):
        return max(0.0, float(retry_after))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return None
