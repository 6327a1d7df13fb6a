"""Calling an agent that runs elsewhere, with the official A2A SDK."""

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
from a2a.types import AgentCard, GetTaskRequest, SendMessageRequest
from a2a.utils.errors import A2AError, InternalError, InvalidAgentResponseError
from google.protobuf.json_format import MessageToDict, ParseDict, ParseError

from fanfold.engine.errors import StepError
from fanfold.tools.a2a_wire import RemoteTask, check_address, read_task, unsafe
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


@asynccontextmanager
async def connect(url: str, headers: Mapping[str, str]) -> AsyncIterator[Peer]:
    """Its caller sets the time limit. No redirect is followed. Raises `StepError`."""
    peer = None
    try:
        async with httpx.AsyncClient(headers=dict(headers), timeout=None) as http:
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
