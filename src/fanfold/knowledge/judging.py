"""The ranking of passages, by how likely each is to answer a question."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fanfold.intents.encoder import Encoder
from fanfold.intents.pieces import UNSPACED
from fanfold.intents.vectors import Floats
from fanfold.knowledge.gaps import Gap, QuestionTerms
from fanfold.knowledge.index import Entry, Index
from fanfold.knowledge.passages import Passage
from fanfold.knowledge.terms import TermRules, stem, terms_in, words_in

# `benchmarks/knowledge_answers.py --fit` gives these: one for each `Evidence`, and a constant.
WEIGHTS = (4.8, 2.5, 3.5, -5.4, -7.4, -2.1)
_CONTRARY = 0.5
"""What is left of the confidence of a passage that is on something else than the question."""
_MOST_PASSAGES = 3
_BY_WORDS = (12.0, -8.4)
_SOME_WORDS = 0.25
_LIGHT = 0.3
_WORDS_IN_RANK = 0.2
_SAME_TOPIC = 0.7
"""Passages that are this alike may both answer, so neither casts doubt on the other."""
_LEAST_RIVAL = 0.2
"""What an unrelated passage may score. A folder too small to have one gains nothing by that."""
_LONGEST_QUESTION = 1000


class Evidence(NamedTuple):
    """A passage's cosine with the question, the share of the question's words that it has, by
    their rarity, and how far its cosine is above that of the best passage on another topic.
    The last two are those of its `Gap`.
    """

    meaning: float
    words: float
    lead: float
    foreign: float = 0
    needless: float = 0


class PassageMatch(NamedTuple):
    passage: Passage
    confidence: float
    evidence: Evidence


@dataclass(frozen=True)
class Judge:
    """Ranks the passages of one index.

    `readable` says that the encoder knows the language of the index's passages.
    """

    encoder: Encoder
    index: Index
    wording: TermRules
    readable: bool

    def matches(self, question: str) -> list[PassageMatch]:
        """The best few, in order. A question with no word of its own, such as "why?", has none."""
        question = question[:_LONGEST_QUESTION]
        words = list(words_in(question, self.wording.common))
        # A number that no passage has, such as an order's, says nothing of the topic.
        words = [word for word in words if not word.isdigit() or self.index.has(word)]
        weights = {term: self._weight(term) for term in map(stem, words)}
        if all(term in self.wording.light or term.isdigit() for term in weights):
            return []
        by_word = {word: weights[stem(word)] for word in words}
        asked = QuestionTerms(question, by_word, self.encoder, self.wording)
        found = self.index.candidates(asked.vector, weights)
        weighed = [(each, _evidence(each, found, asked.vector, weights)) for each in found]
        if self.readable and 2 * sum(bool(UNSPACED.match(word)) for word in words) < len(words):
            weighed.sort(key=lambda each: -each[1].meaning - _WORDS_IN_RANK * each[1].words)
            best = weighed[:_MOST_PASSAGES]
            return [_by_meaning(each.passage, its, asked.gap(each)) for each, its in best]
        matches = [
            PassageMatch(each.passage, self._by_words(each.passage, its, weights), its)
            for each, its in weighed
        ]
        matches.sort(key=lambda each: (-each.confidence, -each.evidence.words))
        return matches[:_MOST_PASSAGES]

    def likeness(self, text: str, other: str) -> float:
        if not self.readable:
            return 0
        one, two = (self.encoder.embed(each[:_LONGEST_QUESTION]) for each in (text, other))
        return float(one @ two)

    def _weight(self, term: str) -> float:
        if UNSPACED.match(term) and not self.index.has(term):
            return 0.5  # half of all pairs of characters lie across two words
        return self.index.rarity(term) * (_LIGHT if term in self.wording.light else 1)

    def _by_words(self, passage: Passage, evidence: Evidence, terms: Mapping[str, float]) -> float:
        """With no meaning to go by, one word may be all that tells two questions apart. So the
        passage needs nearly all of the question, or the question nearly all of its heading.
        """
        heading = set(terms_in(passage.heading or passage.title, self.wording.common))
        asked = 0.0
        if heading and evidence.words >= _SOME_WORDS:
            shared = math.fsum(terms[term] for term in heading & terms.keys())
            asked = shared / math.fsum(map(self._weight, heading))
        return _chance(_BY_WORDS, [max(asked, evidence.words)])


def _by_meaning(passage: Passage, evidence: Evidence, gap: Gap) -> PassageMatch:
    evidence = evidence._replace(foreign=gap.foreign, needless=gap.needless)
    return PassageMatch(
        passage, _chance(WEIGHTS, evidence) * (_CONTRARY if gap.contrary else 1), evidence
    )


def _evidence(
    entry: Entry, others: Sequence[Entry], vector: Floats, weights: Mapping[str, float]
) -> Evidence:
    own, place = entry.passage, (entry.passage.source, entry.passage.heading)
    rivals = [
        float(each.vector @ vector)
        for each in others
        if (each.passage.source, each.passage.heading) != place and each.passage.text != own.text
        if each.vector @ entry.vector < _SAME_TOPIC
    ]
    meaning = float(entry.vector @ vector)
    shared = weights.keys() & entry.terms.split()
    words = math.fsum(weights[term] for term in shared) / math.fsum(weights.values())
    return Evidence(meaning, words, meaning - max([_LEAST_RIVAL, *rivals]))


def _chance(weights: Sequence[float], features: Sequence[float]) -> float:
    return 1 / (1 + math.exp(-sum(w * x for w, x in zip(weights, (*features, 1), strict=True))))
