"""The indexer, which keeps a folder's index in step with its files."""

import logging
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from fanfold.intents.encoder import Encoder
from fanfold.intents.vector_cache import embed_all
from fanfold.knowledge.files import ArticleFile, Ignored, list_files, read_article
from fanfold.knowledge.index import Entry, Index
from fanfold.knowledge.judging import Judge
from fanfold.knowledge.passages import Passage
from fanfold.knowledge.terms import TermRules, terms_in, words_in

log = logging.getLogger("fanfold")

_BATCH = 500
"""Vectors are cached so many at a time, so that a long first load that is cut off is not lost."""
_SAMPLE = 100
_KNOWN_WORDS = 0.6
"""The share of a folder's words that an encoder must know to be trusted with their meaning."""


class Indexer:
    """Updates a folder's index.

    `judge` has the latest index. One thread at a time may `update` it.
    """

    def __init__(self, folder: Path, encoder: Encoder, wording: TermRules, max_bytes: int) -> None:
        self._folder, self._encoder = folder, encoder
        self._wording, self._max_bytes = wording, max_bytes
        self._files: dict[ArticleFile | Ignored, list[Entry]] = {}
        self.judge = Judge(encoder, Index([]), wording, readable=True)

    def changed_files(self) -> list[ArticleFile | Ignored] | None:
        """The folder's files, unless they are as they were at the last update."""
        files = list(list_files(self._folder))
        return None if files == list(self._files) else files

    def update(self, files: Sequence[ArticleFile | Ignored], *, quiet: bool = False) -> None:
        """Read the files that are new or edited. Unless `quiet`, log those that are left out."""
        read = {file: self._read(file, quiet) for file in files if file not in self._files}
        texts = [passage.whole for passages in read.values() for passage in passages]
        vectors = (
            vector
            for start in range(0, len(texts), _BATCH)
            for vector in embed_all(self._encoder, texts[start : start + _BATCH])
        )
        known = self._files | {
            file: [Entry(each, next(vectors), self._terms(each)) for each in passages]
            for file, passages in read.items()
        }
        entries = [entry for file in files for entry in known[file]]
        self.judge = Judge(self._encoder, Index(entries), self._wording, self._can_read(entries))
        self._files = {file: known[file] for file in files}

    def _read(self, file: ArticleFile | Ignored, quiet: bool) -> list[Passage]:
        found = file
        if isinstance(found, ArticleFile):
            if isinstance(read := read_article(self._folder, found.source, self._max_bytes), list):
                return read
            found = read
        if not quiet:
            path = str(self._folder / found.source)
            log.warning("warning: %r is left out, as %s; %s", path, found.why, found.fix)
        return []

    def _terms(self, passage: Passage) -> str:
        return " ".join(terms_in(passage.whole, self._wording.common))

    def _can_read(self, entries: Sequence[Entry]) -> bool:
        words = {
            word
            for entry in entries[:: len(entries) // _SAMPLE + 1]
            for word in islice(words_in(entry.passage.whole, ()), _SAMPLE)
            if word.isalpha()
        }
        return sum(map(self._encoder.knows, words)) >= _KNOWN_WORDS * len(words)
