"""A pick from a menu, by number, by ordinal or by an option's own words."""

from fanfold.conversation.language import Language
from fanfold.conversation.reading.questions import OpenQuestion

PAUSE = "pause"
RESUME = "resume"


def pick_in(words: str, question: OpenQuestion, language: Language) -> str | None:
    """The id of the option that plain words name, `PAUSE` or `RESUME`; or None."""
    for command in (PAUSE, RESUME):
        if language.cues(f"values.menu_{command}").fullmatch(words):
            return command
    if words in question.labels:
        return question.labels[words]
    place = place_in(words, len(question.buttons), language)
    return None if place is None else question.buttons[place]


def place_in(words: str, count: int, language: Language, *, digits: bool = True) -> int | None:
    """The index that plain words such as "the second one" or "number 2" give, and nothing more."""
    names = {word: index for index, word in enumerate(language.entries("values.ordinals")[:count])}
    names |= {str(index + 1): index for index in range(count if digits else 0)}
    names |= dict.fromkeys(language.entries("values.last"), count - 1)
    spare = language.function_words.union(language.entries("values.numbered")) - {"not"}
    telling = [word for word in words.split() if word not in spare]
    if len(telling) == 2 and telling[1] == language.entries("values.ordinals")[0]:
        telling.pop()  # "the second one first"
    return names.get(telling[0]) if len(telling) == 1 else None
