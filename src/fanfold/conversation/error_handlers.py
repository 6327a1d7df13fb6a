"""Errors in an agent's work: the ON_ERROR handler for each, and its retries."""

from collections.abc import Sequence
from dataclasses import dataclass

from fanfold.abl.program import ErrorHandler, Escalate
from fanfold.conversation.context import AgentContext
from fanfold.conversation.state.outcomes import Failed
from fanfold.engine.errors import IN_DOUBT, StepError
from fanfold.engine.retry import Retry

DOUBTED = Failed("a call is in doubt", IN_DOUBT)

_PLAIN_WORDS = {
    "timeout": "It took too long.",
    IN_DOUBT: "It is not known whether it went through.",
    "declined": "The customer did not approve it.",
    "blocked": "It is not allowed.",
    "rate_limit": "The service is busy.",
    "validation_error": "The details given were not valid.",
    "max_retries_exceeded": "No valid answer was given.",
}


@dataclass(frozen=True, slots=True)
class Fault:
    """An error for ON_ERROR to handle.

    `kind` is an ON_ERROR type. `reason` may hold an exception's text, so only a trace sees it.

    A fault with a `line` is a refusal: if nothing handles it, that line is all there is to say.
    One that is `in_doubt` leaves a call that may have acted, which a handler that was written for
    failures would deny.
    """

    kind: str
    code: str
    reason: str
    timed_out: bool = False
    line: str | None = None
    advice: str | None = None
    in_doubt: bool = False

    @property
    def error(self) -> dict[str, str]:
        """The error as templates and models see it."""
        words = _PLAIN_WORDS.get(IN_DOUBT if self.in_doubt else self.code, "It did not work.")
        return {"code": self.code, "message": words}

    @property
    def failed(self) -> Failed:
        code = "llm_error" if self.kind == "llm_error" else self.code
        return Failed(self.reason, code, self.advice)


def find_handler(ctx: AgentContext, fault: Fault) -> ErrorHandler | None:
    """The step's, else the agent's: each by subtype, then by type, then `default`.

    A fault in doubt is only for a handler with that subtype, or for one that gets a person.
    """
    kinds, subtypes = [fault.kind], {fault.code}
    if fault.timed_out:
        kinds.append("timeout_error")
        subtypes.add("tool_timeout" if fault.kind == "tool_error" else "timeout")
    groups = [
        [each for kind in (*kinds, "default") for each in handlers if each.type == kind]
        for handlers in _handlers(ctx)
    ]
    if fault.in_doubt and (own := [h for group in groups for h in group if IN_DOUBT in h.subtypes]):
        return own[0]
    for fitting in groups:
        found = [each for each in fitting if subtypes.intersection(each.subtypes)]
        if found := found or [each for each in fitting if not each.subtypes]:
            return None if fault.in_doubt and not isinstance(found[0].then, Escalate) else found[0]
    return None


def say_doubt(ctx: AgentContext) -> None:
    ctx.routing.untold_doubts.clear()
    this = ctx.line("request_this")
    ctx.say(ctx.line("request_in_doubt", request=this, about=this))


class HandlerRetry:
    """The retries of one call: first those of its `own` policy, then its handler's RETRY.

    They are attempts of one step, so they share an idempotency key, and the engine never repeats
    a call that may have acted.
    """

    def __init__(self, ctx: AgentContext, kind: str, own: Retry) -> None:
        self._ctx, self._kind, self._own = ctx, kind, own
        most = max((each.retries for group in _handlers(ctx) for each in group), default=0)
        self.max_attempts = own.max_attempts + most
        self._own_retries = self._handler_retries = 0
        self._delay = 0.0

    def is_retryable(self, exc: BaseException, /) -> bool:
        if self._own_retries + 1 < self._own.max_attempts and self._own.is_retryable(exc):
            self._delay = self._own.delay(self._own_retries)
            self._own_retries += 1
            return True
        code = exc.code if isinstance(exc, StepError) else "error"
        handler = find_handler(self._ctx, Fault(self._kind, code, "", code == "timeout"))
        if handler is None or self._handler_retries >= handler.retries:
            return False
        self._handler_retries += 1
        self._delay = _delay(handler, self._handler_retries)
        return True

    def delay(self, attempt: int, /) -> float:
        return self._delay


def _handlers(ctx: AgentContext) -> list[Sequence[ErrorHandler]]:
    step = ctx.step
    return [step.on_error if step else (), ctx.agent.on_error]


def _delay(handler: ErrorHandler, retry: int) -> float:
    factors = {"fixed": 1.0, "linear": retry, "exponential": 2.0 ** min(retry - 1, 30)}
    seconds = handler.retry_delay * factors[handler.retry_backoff]
    return seconds if handler.retry_max_delay is None else min(seconds, handler.retry_max_delay)
