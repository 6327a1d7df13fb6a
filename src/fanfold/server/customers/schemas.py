"""The schemas of customers' requests. Answers are described here for OpenAPI alone."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field

from fanfold.conversation.result import Action, Question
from fanfold.conversation.state.rich_content import RichContent
from fanfold.server.customers.tokens import without_tokens
from fanfold.server.schemas import Id, PathId, _Body

LONGEST_COMMENT = 2000
LONGEST_REPLY_TO = 1000

_Written = AfterValidator(without_tokens)


class NewSession(_Body):
    conversation: PathId | None = None
    user_id: Id | None = None
    channel: str | None = None
    context: dict[str, Any] | None = None
    ttl: Annotated[float, Field(gt=0)] | None = None


class CustomerMessage(_Body):
    text: Annotated[str, _Written] = ""
    message_id: Id | None = None
    reply_to: Annotated[str, Field(max_length=LONGEST_REPLY_TO)] | None = None
    seen: Annotated[int, Field(ge=0, lt=2**31)] | None = None


class Nothing(_Body):
    pass


class NewFeedback(_Body):
    helpful: bool
    comment: Annotated[str, Field(max_length=LONGEST_COMMENT), _Written] | None = None
    message: Id | None = None


class OpenedSession(BaseModel):
    token: str
    conversation: str
    expires: str


class ShownMessage(BaseModel):
    id: str
    role: Literal["user", "assistant", "human"]
    text: str
    at: str
    message_id: str | None
    author: str | None
    pending: bool
    rich_content: list[RichContent] = []


class Session(BaseModel):
    status: str
    messages: list[ShownMessage]
    questions: list[Question]
    actions: list[Action]


class Reply(BaseModel):
    status: str
    reply: str
    rich_content: list[RichContent] = []
    questions: list[Question]
    actions: list[Action]
