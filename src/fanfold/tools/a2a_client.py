"""The client for remote agents, built on the official A2A SDK."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urljoin

import httpx
from a2a.client import (
    A2ACardResolver,
    A2AClientError,
    AgentCardResolutionError,
    Client,
    ClientConfig,
    ClientFactory,
)
from a2a.types import AgentCard, CancelTaskRequest, GetTaskRequest, SendMessageRequest
from a2a.utils.errors import A2AError, InternalError, InvalidAgentResponseError
from google.protobuf.json_format import MessageToDict, ParseDict, ParseError

from fanfold.engine.errors import LimitExceeded, StepError
from fanfold.tools.a2a_wire import RemoteTask, read_task
from fanfold.tools.addresses import check_address, unsafe
from fanfold.tools.errors import refusal

_BINDINGS = ["JSONRPC", "HTTP+JSON"]
# Any other error is one of the protocol's, with which the agent refuses a message.
_UNANSWERED = (A2AClientError, InternalError, InvalidAgentResponseError, ParseError, ValueError)


class Peer:
    def __init__(self, client: Client, card: AgentCard) -> None:
        self._client = client
        self.pushes = card.capabilities.push_notifications
        self.has_sent = False

    async def send(self, message: Mapping[str, Any], push: Mapping[str, str] | None) -> RemoteTask:
        """Start or continue a task, without waiting for it to end."""
        configuration = {"returnImmediately": True, "taskPushNotificationConfig": push}
        request = ParseDict(
            {"message": message, "configuration": configuration}, SendMessageRequest()
        )
        self.has_sent = True
        answers = [answer async for answer in self._client.send_message(request)]
        return read_task(MessageToDict(answers[-1]))

    async def get(self, task: str) -> RemoteTask:
        return read_task(MessageToDict(await self._client.get_task(GetTaskRequest(id=task))))

    async def cancel(self, task: str) -> RemoteTask:
        return read_task(MessageToDict(await self._client.cancel_task(CancelTaskRequest(id=task))))


class _LimitedBody(httpx.AsyncByteStream):
    def __init__(self, body: httpx.AsyncByteStream, limit: int) -> None:
        self._body, self._limit = body, limit

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for piece in self._body:
            if (size := size + len(piece)) > self._limit:
                raise LimitExceeded("the remote agent's answer", "model_reply_bytes", self._limit)
            yield piece

    async def aclose(self) -> None:
        await self._body.aclose()


def _http_client(headers: Mapping[str, str], limit: int) -> httpx.AsyncClient:
    """It takes no compressed answer, whose size could not be told as it arrives."""

    async def bound(response: httpx.Response) -> None:
        if response.headers.get("Content-Encoding", "identity").lower() != "identity":
            raise ValueError("it compressed its answer, though it was asked not to")
        assert isinstance(response.stream, httpx.AsyncByteStream)
        response.stream = _LimitedBody(response.stream, limit)

    plain = {"Accept-Encoding": "identity", **headers}
    return httpx.AsyncClient(headers=plain, timeout=None, event_hooks={"response": [bound]})


@asynccontextmanager
async def connect(url: str, headers: Mapping[str, str], limit: int) -> AsyncIterator[Peer]:
    """Connect to a remote agent.

    Each answer may take `limit` bytes, and the caller sets the time limit. No redirect is followed.
    Raises `StepError`.
    """
    peer = None
    try:
        async with _http_client(headers, limit) as http:
            card = await _card(http, url)
            for interface in card.supported_interfaces:
                if interface.protocol_binding in _BINDINGS:
                    check_address(interface.url, beside=url)
                    if headers and httpx.URL(interface.url).port != httpx.URL(url).port:
                        raise unsafe("its agent card leads its credentials to another port")
            config = ClientConfig(
                streaming=False, httpx_client=http, supported_protocol_bindings=_BINDINGS
            )
            yield (peer := Peer(ClientFactory(config).create(card), card))
    except LimitExceeded as error:
        error.may_have_acted = peer is not None and peer.has_sent
        raise
    except (A2AError, ParseError, ValueError) as error:
        failure = _failure(error)
        failure.may_have_acted &= peer is not None and peer.has_sent
        raise failure from error


def _failure(error: Exception) -> StepError:
    cause = error.__cause__
    if isinstance(error, A2AClientError) and isinstance(cause, httpx.HTTPStatusError):
        wait = cause.response.headers.get("Retry-After")
        return refusal("the call to the remote agent", cause.response.status_code, "", wait)
    passing = isinstance(cause, httpx.TransportError)
    unanswered = isinstance(error, _UNANSWERED) and not isinstance(cause, httpx.ConnectError)
    return StepError(
        f"the remote agent: {error}",
        code="network_error" if passing else "error",
        permanent=not passing,
        may_have_acted=unanswered,
    )


async def _card(http: httpx.AsyncClient, url: str) -> AgentCard:
    """An endpoint may be the agent's base address, or a path on it."""
    try:
        return await A2ACardResolver(http, url).get_agent_card()
    except AgentCardResolutionError as error:
        root = urljoin(url, "/")
        status = error.status_code
        if status is None or status == 429 or status >= 500 or root.rstrip("/") == url.rstrip("/"):
            raise
        return await A2ACardResolver(http, root).get_agent_card()
