"""Stock lines and short answers in other languages: this folder's files, under a project's own."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any, TypeAlias

from fanfold.abl import compile_template
from fanfold.abl.expressions.compiled import Template
from fanfold.conversation.language import Language, language_of
from fanfold.conversation.messages import built_in

Tags: TypeAlias = tuple[str, ...]

WORD_LISTS = {
    "yes_words": "openers.yes",
    "no_words": "openers.no",
    "cancel_words": "openers.cancel",
    "filler_words": "openers.filler",
    "resume_words": "values.menu_resume",
    "person_words": "people.asks",
}
"""Each list that a file may hold, and the cues that it adds to."""
LABELS = {
    "tool_confirmation_yes": "yes_words",
    "tool_confirmation_no": "no_words",
    "escalation_offer_yes": "person_words",
    "escalation_offer_no": "no_words",
}
"""Each button's label, and the list that it joins, since a customer may type it."""
_STOCK = "en"
_TAG = re.compile(r"[a-z]{2,3}(?:-[a-z0-9]{2,8}){0,2}(?![a-z0-9])")


@dataclass(frozen=True)
class Locale:
    lines: Mapping[str, Template]
    words: Mapping[str, Sequence[str]]

    @classmethod
    def of(cls, entries: Mapping[str, Any]) -> "Locale":
        lines = {k: compile_template(text) for k, text in entries.items() if k not in WORD_LISTS}
        words = {name: list(entries.get(name, ())) for name in WORD_LISTS}
        for key, name in LABELS.items():
            if key in lines and "{{" not in entries[key]:
                words[name].append(entries[key])
        return cls(lines, words)


class Locales:
    """The available locales. `own` holds a project's files, by their tags."""

    def __init__(self, own: Mapping[str, Locale]) -> None:
        self._own = own
        self._languages: dict[tuple[Language, Tags], Language] = {}
        self.choose = lru_cache(maxsize=256)(self._choose)

    def _choose(self, wanted: tuple[str | None, ...]) -> Tags:
        """The files to look in, for languages in order of preference. None comes after English."""
        asked = [tag for each in wanted if each and (tag := tag_of(each))]
        tags = []
        for language in dict.fromkeys(tag.partition("-")[0] for tag in (*asked, _STOCK)):
            for tag in asked:
                while tag.startswith(f"{language}-"):
                    tags.append(tag)
                    tag = tag.rpartition("-")[0]
            tags.append(language)
            if language != _STOCK and not self._files(tuple(tags)):
                tags += sorted(tag for tag in self._own if tag.startswith(f"{language}-"))[:1]
            if language == _STOCK:
                break
        return tuple(tag for tag in dict.fromkeys(tags) if self._files((tag,)))

    def line(self, key: str, tags: Tags) -> Template:
        found = (each.lines[key] for each in self._files(tags) if key in each.lines)
        return next(found, None) or built_in(key)

    def own_line(self, key: str, tags: Tags) -> Template | None:
        """The line, if the wording that applies is the project's."""
        line = self.line(key, tags)
        return line if any(each.lines.get(key) is line for each in self._own.values()) else None

    def cues(self, language: str, tags: Tags) -> Language:
        """The cue words of the language, with the short answers of those files."""
        base = language_of(language)
        if not tags:
            return base
        if (key := (base, tags)) not in self._languages:
            chosen = self._files(tags)
            words = {
                cues: [word for each in chosen for word in each.words[name]]
                for name, cues in WORD_LISTS.items()
            }
            self._languages[key] = base.with_phrases(words, foreign=not tags[0].startswith(_STOCK))
        return self._languages[key]

    def _files(self, tags: Tags) -> list[Locale]:
        found = (each for tag in tags for each in (self._own.get(tag), shipped(tag)))
        return [each for each in found if each is not None]


def tag_of(name: str) -> str | None:
    """The language tag that a text begins with, in one spelling: `pt_BR.UTF-8` gives `pt-br`."""
    found = _TAG.match(name.strip().lower().replace("_", "-"))
    return found and found[0]


def shipped(tag: str) -> Locale | None:
    return _load(tag) if f"{tag}.toml" in _available() else None


@cache
def _available() -> frozenset[str]:
    return frozenset(file.name for file in files(__name__).iterdir())


@cache
def _load(tag: str) -> Locale:
    return Locale.of(tomllib.loads(files(__name__).joinpath(f"{tag}.toml").read_text("utf-8")))
