"""Failures of inner calls that a step's body has caught and gone on from.

What it did next rests on them, so after a crash or a pause they are raised again, and not retried.
"""

from collections.abc import Awaitable, Callable, Collection, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from fanfold.engine.outcomes import Failure
from fanfold.engine.scope import Scope
from fanfold.pipelines.errors import PipelineFailure, failed_at
from fanfold.pipelines.exception_copies import class_name, copy_of, outline

T = TypeVar("T")


class HandledFailures:
    """The handled failures of one try, by the name of each call. They are stored under `notes`."""

    def __init__(self, notes: Scope) -> None:
        self._notes = notes
        self._raised: dict[str, tuple[PipelineFailure, int]] = {}
        self._calls: list[str] = []
        self._unstored: dict[str, dict[str, Any]] = {}
        self._copies: list[BaseException] = []
        self._stand_ins: list[BaseException] = []

    async def replaying(self, name: str, call: Callable[[], Awaitable[T]]) -> T:
        """Make the call, unless its failure stands. An exception cannot be stored whole, so a call
        that costs nothing is made to get the real one, and otherwise a copy is raised.
        """
        if (data := self._place(name).remembered()) is None:
            return await call()
        if data["is_free"]:
            try:
                await call()
            except PipelineFailure as error:
                if class_name(error.cause) == data["exception"]["class"]:
                    raise
        failure = Failure(**data["failure"])
        cause = copy_of(data["exception"], failure.message)
        copy = failed_at(self._notes.run.id, data["node"], replace(failure, cause=cause))
        self._copies += [copy, copy.cause]
        self._stand_ins += [copy] * (cause is None)
        raise copy

    def raised(self, name: str, error: PipelineFailure, *, is_free: bool) -> None:
        self._raised[name] = error, len(self._calls)
        if self._place(name).remembered() is None:
            about = {"node": error.node_name, "failure": error._failure.to_dict()}
            self._unstored[name] = about | {"exception": outline(error.cause), "is_free": is_free}

    def is_about_a_copy(self, error: BaseException | None) -> bool:
        causes = [*_causes(error), error and error.__context__]
        return any(each is copy for each in causes for copy in self._copies)

    def went_on(self, name: str) -> None:
        """The body makes the call `name`, so it has got past those that were raised."""
        for failed, about in self._unstored.items():
            self._place(failed).remember(about)
        self._unstored.clear()
        self._calls.append(name)

    def release(self, escaped: BaseException | None, acted: Collection[str]) -> None:
        """The try has failed, so they may be tried again, unless a side effect has followed."""
        causes = list(_causes(escaped))
        last_effect = max((at for at, each in enumerate(self._calls) if each in acted), default=-1)
        for name, (error, calls_before) in self._raised.items():
            stands = last_effect >= calls_before
            # A stand-in for an exception that has no copy escapes, though the real one would not.
            caught = error in self._stand_ins or not any(
                each is error or each is error.cause for each in causes
            )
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
