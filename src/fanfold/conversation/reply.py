"""What an agent says in a turn, and the way it reaches a customer who is reading along."""

from collections.abc import Callable, Iterable
from typing import Any

from fanfold.conversation.state.rich_content import RichContent
from fanfold.engine.redaction import scrub, scrub_so_far
from fanfold.engine.scope import Scope

BETWEEN = "\n\n"


class ReplyStream:
    """Sends the reply as `text` events while it grows. `shown` is all that went out."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self.shown = ""
        self._partial = ""
        self._held = ""

    @property
    def has_reader(self) -> bool:
        return self._scope.wants_text

    def piece(self, text: str) -> None:
        """Send part of a line that a model is still writing."""
        if not self._partial:
            text = text.lstrip()
            self._send(BETWEEN if text and self.shown else "")
        self._partial += text
        self.shown += text
        ready, self._held = scrub_so_far(self._held + text)
        self._scope.text(ready)

    def line(self, text: str) -> None:
        """Send a whole line, less whatever went out in pieces."""
        partial, self._partial = scrub(self._partial).rstrip(), ""
        if partial and text.startswith(partial):
            self._send(text[len(partial) :])
        else:
            self._send(BETWEEN + text if self.shown else text)

    def _send(self, text: str) -> None:
        self.shown += text
        held, self._held = self._held, ""
        self._scope.text(held + text)


class ReplyBuffer:
    """The lines that an agent has said. With a `speaker`, the customer sees them at once.

    A `lead` line is spoken before the first of them, if there ever is one.
    """

    def __init__(self, speaker: ReplyStream | None = None, lead: str = "") -> None:
        self.lines: list[str] = []
        self.rich: list[RichContent] = []
        self.speaker = speaker
        self.lead = lead

    @property
    def text(self) -> str:
        return BETWEEN.join(self.lines)

    @property
    def rich_content(self) -> list[dict[str, Any]]:
        return [each.model_dump() for each in self.rich]

    def say(self, text: str) -> None:
        if text := text.strip():
            self._say_lead()
            self.lines.append(text)
            if self.speaker is not None:
                self.speaker.line(text)

    def stream(self) -> Callable[[str], None] | None:
        """Return a callback for a model's text as it is written, or None if nobody is reading.

        Stream only text that is sure to be said afterwards, with `say`.
        """
        if self.speaker is None or not self.speaker.has_reader:
            return None
        speaker = self.speaker

        def piece(text: str) -> None:
            if text.strip():
                self._say_lead()
            speaker.piece(text)

        return piece

    def repeat(self, lines: Iterable[str], *, shown: bool) -> None:
        """Take a child's lines as one's own. If they were `shown`, they are not sent again."""
        if shown:
            self.lines.extend(lines)
        else:
            for line in lines:
                self.say(line)

    def _say_lead(self) -> None:
        lead, self.lead = self.lead, ""
        self.say(lead)
