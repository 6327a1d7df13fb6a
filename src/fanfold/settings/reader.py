"""Plain data to the dataclasses that describe it, with every fault found on the way.

Pydantic would do much of this, but importing it takes half of what `fanfold check` may spend.
"""

import json
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, Field, fields, is_dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from fanfold.common.durations import parse_duration
from fanfold.common.suggestions import did_you_mean
from fanfold.tools.bindings import Binding, HttpBinding, McpBinding
from fanfold.tools.errors import SANDBOX_ADVICE

Key = tuple[str, ...]

# `timeout = 10` beside keys that count seconds surely does not mean ten milliseconds.
_LEAST_BARE_MILLISECONDS = 100
_MAY_HOLD_SECRETS = ("tools", "mcp", "connections", "models", "config", "lookup_tables")
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text in quotes"}


class SettingsFault(NamedTuple):
    """An error at `key`, which is spelled as it was written, and its fix."""

    key: Key
    message: str
    help: str


class _Wrong(Exception):
    """A value is not what its key takes. The arguments are what it takes, and maybe a fix."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """The nearest of `known`, or else all of them."""
    names = {name.lower(): name for name in known}
    if hint := did_you_mean(word, names.values()):
        return hint
    return f"use one of: {', '.join(names.values())}" if names else "remove it"


def snake_case(key: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", key).lower()


class SettingsReader:
    def __init__(self) -> None:
        self.faults: list[SettingsFault] = []

    def read(self, kind: Any, value: Any, key: Key = ()) -> Any:
        """`value` as a `kind`, or None once its faults are noted."""
        try:
            return self._read(kind, value, key)
        except _Wrong as wrong:
            wanted, *fix = wrong.args
            message = f"`{'.'.join(key)}` must be {wanted}, not {_shown(value, key)}"
            self.faults.append(SettingsFault(key, message, fix[0] if fix else f"write {wanted}"))
            return None

    def _read(self, kind: Any, value: Any, key: Key) -> Any:
        origin, args = get_origin(kind), get_args(kind)
        if kind == Binding:
            return self._binding(_table(value), key)
        if origin in (Union, UnionType):
            return self._read(next(arg for arg in args if arg is not NoneType), value, key)
        if origin is Annotated:
            return self._limited(args[0], args[1], value)
        if origin is Literal:
            return _choice(args, value)
        if origin is Mapping:
            return self._mapping(args[1], _table(value), key)
        if origin is tuple:
            return _texts(value)
        if is_dataclass(kind):
            return self._record(kind, _table(value), key)
        return self._limited(int, (1, None), value) if kind is int else self._scalar(kind, value)

    def _mapping(self, kind: Any, table: Mapping[str, Any], key: Key) -> dict[str, Any]:
        return {
            name: _text(value) if kind is str else self.read(kind, value, (*key, name))
            for name, value in table.items()
        }

    def _record(self, kind: Any, table: Mapping[str, Any], key: Key) -> Any:
        known = {each.name: each for each in fields(kind) if "derived" not in each.metadata}
        aliases = {each.metadata.get("alias"): each for each in known.values()}
        values, before = {}, len(self.faults)
        for name, value in table.items():
            at = (*key, name)
            found = known.get(snake_case(name)) or aliases.get(snake_case(name))
            if found is None:
                self.faults.append(
                    SettingsFault(
                        at, f"unknown key `{'.'.join(at)}`", suggestion(snake_case(name), known)
                    )
                )
            elif found.name in values:
                self.faults.append(
                    SettingsFault(at, f"`{'.'.join(at)}` is set twice", "remove one")
                )
            elif value is not None:
                values[found.name] = self.read(found.type, value, at)
        for name in [name for name in known if _required(known[name]) and name not in values]:
            self.faults.append(
                SettingsFault(key, f"`{'.'.join(key)}` has no `{name}`", f"add `{name}`")
            )
        return kind(**values) if len(self.faults) == before else None

    def _binding(self, table: Mapping[str, Any], key: Key) -> Any:
        kind = str(table.get("type", "mcp" if "server" in table else "http")).lower()
        if kind in ("http", "mcp"):
            return self._record(HttpBinding if kind == "http" else McpBinding, table, key)
        fix = SANDBOX_ADVICE if kind == "sandbox" else suggestion(kind, ["http", "mcp"])
        self.faults.append(
            SettingsFault((*key, "type"), f"a tool of type `{kind}` cannot run", fix)
        )
        return None

    def _scalar(self, kind: Any, value: Any) -> Any:
        if kind is int and type(value) is float and value.is_integer():
            return int(value)
        if type(value) is kind or (kind is float and type(value) is int):
            return value
        if kind is str and hasattr(value, "__fspath__"):
            return str(value)
        raise _Wrong(_KINDS[kind])

    def _limited(self, kind: Any, rule: Any, value: Any) -> Any:
        match rule:
            case "duration":
                return self._duration(value)
            case "plain":
                return _text(value)
            case "data":
                return _data(value)
            case "name or object":
                if isinstance(value, int | float | list | Mapping):
                    raise _Wrong("a name in quotes")
                return value
            case "seconds":
                if type(value) not in (int, float) or not 0 < value < math.inf:
                    raise _Wrong("a number of seconds above 0")
                return value
        least, most = rule
        number = self._scalar(kind, value)
        if not least <= number <= (1e18 if most is None else most):
            raise _Wrong(f"at least {least}" if most is None else f"from {least} to {most}")
        return number

    def _duration(self, value: Any) -> float:
        wanted = 'a time such as "10s" or "500ms"'
        text = str(value).strip().lower()
        if (seconds := parse_duration(text, ("ms", "s", "m"), bare="ms")) is None:
            raise _Wrong(wanted)
        if text[-1].isdigit() and 0 < float(text) < _LEAST_BARE_MILLISECONDS:
            fix = f'a bare number counts milliseconds, as in ABL; write "{value}s" or "{value}ms"'
            raise _Wrong(wanted, fix)
        return seconds


def _required(each: Field[Any]) -> bool:
    return each.default is MISSING and each.default_factory is MISSING


def _table(value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise _Wrong("a table of keys")
    return value


def _text(value: Any) -> str:
    if isinstance(value, list | Mapping):
        raise _Wrong("made of plain values", "write text, a number, true or false for each name")
    return str(value).lower() if isinstance(value, bool) else str(value)


def _data(value: Any) -> Any:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        raise _Wrong("what JSON can hold", "put a date or time in quotes") from None
    return value


def _texts(value: Any) -> tuple[str, ...]:
    if not isinstance(value, list | tuple):
        raise _Wrong('a list such as ["a", "b"]')
    return tuple(map(_text, value))


def _choice(choices: tuple[str, ...], value: Any) -> str:
    for choice in choices:
        if isinstance(value, str) and value.strip().lower() == choice.lower():
            return choice
    raise _Wrong(f"one of {', '.join(choices)}", suggestion(str(value), choices))


def _shown(value: Any, key: Key) -> str:
    """A misplaced value may be a credential, so what could hold one is only described."""
    if isinstance(value, Mapping | list):
        return "a list" if isinstance(value, list) else "a table"
    if isinstance(value, str) and key[0] in _MAY_HOLD_SECRETS:
        return f'"{value}"' if len(value) <= 12 else "this text"
    return f'"{value[:60]}"' if isinstance(value, str) else _text(value)
