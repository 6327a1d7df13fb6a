"""The interface through which the server, the worker, the CLI and scenarios use a project.

`Project` and `Conversation` are public, so what only fanfold's own hosts need is added here.
"""

from collections.abc import Mapping
from typing import Any

from fanfold.conversation.handle import Conversation
from fanfold.conversation.runner import TurnRunner
from fanfold.conversation.services import Services
from fanfold.conversation.state.records import TurnInput
from fanfold.engine.journal import ConversationInfo, RunSpec
from fanfold.project.folder import Folder
from fanfold.project.project import Project


class HostedConversation(Conversation):
    """A conversation whose host takes a message in stages: check, open, accept, and then run it."""

    def check_message(
        self, text: str, reply_to: str | None = None, attachments: object = None
    ) -> TurnInput:
        """A customer's message as a turn's input. Raises `SettingsError` or `LimitExceeded`."""
        return self._message(text, reply_to, attachments)

    def check_human_message(
        self, text: str | None, resolve: bool | str, author: str | None
    ) -> TurnInput:
        """As `check_message`, for the person who took the conversation."""
        return self._from_person(text, resolve, author)

    async def require_escalated(
        self, given: TurnInput, message_id: str | None, stored: ConversationInfo
    ) -> None:
        """Raises `NotEscalated`, unless the message is one that is sent again."""
        await self._refuse_unless_escalated(given, message_id, stored)

    async def open(self) -> ConversationInfo:
        """Store the conversation if it is new. Raises `OpenedOtherwise` for another user's."""
        return await self._open()

    async def reopen(self) -> ConversationInfo:
        """As `open`, but an existing one must have the same details, apart from credentials."""
        return await self._reopen()

    async def update_context(self, stored: ConversationInfo, context: Mapping[str, Any]) -> None:
        await self._merge_context(stored, context)

    async def accept(
        self,
        given: TurnInput,
        message_id: str | None,
        stored: ConversationInfo,
        context: Mapping[str, Any] | None = None,
    ) -> RunSpec:
        """The run that will answer `given`, for `TurnRunner.take`. Raises `ChangedRun`."""
        return await self._accept(given, message_id, stored, context)


class HostedProject(Project):
    @property
    def folder(self) -> Folder:
        return self._folder

    @property
    def turns(self) -> TurnRunner:
        return self._turns

    @property
    def services(self) -> Services:
        return self._turns.services

    def conversation(
        self,
        id: str | None = None,
        *,
        user_id: str | None = None,
        channel: str | None = None,
        context: Mapping[str, Any] | None = None,
        variables: Mapping[str, Any] | None = None,
    ) -> HostedConversation:
        return HostedConversation(self._turns, id, user_id, channel, context, variables)
