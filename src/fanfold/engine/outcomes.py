"""How a step or a branch ended."""

import asyncio
import re
import signal
import threading
from collections.abc import Awaitable
from dataclasses import dataclass, field
from traceback import walk_tb
from typing import Any, Generic, Self, TypeAlias, TypeVar

from fanfold.engine.errors import IN_DOUBT, FanfoldError, StepError
from fanfold.engine.redaction import scrub

T = TypeVar("T")

MAX_MESSAGE_CHARS = 4000
# Half of a sensitive value would slip past redaction, so a cut takes the whole of the last word,
# and the groups of a number before it. The pattern reads the text backwards.
_LAST_WORD = re.compile(r"""[^\s"',;]{0,256}+(?:\s++(?=\S{0,32}\d)\S{1,32}+){0,8}""")


@dataclass(frozen=True, slots=True)
class Success(Generic[T]):
    value: T


@dataclass(frozen=True, slots=True)
class Failure:
    """A step that failed, as a value.

    `step` is its path in the run and `error` the name of the exception's class. `code` is
    `error`, `timeout`, `in_doubt`, `not_started`, or the finer code of a model or tool error.
    `message` has at most `MAX_MESSAGE_CHARS`.
    `cause` is the exception itself, and None when the failure was read back from the store.
    `unanswered` marks an idempotent call that may have acted, which keeps its own `code`.
    """

    step: str
    code: str
    error: str
    message: str
    attempts: int = 1
    cause: BaseException | None = field(default=None, compare=False, repr=False)
    unanswered: bool = field(default=False, compare=False, repr=False)

    @property
    def in_doubt(self) -> bool:
        return self.unanswered or self.code == IN_DOUBT

    @classmethod
    def of(cls, step: str, exc: BaseException, attempts: int = 1) -> Self:
        if isinstance(exc, StepFailed):
            inner = exc.failure
            return cls(step, inner.code, inner.error, inner.message, attempts, inner.cause)
        code = exc.code if isinstance(exc, StepError) else "error"
        name = type(exc).__name__
        return cls(step, code, name, _text_of(exc) or name, attempts, exc)

    def to_dict(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "code": self.code,
            "error": self.error,
            "message": self.message,
            "attempts": self.attempts,
        }


def _text_of(exc: BaseException) -> str:
    try:
        text = scrub(str(exc))
    except Exception:  # its own __str__ is broken
        return ""
    if len(text) <= MAX_MESSAGE_CHARS:
        return text
    head = text[: MAX_MESSAGE_CHARS - 50]
    head = _LAST_WORD.sub("", head[::-1], count=1)[::-1]
    return f"{head}… [{len(text) - len(head):,} more characters]"


Outcome: TypeAlias = Success[T] | Failure


class StepFailed(FanfoldError):
    """A step has used up its attempts, now or in the execution that is being replayed."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(f"{failure.step}: {failure.message}")
        self.failure = failure
        self.__cause__ = failure.cause


async def owning_cancellation(work: Awaitable[T]) -> T:
    """Await work.

    If it raises what is no `Exception` while nobody is stopping it, it has failed.
    """
    try:
        return await work
    except BaseException as exc:
        if isinstance(exc, Exception) or _is_from_outside(exc):
            raise
        raise StepError(f"it raised {exc!r}", may_have_acted=True) from exc


def _is_from_outside(exc: BaseException) -> bool:
    modules = [frame.f_globals.get("__name__") for frame, _ in walk_tb(exc.__traceback__)]
    match exc:
        case asyncio.CancelledError():
            task = asyncio.current_task()
            return task is not None and task.cancelling() > 0
        case GeneratorExit():  # closing a coroutine raises it where that awaits
            return len(modules) == 1
        case KeyboardInterrupt():
            # Ctrl-C raises it in any code under Python's own handler, and the second does so under
            # that of `asyncio.run`.
            unhandled = signal.getsignal(signal.SIGINT) is signal.default_int_handler
            on_main = threading.current_thread() is threading.main_thread()
            return (unhandled and on_main) or modules[-1] == "asyncio.runners"
    return False
