"""Telling an image or a PDF by its content."""

from fanfold.engine.errors import SettingsError

PDF = "application/pdf"
SUPPORTED = ("image/png", "image/jpeg", "image/gif", "image/webp", PDF)
_ALIASES = {"image/jpg": "image/jpeg"}


def media_type_of(data: bytes, what: str, stated: str | None = None) -> str:
    """Raises `SettingsError` unless it is supported, and as `stated`. `what` names the data."""
    if not data:
        raise SettingsError(f"{what} is empty")
    likely = _likely_types(data)
    if (found := next((each for each in likely if each in SUPPORTED), None)) is None:
        seems = f"seems to be {likely[0]}" if likely else "is of no known type"
        raise SettingsError(f"{what} {seems}; a File is a PNG, JPEG, GIF or WebP image, or a PDF")
    if stated is not None and _ALIASES.get(stated.lower(), stated.lower()) != found:
        raise SettingsError(f"{what} is {found}, but its media type was given as {stated!r}")
    return found


def _likely_types(data: bytes) -> list[str]:
    import puremagic

    try:
        matches = puremagic.magic_string(data)
    except puremagic.PureError:
        return []
    # A match at a negative offset is only of how the data ends.
    return [each.mime_type for each in matches if each.mime_type and each.offset >= 0]
