"""Fake values that the project's fields and guardrails accept as they did the real ones."""

import random
import re
import string
from collections.abc import Callable
from datetime import date, timedelta
from itertools import count

from fanfold.abl.expressions.inspection import PII
from fanfold.abl.expressions.regex import Regex
from fanfold.abl.program import Entity, Field, Program
from fanfold.conversation.gather.fields import options_of
from fanfold.conversation.gather.values import fold

_TRIES = 20
_FEW_LETTERS = 64  # longer texts are not fitted to patterns letter by letter


class ValueFaker:
    """Makes fake values. They do not depend on the real value, so that cannot be recovered."""

    def __init__(self, program: Program, today: date) -> None:
        self._random, self._today, self._emails = random.Random(0), today, count(1)
        self._chosen: list[str] = []
        agents = program.agents.values()
        self._fields = [field for agent in agents for field in agent.fields.values()]
        declared: list[Field | Entity] = [
            *self._fields,
            *(e for agent in agents for e in agent.entities.values()),
        ]
        patterns = [each.pattern for each in declared]
        patterns += [each.validation.regex for each in declared if each.validation]
        self._patterns = [*filter(None, patterns), *map(Regex, PII.values())]

    def option(self, value: str) -> str | None:
        """Another option of the field that has this one."""
        for field in sorted(self._fields, key=lambda field: not field.sensitive):
            options = options_of(field)
            same = {
                fold(name)
                for name, words in field.synonyms.items()
                if fold(value) in map(fold, words)
            }
            others = [each for each in options if fold(each) not in {*same, fold(value)}]
            if 0 < len(others) < len(options):
                unused = [each for each in others if each not in self._chosen]
                self._chosen.append(self._random.choice(unused or others))
                return self._chosen[-1]
        return None

    def day(self, real: date) -> date:
        """Further from today, so that it is as much in the past or the future."""
        days = timedelta(self._random.randint(30, 700))
        return real - days if real <= self._today else real + days

    def email(self, real: str) -> str:
        made = f"customer{next(self._emails)}@example.com"
        if self._fits(real)(made):
            return made
        local, _, domain = real.rpartition("@")
        return f"{self.like(local, lambda text: self._fits(real)(f'{text}@{domain}'))}@{domain}"

    def like(self, real: str, fits: Callable[[str], bool] | None = None) -> str:
        """Other digits and letters in the same places, but for those that a pattern fixes."""
        fits = fits or self._fits(real)
        for _ in range(_TRIES):
            made = "".join(self._others(real, at)[0] for at in range(len(real)))
            if made != real and (len(real) > _FEW_LETTERS or fits(made)):
                return made
        made = real
        for _ in range(_TRIES):
            for at in range(len(real)):
                tried = (made[:at] + other + made[at + 1 :] for other in self._others(real, at))
                made = next(filter(fits, tried), made)
            if made != real:
                break
        return made

    def _others(self, real: str, at: int) -> list[str]:
        """What may stand at this place, in a random order. A number keeps its size, and
        gains no leading 1, which a phone number would lose.

        The real character is among them: the order is the same in every recording, so passing
        over one would tell which it was.
        """
        letter = real[at]
        if letter.isdecimal():
            first = not real[max(at - 1, 0) : at].isdecimal()
            pool = "23456789" if first else string.digits
            if first and letter == "0" and real[at + 1 : at + 2].isdecimal():
                return [letter]
        elif letter.isalnum():
            pool = string.ascii_uppercase if letter.isupper() else string.ascii_lowercase
        else:
            return [letter]
        return self._random.sample(pool, len(pool))

    def _fits(self, real: str) -> Callable[[str], bool]:
        """Each pattern that matches the real value must match as much of the other."""
        found = [(each, part) for each in self._patterns if (part := each.extract(real))]

        def fits(made: str) -> bool:
            spare = len(real) - len(made)
            return all(len(each.extract(made) or "") == len(part) - spare for each, part in found)

        return fits


def day_in(text: str) -> date | None:
    """The day of a stored date or time."""
    try:
        return date.fromisoformat(text[:10]) if re.match(r"\d{4}-\d\d-\d\d($|T)", text) else None
    except ValueError:
        return None
