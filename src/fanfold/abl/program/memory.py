"""MEMORY: the values that an agent keeps, and what its model may do with them."""

from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Literal

from fanfold.abl.expressions.compiled import Condition, Template, Value
from fanfold.abl.expressions.paths import overlaps
from fanfold.abl.record import Position, empty, record


@record
class Variable:
    name: str
    at: Position
    type: str | None = None
    description: str = ""
    initial: Value | None = None
    reset: Literal["per_session", "per_activation", "per_step", "never"] = "per_session"
    readonly: bool = False
    sensitive: bool = False
    model_visible: bool | None = None
    """None if MODEL_VISIBLE is not written."""
    model_writers: Mapping[str, Position] | None = None


@record
class Persistent:
    path: str
    scope: Literal["user", "project", "execution_tree"] = "user"
    access: Literal["readwrite", "read", "write"] = "readwrite"
    type: str | None = None
    default: Value | None = None
    description: str = ""
    unit: str | None = None
    sensitive: bool = False
    ttl: float | None = None
    model_visible: bool | None = None
    """None if MODEL_VISIBLE is not written."""
    model_writers: Mapping[str, Position] | None = None

    @property
    def key(self) -> str:
        """The value's name among those of every scope."""
        return f"{self.scope}:{self.path}"


@record
class Remember:
    at: Position
    when: Condition
    value: Value
    target: str
    append: bool = False
    unique: bool = False
    max_size: int | None = None
    ttl: float | None = None


@record
class Recall:
    """A recall rule. It loads `paths` or a `domain`, and gives its model any `instruction`."""

    at: Position
    on: str
    paths: tuple[str, ...] = ()
    domain: str | None = None
    instruction: Template | None = None

    def fires_on(self, event: str) -> bool:
        return fnmatchcase(event, self.on)

    def loads(self, stored: Iterable[str]) -> list[str]:
        """A path is of a domain if it has that name as a part, or as several in a row."""
        if self.domain is None:
            return list(self.paths)
        return [path for path in stored if f".{self.domain}." in f".{path}."]


@record
class Memory:
    session: Mapping[str, Variable] = empty()
    persistent: Mapping[str, Persistent] = empty()
    remember: tuple[Remember, ...] = ()
    recall: tuple[Recall, ...] = ()

    def declarations(self) -> Iterator[tuple[str, Variable | Persistent]]:
        yield from self.session.items()
        yield from self.persistent.items()


@record
class ModelAccess:
    """The paths that one agent's model may not see or write, whichever agent declares them.

    MODEL_WRITERS has `barred` it from some, and has `listed` it for others.
    """

    hidden: frozenset[str] = frozenset()
    barred: frozenset[str] = frozenset()
    listed: frozenset[str] = frozenset()
    read_only: frozenset[str] = frozenset()

    def may_extract(self, path: str) -> bool:
        """Whether it may read a value for this field out of the customer's words."""
        return not (self.barred and overlaps(path, self.barred))

    def may_write(self, path: str) -> bool:
        return self.may_extract(path) and not overlaps(path, self.read_only)
