"""An endpoint's refusals, sorted by what is worth doing next."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any

from fanfold.engine.errors import StepError
from fanfold.engine.redaction import scrub
from fanfold.models.protocol import Reply
from fanfold.models.rate_headers import retry_after

_SHOWN_CHARS = 600
# These come as a 429, but no wait of a minute or two will help.
_SPENT = re.compile(
    "insufficient_quota|exceeded_current_quota|spend_limit|request too large|per.?day", re.I
)
# What providers mean by a plain 400. Groq's first, since it quotes whatever its model wrote.
_MEANINGS = {
    "invalid_response": '"(tool_use|json_validate|output_parse)_failed"',
    "reply_refused": '"content_filter"',
    "auth_failure": "valid API key|API key expired",
    "quota": "credit balance is too low|blocked_api_access",
    "context_length": "context.(length|size|window|limit)|prompt is too long|of tokens allowed",
}
_PASSING = (408, 409, 425, 498)  # the last is Groq's, for no capacity
_CODES = {401: "auth_failure", 402: "quota", 403: "auth_failure", 404: "not_found"}
_STATUS_OF_KIND = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "context_length_exceeded": 400,
    "bio_policy": 400,
    "misalignment_policy_violation": 400,
    "data_residency_mismatch": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "insufficient_quota": 429,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "overloaded_error": 529,
}


class ModelError(StepError):
    """A call to a model failed. `status` is the HTTP status, if it came to one."""

    status: int | None = None


def refusal(
    model: str,
    status: int,
    body: Any,
    headers: Mapping[str, str] | None = None,
    key_variable: str | None = None,
) -> ModelError:
    """Return the error for an HTTP `status`. `body` is parsed JSON, or else text."""
    whole = json.dumps(body, default=str)
    named = {name.lower(): value for name, value in (headers or {}).items()}
    code, permanent = _sort(status, whole)
    said = " ".join(scrub(_message(body)).split())[:_SHOWN_CHARS]
    advice = f" (check {key_variable})" if code == "auth_failure" and key_variable else ""
    error = ModelError(
        f"{model} answered HTTP {status}: {said or 'no reason given'}{advice}",
        code=code,
        permanent={"true": False, "false": True}.get(named.get("x-should-retry", ""), permanent),
        retry_after=retry_after(status, named, whole),
    )
    error.status = status
    return error


def error_inside(model: str, body: Mapping[str, Any]) -> ModelError:
    """Return the error that a 200, or a stream, carries in place of an answer."""
    error = body.get("error")
    labels = [str(error.get(key)) for key in ("code", "type")] if isinstance(error, dict) else []
    statuses = (int(x) if re.fullmatch(r"[45]\d\d", x) else _STATUS_OF_KIND.get(x) for x in labels)
    return refusal(model, next(filter(None, statuses), 502), body)


def unreachable(model: str, place: str, error: BaseException, proxy: str | None) -> ModelError:
    while error.__cause__ is not None:
        error = error.__cause__
    why = str(error) or type(error).__name__
    if isinstance(error, ConnectionError) and error.errno:
        why = os.strerror(error.errno)
    untrusted = "CERTIFICATE_VERIFY_FAILED" in why
    advice = (
        "To trust a private authority, set SSL_CERT_FILE."
        if untrusted
        else "Check the address, and that the server is up."
    )
    route = " through the proxy that the environment names" if proxy else ""
    return ModelError(
        scrub(f"cannot reach {model} at {place}{route}: {why.rstrip('.')}. {advice}"),
        code="network_error",
        permanent=untrusted,
    )


def broken_off(model: str) -> ModelError:
    return ModelError(f"the reply of {model} broke off before its end", code="network_error")


def require_whole(model: str, reply: Reply) -> Reply:
    """Raises if the reply was refused, or is an answer that was cut short.

    Cut tool calls pass: the last is already an error, which goes back to the model.
    """
    if reply.finish == "refused":
        raise ModelError(f"{model} refused to answer", code="reply_refused", permanent=True)
    if reply.finish == "truncated" and not reply.tool_calls:
        raise ModelError(
            f"the reply of {model} ran out of tokens before its end; raise `max_tokens`, or ask "
            "for less",
            code="reply_truncated",
        )
    return reply


def discarded(model: str, reason: str) -> ModelError:
    return ModelError(
        f"{model} wrote a call or an answer that its provider rejected ({reason})",
        code="invalid_response",
    )


def unreadable(model: str, place: str, sample: object) -> ModelError:
    return ModelError(
        f"{model} at {place} sent something other than a model's reply; check its base URL. "
        f"It began: {scrub(str(sample))[:200]!r}",
        code="invalid_response",
    )


def _sort(status: int, body: str) -> tuple[str, bool]:
    """Return the code of a refusal, and whether it is permanent."""
    if status == 429:
        return ("quota", True) if _SPENT.search(body) else ("rate_limit", False)
    if status in _PASSING or status >= 500:
        return "server_error", status == 501
    if status in _CODES:
        return _CODES[status], True
    meant = (code for code, sign in _MEANINGS.items() if re.search(sign, body, re.I))
    code = next(meant, "invalid_request")
    return code, code != "invalid_response"


def _message(body: Any) -> str:
    match body:
        case [only]:  # Gemini wraps its errors in a list
            return _message(only)
        case {"message": str(summary), "metadata": {"raw": raw}} if raw:  # OpenRouter's upstream
            return f"{summary}: {_message(raw)}"
        case {"error": inner} | {"message": inner} | {"detail": inner} if inner:
            return _message(inner)
    return body if isinstance(body, str) else json.dumps(body, default=str)
