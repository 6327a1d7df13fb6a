"""HTTP endpoints as tools, and a webhook as the connection to a person."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from fanfold.engine.codec import describe
from fanfold.engine.errors import StepError, StepTimeout
from fanfold.engine.limits import MB
from fanfold.engine.redaction import keep_for_run
from fanfold.engine.run import Caller
from fanfold.engine.scope import Scope
from fanfold.tools.auth import ClientToken, auth_templates, token_request
from fanfold.tools.bindings import HttpBinding, Webhook
from fanfold.tools.errors import bad_arguments
from fanfold.tools.limits import EndpointLimits
from fanfold.tools.placeholders import PlaceholderValues
from fanfold.tools.request import HttpRequest, build_headers, build_request, build_url
from fanfold.tools.tool import Arguments

Send = Callable[[str, HttpRequest, int], Awaitable[Any]]
"""Takes who is asking, the request, and the most bytes that its answer may have."""


class HttpEndpoint:
    """Every agent that declares the tool shares its token, rate limit and circuit breaker."""

    def __init__(
        self, name: str, binding: HttpBinding, config: Mapping[str, str], send: Send
    ) -> None:
        self._name = name
        self._binding = replace(binding, headers=auth_templates(name, binding))
        self._config = config
        self._send = send
        self._limits = EndpointLimits(name, binding.rate_limit, binding.circuit_breaker)
        self._token = ClientToken(name)

    def check(self, parameters: Collection[str]) -> None:
        """Raise the `StepError` that every call would, without sending anything."""
        sample = dict.fromkeys(parameters, "1")
        try:
            self._request(parameters, sample, Caller())
        except StepError as exc:
            if exc.code != "validation_error":  # then only the sample is at fault
                raise
        if self._binding.auth == "oauth2_client":
            token_request(self._name, self._binding, PlaceholderValues(self._config))

    async def call(self, parameters: Collection[str], scope: Scope, arguments: Arguments) -> Any:
        if self._binding.auth == "oauth2_user":
            self._require_user_token(scope)
        request = self._request(parameters, arguments, scope.run.caller)
        if request.method != "GET":
            request = _with({"idempotency-key": scope.idempotency_key}, request)
        limit = scope.run.rules.limits.tool_result_bytes
        with self._limits.attempt(scope):
            if self._binding.auth == "oauth2_client":
                return await self._send_with_token(request, limit)
            return await self._send(self._name, request, limit)

    def _request(
        self, parameters: Collection[str], arguments: Arguments, caller: Caller
    ) -> HttpRequest:
        for unknown in arguments.keys() - parameters:
            raise bad_arguments(self._name, f"it has no parameter `{unknown[:40]}`")
        values = PlaceholderValues(self._config, arguments, parameters, caller)
        return build_request(self._name, self._binding, values, arguments)

    def _require_user_token(self, scope: Scope) -> None:
        template = self._binding.auth_config.token or "{{caller.access_token}}"
        token = PlaceholderValues(self._config, caller=scope.run.caller).fill(template)
        if not token:
            message = f"{self._name} acts for the user, but the host's context has no {template}"
            raise StepError(message, code="auth_failure", permanent=True)
        keep_for_run(token)

    async def _send_with_token(self, request: HttpRequest, limit: int) -> Any:
        """A token may be revoked before it expires, so a refused one is replaced, once."""
        header = (self._binding.auth_config.header_name or "authorization").lower()

        def attempt(token: str) -> Awaitable[Any]:
            return self._send(self._name, _with({header: f"Bearer {token}"}, request), limit)

        token = await self._token.get(self._fetch_token)
        try:
            return await attempt(token)
        except StepError as exc:
            if exc.code != "auth_failure":
                raise
        return await attempt(await self._token.get(self._fetch_token, refused=token))

    async def _fetch_token(self) -> Any:
        request = token_request(self._name, self._binding, PlaceholderValues(self._config))
        try:
            return await self._send(f"the token request of {self._name}", request, MB)
        except StepError as exc:
            exc.may_have_acted = False  # the call itself is yet to be sent
            if exc.code == "http_error":  # OAuth refuses bad credentials with 400
                exc.code = "auth_failure"
            raise


def webhook_request(name: str, webhook: Webhook, config: Mapping[str, str]) -> HttpRequest:
    who, values = f"connection {name}", PlaceholderValues(config)
    headers = {"content-type": "application/json"} | build_headers(who, webhook.headers, values)
    return HttpRequest("POST", build_url(who, webhook.webhook, values), headers)


async def post_webhook(
    name: str, webhook: Webhook, config: Mapping[str, str], send: Send, payload: Arguments
) -> Any:
    request = replace(webhook_request(name, webhook, config), body=describe(payload).encode())
    if key := payload.get("idempotency_key"):
        request = _with({"idempotency-key": key}, request)
    try:
        async with asyncio.timeout(webhook.timeout):
            return await send(f"connection {name}", request, MB)
    except TimeoutError:
        raise StepTimeout(f"connection {name} timed out after {webhook.timeout:g}s") from None


def _with(defaults: dict[str, str], request: HttpRequest) -> HttpRequest:
    return replace(request, headers={**defaults, **request.headers})
