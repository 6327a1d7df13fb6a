"""The server's side of the files in a message. Each function raises `ValueError`."""

import re
from base64 import b64decode
from collections.abc import Iterator
from typing import Any

from fanfold.engine.file import File
from fanfold.engine.media_types import PDF

_DATA_URL = re.compile("data:([^;,]+);base64,(.*)", re.DOTALL)


def openai_files(content: Any, model: str) -> Iterator[File]:
    """Yield the files in the content of a message, for Chat Completions or Responses."""
    is_gemini = model.startswith("gemini")
    for part in content if isinstance(content, list) else ():
        match part:
            case {"type": "image_url", "image_url": {"url": url}} | {"image_url": str(url)}:
                file = _from_url(url)
                yield file if is_gemini else _of_kind(file, pdf=False)
            case {"type": "file"} if is_gemini:
                raise ValueError("Invalid content part type: file")
            case {"type": "file" | "input_file"}:
                fields = part.get("file", part)
                if not fields.get("filename"):
                    raise ValueError("Missing required parameter: filename")
                yield _of_kind(_from_url(fields["file_data"]), pdf=True)
            case {"type": "document_url", "document_url": url}:
                yield _of_kind(_from_url(url), pdf=True)


def anthropic_file(block: dict[str, Any]) -> File:
    source = block["source"]
    return File(b64decode(source["data"], validate=True), source["media_type"])


def _from_url(url: str) -> File:
    if (match := _DATA_URL.fullmatch(url)) is None:
        raise ValueError("a file must be given as a base64 data URL")
    return File(b64decode(match[2], validate=True), match[1])


def _of_kind(file: File, *, pdf: bool) -> File:
    if (file.media_type == PDF) != pdf:
        raise ValueError(f"Invalid MIME type {file.media_type} for this kind of content part")
    return file
