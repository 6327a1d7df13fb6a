"""JSON out, and every error as `application/problem+json`."""

import json
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from fanfold.conversation.intake import NotEscalated
from fanfold.engine import errors
from fanfold.engine.codec import dumps
from fanfold.engine.redaction import scrub
from fanfold.pipelines.questions import AnswerRefused, UnknownQuestion
from fanfold.project.labelling import ConversationNotFound

SOON = {"Retry-After": "1"}
_strict = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
_KNOWN: tuple[tuple[type[Exception], int, str], ...] = (
    (errors.ConversationBusy, 409, "conversation_busy"),
    (errors.RunBusy, 409, "run_busy"),
    (errors.ChangedRun, 409, "changed_run"),
    (errors.Fenced, 409, "taken_over"),
    (NotEscalated, 409, "not_escalated"),
    (errors.RunNotFound, 404, "not_found"),
    (ConversationNotFound, 404, "not_found"),
    (errors.DoubtNotFound, 404, "not_found"),
    (errors.LimitExceeded, 413, "too_large"),
    (AnswerRefused, 422, "answer_refused"),
    (UnknownQuestion, 422, "unknown_question"),
    (errors.SettingsError, 422, "invalid_request"),
    (errors.Interrupted, 503, "interrupted"),
    (errors.RunAborted, 503, "unavailable"),
    (errors.FanfoldError, 500, "failed"),
)
_MOST_FAULTS = 5


def json_text(data: Any) -> str:
    """ASCII, so that any Python string can be sent. NaN and infinity, not being JSON, are null."""
    try:
        return _strict(data)
    except ValueError:
        return _strict(json.loads(dumps(data), parse_constant=lambda _: None))


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return json_text(content).encode()


class Problem(HTTPException):
    """An error as the client gets it. `code` is for programs; `facts` are further members."""

    def __init__(
        self,
        status: int,
        code: str,
        detail: str,
        headers: Mapping[str, str] | None = None,
        **facts: Any,
    ) -> None:
        super().__init__(status, scrub(detail), headers)
        self.code = code
        self.facts = facts

    def to_dict(self) -> dict[str, Any]:
        title = HTTPStatus(self.status_code).phrase
        head = {"type": "about:blank", "title": title, "status": self.status_code}
        return head | {"code": self.code, "detail": self.detail} | self.facts

    def response(self) -> Json:
        return Json(self.to_dict(), self.status_code, self.headers, "application/problem+json")


def not_found(what: str, name: str, advice: str) -> Problem:
    return Problem(404, "not_found", f"there is no {what} {name!r:.300}; {advice}")


def problem_of(error: BaseException, **facts: Any) -> Problem:
    """An error that is not meant for users is not shown to the client."""
    if isinstance(error, Problem):
        return error
    if isinstance(error, RequestValidationError):
        faults = [_fault(each) for each in error.errors()[:_MOST_FAULTS]]
        return Problem(422, "invalid_request", "; ".join(faults))
    for kind, status, code in _KNOWN:
        if isinstance(error, kind):
            return Problem(status, code, str(error), SOON if status == 503 else None, **facts)
    return Problem(500, "internal_error", "the server failed; its log has the cause", **facts)


async def answer_error(request: Request, error: Exception) -> Json:
    if isinstance(error, HTTPException) and not isinstance(error, Problem):
        status = HTTPStatus(error.status_code)
        detail = f"{error.detail}: {request.method} {request.url.path:.200}; see /openapi.json"
        return Problem(status.value, status.name.lower(), detail, error.headers).response()
    return problem_of(error).response()


def _fault(fault: Mapping[str, Any]) -> str:
    place = ".".join(map(str, fault["loc"][1:]))[:100]
    if not place:
        return "the body must be a JSON object"
    if fault["type"] == "extra_forbidden":
        return f"`{place}` is not a field of this request"
    return f"`{place}`: {fault['msg'].removeprefix('Value error, ')}"
