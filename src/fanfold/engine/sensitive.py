"""The sensitive values of a conversation or run: how far each is hidden, and how it is stored.

A `lasting` value is hidden in every run of the conversation. Other texts are hidden in their own
run alone, so that they neither damage nor slow the later ones: a `guess`, which may turn out to be
a value or to be `plain`, and what was `removed` from the run.

A lasting value is stored as a JSON string, and the others as `[run, kind, text]`.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Literal, TypeAlias

from fanfold.engine.codec import dumps
from fanfold.engine.journal import JsonText
from fanfold.engine.redaction import Redactor, abridged

_Kind: TypeAlias = Literal["guess", "plain", "removed"]

_VEILED = "true"
_NO_LETTER = re.compile(r"[\W_]+")
_CODED = re.compile(r"[\d@]")


class SensitiveValues:
    """The sensitive values as the run `run` sees them.

    `save` is given each entry that is added to those `stored`.
    """

    def __init__(
        self,
        stored: Iterable[JsonText],
        run: str,
        save: Callable[[JsonText], None] = lambda _: None,
    ) -> None:
        self._run = run
        self._save = save
        self._lasting: set[str] = set()
        self._own: dict[str, set[str]] = defaultdict(set)
        self._guessed_letters: dict[str, str] = {}
        self._wordings: dict[str, set[str]] = defaultdict(set)
        self._redactors: dict[str, Redactor] = {}
        self.veiled = False
        """Whether a run shows none of its data until it ends, as it may learn of a value late."""
        own = f"[{dumps(run)},"
        for entry in stored:
            if entry == _VEILED:
                self.veiled = True
            elif entry.startswith('"'):
                self._lasting.add(abridged(json.loads(entry)))
            elif entry.startswith(own):
                _, kind, text = json.loads(entry)
                self._own[kind].add(text)

    @property
    def guesses(self) -> set[str]:
        return self._own["guess"] - self._own["plain"]

    @property
    def passing(self) -> set[str]:
        """What is hidden in this run alone."""
        return self.guesses | self._own["removed"]

    @property
    def is_empty(self) -> bool:
        return not (self.veiled or self._lasting or any(self._own.values()))

    @property
    def any_known(self) -> bool:
        return bool(self._lasting or (self._own["guess"] and self.guesses))

    @property
    def redact(self) -> Redactor:
        """The redactor for this run's own events."""
        return self._redactor("all", lambda: self._lasting | self.passing)

    @property
    def redact_lasting(self) -> Redactor:
        return self._redactor("lasting", lambda: self._lasting)

    @property
    def redact_codes(self) -> Redactor:
        """The redactor for replies. It spares plain words, which any sentence may need."""
        return self._redactor("codes", lambda: filter(_is_code, self._lasting | self.guesses))

    def hide(self, texts: Iterable[str]) -> None:
        """Hide values.

        What is read out of a guess is a guess too, until it is kept. Anything else lasts.
        """
        for text in texts:
            letters = _letters(text)
            if any(letters in guess for guess in self._guessed_letters.values()):
                self.guess([text])
            else:
                self.keep([text])

    def keep(self, texts: Iterable[str]) -> None:
        """Make values last, with the guesses that differ from them only in spaces or dashes."""
        if new := {abridged(text): text for text in texts if text not in self._lasting}:
            letters = set(map(_letters, new.values()))
            alike = {text for text, its in self._guessed_letters.items() if its in letters}
            alike.update(*(self._wordings.get(text, ()) for text in new))
            for text in sorted((new.keys() | alike) - self._lasting):
                self._lasting.add(text)
                self._store(text)

    def guess(self, texts: Iterable[str]) -> None:
        for text in texts:
            self._guessed_letters[abridged(text)] = _letters(text)
            self._add("guess", text)

    def reworded(self, value: str, written: str) -> None:
        """Hide the customer's own words for a value for as long as the value is hidden."""
        if abridged(value) in self._lasting:
            self.keep([written])
        else:
            self._wordings[abridged(value)].add(abridged(written))
            self.guess([written])

    def release(self, texts: Iterable[str]) -> None:
        """Stop hiding the guesses among these, which have turned out to be ordinary values."""
        for text in self.guesses.intersection(texts):
            self._add("plain", text)

    def remove(self, texts: Iterable[str]) -> None:
        for text in texts:
            self._add("removed", text)

    def veil(self) -> None:
        if not self.veiled:
            self.veiled = True
            self._save(_VEILED)

    def _add(self, kind: _Kind, text: str) -> None:
        if (text := abridged(text)) not in self._own[kind]:
            self._own[kind].add(text)
            self._store([self._run, kind, text])

    def _store(self, entry: str | list[str]) -> None:
        self._redactors.clear()
        self._save(dumps(entry))

    def _redactor(self, name: str, values: Callable[[], Iterable[str]]) -> Redactor:
        if name not in self._redactors:
            self._redactors[name] = Redactor(values())
        return self._redactors[name]


def redactors_by_run(stored: Iterable[JsonText]) -> Callable[[str], Redactor]:
    """Return a function that gives the redactor of any run of a conversation."""
    shared: list[JsonText] = []
    own: dict[str, list[JsonText]] = defaultdict(list)
    for entry in stored:
        (own[json.loads(entry)[0]] if entry.startswith("[") else shared).append(entry)
    usual = SensitiveValues(shared, "").redact
    return lambda run: SensitiveValues(shared + own[run], run).redact if run in own else usual


def _letters(text: str) -> str:
    return _NO_LETTER.sub("", text).casefold() or text


def _is_code(text: str) -> bool:
    return len(text) > 2 and _CODED.search(text) is not None
