"""Builds a reader from intents and their examples."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from fanfold.intents.calibration import Calibration
from fanfold.intents.contrast import ASIDES
from fanfold.intents.encoder import Encoder
from fanfold.intents.head import Head, Lines
from fanfold.intents.matcher import Matcher, texts_of
from fanfold.intents.pieces import plain
from fanfold.intents.reader import MessageReader
from fanfold.intents.readings import Weights, fitted_weights
from fanfold.intents.request import Intent
from fanfold.intents.splitter import Splitter
from fanfold.intents.vector_cache import embed_all
from fanfold.intents.weighing import Weigher

# The splitter's weights suit few examples. With many, it takes near misses for requests.
_EACH_INTENT = 15
_ALL_INTENTS = 1200
_SMALL = 100
_UNRELATED = 60
_MOST_SPLIT = 40


def train(
    encoder: Encoder,
    intents: Sequence[Intent],
    unrelated: Sequence[str],
    weights: Weights | None = None,
    *,
    keep: bool = True,
) -> MessageReader:
    """The splitter learns from each intent's first examples, and the head from every line.

    `keep` says whether the lines' vectors may be written to the cache. Those of their parts never
    are, so that a line leaves the cache whole.
    """
    weights = weights or fitted_weights()
    taught = _lines(intents, unrelated)
    most = max(1, min(_EACH_INTENT, _ALL_INTENTS // len(intents)), _SMALL // len(intents))
    first = [_with_first_examples(each, taught, most) for each in intents]
    matcher = Matcher(encoder, first, unrelated[:_UNRELATED], keep=keep)
    if parts := _parts(Splitter(matcher, weights), intents, taught, first, most):
        first = [replace(e, examples=(*e.examples, *parts[n])) for n, e in enumerate(first)]
        matcher = Matcher(encoder, first, unrelated[:_UNRELATED], keep=False)

    given: defaultdict[str, frozenset[int]] = defaultdict(frozenset)
    for number, intent in enumerate(first):
        for text in texts_of(intent):
            given[text] |= {number}
    taught = {text: own for text, own in taught.items() if text}
    lines = {**dict.fromkeys(ASIDES, frozenset[int]()), **given, **taught}
    cut = {plain(part) for each in parts.values() for part in each} - taught.keys()
    whole = [text for text in lines if text not in cut]
    vectors = dict(zip(whole, embed_all(encoder, whole, keep=keep), strict=True))
    vectors |= zip(cut, embed_all(encoder, list(cut), keep=False), strict=True)
    head = Head(lines, np.array([vectors[text] for text in lines]), len(intents))
    known = {*given, *map(plain, unrelated[:_UNRELATED])}
    unseen = len(taught.keys() - known) / len(lines)
    weigher = Weigher(matcher, head, Calibration(head, taught), unseen)
    return MessageReader([intent.name for intent in intents], matcher, weigher, weights)


def _lines(intents: Sequence[Intent], unrelated: Sequence[str]) -> Lines:
    lines = dict.fromkeys(map(plain, unrelated), frozenset[int]())
    for number, intent in enumerate(intents):
        for text in map(plain, intent.examples):
            lines[text] = lines.get(text, frozenset()) | {number}
    return lines


def _with_first_examples(intent: Intent, taught: Lines, most: int) -> Intent:
    own = (example for example in intent.examples if len(taught[plain(example)]) == 1)
    return replace(intent, examples=tuple(islice(own, most)))


def _parts(
    splitter: Splitter, intents: Sequence[Intent], taught: Lines, first: Sequence[Intent], most: int
) -> dict[int, list[str]]:
    """More examples for the intents that have few, from lines with several intents.

    Such a line is split by what the other examples teach. One that will not split is kept whole.
    """
    parts: defaultdict[int, list[str]] = defaultdict(list)
    split: dict[str, dict[int | None, str]] = {}
    for number, intent in enumerate(intents):
        shared = (e for e in intent.examples if len(taught[plain(e)]) > 1)
        for example in islice(shared, most - len(first[number].examples)):
            if example not in split and len(split) < _MOST_SPLIT:
                split[example] = splitter.texts(example)
            own = split.get(example, {})
            parts[number].append(own[number] if own.keys() == taught[plain(example)] else example)
    return parts
