"""Evidence against a passage, from the words of a question that it lacks.

A cosine is high for "how do I wash silk" and a passage on washing wool. Only the word that the
passage lacks tells that from a paraphrase.
"""

import re
from collections.abc import Callable, Collection, Mapping
from functools import cache, lru_cache
from typing import NamedTuple

from fanfold.intents.encoder import Encoder
from fanfold.intents.vectors import Floats
from fanfold.knowledge.index import Entry
from fanfold.knowledge.terms import TermRules, stem, words_in

_MOST_WORDS = 8
_SPELLING = re.compile(r"\w(?:\S*\w)?")
_REVERSING = ("un", "de", "dis")
_AKIN = 0.4
"""The cosine from which two words are of one kind, as "cat" and "dog" are."""
_TELLING_SWAP = 0.13
"""A synonym in the place of a word seldom raises a question's cosine by so much."""


class Gap(NamedTuple):
    """The effect of a question's words that a passage lacks.

    `foreign` is how much nearer a lacking word is to the question than to the passage, at most.
    `needless` is what the cosine gains without those words, which is negative for a paraphrase. A
    question is `contrary` if it asks for the opposite, or about another thing of the same kind.
    """

    foreign: float = 0
    needless: float = 0
    contrary: bool = False


class QuestionTerms:
    """A question's words, for comparison with passages.

    `weights` has the weight of each of its words.
    """

    def __init__(
        self, text: str, weights: Mapping[str, float], encoder: Encoder, wording: TermRules
    ) -> None:
        self._text, self._weights, self._encoder, self._wording = text, weights, encoder, wording
        self._embed: Callable[[str], Floats] = cache(encoder.embed)
        self.vector = self._embed(text)

    def gap(self, entry: Entry) -> Gap:
        terms = set(entry.terms.split())
        lacking = [word for word in self._weights if stem(word) not in terms and not word.isdigit()]
        if not lacking:
            return Gap()
        chief = sorted(lacking, key=self._weights.__getitem__, reverse=True)[:_MOST_WORDS]
        apart = self.vector - entry.vector
        foreign = max(self._weights[word] * float(self._word(word) @ apart) for word in chief)
        own = [word for word in chief if stem(word) not in self._wording.light]
        contrary = self._reverses(own, entry) or self._names_another(own, entry)
        return Gap(max(foreign, 0), self._gain(lacking, "", entry), contrary)

    def _reverses(self, lacking: Collection[str], entry: Entry) -> bool:
        """Such as "subscribe" and "unsubscribe", and not "count" and "discount"."""
        return any(
            stem(prefix + shorter) == stem(longer) and self._likeness(word, other) >= _AKIN
            for other in set(words_in(entry.passage.whole, self._wording.common))
            for word in lacking
            for shorter, longer in ((word, other), (other, word))
            for prefix in _REVERSING
            if longer.startswith(prefix)
        )

    def _names_another(self, lacking: Collection[str], entry: Entry) -> bool:
        """Whether the question would fit far better with a word of the heading for one like it."""
        passed = {*map(stem, self._weights), *self._wording.light}
        named = words_in(f"{entry.passage.heading} {entry.passage.title}", self._wording.common)
        others = [word for word in named if stem(word) not in passed][:_MOST_WORDS]
        pairs = ((self._likeness(word, other), word, other) for word in lacking for other in others)
        likeness, word, other = max(pairs, default=(0, "", ""))
        return likeness >= _AKIN and self._gain([word], other, entry) >= _TELLING_SWAP

    def _gain(self, words: Collection[str], instead: str, entry: Entry) -> float:
        """The marks stay, since a question mark alone moves a cosine."""

        def replace(found: re.Match[str]) -> str:
            return instead if any(word in words for word in words_in(found[0], ())) else found[0]

        changed = " ".join(_SPELLING.sub(replace, self._text).split())
        return float((self._embed(changed) - self.vector) @ entry.vector)

    def _likeness(self, word: str, other: str) -> float:
        return float(self._word(word) @ self._word(other))

    def _word(self, word: str) -> Floats:
        return _word_vector(self._encoder, word)


@lru_cache(maxsize=5000)
def _word_vector(encoder: Encoder, word: str) -> Floats:
    return encoder.embed(word)
