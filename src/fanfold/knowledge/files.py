"""The files of a folder of articles: which there are, and the passages of each."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import NamedTuple

from fanfold.knowledge.markup import ParseBudget, read_html, read_markdown, read_plain
from fanfold.knowledge.passages import Passage, cut_passages

_READERS = {
    ".md": read_markdown,
    ".markdown": read_markdown,
    ".txt": read_plain,
    ".html": read_html,
    ".htm": read_html,
}
# What pages are built with. Nobody takes these for articles, so they are no fault.
_ASSETS = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp", ".ico", ".css", ".js", "~")
# For each megabyte that a file may have: seconds of CPU to parse it, and passages to embed.
_SECONDS = 3
_PASSAGES = 5000


class ArticleFile(NamedTuple):
    """An article's file.

    `source` is its path within the folder. `version` changes whenever the file does.
    """

    source: str
    version: tuple[int, ...]


class Ignored(NamedTuple):
    """A file that gives no passages, why, and what to do."""

    source: str
    why: str
    fix: str


def list_files(folder: Path) -> Iterator[ArticleFile | Ignored]:
    """Names that start with a dot are left out. A link to a folder is never followed."""
    root, pending = folder.resolve(), [""]
    while pending:
        within = pending.pop()
        try:
            with os.scandir(root / within) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            yield _unreadable(within, error)
            continue
        for entry in entries:
            source = within + entry.name
            if entry.name.startswith(".") or entry.name.lower().endswith(_ASSETS):
                continue
            try:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{source}/")
                elif found := _file(root, entry, source):
                    yield found
            except (OSError, RuntimeError) as error:  # the second is a loop of links
                yield _unreadable(source, error)


def _file(root: Path, entry: os.DirEntry[str], source: str) -> ArticleFile | Ignored | None:
    if entry.is_symlink() and not Path(entry.path).resolve().is_relative_to(root):
        return Ignored(source, "it is a link out of the folder", "copy it into the folder")
    stat = entry.stat()
    if S_ISDIR(stat.st_mode):
        return None  # a link to a folder that is read under its own name
    if not (S_ISREG(stat.st_mode) and _suffix(source) in _READERS):
        fix = "save it as .md, .txt or .html, or move it out of the folder"
        return Ignored(source, "it is not a Markdown, text or HTML file", fix)
    return ArticleFile(source, (stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size, stat.st_ino))


def read_article(folder: Path, source: str, max_bytes: int) -> list[Passage] | Ignored:
    not_text = Ignored(source, "it is not UTF-8 text", "save it as UTF-8")
    try:
        if (folder / source).stat().st_size > max_bytes:
            fix = "split it, or raise `file_bytes` under [limits]"
            return Ignored(source, f"it is over the limit of {max_bytes:,} bytes", fix)
        text = (folder / source).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        return not_text
    except OSError as error:
        return _unreadable(source, error)
    if "\0" in text:
        return not_text
    if not source.isprintable():
        return Ignored(source, "its name is not printable text", "rename it")
    megabytes, text = max(max_bytes // 1_000_000, 1), unicodedata.normalize("NFC", text)
    try:
        document = _READERS[_suffix(source)](text, ParseBudget(_SECONDS * megabytes))
    except TimeoutError:
        fix = "split it, and close any tags and brackets that are left open"
        return Ignored(source, "its markup takes too long to read", fix)
    except AssertionError as error:  # how `html.parser` refuses a malformed declaration
        return Ignored(source, f"its HTML is malformed ({error})", "mend it")
    passages, most = cut_passages(document, source), _PASSAGES * megabytes
    if len(passages) > most:
        return Ignored(source, f"it has over {most:,} passages", "split it")
    empty = Ignored(source, "it has no text below its headings", "write some, or remove it")
    return passages or empty


def _suffix(source: str) -> str:
    return source[source.rfind(".") :].lower()


def _unreadable(source: str, error: Exception) -> Ignored:
    why = f"it cannot be read ({getattr(error, 'strerror', None) or error})"
    return Ignored(source, why, "check that it exists, and its permissions")
