"""Finding the JSON in what a model wrote."""

import json
import re
from typing import Any

_FENCE = re.compile(r"```+[ \t]*(?:json5?)?(.*?)(?:```|\Z)", re.DOTALL | re.IGNORECASE)
# Only what begins as JSON does, so that "{name}" or "[see above]" in a sentence is passed over.
_START = re.compile(r"""\{\s*["}]|\[\s*(?:["{\[\]]|-?\d|true|false|null)""")
_decode = json.JSONDecoder(parse_constant=str).raw_decode


def json_text(text: str, *, lists: bool = False) -> str:
    """Return the JSON that is all of the text, or in its code fence, or else among its words.

    Among words only an object counts, unless `lists` do too. Raises `ValueError` if there is none,
    if it is broken, or if there are several that differ.
    """
    text = text.strip()
    if _is_json(text):
        return text
    fenced = [block for each in _FENCE.findall(text) if _is_json(block := each.strip())]
    found = set(fenced or _among_words(text, lists))
    if len(found) != 1:
        raise ValueError("it holds several JSON values" if found else "it holds no JSON")
    return found.pop()


def json_object(text: str, *, alone: bool = False) -> dict[str, Any] | None:
    """Parse the JSON object in a text.

    None if `json_text` finds no object, or finds words beside one that must stand `alone`.
    """
    try:
        data, _ = _decode(found := json_text(text))
    except ValueError:
        return None
    if alone and found != _FENCE.sub(r"\1", text).strip():
        return None
    return data if isinstance(data, dict) else None


def _is_json(text: str) -> bool:
    try:
        return _decode(text)[1] == len(text)
    except (ValueError, RecursionError):
        return False


def _among_words(text: str, lists: bool) -> list[str]:
    """Find JSON in prose.

    A broken value ends the search, or a part of it would be taken for the whole.
    """
    found, at = [], 0
    while start := _START.search(text, at):
        try:
            value, at = _decode(text, start.start())
        except RecursionError:
            raise ValueError("its JSON is nested too deeply") from None
        if lists or isinstance(value, dict):
            found.append(text[start.start() : at])
    return found
