"""Clusters of similar texts, so that many can be labelled at once."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from fanfold.engine.threads import stop_if_abandoned
from fanfold.intents.labelled import wording_of
from fanfold.intents.pieces import UNSPACED
from fanfold.intents.spelling import Spelling, letter_runs
from fanfold.intents.vectors import Embed
from fanfold.intents.windows import LONG

MOST_COMPARED = 2000
_MEANT_ALIKE = 0.7
_SPELT_ALIKE = 0.5


def group_by_likeness(texts: Sequence[str], embed: Embed | None = None) -> list[list[int]]:
    """The texts' indexes in groups, the largest first, each led by its commonest wording.

    With no `embed`, likeness is by spelling. Only the `MOST_COMPARED` commonest wordings are
    compared, the earliest on a tie; the rest are grouped with their repeats. It blocks.
    """
    wordings = {text: wording_of(text[:LONG]) or text for text in dict.fromkeys(texts)}
    repeats: defaultdict[str, list[int]] = defaultdict(list)
    for index, text in enumerate(texts):
        repeats[wordings[text]].append(index)
    commonest = sorted(repeats, key=lambda wording: -len(repeats[wording]))
    compared = commonest[:MOST_COMPARED]
    groups = {row: list(repeats[wording]) for row, wording in enumerate(commonest)}
    if any(map(str.strip, compared)):
        likeness = Spelling(list(map(letter_runs, compared))).table() / _SPELT_ALIKE
        if embed is not None:
            # To an encoder that lacks their script, such texts are all one unknown word.
            vectors = embed(compared) * [[not UNSPACED.search(each)] for each in compared]
            likeness = np.maximum(likeness, vectors @ vectors.T / _MEANT_ALIKE)
        stop_if_abandoned()
        # Each is compared with the groups' leaders alone, so that no chain joins unlike texts.
        leaders = [0]
        for row in range(1, len(compared)):
            nearest = leaders[int(likeness[row, leaders].argmax())]
            if likeness[row, nearest] >= 1:
                groups[nearest] += groups.pop(row)
            else:
                leaders.append(row)
    return sorted(groups.values(), key=len, reverse=True)
