"""A conversation as a host program holds it."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from typing import Any

from fanfold.conversation.delivery import mark_delivered
from fanfold.conversation.intake import MessageIntake
from fanfold.conversation.result import Turn
from fanfold.conversation.runner import TurnRunner
from fanfold.conversation.state.records import TurnInput
from fanfold.engine.events import Event, Listener, stream
from fanfold.engine.journal import RunSpec

WELCOME = "\0start"  # the message id of the turn of ON_START


class Conversation:
    """A handle on a stored conversation, which its first turn creates.

    Every turn may raise `ConversationBusy`. Cancelling one stores it as `cancelled`, with the
    text that was shown and the answers of the branches that had finished.
    """

    def __init__(
        self,
        turns: TurnRunner,
        id: str | None,
        user_id: str | None,
        channel: str | None,
        context: Mapping[str, Any] | None,
        variables: Mapping[str, Any] | None,
    ) -> None:
        self._turns = turns
        self._intake = MessageIntake(turns, id, user_id, channel, context, variables)
        self.id = self._intake.id

    async def start(self) -> Turn:
        """The welcome: the turn of ON_START. Asking again gives the same turn."""
        return await self._take(TurnInput(type="start"), WELCOME)

    async def send(
        self,
        text: str = "",
        *,
        message_id: str | None = None,
        reply_to: str | None = None,
        context: Mapping[str, Any] | None = None,
        attachments: Sequence[Mapping[str, str]] | None = None,
    ) -> Turn:
        """Answer a message. One with a `message_id` that was sent before gets the same turn.

        `reply_to` names a question or an action of the turn before; with any other, the message
        is refused in the reply. Raises `ChangedRun` if the `message_id` was another message's.
        The keys of `context` replace the conversation's own, from this message on.
        `attachments` are files that the host keeps, each as `{"id": …, "mime_type": …}`.
        """
        return await self._take(
            self._intake.check_message(text, reply_to, attachments), message_id, context
        )

    def stream(
        self,
        text: str = "",
        *,
        message_id: str | None = None,
        reply_to: str | None = None,
        context: Mapping[str, Any] | None = None,
        attachments: Sequence[Mapping[str, str]] | None = None,
    ) -> AsyncGenerator[Event, None]:
        """As `send`, with events and text as they happen. The last, `run_end`, has the turn.

        Closing the stream early cancels the turn.
        """
        return self._stream(
            self._intake.check_message(text, reply_to, attachments), message_id, context
        )

    async def human(
        self,
        text: str | None = None,
        *,
        resolve: bool | str = False,
        message_id: str | None = None,
        author: str | None = None,
    ) -> Turn:
        """Write to an escalated conversation as the person who took it, or `resolve` it.

        A string for `resolve` is the `decision` that `on_human_complete` reads. `author` is the
        name that the customer sees, and `message_id` is as for `send`. It waits for a turn that
        is running, whatever `on_busy` says.
        """
        given = self._intake.check_human_message(text, resolve, author)
        stored = await self._turns.services.store.conversation(self.id)
        await self._intake.require_escalated(given, message_id, stored)
        return await self._take(given, message_id)

    async def _take(
        self, given: TurnInput, message_id: str | None, context: Mapping[str, Any] | None = None
    ) -> Turn:
        spec = await self._prepare(given, message_id, context)
        turn = await self._execute(spec)
        await mark_delivered(self._turns.services.store, spec)
        return turn

    async def _stream(
        self, given: TurnInput, message_id: str | None, context: Mapping[str, Any] | None
    ) -> AsyncGenerator[Event, None]:
        spec = await self._prepare(given, message_id, context)
        async with aclosing(stream(lambda listener: self._execute(spec, [listener]))) as events:
            async for event in events:
                if event.type == "run_end":
                    await mark_delivered(self._turns.services.store, spec)
                yield event

    async def _prepare(
        self, given: TurnInput, message_id: str | None, context: Mapping[str, Any] | None
    ) -> RunSpec:
        await self._turns.prepare()
        given = given.model_copy(update={"receipt": True})
        return await self._intake.accept(given, message_id, await self._intake.open(), context)

    async def _execute(self, spec: RunSpec, listeners: Sequence[Listener] = ()) -> Turn:
        turn = await self._turns.take(spec, listeners)
        self._intake.forget_variables()
        return turn
