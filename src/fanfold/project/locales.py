"""A project's `locales/LANG.toml` files, read and checked."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fanfold.abl import Diagnostic, compile_template, diagnostic
from fanfold.abl.record import Position
from fanfold.common.suggestions import did_you_mean
from fanfold.conversation.language import plain, ways_to_type
from fanfold.conversation.locales import LABELS, WORD_LISTS, Locale, shipped, tag_of
from fanfold.conversation.messages import LINES, built_in
from fanfold.settings.reader import snake_case
from fanfold.settings.source import BadSettings, read_toml

FOLDER = "locales"
_CLOSE = 0.75
_LISTED = "use a key that docs/abl-support.md lists under MESSAGES"


def read_locales(project: Path) -> tuple[dict[str, Locale], list[Diagnostic]]:
    """The files by their language tags, and what is wrong with them."""
    locales: dict[str, Locale] = {}
    found: list[Diagnostic] = []
    for path in sorted((project / FOLDER).glob("[!.]*")):
        tag, at = path.stem.lower().replace("_", "-"), Position(str(path))
        if path.suffix.lower() != ".toml" or tag_of(tag) != tag:
            message = f"`{path.name}` is not read, as its name is not that of a language"
            fix = "name it by the language's code, as es.toml or pt-BR.toml"
            found.append(diagnostic("FF_IGNORED_LOCALE", at, message, fix))
        elif tag in locales:
            message = f"another file is for `{tag}` too"
            found.append(diagnostic("FF_LOCALE", at, message, "join the two"))
        else:
            try:
                file = _File(path)
            except BadSettings as exc:
                found += (
                    diagnostic("FF_LOCALE", Position(p.source, p.line or 1), p.message, p.help)
                    for p in exc.problems
                )
            else:
                locales[tag] = file.locale(tag)
                found += file.found
    return locales, found


class _File:
    """Its keys may stand at the top, or under `[MESSAGES]`."""

    def __init__(self, path: Path) -> None:
        self.found: list[Diagnostic] = []
        self._source = read_toml(path)
        self._places: dict[str, tuple[str, ...]] = {}
        self._entries: dict[str, Any] = {}

    def locale(self, tag: str) -> Locale:
        for place, value in self._written():
            key = snake_case(place[-1])
            repeated, self._places[key] = key in self._places, place
            if repeated:
                self._error(key, f"`{key}` is given twice", "keep one")
            elif key in WORD_LISTS:
                self._take_words(key, value)
            elif key in LINES:
                self._take_line(key, value)
            else:
                fix = did_you_mean(key, [*LINES, *WORD_LISTS], _CLOSE) or _LISTED
                self._warn(key, f"`{place[-1]}` is not a line that fanfold says", fix)
        locale = Locale.of(self._entries)
        self._check_answers(locale, shipped(tag.partition("-")[0]) or locale)
        return locale

    def _written(self) -> Iterator[tuple[tuple[str, ...], Any]]:
        for key, value in self._source.data.items():
            if key.lower() == "messages" and isinstance(value, dict):
                yield from (((key, inner), each) for inner, each in value.items())
            else:
                yield (key,), value

    def _take_words(self, key: str, value: Any) -> None:
        if isinstance(value, list) and all(isinstance(w, str) and plain(w) for w in value):
            self._entries[key] = value
        else:
            self._error(key, f"`{key}` is not a list of words", f'write {key} = ["one", "another"]')

    def _take_line(self, key: str, value: Any) -> None:
        if not isinstance(value, str):
            return self._error(key, f"`{key}` is not text", "put it in quotes")
        if key in LABELS and not value.strip():
            return self._error(key, f"`{key}` is blank", "give the button a label")
        try:
            paths = compile_template(value).paths
        except ValueError as exc:
            return self._error(key, f"`{key}` is not a template: {exc}", "correct its {{ }} tags")
        self._entries[key] = value
        unused = [name for name in built_in(key).paths if name not in paths]
        for name in paths:
            if name not in built_in(key).paths and (fix := did_you_mean(name, unused, _CLOSE)):
                self._warn(key, f"`{key}` is not given `{name}`", fix)
        if single := next((name for name in unused if f"{{{name}}}" in value), None):
            self._warn(key, f"`{{{single}}}` is said as it is written", f"write {{{{{single}}}}}")
        elif key == "tool_confirmation_request" and not any(map(_shows_values, paths)):
            self._warn(key, "the customer would approve values unseen", "add {{details}}")
        return None

    def _check_answers(self, *locales: Locale) -> None:
        def typed(*lists: str) -> set[str]:
            words = (word for each in locales for name in lists for word in each.words[name])
            return {way for word in words for way in ways_to_type(word)}

        both = typed("yes_words") & typed("no_words", "cancel_words")
        for key, value in self._entries.items():
            for word in value if key in WORD_LISTS else [value] * (key in LABELS):
                if both & ways_to_type(word):
                    both -= ways_to_type(word)
                    self._error(key, f'"{word}" would mean both yes and no', "keep it for one")

    def _error(self, key: str, message: str, fix: str) -> None:
        self.found.append(diagnostic("FF_LOCALE", self._at(key), message, fix))

    def _warn(self, key: str, message: str, fix: str) -> None:
        self.found.append(diagnostic("FF_IGNORED_LOCALE", self._at(key), message, fix))

    def _at(self, key: str) -> Position:
        return Position(self._source.name, self._source.line_of(self._places[key]) or 1)


def _shows_values(path: str) -> bool:
    return path.partition(".")[0] in ("details", "arguments")
