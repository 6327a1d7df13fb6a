"""Taking out the reasoning that some servers leave in a reply's text."""

import re
from dataclasses import replace

from fanfold.models.protocol import OnText, Prompt, Reply

_CLOSERS = {
    "<think>": "</think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<seed:think>": "</seed:think>",
    "<|channel|>analysis": "<|channel|>final<|message|>",
    "<|channel>thought": "<channel|>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
}
# An author may ask for these, as parts of the answer.
_ORDINARY = ("<thinking>", "<thought>", "<reasoning>")
_ONLY_AT_THE_START = ("<thought>", "<reasoning>")
_OPENER = re.compile("|".join(map(re.escape, _CLOSERS)))
_BEGINNINGS = {tag[:size] for tag in _CLOSERS for size in range(1, len(tag))}
_FIRST_CHARACTER = re.compile("|".join(re.escape(tag[0]) for tag in _CLOSERS))
_LONGEST = max(map(len, _CLOSERS))
_MOST_BLANKS = 1000
_QUOTES = ("`", '"', "'")
_END = "</think>"


class ReasoningFilter:
    """Extracts the answer from one reply, as its text arrives and once it is whole.

    A reply that `begins_inside` its reasoning may mark only the end of it, so nothing of that one
    is passed to `on_text` before it is whole. False says that it is not known to, and None that it
    never does.
    """

    def __init__(
        self, prompt: Prompt, on_text: OnText | None, *, begins_inside: bool | None
    ) -> None:
        self._prompt = prompt
        self._on_text = on_text
        self._begins_inside = begins_inside
        self._scanner = _Scanner(prompt)
        self._heard: list[str] = []
        self.began_inside = False
        """Whether the whole reply turned out to."""

    def feed(self, piece: str) -> None:
        if self._on_text and not self._begins_inside and (text := self._scanner.add(piece)):
            self._heard.append(text)
            self._on_text(text)

    def answer(self, reply: Reply) -> Reply:
        text, whole = reply.text, reply.finish != "truncated"
        before, end, after = text.partition(_END)
        stands_alone = end and "<think>" not in before and not before.endswith(_QUOTES)
        if stands_alone and self._begins_inside is not None:
            self.began_inside = self._begins_inside or not _quotes(self._prompt, _END)
            text = after.lstrip() if self.began_inside else text
        elif self._begins_inside and not whole and not end:
            text = ""
        scanner = _Scanner(self._prompt)
        text = scanner.add(text) + (scanner.rest() if whole else "")
        heard = "".join(self._heard)
        is_answer = whole and reply.finish != "refused"
        if self._on_text and is_answer and text != heard and text.startswith(heard):
            self._on_text(text[len(heard) :])
        return reply if text == reply.text else replace(reply, text=text)


class _Scanner:
    """Extracts the text outside the tags. What may be the start of a tag is held back."""

    def __init__(self, prompt: Prompt) -> None:
        self._prompt = prompt
        self._unread = ""
        self._closer = ""
        self._block: list[str] = []
        self._last = ""
        self._reasoned = False

    def add(self, piece: str) -> str:
        self._unread += piece
        given: list[str] = []
        while self._skip_block() if self._closer else self._read(given):
            pass
        return "".join(given)

    def rest(self) -> str:
        """Return the text that was held back.

        A tag that is never closed is reasoning at the start of a reply, and else a word.
        """
        return "" if self._closer and not self._last else "".join([*self._block, self._unread])

    def _skip_block(self) -> bool:
        _, closed, after = self._unread.partition(self._closer)
        if closed:
            self._unread, self._closer, self._reasoned = after, "", True
            self._block.clear()
        else:
            self._block.append(self._unread[: -len(self._closer)])
            self._unread = self._unread[-len(self._closer) :]
        return bool(closed)

    def _read(self, given: list[str]) -> bool:
        unread = self._unread.lstrip() if self._reasoned and not self._last else self._unread
        found = _OPENER.search(unread)
        end = found.start() if found else _settled(unread)
        text = unread[:end]
        leads = not self._last and not text.strip() and len(text) < _MOST_BLANKS
        if leads and found is None:
            return False
        if found and self._opens(found[0], "" if leads else text[-1:] or self._last):
            self._closer, self._block, end = _CLOSERS[found[0]], [found[0]], found.end()
            text = "" if leads else text
        elif found:
            text, end = unread[: found.end()], found.end()
        given.append(text)
        self._unread, self._last = unread[end:], text[-1:] or self._last
        return found is not None

    def _opens(self, tag: str, before: str) -> bool:
        if tag in _ORDINARY and tag in self._prompt.system:
            return False
        if not before:
            return True
        return not (tag in _ONLY_AT_THE_START or before in _QUOTES or _quotes(self._prompt, tag))


def _settled(text: str) -> int:
    """Measure how much of a text with no tag cannot be the start of one."""
    for first in _FIRST_CHARACTER.finditer(text, max(len(text) - _LONGEST, 0)):
        if text[first.start() :] in _BEGINNINGS:
            return first.start()
    return len(text)


def _quotes(prompt: Prompt, tag: str) -> bool:
    """Whether the model was given the tag, and so may be repeating it."""
    return any(tag in message.text for message in prompt.messages)
