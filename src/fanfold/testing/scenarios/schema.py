"""What a scenario may say."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from fanfold.engine.errors import SettingsError
from fanfold.settings.reader import suggestion
from fanfold.testing.scenarios.document import Document, Key, as_data

T = TypeVar("T")

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


def _seconds(text: Any) -> float:
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?(ms|s|m|h|d)", str(text).lower())):
        raise ValueError("write a time with its unit, such as 500ms, 45s or 11m")
    return float(match[1]) * _UNITS[match[2]]


def _or_text(key: str) -> Callable[[Any], Any]:
    return lambda value: {key: value} if isinstance(value, str) else value


Seconds = Annotated[float, BeforeValidator(_seconds)]
Data = Annotated[dict[str, Any], BeforeValidator(as_data)]
Some = Annotated[list[T], BeforeValidator(lambda v: v if isinstance(v, list) else [v])]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise _UnknownKey(key, f"unknown key `{key}`; {suggestion(key, cls.model_fields)}")
        return given


class _UnknownKey(ValueError):
    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class Mock(_Part):
    result: Annotated[Any, BeforeValidator(as_data)] = None
    error: str | None = None
    delay: Seconds = 0
    real: bool = False


class Call(_Part):
    tool: str
    arguments: Data = {}


class Answer(_Part):
    text: str = ""
    calls: Some[Call] = []
    data: Data | None = None
    error: int | None = None
    delay: Seconds = 0


class Detected(_Part):
    intent: str | None = None
    confidence: float = Field(1.0, ge=0, le=1)
    text: str | None = None
    needs: Some[int] = []


class Reply(_Part):
    equals: str | None = None
    contains: Some[str] = []
    lacks: Some[str] = []


class Expect(_Part):
    reply: Annotated[Reply, BeforeValidator(_or_text("equals"))] | None = None
    status: str | None = None
    requests: list[dict[str, Any]] | None = None
    questions: list[dict[str, Any]] | None = None
    variables: dict[str, Any] = {}
    calls: dict[str, Any] = {}
    events: Some[Annotated[dict[str, Any], BeforeValidator(_or_text("type"))]] = []
    no_events: Some[str] = []

    @property
    def is_empty(self) -> bool:
        return self in (Expect(), Expect(reply=Reply()))


class Turn(_Part):
    say: str = ""
    reply_to: str | None = None
    start: bool = False
    after: Seconds = 0
    detect: Some[Detected] | None = None
    relationship: Literal["independent", "dependent", "ambiguous"] = "independent"
    expect: Expect = Expect()

    @model_validator(mode="after")
    def _has_a_message(self) -> Self:
        if self.start == bool(self.say.strip() or self.reply_to):
            raise ValueError("a turn has either `say` (or `reply_to`), or `start: true`")
        return self


class Scenario(_Part):
    name: str = ""
    user_id: str | None = None
    channel: str | None = None
    context: Data = {}
    variables: Data = {}
    settings: Data = {}
    tools: dict[str, Some[Mock]] = {}
    model: dict[str, Some[Annotated[Answer, BeforeValidator(_or_text("text"))]]] | None = None
    turns: list[Turn]

    @model_validator(mode="after")
    def _expects_something(self) -> Self:
        if all(turn.expect.is_empty for turn in self.turns):
            raise ValueError("this scenario cannot fail; give one of its turns an `expect`")
        return self


@dataclass(frozen=True)
class Case:
    """A scenario, and its place in a file."""

    scenario: Scenario
    document: Document
    key: Key

    @property
    def name(self) -> str:
        return self.scenario.name or self.at()

    def at(self, *key: str | int) -> str:
        return self.document.at((*self.key, *key))


def cases_in(document: Document) -> Iterator[Case]:
    """A document is one scenario or a list of them. Raises `SettingsError`."""
    listed = isinstance(document.data, list)
    for index, data in enumerate(document.data if listed else [document.data]):
        key: Key = (index,) if listed else ()
        try:
            yield Case(Scenario.model_validate(data), document, key)
        except ValidationError as error:
            faults = (_fault(document, key, dict(each)) for each in error.errors())
            raise SettingsError("\n".join(dict.fromkeys(faults))) from None


def _fault(document: Document, key: Key, error: dict[str, Any]) -> str:
    cause, place = error.get("ctx", {}).get("error"), (*key, *error["loc"])
    if isinstance(cause, _UnknownKey):
        return f"{document.at((*place, cause.key))}: {cause}"
    name = next((part for part in reversed(place) if isinstance(part, str)), "a scenario")
    problem = "write it as `key: value` lines" if error["type"] == "model_type" else error["msg"]
    return f"{document.at(place)}: {cause or f'{name}: {problem}'}"
