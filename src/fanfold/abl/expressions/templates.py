"""Text with `{{…}}` in it."""

import re
from collections.abc import Callable, Iterator, Mapping

from fanfold.abl.expressions import nodes
from fanfold.abl.expressions.compiled import FAULTS, EvaluationError, Node, Template
from fanfold.abl.expressions.env import Env
from fanfold.abl.expressions.operators import bounded
from fanfold.abl.expressions.parser import Parser
from fanfold.abl.expressions.tokens import ParseError, TooDeep
from fanfold.abl.expressions.values import Json, to_text

MAX_DEPTH = 64
_MAX_ROUNDS = 100_000
_ROUNDS = "#rounds"  # no expression can spell this name
_OPENER = re.compile(r"#(if|unless|each)\b(.*)", re.DOTALL)


class Text(nodes.Compound):
    def evaluate(self, env: Env) -> Json:
        return _joined(part.evaluate(env) for part in self.operands)


class Insert(nodes.Compound):
    """A fault in one insertion leaves a gap; the text around it is still sent."""

    def __init__(self, source: str, tree: Node) -> None:
        super().__init__(tree)
        self.source = source

    def evaluate(self, env: Env) -> Json:
        try:
            value = self.operands[0].evaluate(env)
        except FAULTS as error:
            env.on_error(self.source, str(error))
            return None
        env.on_insert(self, value)
        return value


class Each(nodes.Compound):
    def evaluate(self, env: Env) -> Json:
        source, body, otherwise = self.operands
        items = source.evaluate(env)
        if not isinstance(items, list) or not items:
            return otherwise.evaluate(env)
        rounds = env.variables.get(_ROUNDS, 1) * len(items)
        if rounds > _MAX_ROUNDS:
            raise EvaluationError(f"`#each` would repeat more than {_MAX_ROUNDS:,} times")
        return _joined(
            body.evaluate(env.bind({**_fields(item), "this": item, "@index": n, _ROUNDS: rounds}))
            for n, item in enumerate(items)
        )


def _fields(item: Json) -> Mapping[str, Json]:
    return item if isinstance(item, Mapping) else {}


def _joined(values: Iterator[Json]) -> str:
    pieces, size = [], 0
    for value in values:
        pieces.append(to_text(value))
        bounded(size := size + len(pieces[-1]))
    return "".join(pieces)


class _Block:
    def __init__(self, kind: str, test: Node) -> None:
        self.kind = kind
        self.test = test
        self.arms: list[list[Node]] = [[]]

    def close(self) -> Node:
        first, second = Text(*self.arms[0]), Text(*(self.arms[1] if self.arms[1:] else ()))
        if self.kind == "each":
            return Each(self.test, first, second)
        return nodes.Choice(self.test, *((first, second) if self.kind == "if" else (second, first)))


def parse_template(text: str, max_depth: int, on_fault: Callable[[str], None]) -> Text:
    """A tag that makes no sense goes to `on_fault` and stays in the text. Raises TooDeep."""
    blocks = [_Block("", Text())]
    for written, tag in _pieces(text):
        try:
            if tag is not None:
                _apply(tag, blocks, max_depth)
                continue
            if "{{" in written:
                on_fault("`{{` is never closed")
        except ParseError as error:
            on_fault(f"in `{written}`, {error}")
        blocks[-1].arms[-1].append(nodes.Constant(written))
    while len(blocks) > 1:
        on_fault(f"`#{blocks[-1].kind}` has no `{{{{/{blocks[-1].kind}}}}}`")
        _apply(f"/{blocks[-1].kind}", blocks, max_depth)
    return Text(*blocks[0].arms[0])


def _apply(tag: str, blocks: list[_Block], max_depth: int) -> None:
    block, room = blocks[-1], max_depth - len(blocks) + 1
    if opener := _OPENER.match(tag):
        if room < 1:
            raise TooDeep
        blocks.append(_Block(opener[1], Insert(tag, Parser(opener[2], room).whole())))
    elif block.kind and tag == "else" and len(block.arms) == 1:
        block.arms.append([])
    elif block.kind and tag == f"/{block.kind}":
        blocks.pop()
        blocks[-1].arms[-1].append(block.close())
    else:
        block.arms[-1].append(Insert(tag, Parser(tag, room).whole(filters=True)))


def _pieces(text: str) -> Iterator[tuple[str, str | None]]:
    """Each run of plain text, and each tag with what stands between its braces."""
    done = 0
    while (start := text.find("{{", done)) >= 0 and (end := text.find("}}", start)) >= 0:
        while text[start + 2] == "{":  # as in `{{{x}}}`: the outer braces are plain text
            start += 1
        if start > done:
            yield text[done:start], None
        done = end + 2
        yield text[start:done], text[start + 2 : end].strip()
    if done < len(text):
        yield text[done:], None


def keeping_type(text: Text) -> Node:
    """Parse a string in a value. One that is exactly one `{{…}}` stands for that value, not its
    text.
    """
    only = text.operands[0] if len(text.operands) == 1 else text
    return only if isinstance(only, Insert | nodes.Constant) else text


def compile_template(text: str) -> Template:
    """Compile a built-in line. Raises ValueError if one of its tags is malformed."""

    def refuse(fault: str) -> None:
        raise ValueError(fault)

    tree = parse_template(text, MAX_DEPTH, refuse)
    return Template(source=text, tree=tree, paths=nodes.paths_of(tree))
