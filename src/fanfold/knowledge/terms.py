"""A text as the terms that a search by words goes by."""

import re
import unicodedata
from collections.abc import Container, Iterator, Set
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from fanfold.intents.pieces import UNSPACED

# Python counts no combining mark as a letter, though many scripts write their vowels so.
_WORD = re.compile(r"(?:[^\W_]|[\u0900-\u0963\u0966-\u0eff\u1000-\u1049\u1780-\u17d3])+")
_UNSPACED_RUN = re.compile(f"({UNSPACED.pattern}+)")
_SILENT = re.compile("['’\u0300-\u036f]")
_LONGEST_WORD = 40


class TermRules(NamedTuple):
    """A language's rules for search terms.

    `common` words say nothing of a text's topic, and `light` stems little.
    """

    common: Set[str]
    light: Set[str]


def words_in(text: str, common: Container[str]) -> Iterator[str]:
    """Without case, accents or the `common` words. In a script with no spaces, each pair of
    neighbouring characters stands for a word.
    """
    bare = _SILENT.sub("", unicodedata.normalize("NFKD", text).casefold())
    for run in _WORD.findall(unicodedata.normalize("NFC", bare)):
        for part in filter(None, _UNSPACED_RUN.split(run)):
            if UNSPACED.match(part) and len(part) > 1:
                yield from map("".join, pairwise(part))
            elif part not in common:
                yield part[:_LONGEST_WORD]


def terms_in(text: str, common: Container[str]) -> list[str]:
    return list(map(stem, words_in(text, common)))


@lru_cache(maxsize=50_000)
def stem(word: str) -> str:
    import snowballstemmer

    # A stemmer keeps the word that it works on, so threads cannot share one.
    return str(snowballstemmer.stemmer("english").stemWord(word)) if word.isascii() else word
