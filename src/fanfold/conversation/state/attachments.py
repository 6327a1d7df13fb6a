"""Files that come with a message. The host keeps their bytes, and fanfold only their ids."""

import re
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

MAX_ATTACHMENTS = 10
_LONGEST = 256
_TYPE = re.compile(r"[a-z0-9][\w!#$&^.+-]*/[a-z0-9][\w!#$&^.+-]*(?: *;[ -~]*)?", re.I | re.A)
_DOCUMENTS = (
    "text/",
    *(f"application/{name}" for name in ("pdf", "msword", "rtf", "json", "xml", "epub+zip")),
    *(f"application/vnd.{name}" for name in ("openxmlformats-", "oasis.opendocument.")),
    *(f"application/vnd.ms-{name}" for name in ("word", "excel", "powerpoint")),
)


def _id(value: str) -> str:
    if not (value.strip() and len(value) <= _LONGEST and value.isprintable()):
        raise ValueError(f"an id is 1 to {_LONGEST} printable characters")
    return value


def _mime_type(value: str) -> str:
    if len(value) > _LONGEST or not _TYPE.fullmatch(value):
        raise ValueError("a MIME type is written like image/png")
    return value.partition(";")[0].strip().lower()


class Attachment(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    id: Annotated[str, AfterValidator(_id)]
    mime_type: Annotated[str, AfterValidator(_mime_type)]

    @property
    def category(self) -> str | None:
        kind = self.mime_type.partition("/")[0]
        if kind in ("image", "audio", "video"):
            return kind
        return "document" if self.mime_type.startswith(_DOCUMENTS) else None


Attachments = Annotated[list[Attachment], Field(max_length=MAX_ATTACHMENTS)]
