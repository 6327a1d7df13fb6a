"""Reading no more of a model's answer than `model_reply_bytes` allows."""

from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import aclosing
from contextvars import ContextVar
from typing import Any, Self

from fanfold.engine.codec import size_of
from fanfold.engine.errors import LimitExceeded
from fanfold.models.protocol import OnText, Reply

ERROR_BYTES = 64 * 1024
# A stream wraps each token in an event that is far longer than the token.
STREAM_OVERHEAD = 16

_meter: ContextVar["Meter | None"] = ContextVar("reply_meter", default=None)


class Meter:
    """Measures the answer to one request.

    In its `with` block it also measures what an SDK reads. The block raises `LimitExceeded` once
    the limit is passed, whatever the SDK has made of that error.
    """

    def __init__(self, model: str, limit: int) -> None:
        self._model = model
        self._limit = limit
        self.error: LimitExceeded | None = None

    def __enter__(self) -> Self:
        self._outer = _meter.set(self)
        return self

    def __exit__(self, _: object, raised: BaseException | None, __: object) -> None:
        _meter.reset(self._outer)
        if self.error is not None and isinstance(raised, Exception | None):
            raise self.error from None

    def check(self, size: int) -> None:
        if size > self._limit:
            what = f"the reply of {self._model}"
            self.error = LimitExceeded(what, "model_reply_bytes", self._limit)
            raise self.error

    def check_reply(self, reply: Reply) -> None:
        self.check(len(reply.text) + sum(size_of(call.arguments) for call in reply.tool_calls))

    def counting(self, on_text: OnText) -> OnText:
        heard = 0

        def count(text: str) -> None:
            nonlocal heard
            self.check(heard := heard + len(text))
            on_text(text)

        return count

    async def body(
        self, chunks: AsyncIterable[bytes], status: int, content_type: str
    ) -> AsyncGenerator[bytes, None]:
        """Yield a response's chunks. An error's body is cut short, since its status says enough."""
        streamed = "stream" in content_type or "ndjson" in content_type
        total = event = 0
        async for chunk in chunks:
            if status >= 300 and total + len(chunk) > ERROR_BYTES:
                yield chunk[: ERROR_BYTES - total]
                return
            total += len(chunk)
            if status < 300:
                in_event = "text/event-stream" in content_type and not _ends_an_event(chunk)
                event = event + len(chunk) if in_event else 0
                self.check(max(event, total // STREAM_OVERHEAD) if streamed else total)
            yield chunk


def is_metering() -> bool:
    return _meter.get() is not None


async def metered_bytes(
    response: Any, chunks: AsyncGenerator[bytes, None]
) -> AsyncGenerator[bytes, None]:
    """Wrap the `aiter_bytes` of an HTTPX response, through which all of its body is read."""
    meter, kind = _meter.get(), response.headers.get("content-type", "")
    body = chunks if meter is None else meter.body(chunks, response.status_code, kind)
    try:
        async with aclosing(chunks), aclosing(body):
            async for chunk in body:
                yield chunk
    finally:
        await response.aclose()


def _ends_an_event(chunk: bytes) -> bool:
    return b"\n\n" in chunk or b"\n\r\n" in chunk
