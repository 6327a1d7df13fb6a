"""GATHER and ENTITIES: the values that an agent asks for."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

from fanfold.abl.expressions.compiled import Condition, Template
from fanfold.abl.expressions.regex import Regex
from fanfold.abl.record import Position, empty, record
from fanfold.abl.units import Unit

Strategy: TypeAlias = Literal["auto", "hybrid", "ml", "llm", "pattern"]
ValueSource: TypeAlias = Literal["user_input", "authoritative_tool", "system"]


@record
class Validation:
    """One of `options`, `regex` and `judged` is set; none is under `validation_process: CODE`."""

    source: str
    options: tuple[str, ...] = ()
    regex: Regex | None = None
    judged: bool = False
    """A model judges the value against `source`."""


@record
class Entity:
    name: str
    type: str = "string"
    values: tuple[str, ...] = ()
    synonyms: Mapping[str, tuple[str, ...]] = empty()
    pattern: Regex | None = None
    description: str = ""
    hints: tuple[str, ...] = ()
    validation: Validation | None = None
    sensitive: bool = False


@record
class Conversion:
    """A number is read in `unit`, whichever the customer names, and stored in `target`."""

    unit: Unit
    target: Unit

    @property
    def changes_unit(self) -> bool:
        return self.unit != self.target


@record
class LookupTable:
    """A table of valid values. Its entries are its `values`, the column `field` of a file, or known
    to an `endpoint`.
    """

    name: str
    at: Position
    source: Literal["inline", "collection", "api"] = "inline"
    values: tuple[str, ...] = ()
    table_name: str | None = None
    field: str | None = None
    endpoint: str | None = None
    headers: Mapping[str, str] = empty()
    timeout_ms: float = 5000
    case_sensitive: bool = False
    fuzzy_match: bool = False
    fuzzy_threshold: float = 0.85


@record
class Field:
    """A gather field, with what it inherits and what `entity_ref` gives already filled in."""

    name: str
    at: Position
    prompt: Template
    description: str
    type: str = "string"
    """In lower case, as written: `text`, `currency` and unknown names are not folded."""
    required: bool = True
    """False too under `activation: optional`."""
    options: tuple[str, ...] = ()
    synonyms: Mapping[str, tuple[str, ...]] = empty()
    default: str | None = None
    validation: Validation | None = None
    retry_prompt: Template | None = None
    max_retries: int | None = None
    pattern: Regex | None = None
    pattern_group: int = 0
    hints: tuple[str, ...] = ()
    strategy: Strategy = "auto"
    """The field's own, else its block's."""
    progressive: bool = False
    active_when: Condition | None = None
    waits_for: tuple[str, ...] = ()
    """The other fields of its block that `active_when` reads."""
    depends_on: tuple[str, ...] = ()
    satisfied_by: frozenset[ValueSource] | None = None
    """None lets any source fill it."""
    extract_only: bool = False
    infer: bool = False
    infer_confidence: float = 0.8
    infer_confirm: bool = True
    entity: str | None = None
    list: bool = False
    range: bool = False
    preferences: bool = False
    temporal: Literal["any", "past", "future"] = "any"
    lookup: str | None = None
    conversion: Conversion | None = None
    """Only in a step does it change the unit."""
    unit: str = ""
    """As it is declared, if `form` tells a model of it."""
    form: str = ""
    """What `semantics` says of how a value is written, for a model."""
    sensitive: bool = False
    sensitive_display: str | None = None
    mask_config: Mapping[str, str] = empty()
    transient: bool = False
