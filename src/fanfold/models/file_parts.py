"""A file as a part of a message, in each API's form."""

from base64 import b64encode

from fanfold.engine.file import File
from fanfold.engine.media_types import PDF
from fanfold.models.adapter import Body


def chat_part(file: File, provider: str) -> Body:
    """Return a file as a part for Chat Completions.

    Gemini refuses OpenAI's part for a PDF and takes one as an image. Mistral has its own.
    """
    url = _data_url(file)
    if file.media_type != PDF or provider == "gemini":
        return {"type": "image_url", "image_url": {"url": url}}
    if provider == "mistral":
        return {"type": "document_url", "document_url": url}
    return {"type": "file", "file": {"filename": _name(file), "file_data": url}}


def responses_part(file: File) -> Body:
    if file.media_type == PDF:
        return {"type": "input_file", "filename": _name(file), "file_data": _data_url(file)}
    return {"type": "input_image", "image_url": _data_url(file), "detail": "auto"}


def anthropic_block(file: File) -> Body:
    source = {"type": "base64", "media_type": file.media_type, "data": _base64(file)}
    return {"type": "document" if file.media_type == PDF else "image", "source": source}


def _name(file: File) -> str:
    """Return a file name, without which OpenAI takes no PDF."""
    return f"{file.digest[:16]}.pdf"


def _data_url(file: File) -> str:
    return f"data:{file.media_type};base64,{_base64(file)}"


def _base64(file: File) -> str:
    return b64encode(file.data).decode()
