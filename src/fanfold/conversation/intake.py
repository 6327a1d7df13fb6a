"""Accepting a message: from what its sender gave to the run that will answer it."""

import json
import uuid
from collections.abc import Mapping
from typing import Any

from fanfold.conversation.credentials import (
    credential_entries,
    keep_credentials,
    keep_variables,
    stored_context,
)
from fanfold.conversation.delivery import shown_confirmations, undelivered_run
from fanfold.conversation.runner import TurnRunner, refuse_other_message
from fanfold.conversation.state.records import TurnInput
from fanfold.conversation.uploads import checked_attachments
from fanfold.engine.codec import describe, digest, dumps
from fanfold.engine.errors import FanfoldError, LimitExceeded, SettingsError
from fanfold.engine.journal import ConversationInfo, RunSpec
from fanfold.engine.redaction import run_secrets
from fanfold.engine.secret_refs import from_stored, to_stored

LONGEST_ID = 256


class NotEscalated(FanfoldError):
    """A person wrote to a conversation that its agents have."""


class OpenedOtherwise(SettingsError):
    """A conversation of this id exists, for another user or with other details."""


class MessageIntake:
    """Takes one conversation's messages in stages: check, open, and then accept.

    It runs nothing. `Conversation` and the server give the accepted run to `TurnRunner.take`.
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

    def check_human_message(
        self, text: str | None, resolve: bool | str, author: str | None
    ) -> TurnInput:
        """As `check_message`, for the person who took the conversation."""
        if not text and not resolve:
            raise SettingsError("give `text` for the customer, `resolve`, or both")
        given = self.check_message(text) if text else TurnInput()
        author = None if author is None else _checked("author", author)
        return given.model_copy(update={"type": "human", "resolve": resolve, "author": author})

    async def require_escalated(
        self, given: TurnInput, message_id: str | None, stored: ConversationInfo | None
    ) -> None:
        """Raise `NotEscalated` unless a person has the conversation.

        A message that is sent again passes, since it may be what resolved the conversation.
        """
        store = self._turns.services.store
        if stored is None or not (
            stored.status == "escalated" or await store.run(_run_id(stored, given, message_id))
        ):
            raise NotEscalated(f"conversation {self.id} is not escalated, so no person has it")

    def check_message(
        self, text: str, reply_to: str | None = None, attachments: object = None
    ) -> TurnInput:
        """Return a customer's message as a turn's input, or raise `SettingsError` or
        `LimitExceeded`.
        """
        limit = self._turns.services.settings.limits.message_chars
        if not isinstance(text, str):
            raise TypeError(f"a message is a str, got {type(text).__name__}")
        if len(text) > limit:
            raise LimitExceeded(f"a message of {len(text):,} characters", "message_chars", limit)
        files = checked_attachments(attachments)
        if not (text.strip() or reply_to or files):
            raise SettingsError("the message is empty; give some text, or an action in reply_to")
        return TurnInput(text=text, reply_to=reply_to, attachments=files)

    async def open(self) -> ConversationInfo:
        """Store the conversation if it is new. Raises `OpenedOtherwise` for another user's."""
        new = ConversationInfo(self.id, self._user_id, self._to_stored(self._profile))
        stored = await self._turns.services.store.open_conversation(new)
        if self._user_id not in (None, stored.user_id):
            raise OpenedOtherwise(
                f"conversation {self.id} was not opened for user {self._user_id}; use another id"
            )
        return stored

    async def reopen(self) -> ConversationInfo:
        """As `open`, but an existing one must have the same details. Credentials may be fresh."""
        stored = await self.open()
        known, details = from_stored(stored.profile), dict(self._profile)
        context, had = details.pop("context", {}), known.get("context", {})
        changed = {name: value for name, value in context.items() if had.get(name) != value}
        fresh = credential_entries(self._turns.services, changed)
        if fresh != changed or not details.items() <= known.items():
            raise OpenedOtherwise(f"conversation {self.id} was opened with other details")
        return await self.update_context(stored, fresh)

    async def update_context(
        self, stored: ConversationInfo, context: Mapping[str, Any]
    ) -> ConversationInfo:
        """Replace these entries of the stored context.

        The others stay as stored, so that a process without their key does not lose them.
        """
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

    def forget_variables(self) -> None:
        """Drop the preset variables once a turn has written them, so that no later turn does."""
        self._profile.pop("variables", None)

    async def accept(
        self,
        given: TurnInput,
        message_id: str | None,
        stored: ConversationInfo,
        context: Mapping[str, Any] | None = None,
    ) -> RunSpec:
        """Return the run that will answer a message, or raise `ChangedRun`.

        A message that is sent again changes no context.
        """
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
        await self.update_context(stored, fresh)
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
