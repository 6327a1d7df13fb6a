"""The stretches in which a message is read, and which of them if it has too many."""

import re

import numpy as np

from fanfold.intents.matcher import Matcher
from fanfold.intents.pieces import plain

LONG = 2000
MOST_WINDOWS = 48
# People put what they want at the start or at the end.
_AT_EACH_END = 8
# A window ends with a sentence if it can. It has up to 500 characters, or about one sentence once
# the message is long.
_WINDOW = re.compile(r"(?s)\S(?:.{0,499}\Z|.{200,498}[.?!\n](?=\s)|.{200,498}[,;\s]|.{499})")
_SENTENCE = re.compile(r"(?s)\S(?:.{30,198}?[.?!\n](?=\s)|.{0,199}\Z|.{80,198}[,;\s]|.{199})")


def windows_in(text: str) -> list[re.Match[str]]:
    return list((_WINDOW if len(text) <= LONG else _SENTENCE).finditer(text))


def likeliest(windows: list[re.Match[str]], matcher: Matcher) -> list[re.Match[str]]:
    """Pick up to `MOST_WINDOWS`, in order: those at the ends, and those spelt most like each
    intent.

    Spelling needs no encoder, so the work on a message hardly grows with its length.
    """
    if len(windows) <= MOST_WINDOWS:
        return windows
    places = range(len(windows))
    ends = [*places[:_AT_EACH_END], *places[-_AT_EACH_END:]]
    # A repeated sentence is one candidate, or its copies would take every place.
    texts = {plain(windows[place][0]): place for place in reversed(places)}
    scores = np.array([matcher.spelt_like(text) for text in texts])
    candidates = np.array(list(texts.values()))
    best_of_each_in_turn = candidates[np.argsort(-scores, axis=0, kind="stable")].ravel().tolist()
    chosen = list(dict.fromkeys([*ends, *best_of_each_in_turn]))[:MOST_WINDOWS]
    return [windows[place] for place in sorted(chosen)]
