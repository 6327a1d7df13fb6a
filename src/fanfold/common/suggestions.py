"""Suggestions for a misspelt name."""

from collections.abc import Iterable
from difflib import get_close_matches


def closest_match(word: str, names: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The name most like `word`, if their similarity, from 0 to 1, reaches `cutoff`."""
    return next(iter(get_close_matches(word, names, n=1, cutoff=cutoff)), None)


def did_you_mean(word: str, names: Iterable[str], cutoff: float = 0.6) -> str | None:
    """A hint that names the nearest of `names`, whatever the case of either."""
    folded = {name.lower(): name for name in names}
    near = closest_match(word.lower(), folded, cutoff)
    return None if near is None else f"did you mean `{folded[near]}`?"
