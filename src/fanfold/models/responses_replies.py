"""Replies of OpenAI's Responses API, whole or streamed."""

from collections.abc import Mapping
from typing import Any

from fanfold.engine.usage import Usage
from fanfold.models.adapter import Body
from fanfold.models.errors import error_inside
from fanfold.models.history import finished, parse_call
from fanfold.models.protocol import Finish, Prompt, Reply
from fanfold.models.responses_requests import OUTPUT, without_reasoning

_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_SENT_BACK = {
    "reasoning": ("type", "id", "summary", "content", "encrypted_content"),
    "message": ("type", "id", "role", "status", "content", "phase"),
    "function_call": ("type", "id"),
}


class ResponsesReply:
    """Assembles a reply.

    A model may remark on its work before it answers. That counts only if no answer follows.

    It may also answer twice, so only its first message is streamed as it is written.
    """

    def __init__(self, model: str) -> None:
        self._model = model
        self._response: Body | None = None
        self._done: list[Body] = []
        self._remarks: set[str] = set()
        self._streaming: tuple[Any, Any] | None = None

    def add(self, data: Body, *, whole: bool = False) -> str:
        kind = data.get("type")
        if whole or kind in _ENDINGS:
            self._response = response = data if whole else data["response"]
            if response.get("error") or response.get("status") == "failed":
                raise error_inside(self._model, {"error": response.get("error") or "it failed"})
        elif kind == "error" or data.get("error"):
            raise error_inside(self._model, {"error": data.get("error") or data})
        elif kind == "response.output_item.added" and _is_remark(data["item"]):
            self._remarks.add(data["item"]["id"])
        elif kind == "response.output_item.done":
            self._done.append(data["item"])
        elif kind == "response.output_text.delta" and data.get("item_id") not in self._remarks:
            place = data.get("item_id"), data.get("output_index")
            self._streaming = self._streaming or place
            return str(data["delta"]) if place == self._streaming else ""
        return ""

    def is_complete(self, *, said_done: bool) -> bool:
        return self._response is not None

    def reply(self, prompt: Prompt) -> Reply:
        assert self._response is not None
        response = self._response
        items = _without_repeats(response.get("output") or self._done)
        if response["status"] not in ("completed", "incomplete"):
            raise ValueError("a response that has not ended")
        messages = [item for item in items if item["type"] == "message"]
        answers = [item for item in messages if not _is_remark(item)] or messages
        answers = answers[-1:] if prompt.output else answers
        parts = [part for item in answers for part in item["content"]]
        text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
        calls = tuple(
            parse_call(item.get("call_id") or "", item["name"], item.get("arguments"), {})
            for item in items
            if item["type"] == "function_call"
        )
        refused = any(part["type"] == "refusal" for part in parts)
        finish = "refused" if refused else _finish(response)
        extras = {self._model: {OUTPUT: _to_send_back(items)}} if calls else {}
        usage = _count(self._model, response.get("usage") or {})
        return finished(Reply(text, calls, finish, usage, extras), prompt)


def _is_remark(item: Body) -> bool:
    return item.get("phase") == "commentary"


def _without_repeats(items: list[Body]) -> list[Body]:
    seen: set[Any] = set()
    kept = []
    for item in items:
        marks = {item["id"]} if item.get("id") else set()
        if item["type"] == "message":
            marks.add((_is_remark(item), *(part.get("text") for part in item["content"])))
        if seen.isdisjoint(marks):
            kept.append(item)
        seen |= marks
    return kept


def _finish(response: Body) -> Finish:
    if response.get("status") != "incomplete":
        return "stop"
    reason = (response.get("incomplete_details") or {}).get("reason")
    return "refused" if reason == "content_filter" else "truncated"


def _to_send_back(items: list[Body]) -> list[Body]:
    """Choose the items to send back with the history.

    Nothing is stored at the server, so reasoning is of no use there without its content.
    """
    kept = [
        {key: item[key] for key in _SENT_BACK[item["type"]] if item.get(key) is not None}
        for item in items
        if item["type"] in _SENT_BACK
    ]
    reasoning = [item for item in kept if item["type"] == "reasoning"]
    usable = all(item.get("encrypted_content") or item.get("content") for item in reasoning)
    return kept if reasoning and usable else without_reasoning(kept)


def _count(model: str, usage: Mapping[str, Any]) -> Usage:
    details = usage.get("input_tokens_details") or {}
    return Usage.of_call(
        model,
        int(usage.get("input_tokens") or 0),
        int(usage.get("output_tokens") or 0),
        cached_input_tokens=int(details.get("cached_tokens") or 0),
        cache_write_tokens=int(details.get("cache_write_tokens") or 0),
    )
