"""The interface through which the server, the worker, the CLI and scenarios use a project.

`Project` is public, so what only fanfold's own hosts need is added here.
"""

from collections.abc import Mapping
from typing import Any

from fanfold.conversation.intake import MessageIntake
from fanfold.conversation.runner import TurnRunner
from fanfold.conversation.services import Services
from fanfold.project.folder import Folder
from fanfold.project.project import Project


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

    def intake(
        self,
        id: str | None = None,
        *,
        user_id: str | None = None,
        channel: str | None = None,
        context: Mapping[str, Any] | None = None,
        variables: Mapping[str, Any] | None = None,
    ) -> MessageIntake:
        """As `conversation`, for a host that accepts a message first and runs it later."""
        return MessageIntake(self._turns, id, user_id, channel, context, variables)
