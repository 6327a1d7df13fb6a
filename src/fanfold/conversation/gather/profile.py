"""What a field's name, prompt and description say about the words around its values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, TypeAlias

from fanfold.abl.program import Field
from fanfold.abl.units import UNITS
from fanfold.conversation.gather.fields import kind_of, label, options_of
from fanfold.conversation.language import Language, plain
from fanfold.conversation.language.text import Text

Role: TypeAlias = Literal["source", "target"]


@dataclass(frozen=True, slots=True)
class Profile:
    """The cues for a field.

    `words` are the stems that point to the field, and `kinds` name the sorts of thing that it is
    about, such as people or money. A `timely` field holds a date, a time or a weekday. `verbs` may
    come before its value, and so may the `prepositions` of its prompt. `measures` are the stems of
    the units that it converts from.
    """

    words: frozenset[str]
    verbs: frozenset[str]
    prepositions: frozenset[str]
    kinds: frozenset[str]
    role: Role | None
    timely: bool
    measures: frozenset[str]


@lru_cache(maxsize=4096)
def profile_of(field: Field, language: Language) -> Profile:
    prompt = plain(field.prompt.source)
    about = " ".join([label(field), prompt, field.description, *field.hints])
    options = [plain(option) for option in options_of(field)]
    words = language.stems(about) - language.content(options) | language.stems(label(field))
    kinds = [kind for kind in language.kinds if kind.fields & words]
    priced = field.type == "currency" or (
        kind_of(field) == "number" and prompt.startswith("how much") and not field.conversion
    )
    measured = field.conversion and field.conversion.unit.kind
    units = [word for word, unit in UNITS.items() if unit.kind == measured]
    kinds += [kind for kind in language.kinds if kind.name == "money" and priced]
    edges = [*prompt.split()[:1], *prompt.split()[-1:]]
    weekdays = language.cues("values.weekdays")
    return Profile(
        words.union(*(kind.cues for kind in kinds)),
        frozenset().union(*(kind.verbs for kind in kinds)),
        frozenset(filter(language.cues("values.prepositions").fullmatch, edges)),
        frozenset(kind.name for kind in kinds),
        _role(label(field), language) or _role(prompt, language),
        kind_of(field) == "date"
        or any(kind.name == "time" for kind in kinds)
        or (bool(options) and all(map(weekdays.fullmatch, options))),
        frozenset(language.stem(language.spellings.get(word, word)) for word in units),
    )


def roles_of(fields: Sequence[Field], language: Language) -> dict[str, Role]:
    """The roles of the fields that have one. Of two dates, the one declared first is the start."""
    profiles = {field.name: profile_of(field, language) for field in fields}
    roles = {name: profile.role for name, profile in profiles.items() if profile.role}
    for clock in (True, False):
        pair = [
            name
            for name, each in profiles.items()
            if each.timely and clock == ("time" in each.kinds)
        ]
        if len(pair) == 2 and pair[1] in roles:
            roles |= {pair[0]: "source", pair[1]: "target"}
    return roles


def _role(text: str, language: Language) -> Role | None:
    source, target = (language.has(f"roles.{role}_fields", text) for role in ("source", "target"))
    return None if source == target else "source" if source else "target"


def swapped(text: Text, fields: Sequence[Field], values: Mapping[str, Any]) -> dict[str, Any]:
    """The start and the end in each other's place, if the words say "the other way round"."""
    roles = {role: name for name, role in roles_of(fields, text.language).items() if name in values}
    if len(roles) < 2 or not text.language.has("values.swaps", text.plain_in(text.whole)):
        return {}
    return {roles["source"]: values[roles["target"]], roles["target"]: values[roles["source"]]}
