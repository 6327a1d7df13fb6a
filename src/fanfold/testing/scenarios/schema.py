"""The schema of a scenario."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from fanfold.common.durations import parse_duration
from fanfold.conversation.uploads import checked_attachments
from fanfold.engine.errors import SettingsError
from fanfold.settings.reader import suggestion
from fanfold.testing.scenarios.document import as_data

T = TypeVar("T")


def _seconds(text: Any) -> float:
    if (seconds := parse_duration(str(text).lower(), ("ms", "s", "m", "h", "d"))) is None:
        raise ValueError("write a time with its unit, such as 500ms, 45s or 11m")
    return seconds


def _decision(given: Any) -> Any:
    return value if isinstance(value := as_data(given), bool) else given


def _attachments(given: list[dict[str, str]]) -> list[dict[str, str]]:
    try:
        return [each.model_dump() for each in checked_attachments(given)]
    except SettingsError as error:
        raise ValueError(str(error)) from None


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
                raise UnknownKey(key, f"unknown key `{key}`; {suggestion(key, cls.model_fields)}")
        return given


class UnknownKey(ValueError):
    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class Mock(_Part):
    result: Annotated[Any, BeforeValidator(as_data)] = None
    error: str | None = None
    code: str | None = None
    in_doubt: bool = False
    delay: Seconds = 0
    real: bool = False
    arguments: dict[str, Any] = {}

    @model_validator(mode="after")
    def _has_an_error(self) -> Self:
        if self.error is None and (self.code or self.in_doubt):
            raise ValueError("`code` and `in_doubt` describe an `error`; give one")
        return self


class ScenarioCall(_Part):
    tool: str
    arguments: Data = {}


class ScriptedAnswer(_Part):
    text: str = ""
    calls: Some[ScenarioCall] = []
    data: Data | None = None
    error: int | None = None
    delay: Seconds = 0


class Detected(_Part):
    intent: str | None = None
    confidence: float = Field(1.0, ge=0, le=1)
    text: str | None = None
    needs: Some[int] = []


class ExpectedReply(_Part):
    equals: str | None = None
    contains: Some[str] = []
    lacks: Some[str] = []
    any_order: Some[str] | None = None


class Expect(_Part):
    reply: Annotated[ExpectedReply, BeforeValidator(_or_text("equals"))] | None = None
    status: str | None = None
    requests: list[dict[str, Any]] | None = None
    questions: list[dict[str, Any]] | None = None
    variables: dict[str, Any] = {}
    calls: dict[str, Any] = {}
    events: Some[Annotated[dict[str, Any], BeforeValidator(_or_text("type"))]] = []
    no_events: Some[str] = []

    @property
    def is_empty(self) -> bool:
        return self in (Expect(), Expect(reply=ExpectedReply()))


class ScenarioTurn(_Part):
    say: str = ""
    reply_to: str | None = None
    attachments: Annotated[Some[dict[str, str]], AfterValidator(_attachments)] = []
    press: str | None = None
    question: int | None = Field(None, ge=1)
    start: bool = False
    person: str | None = None
    resolve: Annotated[bool | str, BeforeValidator(_decision)] = False
    context: Data = {}
    variables: Data = {}
    after: Seconds = 0
    detect: Some[Detected] | None = None
    relationship: Literal["independent", "dependent", "ambiguous"] = "independent"
    expect: Expect = Expect()

    @model_validator(mode="after")
    def _has_a_message(self) -> Self:
        writes = bool(self.say.strip() or self.reply_to or self.press or self.question)
        writes |= bool(self.attachments)
        if writes + self.start + bool(self.person or self.resolve) != 1:
            raise ValueError(
                "a turn has either `say` (or `press`, `reply_to` or `attachments`), or `person` "
                "(or `resolve`), or `start: true`"
            )
        if self.reply_to and (self.press or self.question):
            raise ValueError("give either `reply_to`, or `press` and `question`")
        if self.context and not writes:
            raise ValueError("only a customer's message takes `context`")
        return self


class Scenario(_Part):
    name: str = ""
    user_id: str | None = None
    channel: str | None = None
    context: Data = {}
    variables: Data = {}
    memory: dict[Literal["user", "project"], Data] = {}
    time: AwareDatetime | None = None
    strict: bool = False
    settings: Data = {}
    tools: dict[str, Some[Mock]] = {}
    model: dict[str, Some[Annotated[ScriptedAnswer, BeforeValidator(_or_text("text"))]]] | None = (
        None
    )
    turns: list[ScenarioTurn]

    @model_validator(mode="after")
    def _expects_something(self) -> Self:
        if all(turn.expect.is_empty for turn in self.turns):
            raise ValueError("this scenario cannot fail; give one of its turns an `expect`")
        if "user" in self.memory and self.user_id is None:
            raise ValueError("a user's `memory` needs a `user_id`")
        return self
