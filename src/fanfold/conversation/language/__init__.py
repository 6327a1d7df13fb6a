"""The cue words of a language, each from one data file in this folder."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable, Mapping
from copy import deepcopy
from functools import cache, cached_property, lru_cache
from importlib.resources import files
from typing import Any, NamedTuple

WORD = re.compile(r"\d+(?:[.,:]\d+)*[^\W_]*|[^\W_]+(?:['’][^\W_]+)*")

_ACCENT = re.compile("[\u0300-\u036f]")


class FieldKind(NamedTuple):
    """Fields that have one of the stems `fields`, and the further stems that point to them."""

    name: str
    fields: frozenset[str]
    cues: frozenset[str]
    verbs: frozenset[str]


class Language:
    """A list of cues is named by its table and key, as `values.denials`.

    `phrases` are the entries that a locale has added.
    """

    def __init__(self, data: Mapping[str, Any], phrases: Iterable[str] = ()) -> None:
        self._data = data
        self.phrases = frozenset(phrases)
        self._patterns: dict[str, re.Pattern[str]] = {}
        self.function_words = frozenset(data["function_words"].split())
        self.spellings = {
            short: word for word, forms in data["spellings"].items() for short in forms.split()
        }
        self.conversions: Mapping[str, Mapping[str, int]] = {
            self.stem(unit): {self.stem(other): count for other, count in larger.items()}
            for unit, larger in data["conversions"].items()
        }
        self.determiners = frozenset(data["determiners"].split())
        self.labels = self.stems(data["values"]["labels"])
        light = (*data["clauses"]["light_words"].split(), *data["clauses"]["plain_verbs"])
        self.light_words = frozenset(map(self.stem, (*light, *self.function_words)))
        self.units = frozenset(map(self.stem, data["values"]["units"].split()))
        self.kinds = [
            FieldKind(
                kind["name"],
                self.stems(kind["fields"]),
                frozenset(map(self.stem, kind["cues"].split())),
                self.stems(kind.get("verbs", "")),
            )
            for kind in data["kinds"]
        ]

    def with_phrases(self, phrases: Mapping[str, Iterable[str]], *, foreign: bool) -> "Language":
        """A copy with more entries in these lists. Each counts only where it is a whole clause,
        since the words round it cannot be read. A `foreign` one loses `openers.false_friends`.
        """
        data = deepcopy(dict(self._data))
        if foreign:
            misleading = self.entries("openers.false_friends")
            for key, entries in data["openers"].items():
                data["openers"][key] = [each for each in entries if each not in misleading]
        known: list[str] = []
        for name, texts in phrases.items():
            table, _, key = name.partition(".")
            typed = (way.split() for text in texts for way in sorted(ways_to_type(text)))
            spelt = [" ".join(self.spellings.get(word, word) for word in way) for way in typed]
            known += spelt
            added = list(map(re.escape, spelt))
            if table == "openers":
                data["clauses"]["only_alone"] += added if key != "filler" else ()
            data[table][key] += added if table == "openers" else [f"^{each}$" for each in added]
        return Language(data, known)

    def entries(self, name: str) -> list[str]:
        table, _, key = name.partition(".")
        return list(self._data[table][key])

    def cues(self, name: str, *, at_end: bool = False) -> re.Pattern[str]:
        """A pattern for any of the list's entries, as whole words of a `plain` text."""
        key = name + "$" * at_end
        if key not in self._patterns:
            entries = sorted(self.entries(name), key=len, reverse=True)
            self._patterns[key] = re.compile(rf"\b(?:{'|'.join(entries)})\b" + "$" * at_end)
        return self._patterns[key]

    def as_typed(self, name: str) -> re.Pattern[str]:
        """A pattern of the table `answers`, which is for text that has not been made `plain`."""
        return re.compile(self._data["answers"][name], re.IGNORECASE)

    @cached_property
    def verb_groups(self) -> list[frozenset[str]]:
        return [frozenset(map(self.stem, group)) for group in self._data["verbs"].values()]

    def has(self, name: str, text: str) -> bool:
        return self.cues(name).search(text) is not None

    def stem(self, word: str) -> str:
        return _stem(self._data["stemmer"], self.spellings.get(word, word))

    def content(self, words: Iterable[str]) -> frozenset[str]:
        """The stems of the words that say what a text is about."""
        kept = (word for word in words if word not in self.function_words and word.isalpha())
        return frozenset(map(self.stem, kept))

    def stems(self, text: str) -> frozenset[str]:
        return self.content(plain(text).split())


def plain(text: str) -> str:
    """Return lower-case words with single spaces and no apostrophes, as cues are written."""
    return plain_word(" ".join(WORD.findall(text)))


def plain_word(word: str) -> str:
    return word.casefold().replace("'", "").replace("’", "")


def ways_to_type(text: str) -> frozenset[str]:
    """Return a text's `plain` forms: accents composed, decomposed or left out, and in capitals."""
    decomposed = unicodedata.normalize("NFD", text)
    forms = unicodedata.normalize("NFC", text), decomposed, _ACCENT.sub("", decomposed)
    return frozenset(plain(each) for form in forms for each in (form, form.upper())) - {""}


def language_of(code: str) -> Language:
    """The language with that two-letter code, or English if it has no file."""
    return _load(code if code in _available() else "en")


@cache
def _available() -> frozenset[str]:
    return frozenset(file.name.removesuffix(".toml") for file in files(__name__).iterdir())


@cache
def _load(code: str) -> Language:
    return Language(tomllib.loads(files(__name__).joinpath(f"{code}.toml").read_text("utf-8")))


@lru_cache(maxsize=20_000)
def _stem(algorithm: str, word: str) -> str:
    import snowballstemmer

    # A stemmer keeps the word that it works on, so threads cannot share one.
    return str(snowballstemmer.stemmer(algorithm).stemWord(word[:40]))
