"""Reading the generators in a result into lists, no further than a limit."""

import asyncio
import copy
import dataclasses
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from typing import Any

from fanfold.engine.codec import size_of
from fanfold.engine.errors import LimitExceeded
from fanfold.engine.threads import in_thread, stop_if_abandoned

_ITEMS_BETWEEN_PAUSES = 256
_SCALARS = frozenset({str, int, float, bool, type(None)})


class Collector:
    """Collects one result. All of its generators share `limit`, the value of `setting`.

    `convert` is applied to each item and to the whole, in the thread that made them.
    """

    def __init__(
        self, name: str, setting: str, limit: int, convert: Callable[[Any], Any] = lambda data: data
    ) -> None:
        self._name = name
        self._setting = setting
        self._limit = limit
        self._convert = convert
        self._used = 0

    async def result_of(self, call: Callable[[], Any], *, is_async: bool) -> Any:
        """Make the call, in a thread unless it `is_async`. Raises `LimitExceeded`."""

        def blocking() -> Any:
            # Read in the same thread, since a generator or a cursor still has work to do there.
            result = call()
            pending = isinstance(result, Awaitable | AsyncIterator)
            return result if pending else self._whole(result)

        result = call() if is_async else await in_thread(blocking)
        if awaited := inspect.isawaitable(result):
            result = await result
        if isinstance(result, AsyncIterator):
            return await self._async_items(result)
        return self._whole(result) if awaited else result

    def items(self, source: Iterable[Any]) -> list[Any]:
        items = []
        try:
            for item in source:
                items.append(self._counted(item))
                stop_if_abandoned()
        finally:
            if inspect.isgenerator(source):
                source.close()
        return items

    async def _async_items(self, source: AsyncIterator[Any]) -> list[Any]:
        items = []
        try:
            async for item in source:
                items.append(self._counted(item))
                if len(items) % _ITEMS_BETWEEN_PAUSES == 0:  # it may never wait by itself
                    await asyncio.sleep(0)
        finally:
            if inspect.isasyncgen(source):
                await source.aclose()
        return items

    def _counted(self, item: Any) -> Any:
        before = self._used
        item = self._whole(item)
        self._used = before + size_of(item) + 1
        if self._used > self._limit:
            raise LimitExceeded(f"the result of {self._name}", self._setting, self._limit)
        return item

    def _whole(self, value: Any) -> Any:
        return self._convert(self._read(value, ()))

    def _read(self, value: Any, above: tuple[int, ...]) -> Any:
        """Return `value` itself if it holds no iterator, and else a copy with lists in their
        places.
        """
        if type(value) in _SCALARS or id(value) in above:  # whoever stores a cycle refuses it
            return value
        above = (*above, id(value))
        if isinstance(value, Iterator):
            return self.items(value)
        if isinstance(value, dict):
            changed = self._changed(value.items(), above)
            return {**value, **changed} if changed else value
        if isinstance(value, list | tuple):
            changed = self._changed(enumerate(value), above)
            return [changed.get(at, item) for at, item in enumerate(value)] if changed else value
        if changed := self._changed(_fields(value), above):
            value = copy.copy(value)
            for name, item in changed.items():
                object.__setattr__(value, name, item)
        return value

    def _changed(self, parts: Iterable[tuple[Any, Any]], above: tuple[int, ...]) -> dict[Any, Any]:
        return {key: new for key, old in parts if (new := self._read(old, above)) is not old}


def _fields(value: Any) -> Iterator[tuple[str, Any]]:
    """Return the fields of a dataclass or a Pydantic model."""
    names = getattr(type(value), "__pydantic_fields__", ())
    if dataclasses.is_dataclass(type(value)):
        names = [each.name for each in dataclasses.fields(value)]
    return ((name, getattr(value, name, None)) for name in names)
