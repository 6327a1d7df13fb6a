"""Dotted paths as names: which lies within which, and values without some of them.

A name that meets a list applies to each item: `scores.risk` is the `risk` of every score.
"""

from collections.abc import Iterable, Iterator, Mapping

from fanfold.abl.expressions.values import Json


def is_within(path: str, outer: str) -> bool:
    """Whether `path` is `outer` or a part of it. Every path is within the empty one."""
    return not outer or path == outer or path.startswith(f"{outer}.")


def overlaps(path: str, others: Iterable[str]) -> bool:
    """Whether reading or writing `path` touches any of the others."""
    return any(is_within(path, other) or is_within(other, path) for other in others)


def below(paths: Iterable[str], outer: str) -> list[str]:
    """The rest of each path that is a part of `outer`."""
    return [path[len(outer) + 1 :] for path in paths if path.startswith(f"{outer}.")]


def with_any_item(path: str) -> set[str]:
    """What holds for every item of a list holds for the one that `path` picks."""
    return {path, ".".join(name for name in path.split(".") if not name.isdigit())}


def without(value: Json, paths: Iterable[str]) -> Json:
    """A copy that lacks these paths. A list keeps null in the place of an item."""
    if not (paths := set(paths)):
        return value
    if isinstance(value, Mapping):
        kept = (key for key in value if not any(is_within(key, path) for path in paths))
        return {key: without(value[key], below(paths, key)) for key in kept}
    if isinstance(value, list):
        each = [path for path in paths if not path.partition(".")[0].isdigit()]
        return [
            None if str(index) in paths else without(item, [*each, *below(paths, str(index))])
            for index, item in enumerate(value)
        ]
    return value


def values_at(value: Json, path: str) -> Iterator[Json]:
    """What `without` takes out for this path."""
    name, _, rest = path.partition(".")
    if not path:
        yield value
    elif isinstance(value, Mapping) and name in value:
        yield from values_at(value[name], rest)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            if name == str(index) or not name.isdigit():
                yield from values_at(item, rest if name.isdigit() else path)
