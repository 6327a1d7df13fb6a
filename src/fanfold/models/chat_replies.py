"""Chat Completions replies, whole or streamed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from fanfold.engine.usage import Usage
from fanfold.models.adapter import Body
from fanfold.models.chat_requests import CALL_EXTRAS, MESSAGE_EXTRAS
from fanfold.models.errors import discarded, error_inside
from fanfold.models.history import finished, parse_call
from fanfold.models.protocol import Finish, Prompt, Reply

_FINISHES: dict[str | None, Finish] = {
    "length": "truncated",
    "model_length": "truncated",
    "content_filter": "refused",
}
_GROWS = {"reasoning.text": "text", "reasoning.summary": "summary", "thinking": "thinking"}


@dataclass(slots=True)
class _Call:
    index: int | None
    id: str
    name: str = ""
    arguments: list[Any] = field(default_factory=list)
    extras: Body = field(default_factory=dict)

    @property
    def written(self) -> Any:
        return self.arguments[0] if len(self.arguments) == 1 else "".join(self.arguments)

    def is_followed_by(self, id: str, name: str, arguments: Any) -> bool:
        """Whether a delta at this call's index begins another call.

        Gemini gives parallel calls one index and no ids; others repeat the name in every delta.
        """
        if id and self.id and id != self.id:
            return bool(name)
        if not name or not self.name:
            return False
        whole = bool(self.arguments) and not parse_call("", "", self.written, {}).error
        if name != self.name:
            return True
        return whole and (bool(arguments) or not id)


class ChatReply:
    """Puts a reply together from one response, or from the chunks of a stream."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._text: list[str] = []
        self._calls: list[_Call] = []
        self._extras: Body = {}
        self._usage: Mapping[str, Any] = {}
        self._refused = False
        self.reason: str | None = None

    def add(self, data: Body, *, whole: bool = False) -> str:
        """Take in a response or a chunk, and return its text."""
        if data.get("error"):
            raise error_inside(self._model, data)
        self._usage = data.get("usage") or self._usage
        if not whole and not data.get("choices"):
            return ""
        choice = data["choices"][0]
        if reason := choice.get("finish_reason"):
            self.reason = reason.partition(":")[0]  # Gemini adds its own reason after a colon
        # LiteLLM gives "stop" for a reason that OpenAI does not have, and keeps that apart.
        native = (choice.get("provider_specific_fields") or {}).get("native_finish_reason")
        reasons = {self.reason, str(native).lower()}
        if reasons & {"function_call_filter", "malformed_function_call"}:
            raise discarded(self._model, native or reason)
        if choice.get("error") or reasons & {"error", "network_error"}:
            raise error_inside(self._model, choice)
        said = choice.get("message" if whole else "delta") or {}
        if whole and not said and self.reason not in _FINISHES:
            raise ValueError("a choice with no message")
        for call in said.get("tool_calls") or ():
            self._add_call(call, whole)
        for key in MESSAGE_EXTRAS:
            if key in ("reasoning_details", "thinking_blocks") and not whole:
                for piece in said.get(key) or ():
                    _add_reasoning(self._extras.setdefault(key, []), piece)
            elif value := said.get(key):
                grows = key in self._extras and not isinstance(value, dict)
                self._extras[key] = self._extras[key] + value if grows else value
        self._refused |= bool(said.get("refusal"))
        text = _text(said.get("content") or said.get("refusal") or "")
        self._text.append(text)
        return text

    def is_complete(self, *, said_done: bool) -> bool:
        return self.reason is not None or (said_done and bool(self._text))

    def reply(self, prompt: Prompt) -> Reply:
        calls = [
            parse_call(call.id, call.name, call.written, self._own(call.extras))
            for call in self._calls
        ]
        finish = "refused" if self._refused else _FINISHES.get(self.reason, "stop")
        extras = self._own(self._extras) if calls else {}
        return finished(
            Reply("".join(self._text), tuple(calls), finish, self._count(), extras), prompt
        )

    def _add_call(self, delta: Body, whole: bool) -> None:
        function = delta.get("function") or {}
        index, id = delta.get("index"), delta.get("id") or ""
        name, arguments = function.get("name") or "", function.get("arguments")
        call = next((each for each in reversed(self._calls) if each.index == index), None)
        if whole or call is None or call.is_followed_by(id, name, arguments):
            self._calls.append(call := _Call(index, id))
        call.name = call.name or name
        if arguments not in (None, ""):
            call.arguments.append(arguments)
        call.extras |= {key: delta[key] for key in CALL_EXTRAS if delta.get(key)}

    def _own(self, extras: Body) -> Body:
        """File a reply's extras under their model, since any other would refuse them."""
        return {self._model: extras} if extras else {}

    def _count(self) -> Usage:
        usage = self._usage
        read = int(usage.get("prompt_tokens") or 0)
        # Gemini counts its thinking in the total alone.
        written = max(usage.get("completion_tokens") or 0, (usage.get("total_tokens") or 0) - read)
        details = usage.get("prompt_tokens_details") or {}
        return Usage.of_call(
            self._model,
            read,
            int(written),
            cached_input_tokens=int(details.get("cached_tokens") or 0),
            cache_write_tokens=int(details.get("cache_write_tokens") or 0),
        )


def _add_reasoning(blocks: list[Body], piece: Body) -> None:
    """Join pieces of reasoning.

    A gateway streams a block in pieces, and its signature holds only for the whole.
    """
    last, key = blocks[-1] if blocks else {}, _GROWS.get(piece.get("type", ""))
    same = all(last.get(label) == piece.get(label) for label in ("type", "index"))
    if key and same and not last.get("signature"):
        so_far, more = last.get(key) or "", piece.get(key) or ""
        text = so_far if piece.get("signature") and more == so_far else so_far + more
        last |= {name: value for name, value in piece.items() if value} | {key: text}
    else:
        blocks.append(dict(piece))


def _text(content: Any) -> str:
    """Return a content's text. Mistral's reasoning models send a list of parts."""
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content if part["type"] == "text")
