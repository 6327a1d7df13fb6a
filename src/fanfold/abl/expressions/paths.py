"""Dotted paths as names: which lies within which, and values without some of them."""

from collections.abc import Iterable, Mapping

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


def without(value: Json, paths: Iterable[str]) -> Json:
    """A copy that lacks these paths. A list keeps null in the place of an item."""
    if not (paths := set(paths)):
        return value
    if isinstance(value, Mapping):
        kept = (key for key in value if not any(is_within(key, path) for path in paths))
        return {key: without(value[key], below(paths, key)) for key in kept}
    if isinstance(value, list):
        return [
            None if str(index) in paths else without(item, below(paths, str(index)))
            for index, item in enumerate(value)
        ]
    return value
