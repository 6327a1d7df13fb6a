"""Recognising an image or a PDF by its content."""

import re

from fanfold.engine.errors import SettingsError

PDF = "application/pdf"
# Exact signatures: a general detector's best guess lets through what providers refuse, such as
# JPEG 2000 for JPEG.
_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF.{4}WEBP", re.DOTALL),
    PDF: re.compile(rb"(\xef\xbb\xbf)?\s{0,1024}%PDF-"),
}
SUPPORTED = tuple(_SIGNATURES)
_ALIASES = {"image/jpg": "image/jpeg"}


def media_type_of(data: bytes, what: str, stated: str | None = None) -> str:
    """Detect the media type.

    Raises `SettingsError` unless it is supported, and as `stated`. `what` names the data.
    """
    if not data:
        raise SettingsError(f"{what} is empty")
    found = next((name for name, signature in _SIGNATURES.items() if signature.match(data)), None)
    if found is None:
        raise SettingsError(
            f"{what} is not a PNG, JPEG, GIF or WebP image, or a PDF; convert it to one of those, "
            "or give its text as a str"
        )
    if stated is not None and _ALIASES.get(stated.lower(), stated.lower()) != found:
        raise SettingsError(f"{what} is {found}, but its media type was given as {stated!r}")
    return found
