"""Whether two spellings are one person's name. Sound decides, since a near name is another's."""

import re
from collections.abc import Sequence
from itertools import permutations

_SAME, _SAME_SOUND, _SHORTENED, _NEAR, _OTHER = 100, 85, 75, 60, 40
_NEAR_SURNAME = 0.6
_LONG_NAME = 7
_MOST_WORDS = 6
_TITLES = frozenset({"mr", "mrs", "ms", "miss", "mx", "dr", "prof"})
_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "'": "", "’": ""})
# Metaphone drops vowels and voicing, which alone tell Tim from Tom, and Tom from Dom.
_INITIALS = ("ckq", "csz", "fp", "gj", "aeiouy", "kn", "rw")
_HARD_CH = re.compile(r"ch(?=[lr])|(?<=.)ch(?=[ao])")
_VOWELS = [
    (re.compile(spelling), sound)
    for spelling, sound in (
        (r"(?<=q)u|(?<=[aeiou])h$", ""),
        (r"(?:(?<=[^aeiouy]{2})(?<!ell|ett|enn)|(?<=[aeiou][aeiouy][^aeiou]))e$", ""),
        (r"(?<=..)ey$|e[ae]", "i"),
        (r"[ae][iy]", "ei"),
        (r"[ao]w(?![aeiy])|ou", "au"),
        (r"(?<=[ou])e", ""),
        (r"y", "i"),
        (r"([aeiou][^aeiou]+)[aeiou](?=[lnr]$)", r"\1e"),
    )
]


def name_score(said: str, stored: str) -> int:
    """The similarity of two names from 0 to 100, for texts in lower case with no accents.

    The worst word decides.
    """
    surname, comma, given = stored.partition(",")
    words, wanted = _words(said), _words(f"{given} {surname}" if comma else stored)
    if "".join(words) == "".join(wanted) or sorted(words) == sorted(wanted):
        return _SAME if wanted else 0
    if not words or not wanted or max(len(words), len(wanted)) > _MOST_WORDS:
        return 0
    if len(words) >= len(wanted):  # spare words could be several guesses at once
        return min(_paired(words, wanted), _SAME if len(words) == len(wanted) else _NEAR)
    if len(words) == 1:
        return _NEAR if any(_sound_alike(words[0], each) for each in wanted) else 0
    first, *middle, last = wanted
    return min(
        max(_paired(words, [first, *kept, last]) for kept in permutations(middle, len(words) - 2)),
        _SHORTENED,
    )


def _words(name: str) -> list[str]:
    words = re.findall(r"\w+", name.translate(_LETTERS))
    return words[1:] if len(words) > 1 and words[0] in _TITLES else words


def _paired(words: Sequence[str], wanted: Sequence[str]) -> int:
    """The score in the best order. The first of several `wanted` words is a first name."""
    scores = [
        [_word_score(word, each, first_name=at == 0 and len(wanted) > 1) for word in words]
        for at, each in enumerate(wanted)
    ]
    return max(
        min(row[at] for row, at in zip(scores, order, strict=True))
        for order in permutations(range(len(words)), len(wanted))
    )


def _word_score(said: str, stored: str, *, first_name: bool) -> int:
    from rapidfuzz.distance import OSA

    if _sound_alike(said, stored):
        return _SAME if said == stored else _SAME_SOUND
    likeness = OSA.normalized_similarity(said, stored)
    is_long = min(len(said), len(stored)) >= _LONG_NAME
    may_be_misheard = not first_name or (is_long and _share_consonants(said, stored))
    return _NEAR if may_be_misheard and likeness >= _NEAR_SURNAME else round(_OTHER * likeness)


def _sound_alike(one: str, other: str) -> bool:
    if one == other:
        return True
    both = one + other
    return (
        both.isascii()
        and both.isalpha()
        and (one[0] == other[0] or any({one[0], other[0]} <= set(each) for each in _INITIALS))
        and _share_consonants(one, other)
        and _vowels(one) == _vowels(other)
    )


def _share_consonants(one: str, other: str) -> bool:
    from jellyfish import metaphone

    def sounds(word: str) -> set[str]:
        word = word.replace("y", "i")
        return {metaphone(word), metaphone(_HARD_CH.sub("k", word))}

    return bool(sounds(one) & sounds(other) - {""})


def _vowels(word: str) -> list[str]:
    """The runs of vowels, each in one spelling. A consonant at either end gives an empty one."""
    for spelling, sound in _VOWELS:
        word = spelling.sub(sound, word)
    return re.split(r"[^aeiou]+", word)
