"""An article cut into passages, each short enough to be an answer."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from fanfold.knowledge.markup import Document

_ENOUGH = 200
"""A passage of this many characters takes no further paragraph, unless that is its list."""
_LONGEST = 900
_SENTENCE_END = re.compile(r"(?<=[.!?] )|(?<=[。！？\n])")
_LIST = re.compile(r"- |\d+\. ")


@dataclass(frozen=True, slots=True)
class Passage:
    """A part of an article.

    `title` is its article's, `heading` the nearest above it, if any, and `source` the article's
    path within the folder.
    """

    title: str
    heading: str
    text: str
    source: str

    @property
    def label(self) -> str:
        return f"{self.title}: {self.heading}" if self.heading else self.title

    @property
    def whole(self) -> str:
        return f"{self.label}\n{self.text}"


def cut_passages(document: Document, source: str) -> list[Passage]:
    blocks = document.blocks
    first = next((block for block in blocks if block.level == 1), None)
    if first is None and sum(block.level > 0 for block in blocks) == 1 and blocks[0].level:
        first = blocks[0]
    title = document.title or (first.text if first else _title_of(source))
    sections: list[tuple[str, list[str]]] = [("", [])]
    for block in blocks:
        if block.level:
            sections.append(("" if block.text == title else block.text, []))
        else:
            sections[-1][1].extend(_within_bounds(block.text))
    return [
        Passage(title, heading, text, source)
        for heading, paragraphs in sections
        for text in _joined(paragraphs)
    ]


def _title_of(source: str) -> str:
    path = PurePosixPath(source)
    name = path.parent.name if path.stem.lower() == "index" and path.parent.name else path.stem
    words = re.sub(r"[-_\s]+", " ", name).strip()
    return words[:1].upper() + words[1:]


def _within_bounds(paragraph: str) -> Iterator[str]:
    part = ""
    for sentence in _SENTENCE_END.split(paragraph):
        if part and len(part) + len(sentence) > _LONGEST:
            yield part.strip()
            part = ""
        if len(sentence) > _LONGEST:
            yield from textwrap.wrap(sentence, _LONGEST)
        else:
            part += sentence
    if part.strip():
        yield part.strip()


def _joined(paragraphs: list[str]) -> list[str]:
    texts: list[str] = []
    for paragraph in paragraphs:
        last = texts[-1] if texts else ""
        goes_on = len(last) < _ENOUGH or last.endswith((":", "：")) or _LIST.match(paragraph)
        if last and goes_on and len(last) + len(paragraph) <= _LONGEST + _ENOUGH:
            texts[-1] = f"{last}\n\n{paragraph}"
        else:
            texts.append(paragraph)
    return texts
