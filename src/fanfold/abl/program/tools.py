"""TOOLS: contracts, and the bindings written inline. Times are in seconds."""

from collections.abc import Mapping
from functools import cached_property
from typing import Literal, TypeAlias

from fanfold.abl.expressions.compiled import Value
from fanfold.abl.expressions.values import Json
from fanfold.abl.program.actions import Action
from fanfold.abl.record import Position, empty, record

TypeKind: TypeAlias = Literal[
    "string", "number", "integer", "boolean", "date", "datetime", "object", "array", "enum", "union"
]


@record
class Type:
    kind: TypeKind
    name: str | None = None
    """The author's name for an opaque object, such as `Bike`."""
    fields: tuple["Parameter", ...] = ()
    items: "Type | None" = None
    values: tuple[Json, ...] = ()
    variants: tuple["Type", ...] = ()
    """A union with none takes any value."""
    nullable: bool = False


@record
class Parameter:
    """A tool's parameter, or a field of an object type."""

    name: str
    type: Type
    required: bool = True
    default: Json = None
    description: str | None = None
    hidden: bool = False
    """Not shown to the model (`hidden`, or a `source` other than the model): use `value`."""
    source: str = "model"
    value: Value | None = None


@record
class RetryPolicy:
    retries: int = 0
    strategy: Literal["fixed", "exponential"] = "fixed"
    delay: float | None = None
    multiplier: float = 2
    max_delay: float | None = None
    jitter: bool = False


@record
class HttpBinding:
    """Texts are as written: `{param}`, `{{param}}` and `{{config.NAME}}` are still in them."""

    endpoint: str
    method: str
    headers: Mapping[str, str] = empty()
    query_params: Mapping[str, str] = empty()
    body_type: Literal["json", "form", "xml", "text"] = "json"
    body_mode: Literal["auto", "none"] = "auto"
    body_template: str | None = None
    auth: str = "none"
    auth_config: Mapping[str, str] = empty()
    """`scopes` are joined by spaces."""
    retry: RetryPolicy = RetryPolicy()
    rate_limit: int | None = None
    """Calls a minute."""
    breaker_threshold: int | None = None
    breaker_reset: float | None = None


@record
class McpBinding:
    server: str
    tool: str
    headers: Mapping[str, str] = empty()


@record
class SearchBinding:
    """`type: searchai`. Its `names` are the tool's, its `index_id` and its `kb_name`."""

    names: tuple[str, ...]
    advice: str


@record
class UnsupportedBinding:
    """`sandbox`, `lambda` and the like. The tool runs only if the project binds it."""

    type: str
    advice: str


Binding: TypeAlias = HttpBinding | McpBinding | SearchBinding | UnsupportedBinding


@record
class Tool:
    name: str
    at: Position
    parameters: tuple[Parameter, ...] = ()
    returns: Type | None = None
    description: str = ""
    confirm: Literal["always", "never", "when_side_effects"] = "never"
    side_effects: bool = False
    marked_read_only: bool = False
    """It has `effect: read_only`."""
    timeout: float | None = None
    on_result: tuple[Action, ...] = ()
    on_error: tuple[Action, ...] = ()
    store_result: bool = True
    binding: Binding | None = None

    @cached_property
    def parameter_names(self) -> frozenset[str]:
        return frozenset(parameter.name for parameter in self.parameters)

    @cached_property
    def result_names(self) -> frozenset[str]:
        """The names of its return type's fields, if that lists any."""
        return frozenset(each.name for each in self.returns.fields) if self.returns else frozenset()

    @property
    def library_names(self) -> tuple[str, ...]:
        """The names of the `[knowledge]` tables that may serve it, the first before the others."""
        return self.binding.names if isinstance(self.binding, SearchBinding) else (self.name,)

    @property
    def is_read_only(self) -> bool:
        """Whether its declaration shows that it changes nothing."""
        gets = isinstance(self.binding, HttpBinding) and self.binding.method == "GET"
        searches = isinstance(self.binding, SearchBinding)
        return not self.side_effects and (self.marked_read_only or gets or searches)

    @property
    def needs_confirmation(self) -> bool:
        return self.confirm == "always" or (self.confirm != "never" and self.side_effects)
