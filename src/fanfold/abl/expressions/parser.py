"""The precedence parser that conditions, values and templates share."""

from collections.abc import Callable
from typing import TypeVar

from fanfold.abl.expressions import nodes
from fanfold.abl.expressions.compiled import Node
from fanfold.abl.expressions.functions import FUNCTIONS, METHODS
from fanfold.abl.expressions.operators import COMPARISONS
from fanfold.abl.expressions.tokens import ParseError, Token, TooDeep, tokenize, unescape
from fanfold.abl.expressions.values import to_number

T = TypeVar("T")

IMPLIES, OR, AND, COMPARE, SUM, TERM = range(6)
LEVELS = {
    "implies": IMPLIES,
    **dict.fromkeys(["or", "||"], OR),
    **dict.fromkeys(["and", "&&"], AND),
    **dict.fromkeys(COMPARISONS, COMPARE),
    **dict.fromkeys("+-", SUM),
    **dict.fromkeys("*/%", TERM),
}
_CONSTANTS = {"true": True, "false": False, "null": None, "undefined": None}
_ADVICE = {
    **dict.fromkeys(["=", "==="], "compare with `==`"),
    "!==": "compare with `!=`",
    "&": "write `AND` or `&&`",
    "|": "write `OR` or `||`",
    **dict.fromkeys("“”‘’„", "write straight quotes, not curly ones"),
}


