"""Lists and preferences that are written out in a sentence."""

import re

from fanfold.abl.expressions.values import Json
from fanfold.abl.program import Field
from fanfold.conversation.gather.fields import options_of
from fanfold.conversation.gather.locale import CustomerLocale
from fanfold.conversation.gather.mentions import Mentions

_CLAUSE = re.compile(r"[,;\n]|\.(?: |$)|\bbut\b", re.IGNORECASE)


_AND = re.compile(r"\b(?:and|or)\b", re.IGNORECASE)


_STANCES = {
    "refuse": r"absolutely no|no|never|without|can['’]?t (?:have|eat|do)|allergic to",
    "avoid": r"avoid|rather not|prefer not|(?:do not|don['’]?t) (?:want|like)|dislike|not",
    "accept": r"(?:do not|don['’]?t) mind|(?:is |are )?(?:fine|ok|okay)(?: with)?|accept",
    "desire": r"would like|prefer|want|like|love|need",
}


_STANCE = re.compile(
    r"(?:\bi(?:['’][dm]| would| am)? )?\b(?:"
    + "|".join(f"(?P<{name}>{words})" for name, words in _STANCES.items())
    + r")\b",
    re.IGNORECASE,
)


def items(text: str) -> list[str]:
    """The items of a list that is written out in a sentence."""
    parts = (part for clause in _CLAUSE.split(text) for part in _AND.split(clause))
    return [item for part in parts if (item := part.strip(" .!"))]


def preferences(field: Field, text: str, locale: CustomerLocale) -> dict[str, list[Json]]:
    """Return what each clause names, under the stance that it takes: by default, desire."""
    groups: dict[str, list[Json]] = {}
    for clause in _CLAUSE.split(text):
        stance = "desire"
        for part in _AND.split(clause):
            if match := _STANCE.search(part):
                stance = match.lastgroup or stance
            if options_of(field):
                values = [
                    m.value for m in Mentions(locale.text(part), locale).of(field, asked=True)
                ]
            else:
                values = items(_STANCE.sub("", part))
            if values:
                groups.setdefault(stance, []).extend(values)
    return groups
