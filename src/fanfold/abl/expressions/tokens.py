"""An expression's text as tokens."""

import re
from typing import NamedTuple

STRING = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""

_TOKEN = re.compile(
    rf"""(?:\s|//[^\n]*+)*+(?:
      (?P<number>[0-9]++(?:\.[0-9]++)?(?:[eE][+-]?[0-9]++)?)
    | (?P<name>(?:[^\W\d]|[$@])\w*+)
    | (?P<string>{STRING})
    | (?P<symbol>[=!]==?|[<>]=?|&&|\|\||.)
    | (?P<end>\Z))""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"""\\(["'\\nt])""")
_ESCAPED = {"n": "\n", "t": "\t"}


class Token(NamedTuple):
    kind: str
    text: str
    offset: int


class ParseError(Exception):
    def __init__(self, message: str, token: Token, help: str | None = None) -> None:
        super().__init__(message)
        self.token = token
        self.help = help


class TooDeep(Exception):
    """Nesting has passed its limit."""


def tokenize(text: str) -> list[Token]:
    """The last token is always of kind `end`."""
    tokens = []
    for match in _TOKEN.finditer(text):
        kind = str(match.lastgroup)
        tokens.append(token := Token(kind, match[kind], match.start(kind)))
        if token.text in ("'", '"'):
            raise ParseError("this quote is never closed", token, f"add the closing {token.text}")
        if kind == "end":
            break
    return tokens


def unescape(text: str) -> str:
    """Decode the escapes of a quote, backslash, newline and tab; keep any other backslash."""
    return _ESCAPE.sub(lambda escape: _ESCAPED.get(escape[1], escape[1]), text)
