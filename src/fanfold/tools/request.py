"""An HTTP request made from a binding and arguments, which stay where the author put them."""

import html
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, quote, quote_plus, urlencode, urlsplit

from fanfold.engine.redaction import keep_secret, names_a_credential
from fanfold.tools.bindings import HttpBinding
from fanfold.tools.errors import bad_arguments, misconfigured
from fanfold.tools.placeholders import PlaceholderValues, UntrustedValue, as_text

_PAST_THE_HOST = re.compile(r"[^/]*//[^/?#]+[/?]")
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f\x85\u2028\u2029]")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_XML_NAME = re.compile(r"[^\W\d][\w.-]*")
_JSON_TOKEN = re.compile(r'\\.?|"', re.DOTALL)
_CONTENT_TYPES = {
    "json": "application/json",
    "form": "application/x-www-form-urlencoded",
    "xml": "application/xml; charset=utf-8",
    "text": "text/plain; charset=utf-8",
}


@dataclass(frozen=True)
class HttpRequest:
    """An HTTP request that is ready to send.

    `url` is encoded already, and the names of `headers` are in lower case.
    """

    method: str
    url: str
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes | None = None


def build_request(
    tool: str, binding: HttpBinding, values: PlaceholderValues, arguments: Mapping[str, Any]
) -> HttpRequest:
    """Raises `StepError` for an argument that cannot stand in its place."""
    try:
        url = build_url(tool, binding.endpoint, values)
        headers = build_headers(tool, binding.headers, values)
        query = {name: values.fill(text) for name, text in binding.query_params.items()}
        rest = {k: v for k, v in arguments.items() if k not in values.used and v is not None}
        body = None
        if binding.method == "GET" or binding.body_mode == "none":
            authored = {*query, *dict(parse_qsl(urlsplit(url).query, keep_blank_values=True))}
            query |= {name: value for name, value in rest.items() if name not in authored}
        elif binding.body_template is not None:
            body = _filled_body(tool, binding.body_type, binding.body_template, values).encode()
        elif rest or binding.method != "DELETE":
            body = _made_body(tool, binding.body_type, rest).encode()
        if encoded := _form({name: value for name, value in query.items() if value != ""}):
            url += ("&" if "?" in url else "?") + encoded
    except ValueError:
        raise bad_arguments(tool, "one holds a character or number that cannot be sent") from None
    if body is not None:
        headers.setdefault("content-type", _CONTENT_TYPES[binding.body_type])
    return HttpRequest(binding.method, url, headers, body)


def build_url(tool: str, template: str, values: PlaceholderValues) -> str:
    url = ""
    for piece in values.pieces(template.strip().partition("#")[0]):
        if isinstance(piece, str):
            url += quote(piece, safe="%/:?&=@[]!$'()*+,;")
        elif not _PAST_THE_HOST.match(url):
            raise misconfigured(
                f"{tool} has `{piece.name}` in its host, which no argument may choose; "
                "write the host out, or take it from {{config.NAME}}"
            )
        else:
            url += quote(as_text(piece.value) if "?" in url else _segment(tool, piece), safe="")
    if not re.match(r"https?://[^/?]", url, re.IGNORECASE):
        raise misconfigured(f"the address of {tool} must start with https:// or http://")
    return url


def build_headers(
    tool: str, templates: Mapping[str, str], values: PlaceholderValues
) -> dict[str, str]:
    headers = {}
    for written, template in templates.items():
        name = written.lower()
        given = any(isinstance(piece, UntrustedValue) for piece in values.pieces(template))
        if not _HEADER_NAME.fullmatch(name) or (given and name == "host"):
            raise misconfigured(f"{tool} cannot send the header `{written}` as it is written")
        text = values.fill(template, quote if given and name == "cookie" else str)
        if _CONTROL.search(text):
            why = f"the header {written} cannot hold a line break or control character"
            raise bad_arguments(tool, why) if given else misconfigured(f"{tool}: {why}")
        text.encode()  # raises for half a surrogate pair, which aiohttp would drop unseen
        if not given and names_a_credential(name):
            keep_secret(text.strip().rpartition(" ")[2])
        if text:
            headers[name] = text
    return headers


def _segment(tool: str, given: UntrustedValue) -> str:
    """Encoding is not enough: many servers decode `%2F` and `%2E` before they route."""
    text = as_text(given.value)
    if not text.strip(". ") or "/" in text or "\\" in text:
        why = "is part of a path, so it cannot be empty, only dots, or hold a slash"
        raise bad_arguments(tool, f"`{given.name}` {why}")
    return text


def _made_body(tool: str, kind: str, arguments: Mapping[str, Any]) -> str:
    if kind == "form":
        return _form(arguments)
    if kind == "xml":
        return "".join(_elements(tool, "request", arguments))
    if kind == "text":
        return "\n".join(map(as_text, arguments.values()))
    return json.dumps(arguments, allow_nan=False)


def _filled_body(tool: str, kind: str, template: str, values: PlaceholderValues) -> str:
    if kind == "json":
        return _filled_json(tool, template, values)
    if kind == "form":
        return values.fill(template.strip(), quote_plus)
    return values.fill(template, _xml_text if kind == "xml" else str)


def _filled_json(tool: str, template: str, values: PlaceholderValues) -> str:
    """Between quotes a value is escaped text, and elsewhere it is one whole JSON value."""
    parts, quoted = [], False
    broken = misconfigured(f"the body of {tool} is not valid JSON; check its quotes and commas")
    for piece in values.pieces(template, _json_text):
        if isinstance(piece, str):
            tokens = _JSON_TOKEN.findall(piece)
            if "\\" in tokens:  # it would escape the first character of the next value
                raise broken
            quoted ^= tokens.count('"') % 2 == 1
            parts.append(piece)
        elif quoted:
            parts.append(_json_text(as_text(piece.value)))
        else:
            parts.append(json.dumps(piece.value, allow_nan=False))
    body = "".join(parts)
    try:
        json.loads(body)
    except ValueError:
        raise broken from None
    return body


def _json_text(text: str) -> str:
    return json.dumps(text)[1:-1]


def _xml_text(text: str) -> str:
    if _NOT_XML.search(text):
        raise ValueError("XML has no way to write a control character")
    return html.escape(text).replace("\r", "&#13;").replace("\n", "&#10;")


def _elements(tool: str, name: str, value: Any) -> Iterator[str]:
    if not _XML_NAME.fullmatch(name):
        raise bad_arguments(tool, f"{name[:40]!r} cannot be the name of an XML element")
    for item in value if isinstance(value, list) else [value]:
        yield f"<{name}>"
        if isinstance(item, Mapping):
            for key, inner in item.items():
                yield from _elements(tool, key, inner)
        else:
            yield _xml_text(as_text(item))
        yield f"</{name}>"


def _form(fields: Mapping[str, Any]) -> str:
    pairs = [
        (name, as_text(item))
        for name, value in fields.items()
        for item in (value if isinstance(value, list) else [value])
    ]
    return urlencode(pairs, quote_via=quote)
