"""The `{name}` and `{{config.NAME}}` in a binding, and what they stand for in one call."""

import json
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from fanfold.engine.redaction import keep_secret, names_a_credential
from fanfold.engine.run import Caller
from fanfold.tools.errors import misconfigured, refuse_lost_credential

_PLACEHOLDER = re.compile(r"\{\{\s*([\w.-]+)\s*\}\}|\{([A-Za-z_][\w.]*)\}")
_SECRETS = ("secrets", "_secret")
_CONFIG = ("config", "env", *_SECRETS)
_ADDRESS = re.compile(r"(?:https?|wss?)://[\w.-]+(?::\d+)?", re.IGNORECASE)
_WORDS = re.compile(r"(?:(?:[A-Z]?[a-z]{1,15}\d{0,2}|\d{1,5})(?:[ ./_-]|$))*")
_PLAIN_NAME = re.compile(
    r"(?:^|_)(?:base|domain|env|environment|host|hostname|locale|path|region|stage|tenant|version)$",
    re.IGNORECASE,
)


class UntrustedValue(NamedTuple):
    """A value that the author did not write, so it has to be escaped."""

    name: str
    value: Any


def as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class PlaceholderValues:
    """The values for a binding's placeholders in one call.

    `used` gathers the parameters that some template has placed.
    """

    def __init__(
        self,
        config: Mapping[str, str],
        arguments: Mapping[str, Any] | None = None,
        parameters: Collection[str] = (),
        caller: Caller | None = None,
    ) -> None:
        self._config = config
        self._arguments = arguments or {}
        self._parameters = parameters
        self._caller = caller
        self.used: set[str] = set()

    def pieces(
        self, template: str, escape: Callable[[str], str] = str
    ) -> Iterator[str | UntrustedValue]:
        """The author's text and the given values, in order. Settings pass through `escape`."""
        end = 0
        for match in _PLACEHOLDER.finditer(template):
            root, _, rest = (match[1] or match[2]).partition(".")
            if match[2] and root not in self._parameters:
                continue
            yield template[end : match.start()]
            end = match.end()
            is_setting = root in _CONFIG and root not in self._parameters
            yield (
                escape(self.setting(rest, secret=root in _SECRETS))
                if is_setting
                else self._given(root, rest)
            )
        yield template[end:]

    def fill(self, template: str, escape: Callable[[str], str] = str) -> str:
        return "".join(
            piece if isinstance(piece, str) else escape(as_text(piece.value))
            for piece in self.pieces(template, escape)
        )

    def setting(self, name: str, *, secret: bool) -> str:
        """A value from `[config]`, or else from the environment, where most are secrets."""
        if name in self._config:
            return self._config[name]
        value = os.environ.get(name, "").strip()
        if not value:
            raise misconfigured(
                f"{{{{config.{name}}}}} has no value; set the environment variable {name}, "
                "or put a value that is no secret under [config] in fanfold.toml"
            )
        return value if not secret and _is_plain(name, value) else keep_secret(value)

    def _given(self, root: str, rest: str) -> UntrustedValue:
        if root == "input" and root not in self._parameters:
            root, _, rest = rest.partition(".")
        value: Any
        if root in self._parameters:
            self.used.add(root)
            value = self._arguments.get(root)
        elif root == "caller" and self._caller is not None:
            caller = self._caller
            value = {**caller.context, "user_id": caller.user_id, "channel": caller.channel}
        else:
            raise misconfigured(f"{{{{{root}}}}} is neither a parameter nor a `config.NAME`")
        for key in filter(None, rest.split(".")):
            value = value.get(key) if isinstance(value, Mapping) else None
        refuse_lost_credential(value)
        return UntrustedValue(f"{root}.{rest}" if rest else root, value)


def _is_plain(name: str, value: str) -> bool:
    """Whether both show it to be a place, as a base URL or a region is. Results are full of those.

    An address with a login, a query or a code in its path is a credential, as a webhook's is.
    """
    if names_a_credential(name) or "hook" in name.lower():
        return False
    if address := _ADDRESS.match(value):
        path = value[address.end() :]
        return path[:1] in ("", "/") and _WORDS.fullmatch(path[1:]) is not None
    return _PLAIN_NAME.search(name) is not None and _WORDS.fullmatch(value) is not None
