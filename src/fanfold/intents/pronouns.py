"""The resolution of "it" in a short request such as "where is it?"."""

import re
from collections.abc import Sequence

from fanfold.intents.pieces import NUMBERED

_PRONOUN = re.compile(r"\b(?:it|them|they)\b")
_THING = re.compile(r"\b(?:my|our|the) (\w+)")
_MOST_WORDS = 7


def common_thing(groups: Sequence[Sequence[str]]) -> str | None:
    """The thing that the texts of most intents speak of, so that naming it favours none of them."""
    things = dict.fromkeys(t for group in groups for text in group for t in _THING.findall(text))
    vocabularies = [{word for text in group for word in text.split()} for group in groups]
    spread = {thing: sum(thing in words for words in vocabularies) for thing in things}
    thing = max(spread, key=spread.__getitem__, default=None)
    return thing if thing and spread[thing] > max(1, len(groups) / 2) else None


def resolved(request: str, said: str, common: str | None) -> list[str]:
    """Plain forms of the request with the last thing named, or the common one, for its pronoun.

    `said` is the message up to the request's end.
    """
    if len(request.split()) > _MOST_WORDS or not _PRONOUN.search(request):
        return []
    earlier = " ".join(_PRONOUN.split(said.lower())[:-1])
    named = _THING.findall(NUMBERED.sub(r"my \1", earlier))[-1:]
    things = filter(None, dict.fromkeys([*named, common]))
    return [_PRONOUN.sub(f"my {thing}", request, count=1) for thing in things]
