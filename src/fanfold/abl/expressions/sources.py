"""Which variables an expression's value is made of."""

from collections.abc import Iterator, Sequence

from fanfold.abl.expressions import nodes
from fanfold.abl.expressions.compiled import Node
from fanfold.abl.expressions.templates import Each, Insert, Text
from fanfold.abl.expressions.values import to_text

_TESTS = (nodes.Compare, nodes.Not, nodes.And, nodes.Or, nodes.IsSet, nodes.IsNumeric)


def copied(tree: Node, target: str) -> Iterator[tuple[str, str]]:
    """Each path that is copied unchanged, with its place once the value is stored at `target`."""
    for node, place in _pieces(tree, target):
        if (path := _path(node)) is not None:
            yield path, place


def computed(tree: Node, target: str) -> Iterator[tuple[str, str]]:
    """Each path that a part of the value is worked out from, other than by a test, with the
    place of that part.
    """
    for node, place in _pieces(tree, target):
        read = _read(node) if _path(node) is None else _read_by_indexes(node)
        yield from ((path, place) for path in read)


def inserts(node: Node, lists: Sequence[str] = ()) -> Iterator[tuple[Insert, set[str]]]:
    """Each `{{…}}` whose value a template prints, with all the paths that it may read.

    Inside `#each`, a name may also be a field of an item of the `lists` that are gone through.
    """
    if isinstance(node, Insert):
        yield node, _in_scope(node, lists)
    elif isinstance(node, Each):
        source, body, otherwise = node.operands
        yield from inserts(body, [*lists, *_in_scope(source, lists)])
        yield from inserts(otherwise, lists)
        if any(_path(each) is None for each in source.children()):
            # A function may have given the items any shape.
            yield from ((each, _in_scope(source, lists)) for each, _ in inserts(body))
    elif isinstance(node, Text | nodes.Choice):
        for operand in _operands(node):
            yield from inserts(operand, lists)


def _in_scope(node: Node, lists: Sequence[str]) -> set[str]:
    paths = set(_read(node, tests=True))
    in_items = {f"{outer}.{path}" for outer in lists for path in paths}
    return paths | {".".join(n for n in path.split(".") if n != "this") for path in in_items}


def _pieces(node: Node, place: str) -> Iterator[tuple[Node, str]]:
    """The items of a list share its place."""
    if isinstance(node, nodes.MapOf):
        for key, entry in zip(node.keys, node.operands, strict=True):
            yield from _pieces(entry, f"{place}.{key}")
    elif isinstance(node, nodes.ListOf | nodes.Choice | Insert) or _is_coalesce(node):
        for operand in _operands(node):
            yield from _pieces(operand, place)
    else:
        yield node, place


def _is_coalesce(node: Node) -> bool:
    return isinstance(node, nodes.Call) and node.name.upper() == "COALESCE"


def _operands(node: Node) -> list[Node]:
    return list(node.children())[1 if isinstance(node, nodes.Choice) else 0 :]


def _read(node: Node, *, tests: bool = False) -> Iterator[str]:
    if (path := _path(node)) is not None:
        yield path
        yield from _read_by_indexes(node, tests=tests)
    elif tests or not isinstance(node, _TESTS):
        for operand in node.children() if tests else _operands(node):
            yield from _read(operand, tests=tests)


def _read_by_indexes(node: Node, *, tests: bool = False) -> Iterator[str]:
    while isinstance(node, nodes.Member):
        node, index = node.operands
        yield from _read(index, tests=tests)


def _path(node: Node) -> str | None:
    """An index that is not a constant is left out, so that the path names every item."""
    if isinstance(node, nodes.Path):
        return node.dotted
    if not isinstance(node, nodes.Member) or (outer := _path(node.operands[0])) is None:
        return None
    key = node.operands[1]
    return f"{outer}.{to_text(key.value)}" if isinstance(key, nodes.Constant) else outer
