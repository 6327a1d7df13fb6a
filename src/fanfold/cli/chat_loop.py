"""The loop that takes turns and prints them, for `chat` and `resume`."""

import shlex
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from typing import Any

from fanfold.cli import output
from fanfold.cli.session import CliSession
from fanfold.conversation.handle import Conversation
from fanfold.engine.errors import ConversationBusy, LimitExceeded

_PROMPT = "you › "


class ChatLoop:
    """Turns are JSON data here. `failed` says whether any gave no proper reply."""

    def __init__(self, session: CliSession, emit: output.Emit | None) -> None:
        self._session = session
        self._emit = emit
        self._causes: set[str] = set()
        self._live = emit is None and sys.stdout.isatty()
        self.failed = False

    def send_each(self, chat: Conversation, messages: Iterable[str]) -> None:
        for message in messages:
            if self._live:
                output.say(f"{_PROMPT}{message}")
            self._session.wait(self._send(chat, message))

    def converse(self, chat: Conversation, project: str, *, is_new: bool) -> None:
        """Talk with whoever is at the terminal, until they leave."""
        with suppress(ImportError):
            import_module("readline")  # gives `input` line editing and a history
        output.say("Type a message. Ctrl-D leaves.")
        self.show(self._session.wait(chat.start()).to_dict() if is_new else {"reply": ""})
        try:
            while True:
                if message := input(_PROMPT).strip():
                    self._send_typed(chat, message)
        except EOFError:
            output.say()
        finally:
            again = shlex.join(["fanfold", "chat", project, "--conversation", chat.id])
            if advice := self._session.advice(again):
                output.note(f"\nTo pick this conversation up: {advice}")

    def show(self, turn: dict[str, Any]) -> None:
        if self._emit is not None:
            self._emit(turn)
        elif self._live:
            from fanfold.cli.views.live import print_reply

            print_reply(reply_text(turn), turn)
        else:
            output.say(reply_text(turn))
        self._tell_failure(turn)

    def _send_typed(self, chat: Conversation, message: str) -> None:
        self._causes.clear()
        try:
            self._session.wait(self._send(chat, message))
        except (LimitExceeded, ConversationBusy) as error:
            output.fail(str(error))

    async def _send(self, chat: Conversation, message: str) -> None:
        if not self._live:
            return self.show((await chat.send(message)).to_dict())
        from fanfold.cli.views.live import follow

        return self.show(await follow(chat.stream(message)))

    def _tell_failure(self, turn: dict[str, Any]) -> None:
        if turn.get("status") not in ("failed", "cancelled"):
            return
        self.failed = True
        reasons = (each["reason"] for each in turn["requests"] if each["status"] == "failed")
        cause = next(filter(None, reasons), f"run {turn['run']} ended as {turn['status']}")
        if cause not in self._causes:
            self._causes.add(cause)
            output.fail(cause)


def reply_text(turn: dict[str, Any]) -> str:
    """The reply, and any button that it does not name."""
    reply: str = turn["reply"]
    labels = [each["label"] for each in turn.get("actions", ()) if each["label"] not in reply]
    return "\n".join(filter(None, (reply, "  ".join(f"[{label}]" for label in labels))))
