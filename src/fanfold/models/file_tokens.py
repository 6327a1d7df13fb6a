"""Estimating a file's tokens in a prompt, whichever provider reads it."""

from io import BytesIO
from typing import Any
from weakref import WeakKeyDictionary

from fanfold.engine.file import File
from fanfold.engine.media_types import PDF

# Providers scale an image down, and read a page both as text and as an image.
_IMAGE_TOKENS = 1600
_PAGE_TOKENS = 3000
_PAGE_BYTES = 100_000
_MOST_PAGES = 1000

_pages: WeakKeyDictionary[File, int] = WeakKeyDictionary()


def file_tokens(file: File) -> int:
    if file.media_type != PDF:
        return _IMAGE_TOKENS
    if (pages := _pages.get(file)) is None:
        pages = _pages[file] = max(1, min(_page_count(file.data), _MOST_PAGES))
    return pages * _PAGE_TOKENS


def _page_count(data: bytes) -> int:
    from pypdf import PdfReader

    try:  # strictly, or it would log each fault that it mends
        root: Any = PdfReader(BytesIO(data), strict=True).root_object
        return int(root["/Pages"]["/Count"])
    except Exception:  # a damaged file may raise anything, and is the provider's to refuse
        return len(data) // _PAGE_BYTES
