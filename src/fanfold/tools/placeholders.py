"""The `{name}` and `{{config.NAME}}` in a binding, and what they stand for in one call."""

import json
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from fanfold.engine.redaction import keep_secret
from fanfold.engine.run import Caller
from fanfold.tools.errors import misconfigured, refuse_lost_credential

_PLACEHOLDER = re.compile(r"\{\{\s*([\w.-]+)\s*\}\}|\{([A-Za-z_][\w.]*)\}")
_CONFIG = ("config", "env", "secrets", "_secret")


class Given(NamedTuple):
    """A value that the author did not write, so it has to be escaped."""

    name: str
    value: Any


def as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class Values:
    """`used` gathers the parameters that some template has placed."""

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

    def pieces(self, template: str, escape: Callable[[str], str] = str) -> Iterator[str | Given]:
        """The author's text and the given values, in order. Settings pass through `escape`."""
        end = 0
        for match in _PLACEHOLDER.finditer(template):
            root, _, rest = (match[1] or match[2]).partition(".")
            if match[2] and root not in self._parameters:
                continue
            yield template[end : match.start()]
            end = match.end()
            is_setting = root in _CONFIG and root not in self._parameters
            yield escape(self.setting(rest)) if is_setting else self._given(root, rest)
        yield template[end:]

    def fill(self, template: str, escape: Callable[[str], str] = str) -> str:
        return "".join(
            piece if isinstance(piece, str) else escape(as_text(piece.value))
            for piece in self.pieces(template, escape)
        )

    def setting(self, name: str) -> str:
        """A plain value from `[config]`, or else a secret from the environment."""
        if name in self._config:
            return self._config[name]
        secret = os.environ.get(name, "").strip()
        if not secret:
            raise misconfigured(
                f"{{{{config.{name}}}}} has no value; set the environment variable {name}, "
                "or put a value that is no secret under [config] in fanfold.toml"
            )
        return keep_secret(secret)

    def _given(self, root: str, rest: str) -> Given:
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
        return Given(f"{root}.{rest}" if rest else root, value)
