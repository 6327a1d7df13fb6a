"""Key tables, by which a block is read."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Literal, TypeAlias

from fanfold.abl.lines import Line
from fanfold.abl.reading.context import BlockValues, Context
from fanfold.abl.reading.shapes import pairs

Reader: TypeAlias = Callable[[Context, Line], Any]
"""Gives a line's value, or None if it has none that can be used."""

_FOLDS: Mapping[str, Callable[[str], str]] = {
    "any": str.lower,
    "camel": lambda key: key.lower().replace("_", ""),
    "exact": str,
}
_NO_SPACE = re.compile(r"([\w.-]+)\s*:")


class Table:
    """The keys of a block.

    Each key is written `attribute=KEY/ALIAS`, or `KEY` if the attribute is its lower case.

    A final `+` lets the key repeat: its reader gives several values, and they accumulate.
    `idle` lists keys that have no effect in fanfold; one that ends in `*` is a prefix.
    """

    def __init__(
        self,
        where: str,
        keys: Mapping[str, Reader],
        *,
        idle: str = "",
        case: Literal["any", "camel", "exact"] = "any",
        unknown: str = "FF_UNKNOWN_KEY",
        repeated: str = "FF_REPEATED_KEY",
    ) -> None:
        self.where = where
        self.fold = _FOLDS[case]
        self.unknown = unknown
        self.repeated = repeated
        self.idle = {self.fold(key) for key in idle.split()}
        self.idle_prefixes = tuple(key[:-1] for key in self.idle if key.endswith("*"))
        self.spellings: list[str] = []
        self.keys: dict[str, tuple[str, Reader, bool]] = {}
        for entry, reader in keys.items():
            attribute, _, names = entry.removesuffix("+").rpartition("=")
            spellings = names.split("/")
            self.spellings += spellings
            for name in spellings:
                target = attribute or spellings[0].lower()
                self.keys[self.fold(name)] = target, reader, entry.endswith("+")

    def __call__(self, cx: Context, line: Line) -> BlockValues:
        """Read the block below `line`, or the one-line map beside it."""
        return self.read(cx, pairs(cx, line))

    def read(self, cx: Context, lines: Iterable[Line]) -> BlockValues:
        found = BlockValues()
        gathered: dict[str, list[Any]] = {}
        for line in lines:
            entry = self.keys.get(self.fold(line.key or ""))
            if entry is None:
                self.refuse(cx, line)
                continue
            attribute, reader, accumulates = entry
            if attribute in found.lines and not accumulates:
                message = f"`{line.key}` is repeated in {self.where}; the last one counts"
                cx.report(self.repeated, line.key_at, message, "keep one of them")
            found.lines[attribute] = line
            value = reader(cx, line)
            if accumulates:
                gathered.setdefault(attribute, []).extend(value)
            elif value is not None:
                found[attribute] = value
        found.update((attribute, tuple(values)) for attribute, values in gathered.items())
        return found

    def refuse(self, cx: Context, line: Line) -> None:
        key = self.fold(line.key or "")
        if key in self.idle or (key and key.startswith(self.idle_prefixes)):
            cx.unsupported(line)
        else:
            unknown_key(cx, line, self.where, self.spellings, self.unknown)


def unknown_key(
    cx: Context, line: Line, where: str, known: Collection[str], code: str = "FF_UNKNOWN_KEY"
) -> None:
    shown = line.below[0] if line.dash and line.below else line
    if shown.key and not line.dash:
        message = f"unknown key `{shown.key}` in {where}"
        help = cx.suggest(shown.key, known) or f"the keys here are {', '.join(known)}"
    else:
        message = f"unexpected line `{'- ' * line.dash}{shown.text}` in {where}"
        help = "write `key: value`" + (", with no dash" if line.dash else "")
        if not line.dash and (unspaced := _NO_SPACE.match(shown.text)):
            help = f"write `{unspaced[1]}: `, with a blank after the colon and none before it"
    cx.report(code, shown.key_at, message, help)
    line.skip()


def keep(cx: Context, line: Line) -> Line:
    """The reader of a key whose meaning depends on its neighbours."""
    return line


def keep_all(cx: Context, line: Line) -> list[Line]:
    return [line]


def reported(code: str, message: str, help: str) -> Reader:
    """The reader of a key that only earns a diagnostic. `{key}` in `message` is that key."""

    def read(cx: Context, line: Line) -> None:
        cx.report(code, line.key_at, message.format(key=line.key), help)
        line.skip()

    return read


def unbuilt_protection(help: str) -> Reader:
    """The reader of a key that would protect something, and that fanfold does not run."""

    def read(cx: Context, line: Line) -> None:
        if line.value.lower() in ("false", "no"):
            line.skip()
        else:
            cx.unprotected(line, f"`{line.key}`", help)

    return read