class Parser:
    """Raises ParseError or TooDeep. `string` makes the node for a string literal."""

    def __init__(
        self, text: str, max_depth: int, string: Callable[[str], Node] = nodes.Constant
    ) -> None:
        self.tokens = tokenize(text)
        self.index = 0
        self.max_depth = max_depth
        self.depth = 0
        self.calls = 0
        self.string = string
        self.loose_not = False
        """It met `NOT a == b`, which seldom means what its author thinks."""

    def whole(self, *, filters: bool = False) -> Node:
        tree = self.expression()
        while filters and self.accept("|"):
            self.deeper()
            name = self.take("name").text
            arguments = self.items(")", self.nested) if self.accept("(") else []
            tree = _call(name if name in FUNCTIONS else name.upper(), [tree, *arguments])
        self.take("end")
        return tree

    def expression(self) -> Node:
        test = self.binary(IMPLIES)
        if not self.accept("?"):
            return test
        yes = self.nested()
        self.expect(":")
        return nodes.Choice(test, yes, self.nested())

    def nested(self) -> Node:
        self.deeper()
        tree = self.expression()
        self.depth -= 1
        return tree

    def deeper(self) -> None:
        self.depth += 1
        if self.depth > self.max_depth:
            raise TooDeep

    def binary(self, lowest: int) -> Node:
        negated = self.word() in ("not", "!")
        tree = self.unary()
        while (level := LEVELS.get(self.operator(), -1)) >= lowest:
            self.loose_not |= negated and level == COMPARE
            operators: list[str] = []
            operands = [tree]
            while LEVELS.get(operator := self.operator()) == level:
                if operators and level == COMPARE:
                    raise self.unexpected("join two comparisons with `AND`")
                self.index += 2 if self.word() == "not" else 1
                operators.append(operator)
                operands.append(self.binary(level + 1))
            tree = _chain(level, operators, operands)
        return tree

    def operator(self) -> str:
        return "not_in" if (self.word(), self.word(1)) == ("not", "in") else self.word()

    def unary(self) -> Node:
        sign = self.word()
        if sign not in ("not", "!", "-"):
            return self.test(self.postfix())
        self.index += 1
        self.deeper()
        operand = self.unary()
        self.depth -= 1
        if sign == "-":
            return nodes.Arithmetic("-", nodes.Constant(0), operand)
        return nodes.Not(operand)

    def test(self, tree: Node) -> Node:
        if self.accept("is_number"):
            return nodes.IsNumeric(tree)
        if not self.accept("is"):
            return tree
        negated = self.accept("not")
        if not self.accept("set"):
            raise self.unexpected("write `IS SET` or `IS NOT SET`")
        return nodes.Not(nodes.IsSet(tree)) if negated else nodes.IsSet(tree)

    def postfix(self) -> Node:
        depth, tree = self.depth, self.primary()
        while self.word() in (".", "["):
            self.deeper()
            if self.accept("["):
                tree = nodes.Member(tree, self.expression())
                self.expect("]")
                continue
            self.index += 1
            name = self.take("name", "number").text
            if not self.accept("("):
                tree = nodes.Member(tree, nodes.Constant(name))
            elif isinstance(tree, nodes.Path) and tree.dotted == "abl":
                tree = _call(f"abl.{name}", self.arguments())
            else:
                tree = _call(name if name in METHODS else f".{name}", [tree, *self.arguments()])
        self.depth = depth
        return tree

    def primary(self) -> Node:
        if self.accept("("):
            tree = self.nested()
            self.expect(")")
            return tree
        if self.accept("["):
            return nodes.ListOf(*self.items("]", self.nested))
        if self.accept("{"):
            return nodes.MapOf(dict(self.items("}", self.entry)))
        token = self.take("name", "string", "number")
        if token.kind == "string":
            return self.string(unescape(token.text[1:-1]))
        if token.kind == "number":
            return nodes.Constant(to_number(token.text))
        if token.text in _CONSTANTS:
            return nodes.Constant(_CONSTANTS[token.text])
        return _call(token.text, self.arguments()) if self.accept("(") else self.path(token.text)

    def path(self, root: str) -> Node:
        names = [root]
        while self.word() == "." and self.peek(1).kind == "name" and self.word(2) != "(":
            names.append(self.peek(1).text)
            self.index += 2
        return nodes.Path(names)

    def arguments(self) -> list[Node]:
        self.calls += 1
        if self.calls > self.max_depth // 2:
            raise TooDeep
        arguments = self.items(")", self.nested)
        self.calls -= 1
        return arguments

    def entry(self) -> tuple[str, Node]:
        key = self.take("name", "string")
        self.expect(":")
        return (key.text if key.kind == "name" else unescape(key.text[1:-1])), self.nested()

    def items(self, closer: str, item: Callable[[], T]) -> list[T]:
        found = []
        while not self.accept(closer):
            found.append(item())
            if not self.accept(",") and self.word() != closer:
                raise self.unexpected(f"add `,` or `{closer}`")
        return found

    def peek(self, ahead: int = 0) -> Token:
        return self.tokens[min(self.index + ahead, len(self.tokens) - 1)]

    def word(self, ahead: int = 0) -> str:
        return self.peek(ahead).text.lower()

    def accept(self, word: str) -> bool:
        found = self.word() == word
        self.index += found
        return found

    def expect(self, word: str) -> None:
        if not self.accept(word):
            raise self.unexpected(f"add `{word}`")

    def take(self, *kinds: str) -> Token:
        token = self.peek()
        if token.kind not in kinds:
            raise self.unexpected()
        self.index += 1
        return token

    def unexpected(self, help: str | None = None) -> ParseError:
        token = self.peek()
        if token.kind == "end":
            return ParseError("the expression ends too soon", token, help or "complete it")
        return ParseError(f"unexpected `{token.text}`", token, _ADVICE.get(token.text, help))


def _chain(level: int, operators: list[str], operands: list[Node]) -> Node:
    if level == IMPLIES:
        return nodes.Or(*map(nodes.Not, operands[:-1]), operands[-1])
    if level in (OR, AND):
        return (nodes.Or if level == OR else nodes.And)(*operands)
    if level == COMPARE:
        return nodes.Compare(operators[0], *operands)
    return nodes.Arithmetic(operators, *operands)


def _call(name: str, arguments: list[Node]) -> Node:
    """A function that is also an operator becomes that operator, so both behave alike."""
    if name == "has" and len(arguments) == 1:
        return nodes.IsSet(*arguments)
    if name in METHODS and name.lower() in COMPARISONS and len(arguments) == 2:
        return nodes.Compare(name.lower(), *arguments)
    return nodes.Call(name, *arguments)
