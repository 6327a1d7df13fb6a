"""Every key of `fanfold.toml`, with its type, range and default."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from fanfold.cluster.options import Cluster
from fanfold.common.strategies import MultiIntentStrategy
from fanfold.engine.limits import Limits
from fanfold.settings.source import FileProblem
from fanfold.tools.bindings import Binding, Count, McpServer, RemoteAgentConfig, Webhook

Seconds = Annotated[float, "seconds"]
Lifetime = Annotated[int, (1, 3650 * 86_400)]
Dollars = Annotated[float, (0, None)]
Share = Annotated[float, (0, 1)]
NameOrObject = Annotated[Any, "name or object"]
"""A name in the file. From Python, the model or store itself will do."""


@dataclass(frozen=True)
class Runtime:
    timeout: Seconds = 30
    delegate_timeout: Seconds = 30
    model_timeout: Seconds = 60
    tool_timeout: Seconds = 30
    max_model_calls: Count = 10
    max_model_calls_total: Count = 256
    on_busy: Literal["refuse", "wait"] = "refuse"
    merge: Literal["model", "join"] = "join"
    branch_questions: Literal["fail", "ask"] = "fail"
    progressive: bool = False
    lead_lines: bool = True


@dataclass(frozen=True)
class ShortCircuit:
    enabled: bool = True
    confidence_threshold: Share = 0.85


@dataclass(frozen=True)
class IntentBridge:
    enabled: bool = True
    guided_threshold: Share = 0.5
    programmatic_threshold: Share = 0.85
    out_of_scope_decline: bool = True
    multi_intent_signal: bool = True


@dataclass(frozen=True)
class KeywordVeto:
    enabled: bool = True
    keywords: tuple[str, ...] = ()


@dataclass(frozen=True)
class ToolFilter:
    enabled: bool | None = None
    max_tools: Count | None = None


@dataclass(frozen=True)
class ParentReturn:
    min_confidence: Share | None = None
    ignore_ambiguous: bool = False


@dataclass(frozen=True)
class PipelineSettings:
    """The project's switch and defaults for `EXECUTION.pipeline`."""

    enabled: bool = False
    model: NameOrObject = None
    timeout: Seconds = 10
    mode: Literal["parallel", "sequential"] = "sequential"
    short_circuit: ShortCircuit = field(default_factory=ShortCircuit)
    intent_bridge: IntentBridge = field(default_factory=IntentBridge)
    keyword_veto: KeywordVeto = field(default_factory=KeywordVeto)
    tool_filter: ToolFilter = field(default_factory=ToolFilter)
    parent_return: ParentReturn = field(default_factory=ParentReturn)


@dataclass(frozen=True)
class MultiIntentSettings:
    enabled: bool = True
    strategy: MultiIntentStrategy = "primary_queue"
    unknown_relationship_strategy: Literal["parallel", "sequential", "disambiguate"] = "parallel"
    max_intents: Annotated[int, (1, 10)] = 3
    confidence_threshold: Share = 0.6
    queue_max_age_ms: Annotated[int, (0, 3_600_000)] = 600_000
    advance_on_primary_response: bool = True


@dataclass(frozen=True)
class PriceSettings:
    input: Dollars
    output: Dollars
    cached_input: Dollars | None = None
    cache_write: Dollars | None = None


@dataclass(frozen=True)
class ModelSettings:
    model: NameOrObject
    base_url: str | None = None
    api_key_env: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    requests_per_minute: Count | None = None
    tokens_per_minute: Count | None = None
    api: Literal["chat", "responses"] | None = None
    options: Mapping[str, Annotated[Any, "data"]] = field(default_factory=dict)
    price: PriceSettings | None = None


@dataclass(frozen=True)
class Knowledge:
    folder: str
    fallback: bool = False
    threshold: Share = 0.85


@dataclass(frozen=True)
class LookupSettings:
    """A key that is not written is None, and has the default of a table in ABL."""

    source: Literal["inline", "collection", "api", "mongodb", "http"] | None = None
    values: tuple[str, ...] | None = None
    map: Mapping[str, str] | None = None
    table_name: str | None = field(default=None, metadata={"alias": "collection"})
    endpoint: str | None = None
    headers: Mapping[str, str] | None = None
    timeout_ms: Count | None = None
    case_sensitive: bool | None = None
    fuzzy_match: bool | None = None
    fuzzy_threshold: Share | None = None
    field: str | None = None


@dataclass(frozen=True)
class ServerSettings:
    max_running: Count = 2000
    drain_timeout: Seconds = 25
    callback_hosts: tuple[str, ...] = ()
    origins: tuple[str, ...] = ()
    anonymous: bool = False
    trusted_proxies: tuple[str, ...] = ()
    token_ttl: Lifetime = 86_400
    max_token_ttl: Lifetime = 30 * 86_400
    messages_per_minute: Count = 30
    messages_per_hour: Count = 300
    visitor_sessions_per_hour: Count = 20
    visitor_messages_per_hour: Count = 120
    anonymous_sessions_per_hour: Count = 1000
    anonymous_messages_per_hour: Count = 1000


@dataclass(frozen=True)
class Settings:
    """The defaults are those of a project with no model.

    `load_settings` leaves the effective values in `detector`, `runtime.merge`,
    `runtime.delegate_timeout`, `pipeline.model` and `server.origins`. Each of `warnings` tells of
    a key that could not take effect.
    """

    name: str | None = None
    entry: str | None = None
    model: NameOrObject = None
    store: NameOrObject = "sqlite:///.fanfold/store.db"
    detector: Literal["model", "local", "cascade"] = "local"
    encoder: str = "Xenova/all-MiniLM-L6-v2"
    public_url: str | None = None
    runtime: Runtime = field(default_factory=Runtime)
    pipeline: PipelineSettings = field(default_factory=PipelineSettings)
    multi_intent: MultiIntentSettings = field(default_factory=MultiIntentSettings)
    models: Mapping[str, ModelSettings] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)
    server: ServerSettings = field(default_factory=ServerSettings)
    cluster: Cluster = field(default_factory=Cluster)
    tools: Mapping[str, Binding] = field(default_factory=dict)
    knowledge: Mapping[str, Knowledge] = field(default_factory=dict)
    lookup_tables: Mapping[str, LookupSettings] = field(default_factory=dict)
    mcp: Mapping[str, McpServer] = field(default_factory=dict)
    connections: Mapping[str, Webhook] = field(default_factory=dict)
    remotes: Mapping[str, RemoteAgentConfig] = field(default_factory=dict)
    config: Mapping[str, Annotated[Any, "plain"]] = field(default_factory=dict)
    warnings: tuple[FileProblem, ...] = field(default=(), metadata={"derived": True})
