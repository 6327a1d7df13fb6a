"""What a reply holds beside its text."""

from typing import Any

from pydantic import BaseModel


class RichContent(BaseModel):
    """`formats` has variants of the reply's line `text`, and data that goes with that line.

    With no `text` it stands for no line, and comes `after` one, or where the one before it ended.
    """

    text: str = ""
    after: str = ""
    formats: dict[str, Any]
