"""Failures of inner calls that a step's body has caught and gone on from.

What it did next rests on them, so after a crash or a pause they are raised again, and not retried.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from fanfold.engine.outcomes import Failure
from fanfold.engine.scope import Scope
from fanfold.pipelines.errors import PipelineFailure, failed_at


class HandledFailures:
    """Those of one try, by the name of each call. They are stored under `notes`."""

    def __init__(self, notes: Scope) -> None:
        self._notes = notes
        self._raised: dict[str, tuple[PipelineFailure, int]] = {}
        self._calls: list[str] = []
        self._unstored: list[str] = []

    def earlier(self, name: str) -> PipelineFailure | None:
        if (data := self._place(name).remembered()) is None:
            return None
        failure = Failure(**data["failure"])
        cause = _rebuilt(data["type"], failure.message)
        return failed_at(self._notes.run.id, data["node"], replace(failure, cause=cause))

    def raised(self, name: str, error: PipelineFailure) -> None:
        self._raised[name] = error, len(self._calls)
        self._unstored.append(name)

    def went_on(self, name: str) -> None:
        """The body makes the call `name`, so it has got past those that were raised."""
        for failed in self._unstored:
            error = self._raised[failed][0]
            stored = {"node": error.node_name, "failure": error._failure.to_dict()}
            self._place(failed).remember(stored | {"type": _name_of(type(error.cause))})
        self._unstored.clear()
        self._calls.append(name)

    def release(self, escaped: BaseException | None, acted: Collection[str]) -> None:
        """The try has failed, so they may be tried again, unless a side effect has followed."""
        causes = list(_causes(escaped))
        last_effect = max((at for at, each in enumerate(self._calls) if each in acted), default=-1)
        for name, (error, calls_before) in self._raised.items():
            stands = last_effect >= calls_before
            caught = not any(each is error or each is error.cause for each in causes)
            if not (stands and caught) and self._place(name).remembered() is not None:
                self._place(name).remember(None)
        self._raised.clear()
        self._unstored.clear()

    def _place(self, name: str) -> Scope:
        return self._notes.child(f"{name}!")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, and those that it stands for. One that it merely came after is none of them."""
    found = [] if error is None else [error]
    for each in found:
        inner = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        found += [e for e in (*inner, each.__cause__) if e and all(e is not f for f in found)]
        yield each


def _name_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _rebuilt(name: str, message: str) -> BaseException | None:
    """An exception of that class, if it is loaded, with only its text. None of its code runs."""
    kinds: list[type[Exception]] = [Exception]
    for kind in kinds:
        if _name_of(kind) == name:
            return _bare(kind, message)
        kinds += type.__subclasses__(kind)
    return None


def _bare(kind: type[Exception], message: str) -> Exception | None:
    builtin: Any = next(each for each in kind.__mro__ if each.__module__ == "builtins")
    try:
        error: Exception = builtin.__new__(kind)
    except TypeError:  # a class of an extension module
        return None
    error.args = (message,)
    return error
