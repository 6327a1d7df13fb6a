"""Tool bindings, as `fanfold.toml` or an ABL declaration gives them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal

Duration = Annotated[float, "duration"]
"""Held in seconds, and written as in ABL: `"10s"`, or a bare number of milliseconds."""
Count = Annotated[int, (1, None)]
Tries = Annotated[int, (0, 100)]


@dataclass(frozen=True)
class AuthConfig:
    token: str | None = None
    header_name: str | None = None
    token_url: str | None = None
    client_id: str | None = None
    client_secret: str | None = None
    scopes: tuple[str, ...] = ()


@dataclass(frozen=True)
class RetrySchedule:
    strategy: Literal["fixed", "exponential"] = "exponential"
    initial_delay_ms: Annotated[float, (0, None)] | None = None
    multiplier: Annotated[float, (1, None)] = 2
    max_delay_ms: Annotated[float, (0, None)] = 30_000
    max_retries: Tries | None = None
    jitter: Literal["none", "full"] = "none"


@dataclass(frozen=True)
class BreakerConfig:
    threshold: Count = 5
    reset_ms: Annotated[float, (0, None)] = 30_000


@dataclass(frozen=True, kw_only=True)
class _Remote:
    headers: Mapping[str, str] = field(default_factory=dict)
    timeout: Duration | None = None
    retry: Tries = 0
    retry_delay: Duration = 1.0
    retry_policy: RetrySchedule | None = None
    side_effects: bool | None = None
    idempotent: bool = False


@dataclass(frozen=True, kw_only=True)
class HttpBinding(_Remote):
    """The settings of an HTTP tool. `rate_limit` counts calls a minute."""

    type: Literal["http"] = "http"
    endpoint: str
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
    query_params: Mapping[str, str] = field(default_factory=dict)
    body_type: Literal["json", "form", "xml", "text"] = "json"
    body_mode: Literal["auto", "none"] = "auto"
    body_template: str | None = field(default=None, metadata={"alias": "body"})
    auth: Literal["none", "bearer", "api_key", "oauth2_client", "oauth2_user", "custom"] = "none"
    auth_config: AuthConfig = field(default_factory=AuthConfig)
    rate_limit: Count | None = None
    circuit_breaker: BreakerConfig | None = None


@dataclass(frozen=True, kw_only=True)
class McpBinding(_Remote):
    type: Literal["mcp"] = "mcp"
    server: str
    server_tool: str | None = None


@dataclass(frozen=True)
class McpServer:
    """A `command` to start, or the `url` of a server that runs already."""

    command: str | None = None
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    url: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Webhook:
    """The address to which escalations to a person are posted."""

    webhook: str
    headers: Mapping[str, str] = field(default_factory=dict)
    timeout: Annotated[float, "seconds"] = 10


@dataclass(frozen=True)
class RemoteAgentConfig:
    """The connection settings of a handoff's remote target. `url` replaces the route's ENDPOINT."""

    url: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


Binding = HttpBinding | McpBinding
