"""The visible text of a Markdown, HTML or plain article, as headings and paragraphs."""

import re
import time
import tomllib
from contextlib import suppress
from html.parser import HTMLParser
from typing import NamedTuple

import yaml
from markdown_it import MarkdownIt

_FRONT_MATTER = re.compile(r"\A\s*(---|\+\+\+)[ \t]*\n(.*?)^(?:\1|\.\.\.)[ \t]*$", re.S | re.M)
_LONGEST_FRONT_MATTER = 20_000
_LONGEST_HEADING = 120
_QUESTION = 7
"""The level of a heading that is a question in a list of them, under any of `h1` to `h6`."""
_LEVELS = {f"h{n}": n for n in range(1, 7)} | {"dt": _QUESTION, "summary": _QUESTION}
_UNSEEN = frozenset(
    "script style template noscript nav footer aside svg iframe button select textarea".split()  # noqa: SIM905
)
_VOID = frozenset(("area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta"))
_BLOCKS = frozenset(
    "p div section article main header body blockquote pre ul ol dl dd table details figure "  # noqa: SIM905
    "hr address form".split()
)
_LINK = re.compile(r"https?://\S+", re.IGNORECASE)


class Block(NamedTuple):
    """A heading of this `level` or, at 0, a paragraph, a list or a table."""

    text: str
    level: int = 0


class Document(NamedTuple):
    """An article's text.

    `title` is the one that its front matter or its `<title>` states, if any.
    """

    title: str
    blocks: list[Block]


class ParseBudget:
    """CPU time for one file. The parsers take minutes over some, such as a megabyte of "<a "."""

    def __init__(self, seconds: float) -> None:
        self._until = time.thread_time() + seconds
        self._calls = 0

    def check(self, *_: object) -> bool:
        """Raises `TimeoutError` once it is spent. As a rule of Markdown, it matches nothing."""
        self._calls += 1
        if self._calls % 8 == 0 and time.thread_time() > self._until:  # the clock is slow to read
            raise TimeoutError
        return False


def read_markdown(text: str, budget: ParseBudget) -> Document:
    title, body = _without_front_matter(text)
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    parser.block.ruler.before("table", "budget", budget.check, {"alt": ["paragraph", "reference"]})
    parser.inline.ruler.before("text", "budget", budget.check)
    return Document(title, read_html(parser.render(body), budget).blocks)


def read_html(text: str, budget: ParseBudget) -> Document:
    reader = _Reader(budget)
    reader.feed(_without_front_matter(text)[1])
    reader.close()
    reader.end_block()
    # A page's own heading is its title, since `<title>` tends to name the site too.
    has_own = any(block.level == 1 for block in reader.blocks)
    return Document("" if has_own else " ".join(reader.title.split()), reader.blocks)


def read_plain(text: str, budget: ParseBudget) -> Document:
    """A short first line is the title, and a question that opens a paragraph is a heading."""
    title, body = _without_front_matter(text)
    blocks: list[Block] = []
    for paragraph in re.split(r"\n\s*\n", body.strip()):
        budget.check()
        lines = [" ".join(line.split()) for line in paragraph.splitlines()]
        lines = [line for line in lines if line.strip("=-")]
        if lines and len(lines[0]) <= _LONGEST_HEADING:
            runs_on = lines[0].endswith((".", "。", ",")) or "".join(lines[1:2])[:1].islower()
            if not (blocks or title or runs_on or is_question(lines[0])):
                blocks.append(Block(lines.pop(0), 1))
            elif is_question(lines[0]):
                blocks.append(Block(lines.pop(0), _QUESTION))
        blocks += [Block("\n".join(lines))] if lines else []
    return Document(title, blocks)


def is_question(text: str) -> bool:
    return len(text) <= _LONGEST_HEADING and text.endswith(("?", "？", "؟"))


