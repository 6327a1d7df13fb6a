"""A conversation as a host program holds it."""

import json
import uuid
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from typing import Any

from fanfold.conversation.credentials import (
    credential_entries,
    keep_credentials,
    keep_variables,
    stored_context,
)
from fanfold.conversation.delivery import mark_delivered, shown_confirmations, undelivered_run
from fanfold.conversation.result import Turn
from fanfold.conversation.runner import TurnRunner, refuse_other_message
from fanfold.conversation.state.records import TurnInput
from fanfold.conversation.uploads import checked_attachments
from fanfold.engine.codec import describe, digest, dumps
from fanfold.engine.errors import FanfoldError, LimitExceeded, SettingsError
from fanfold.engine.events import Event, Listener, stream
from fanfold.engine.journal import ConversationInfo, RunSpec
from fanfold.engine.redaction import run_secrets
from fanfold.engine.secret_refs import from_stored, to_stored

LONGEST_ID = 256
WELCOME = "\0start"  # the message id of the turn of ON_START


class NotEscalated(FanfoldError):
    """A person wrote to a conversation that its agents have."""


class OpenedOtherwise(SettingsError):
    """A conversation of this id exists, for another user or with other details."""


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
        self.id = f"c_{uuid.uuid4().hex[:20]}" if id is None else _checked("a conversation id", id)
        self._user_id = None if user_id is None else _checked("user_id", user_id)
        given = {"channel": channel, "context": context, "variables": variables}
        self._profile = json.loads(describe({key: value for key, value in given.items() if value}))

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
        return await self._take(self._message(text, reply_to, attachments), message_id, context)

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
        return self._stream(self._message(text, reply_to, attachments), message_id, context)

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
        given = self._from_person(text, resolve, author)
        stored = await self._turns.services.store.conversation(self.id)
        await self._refuse_unless_escalated(given, message_id, stored)
        return await self._take(given, message_id)

    def _from_person(self, text: str | None, resolve: bool | str, author: str | None) -> TurnInput:
        if not text and not resolve:
            raise SettingsError("give `text` for the customer, `resolve`, or both")
        given = self._message(text, None) if text else TurnInput()
        author = None if author is None else _checked("author", author)
        return given.model_copy(update={"type": "human", "resolve": resolve, "author": author})

    async def _refuse_unless_escalated(
        self, given: TurnInput, message_id: str | None, stored: ConversationInfo | None
    ) -> None:
        """A message that is sent again passes, since it may be what resolved the conversation."""
        store = self._turns.services.store
        if stored is None or not (
            stored.status == "escalated" or await store.run(_run_id(stored, given, message_id))
        ):
            raise NotEscalated(f"conversation {self.id} is not escalated, so no person has it")

    def _message(self, text: str, reply_to: str | None, attachments: object = None) -> TurnInput:
        limit = self._turns.services.settings.limits.message_chars
        if not isinstance(text, str):
            raise TypeError(f"a message is a str, got {type(text).__name__}")
        if len(text) > limit:
            raise LimitExceeded(f"a message of {len(text):,} characters", "message_chars", limit)
        files = checked_attachments(attachments)
        if not (text.strip() or reply_to or files):
            raise SettingsError("the message is empty; give some text, or an action in reply_to")
        return TurnInput(text=text, reply_to=reply_to, attachments=files)

    async def _open(self) -> ConversationInfo:
        new = ConversationInfo(self.id, self._user_id, self._to_stored(self._profile))
        stored = await self._turns.services.store.open_conversation(new)
        if self._user_id not in (None, stored.user_id):
            raise OpenedOtherwise(
                f"conversation {self.id} was not opened for user {self._user_id}; use another id"
            )
        return stored

    async def _reopen(self) -> ConversationInfo:
        """As `_open`, but an existing one must have the same details. Credentials may be fresh."""
        stored = await self._open()
        known, details = from_stored(stored.profile), dict(self._profile)
        context, had = details.pop("context", {}), known.get("context", {})
        changed = {name: value for name, value in context.items() if had.get(name) != value}
        fresh = credential_entries(self._turns.services, changed)
        if fresh != changed or not details.items() <= known.items():
            raise OpenedOtherwise(f"conversation {self.id} was opened with other details")
        return await self._merge_context(stored, fresh)

    async def _merge_context(
        self, stored: ConversationInfo, context: Mapping[str, Any]
    ) -> ConversationInfo:
        """Other entries stay as stored, so that a process without their key does not lose them."""
        services = self._turns.services
        if not (entries := stored_context(services, context)):
            return stored

        def merge(text: str) -> str:
            profile = json.loads(text)
            return dumps(profile | {"context": profile.get("context", {}) | entries})

        return await services.store.change_profile(self.id, merge) or stored

    def _to_stored(self, data: Mapping[str, Any]) -> str:
        """A profile or a turn's input, in which no credential can be read."""
        services, rest = self._turns.services, dict(data)
        services.models.keep_keys()
        with run_secrets():
            keep_credentials(services, context := rest.pop("context", None) or {})
            keep_variables(services, rest.get("variables") or {})
            stored = to_stored(dumps(rest))
        if not context:
            return stored
        return dumps(json.loads(stored) | {"context": stored_context(services, context)})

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
        return await self._accept(given, message_id, await self._open(), context)

    async def _execute(self, spec: RunSpec, listeners: Sequence[Listener] = ()) -> Turn:
        turn = await self._turns.take(spec, listeners)
        self._profile.pop("variables", None)
        return turn

    async def _accept(
        self,
        given: TurnInput,
        message_id: str | None,
        stored: ConversationInfo,
        context: Mapping[str, Any] | None = None,
    ) -> RunSpec:
        """The run that answers a message. One that is sent again changes no context."""
        store, fresh = self._turns.services.store, json.loads(describe(dict(context or {})))
        shown = await shown_confirmations(store, stored)
        if given.shown is not None:  # its sender may have held it back while they were asked
            shown = [id for id in shown if id in given.shown]
        follows = undelivered_run(stored) if given.follows is None else given.follows
        given = given.model_copy(update={"shown": shown, "follows": follows})
        spec = self._spec(given, message_id, stored, fresh)
        if message_id is not None and (earlier := await store.run(spec.id)) is not None:
            refuse_other_message(spec, earlier.spec)
            return spec
        await self._merge_context(stored, fresh)
        if "context" in self._profile:
            self._profile["context"] |= fresh
        return spec

    def _spec(
        self,
        given: TurnInput,
        message_id: str | None,
        stored: ConversationInfo,
        context: dict[str, Any],
    ) -> RunSpec:
        profile = from_stored(stored.profile)
        if stored.state is not None:  # presets are written once, and then belong to the agent
            profile.pop("variables", None)
        profile |= self._profile
        profile["context"] = profile.get("context", {}) | context
        if message_id is not None and given.type != "start":
            given = given.model_copy(update={"message_id": str(message_id)})
        return RunSpec(
            id=_run_id(stored, given, message_id),
            kind="turn",
            name=self._turns.services.entry,
            input=self._to_stored(given.model_dump() | profile),
            origin=self._turns.origin,
            conversation=self.id,
            user_id=stored.user_id,
        )


def _run_id(stored: ConversationInfo, given: TurnInput, message_id: str | None) -> str:
    """People's ids are apart from the customer's, so that neither can use up one of the other's."""
    sender = ["human"] if given.type == "human" else []
    unique = uuid.uuid4().hex if message_id is None else digest([stored.key, message_id, *sender])
    return f"r_{unique[:24]}"


def _checked(what: str, value: str) -> str:
    if not isinstance(value, str) or not 0 < len(value) <= LONGEST_ID or not value.isprintable():
        raise SettingsError(f"{what} is 1 to {LONGEST_ID} printable characters, got {value!r:.80}")
    return value
