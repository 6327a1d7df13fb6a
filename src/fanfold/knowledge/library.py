"""A folder of articles that can be searched, and that follows its files."""

import threading
import time
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fanfold.intents.errors import EncoderError
from fanfold.intents.wording import is_filler
from fanfold.knowledge.terms import TermRules

if TYPE_CHECKING:
    from fanfold.knowledge.indexing import Indexer
    from fanfold.knowledge.judging import PassageMatch

NOTHING: dict[str, Any] = {
    "found": False,
    "title": None,
    "text": None,
    "source": None,
    "confidence": None,
    "others": [],
}

_RETRY_AFTER = 300.0
"""Seconds until an encoder that could not be had is tried again, since a try may take long."""
_PATIENCE = 2.0
"""Seconds that a search waits for edits to be indexed, before it goes by the index that it has."""
_QUICK_LISTING = 0.002
_REST = 20
"""A folder that is not quick to list is listed again after so many times as long as that took."""
_NO_RUNTIME = (
    "help articles need onnxruntime, which is installed with fanfold up to Python 3.14. "
    "Run `pip install onnxruntime` if it has a build for this Python; otherwise use Python 3.14"
)


@dataclass(frozen=True)
class LibraryOptions:
    """A library's settings.

    `encoder` is a Hugging Face Hub name or a folder. A passage answers from `threshold` up.
    """

    encoder: str
    wording: TermRules
    threshold: float
    max_bytes: int


class Library:
    """Creating one is cheap. Its methods block, and any thread may call them."""

    def __init__(self, folder: Path, options: LibraryOptions) -> None:
        self._folder, self._options = folder, options
        self._lock = threading.Lock()
        self._indexer: Indexer | None = None
        self._updating: threading.Thread | None = None
        self._next_look = self._wait_until = 0.0
        self._fault = ""

    def load(self) -> None:
        """Fetch the encoder if need be and index the articles, once. Raises `EncoderError`."""
        self._loaded()

    def search(self, question: str) -> dict[str, Any]:
        """The result of the tool: the best passage, if it answers, and the others that do."""
        nearest = self.matches(question)
        fitting = list(takewhile(lambda each: each.confidence >= self._options.threshold, nearest))
        if not fitting:
            return NOTHING | {"others": []}
        best, *others = map(_as_data, fitting)
        return {"found": True, **best, "others": others}

    def matches(self, question: str) -> "list[PassageMatch]":
        """The nearest passages, the best first, however unlikely they are to answer."""
        if is_filler(question):
            return []
        indexer = self._loaded()
        self._follow_edits(indexer)
        return indexer.judge.matches(question)

    def likeness(self, text: str, other: str) -> float:
        """The cosine of two texts, or 0 where the encoder does not know the articles' language."""
        return self._loaded().judge.likeness(text, other)

    def _loaded(self) -> "Indexer":
        with self._lock:
            if self._indexer is None:
                if self._fault and time.monotonic() < self._next_look:
                    raise EncoderError(self._fault)
                try:
                    self._indexer, self._next_look = self._first_index(), 0.0
                except EncoderError as error:
                    self._fault, self._next_look = str(error), time.monotonic() + _RETRY_AFTER
                    raise
            return self._indexer

    def _first_index(self) -> "Indexer":
        if find_spec("onnxruntime") is None:
            raise EncoderError(_NO_RUNTIME)
        from fanfold.intents.encoder import load_encoder
        from fanfold.knowledge.indexing import Indexer

        options = self._options
        encoder = load_encoder(options.encoder)
        indexer = Indexer(self._folder, encoder, options.wording, options.max_bytes)
        # What is left out now has been told of already, among the project's diagnostics.
        indexer.update(indexer.changed_files() or [], quiet=True)
        return indexer

    def _follow_edits(self, indexer: "Indexer") -> None:
        """Looking before a search needs no watcher, so it holds in any process and on any disk."""
        with self._lock:
            busy = self._updating is not None and self._updating.is_alive()
            if not busy and time.monotonic() >= self._next_look:
                began = time.thread_time()
                files = indexer.changed_files()
                took = time.thread_time() - began
                self._next_look = time.monotonic() + (_REST * took if took > _QUICK_LISTING else 0)
                if files is not None:
                    self._wait_until = time.monotonic() + _PATIENCE
                    self._updating = threading.Thread(
                        target=indexer.update, args=[files], name="fanfold-articles", daemon=True
                    )
                    self._updating.start()
            updating = self._updating
        if updating is not None:
            updating.join(max(self._wait_until - time.monotonic(), 0))


def _as_data(match: "PassageMatch") -> dict[str, Any]:
    passage = match.passage
    return {
        "title": passage.label,
        "text": passage.text,
        "source": passage.source,
        "confidence": round(match.confidence, 3),
    }