def _without_front_matter(text: str) -> tuple[str, str]:
    """The title that it gives, and the rest. Front matter that is huge or malformed gives none."""
    if (found := _FRONT_MATTER.match(text)) is None:
        return "", text
    data = None
    with suppress(ValueError, RecursionError, yaml.YAMLError):
        head = found[2] if len(found[2]) <= _LONGEST_FRONT_MATTER else ""
        data = tomllib.loads(head) if found[1] == "+++" else yaml.load(head, yaml.BaseLoader)
    keys = {str(k).lower(): v for k, v in data.items()} if isinstance(data, dict) else {}
    title = keys.get("title")
    return " ".join(title.split()) if isinstance(title, str) else "", text[found.end() :]


class _Reader(HTMLParser):
    def __init__(self, budget: ParseBudget) -> None:
        super().__init__()
        self._budget = budget
        self.title = ""
        self.blocks: list[Block] = []
        self._parts: list[str] = []
        self._level = 0
        self._skipped: list[str] = []
        self._lists: list[int | None] = []
        """For each open list, its last item's number, or None if it has bullets."""
        self._link = ""
        self._in_title = self._in_pre = self._in_row = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._budget.check()
        given = dict(attrs)
        if self._skipped:
            self._skipped += [tag] if tag == self._skipped[0] else []
        elif tag in _UNSEEN or tag in ("s", "del") or (_is_hidden(given) and tag not in _VOID):
            self._skipped = [tag]
        elif tag == "title":
            self._in_title = True
        elif tag == "a":
            self._link = href if _LINK.fullmatch(href := given.get("href") or "") else ""
        elif tag == "li":
            self._begin_item()
        elif tag in ("br", "tr"):
            self._parts.append("\n")
            self._in_row = False
        elif tag in ("td", "th"):
            self._parts.append(" | " if self._in_row else "")
            self._in_row = True
        elif tag in _LEVELS or tag in _BLOCKS:
            self._part(tag)
            self._level = _LEVELS.get(tag, 0)
            self._in_pre |= tag == "pre"
            if tag in ("ul", "ol"):
                self._lists.append(0 if tag == "ol" else None)

    def handle_endtag(self, tag: str) -> None:
        if self._skipped:
            if tag == self._skipped[0]:
                self._skipped.pop()
        elif tag == "title":
            self._in_title = False
        elif tag == "a":
            if self._link and not self._level and self._link not in "".join(self._parts[-1:]):
                self._parts.append(f" ({self._link})")
            self._link = ""
        elif tag in _LEVELS or tag in _BLOCKS:
            if tag in ("ul", "ol") and self._lists:
                self._lists.pop()
            self._in_pre &= tag != "pre"
            self._in_row &= tag != "table"
            self._part(tag)

    def handle_data(self, data: str) -> None:
        self._budget.check()
        if self._in_title:
            self.title += data
        elif not self._skipped:
            self._parts.append(data if self._in_pre else re.sub(r"\s+", " ", data))

    def end_block(self) -> None:
        lines = [" ".join(line.split()) for line in "".join(self._parts).split("\n")]
        if text := (" " if self._level else "\n").join(filter(None, lines)):
            asks = is_question(text) and "\n" not in text
            level = self._level if len(text) <= 2 * _LONGEST_HEADING else 0
            self.blocks.append(Block(text, level or (_QUESTION if asks else 0)))
        self._parts, self._level = [], 0

    def _part(self, tag: str) -> None:
        """A list or a table stays in one block, whatever paragraphs it holds."""
        if (self._lists or self._in_row) and tag not in _LEVELS:
            self._parts.append(" ")
        else:
            self.end_block()

    def _begin_item(self) -> None:
        if self._lists and (number := self._lists[-1]) is not None:
            self._lists[-1] = number + 1
            self._parts.append(f"\n{number + 1}. ")
        else:
            self._parts.append("\n- ")


def _is_hidden(attributes: dict[str, str | None]) -> bool:
    style = (attributes.get("style") or "").replace(" ", "").lower()
    return "hidden" in attributes or "display:none" in style
