"""Asking a store for a page of its conversations."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from fanfold.engine.journal import ConversationInfo

Order: TypeAlias = Literal["recent", "urgent"]
Place: TypeAlias = tuple[float | str, ...]
"""Where a conversation stood in an order. It serves even after that one has moved or gone."""


@dataclass(frozen=True, slots=True)
class ConversationQuery:
    """A query for conversations.

    `recent` puts the latest updated first. `urgent` lists the escalated ones alone, by priority and
    then the longest waiting first.

    `phrase` is looked for in ids, user ids and messages, but not in their sensitive values.
    """

    status: str | None = None
    order: Order = "recent"
    phrase: str = ""
    after: Place | None = None
    limit: int = 100


class ConversationPage(NamedTuple):
    """A page of conversations.

    `next` is the `after` of the next page, if there is one. `total` counts all pages.
    """

    conversations: list[ConversationInfo]
    next: Place | None
    total: int
