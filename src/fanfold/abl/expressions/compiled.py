"""Expressions, templates and conditions, compiled at load. Evaluating one never raises."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import field
from typing import Literal

from fanfold.abl.expressions.env import Env
from fanfold.abl.expressions.values import Json, get_path, to_text, truthy
from fanfold.abl.record import record

MESSAGE_NAMES = frozenset({"input", "turn_input"})


class EvaluationError(Exception):
    """An expression has no value, as when it divides by zero."""


class Node(ABC):
    """A part of a parsed expression or template."""

    @abstractmethod
    def evaluate(self, env: Env) -> Json: ...

    def children(self) -> Iterable["Node"]:
        return ()

    def could_be(self, wanted: bool, env: Env, unset: frozenset[str]) -> bool:
        """Whether some values for the `unset` paths might give this node the truth `wanted`."""
        return self.reads_any(unset) or truthy(self.evaluate(env)) == wanted

    def reads_any(self, paths: frozenset[str]) -> bool:
        return any(child.reads_any(paths) for child in self.children())


# Variables come from tools and hosts, so they may hold numbers or nesting that Python refuses.
FAULTS = (EvaluationError, ArithmeticError, ValueError, TypeError, RecursionError)


@record
class Expression:
    source: str
    tree: Node = field(repr=False)
    paths: tuple[str, ...] = ()
    """The dotted paths that it reads, in order of first use."""

    def evaluate(self, env: Env) -> Json:
        """The expression's value, which may share structure with the variables; null after an
        error.
        """
        try:
            return self.tree.evaluate(env)
        except FAULTS as error:
            env.on_error(self.source, str(error))
            return None


Value = Expression
"""The right side of SET, WITH or INITIAL: an expression whose strings are templates."""


@record
class Template(Expression):
    def render(self, env: Env) -> str:
        return to_text(self.evaluate(env))


@record
class Condition:
    source: str
    kind: Literal["expression", "prose", "mixed"]
    tree: Node = field(repr=False)
    prose: str | None = None
    """The words for a model to judge, in a route or an escalation trigger."""
    paths: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    """The values of `intent.category` that it asks for (not those that it rules out)."""
    always: bool = False
    """It is plain `true`, `always` or `*`."""
    waits_for_values: bool = False
    """It has no `IS [NOT] SET` and is not only OR terms, so `undecided` can be true."""
    may_be_unset: frozenset[str] = field(default=frozenset(), repr=False)
    """The paths that it tests with `== null`, `!= true`, `!= false` or `IS NOT SET`."""

    @property
    def reads_intent(self) -> bool:
        return any(path.partition(".")[0] == "intent" for path in self.paths)

    @property
    def reads_input(self) -> bool:
        return any(path.partition(".")[0] in MESSAGE_NAMES for path in self.paths)

    def outcome(self, env: Env) -> bool | None:
        """The truth of its expression, or None after an error. Prose counts as true."""
        try:
            return truthy(self.tree.evaluate(env))
        except FAULTS as error:
            env.on_error(self.source, str(error))
            return None

    def holds(self, env: Env) -> bool:
        """As `outcome`, with an error counted as false."""
        return bool(self.outcome(env))

    def could_hold(self, env: Env, *, unknown: str) -> bool:
        """Whether some value for the variable `unknown` might make its expression true."""
        paths = frozenset(path for path in self.paths if path.partition(".")[0] == unknown)
        try:
            return self.tree.could_be(True, env, paths)
        except FAULTS:
            return False

    def unset(self, env: Env) -> tuple[str, ...]:
        """The paths that it reads and that have no value."""
        return tuple(path for path in self.paths if get_path(env.variables, path) is None)

    def undecided(self, env: Env) -> bool:
        """Whether an unscoped constraint is skipped for now, since it reads something unset."""
        return self.waits_for_values and bool(self.unset(env))

    def enables(self, env: Env) -> bool:
        """As ENABLED_WHEN reads it: an unset value disables, unless its absence is tested."""
        return self.may_be_unset.issuperset(self.unset(env)) and self.holds(env)

    def wanting(self, env: Env) -> tuple[str, ...]:
        """The unset paths that could be why it is false; none if no value for them would help."""
        unset = tuple(path for path in self.unset(env) if path not in self.may_be_unset)
        try:
            return unset if self.tree.could_be(True, env, frozenset(unset)) else ()
        except FAULTS:
            return ()
