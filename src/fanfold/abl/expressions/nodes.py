"""The parts of a parsed expression. A chain of operators is one flat node, however long."""

from collections.abc import Iterable, Iterator, Sequence

from fanfold.abl.expressions.compiled import MESSAGE_NAMES, EvaluationError, Node
from fanfold.abl.expressions.env import Env
from fanfold.abl.expressions.functions import FUNCTIONS, MAX_TEXT
from fanfold.abl.expressions.operators import ARITHMETIC, COMPARISONS
from fanfold.abl.expressions.values import Json, follow, member, to_number, truthy


class Constant(Node):
    def __init__(self, value: Json) -> None:
        self.value = value

    def evaluate(self, env: Env) -> Json:
        return self.value


class Path(Node):
    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.dotted = ".".join(names)

    def evaluate(self, env: Env) -> Json:
        return follow(env.variables, self.names)

    def reads_any(self, paths: frozenset[str]) -> bool:
        return self.dotted in paths


class Compound(Node):
    def __init__(self, *operands: Node) -> None:
        self.operands = operands

    def children(self) -> Iterable[Node]:
        return self.operands

    def values(self, env: Env) -> list[Json]:
        return [operand.evaluate(env) for operand in self.operands]


class Member(Compound):
    def evaluate(self, env: Env) -> Json:
        return member(*self.values(env))


class ListOf(Compound):
    def evaluate(self, env: Env) -> Json:
        return self.values(env)


class MapOf(Compound):
    def __init__(self, entries: dict[str, Node]) -> None:
        super().__init__(*entries.values())
        self.keys = tuple(entries)

    def evaluate(self, env: Env) -> Json:
        return dict(zip(self.keys, self.values(env), strict=True))


class Not(Compound):
    def evaluate(self, env: Env) -> Json:
        return not truthy(self.operands[0].evaluate(env))

    def could_be(self, wanted: bool, env: Env, unset: frozenset[str]) -> bool:
        return self.operands[0].could_be(not wanted, env, unset)


class And(Compound):
    def evaluate(self, env: Env) -> Json:
        return all(truthy(term.evaluate(env)) for term in self.operands)

    def could_be(self, wanted: bool, env: Env, unset: frozenset[str]) -> bool:
        return (all if wanted else any)(term.could_be(wanted, env, unset) for term in self.operands)


class Or(Compound):
    def evaluate(self, env: Env) -> Json:
        return any(truthy(term.evaluate(env)) for term in self.operands)

    def could_be(self, wanted: bool, env: Env, unset: frozenset[str]) -> bool:
        return (any if wanted else all)(term.could_be(wanted, env, unset) for term in self.operands)


class Choice(Compound):
    """`test ? yes : no`, and a template's `#if`."""

    def evaluate(self, env: Env) -> Json:
        test, yes, no = self.operands
        return (yes if truthy(test.evaluate(env)) else no).evaluate(env)


class IsSet(Compound):
    def evaluate(self, env: Env) -> Json:
        return self.operands[0].evaluate(env) is not None


class IsNumeric(Compound):
    def evaluate(self, env: Env) -> Json:
        return to_number(self.operands[0].evaluate(env)) is not None


class Compare(Compound):
    def __init__(self, operator: str, left: Node, right: Node) -> None:
        super().__init__(left, right)
        self.operator = operator
        self.is_message = [
            isinstance(side, Path) and side.dotted in MESSAGE_NAMES for side in (left, right)
        ]

    def evaluate(self, env: Env) -> Json:
        left, right = self.values(env)
        if any(self.is_message) and self.operator != "matches":
            # A blank in what is searched for is meant: `input contains " or "`.
            whole = self.operator in ("==", "!=")
            left = _loosen(left, strip=whole or self.is_message[0])
            right = _loosen(right, strip=whole or self.is_message[1])
        return COMPARISONS[self.operator](left, right)


def _loosen(value: Json, *, strip: bool) -> Json:
    """A customer's message is compared without regard to case or outer blanks."""
    if isinstance(value, list):
        return [_loosen(item, strip=True) for item in value]
    return (value.strip() if strip else value).casefold() if isinstance(value, str) else value


class Arithmetic(Compound):
    def __init__(self, operators: Sequence[str], *operands: Node) -> None:
        super().__init__(*operands)
        self.operators = operators

    def evaluate(self, env: Env) -> Json:
        result, *rest = self.values(env)
        for operator, value in zip(self.operators, rest, strict=True):
            result = ARITHMETIC[operator](result, value)
        return result


class Call(Compound):
    def __init__(self, name: str, *arguments: Node) -> None:
        super().__init__(*arguments)
        self.name = name

    @property
    def fault(self) -> str | None:
        """The reason why this call can never succeed, if there is one."""
        function = FUNCTIONS.get(self.name)
        if function is None:
            return f"unknown function `{self.name}`"
        if not function.fewest <= len(self.operands) <= function.most:
            return f"`{self.name}` cannot take {len(self.operands)} argument(s)"
        return None

    def evaluate(self, env: Env) -> Json:
        if self.fault:
            raise EvaluationError(self.fault)
        function = FUNCTIONS[self.name]
        result = function.call(*([env] if function.needs_env else []), *self.values(env))
        return result[:MAX_TEXT] if isinstance(result, str) else result


def walk(tree: Node) -> Iterator[Node]:
    """Every node, in source order."""
    pending = [tree]
    while pending:
        yield (node := pending.pop())
        pending.extend(reversed(tuple(node.children())))


def paths_of(tree: Node) -> tuple[str, ...]:
    return tuple(dict.fromkeys(node.dotted for node in walk(tree) if isinstance(node, Path)))
