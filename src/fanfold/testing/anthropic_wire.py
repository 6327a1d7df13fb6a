"""The server's side of Anthropic Messages."""

import json
import re
from collections.abc import Iterator
from typing import Any

from anthropic.types import message_create_params as params

from fanfold.engine.file import File
from fanfold.models.adapter import without
from fanfold.models.protocol import Message, OutputSchema, Prompt, Reply, ToolCall, ToolSpec
from fanfold.testing import provider_rules, sdk_types
from fanfold.testing.file_parts import anthropic_file
from fanfold.testing.script import pieces

_REASONS = {
    "stop": "end_turn",
    "tool_calls": "tool_use",
    "truncated": "max_tokens",
    "refused": "refusal",
}
_NO_TEMPERATURE = re.compile(r"claude-[a-z]+-(4-[7-9]|[5-9])")
_MOST_MARKERS = 4
_LEAST_BUDGET = 1024


def read(body: dict[str, Any]) -> Prompt:
    """Raises `ValueError` for a request that Anthropic would refuse."""
    streams = body.get("stream") is True
    sdk_types.require(
        without(body, "temperature"),  # which the SDK has dropped, and older models still take
        params.MessageCreateParamsStreaming if streams else params.MessageCreateParamsNonStreaming,
    )
    turns = [(turn["role"], _blocks(turn["content"])) for turn in body["messages"]]
    _check(turns)
    _check_settings(body, [block for _, blocks in turns for block in blocks])
    choice = body.get("tool_choice", {"type": "auto"})
    output = body.get("output_config", {}).get("format")
    prompt = Prompt(
        _text(_blocks(body.get("system", ""))),
        tuple(message for role, blocks in turns for message in _messages(role, blocks)),
        tuple(
            ToolSpec(tool["name"], tool.get("description", ""), tool["input_schema"])
            for tool in body.get("tools", ())
        ),
        choice.get("name") or choice["type"].replace("any", "required"),
        output and OutputSchema(output["schema"].get("title", ""), output["schema"]),
        body.get("temperature"),
        body["max_tokens"],
    )
    provider_rules.check_claude(prompt)
    return prompt


def whole(body: dict[str, Any], reply: Reply) -> dict[str, Any]:
    content: list[dict[str, Any]] = [{"type": "text", "text": reply.text}] if reply.text else []
    content += [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments or {}}
        for call in reply.tool_calls
    ]
    cached = sum(counts["cached_input_tokens"] for counts in reply.usage.by_model.values())
    written = sum(counts["cache_write_tokens"] for counts in reply.usage.by_model.values())
    return {
        "id": "msg_scripted",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": content,
        "stop_reason": _REASONS[reply.finish],
        "stop_sequence": None,
        "usage": {
            "input_tokens": reply.usage.input_tokens - cached - written,
            "cache_creation_input_tokens": written,
            "cache_read_input_tokens": cached,
            "output_tokens": reply.usage.output_tokens,
        },
    }


def stream(body: dict[str, Any], reply: Reply) -> Iterator[tuple[str, bool]]:
    """Yield each event, and whether it carries a token."""
    message = whole(body, reply)
    opening = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield _event("message_start", message=message | opening), False
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty, kind, key, text = block | {"text": ""}, "text_delta", "text", block["text"]
        else:
            empty, kind, key = block | {"input": {}}, "input_json_delta", "partial_json"
            text = json.dumps(block["input"])
        yield _event("content_block_start", index=index, content_block=empty), False
        for piece in pieces(text):
            yield _event("content_block_delta", index=index, delta={"type": kind, key: piece}), True
        yield _event("content_block_stop", index=index), False
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    usage = {"output_tokens": reply.usage.output_tokens}
    yield _event("message_delta", delta=ending, usage=usage), False
    yield _event("message_stop"), False


def _event(type: str, **data: Any) -> str:
    return f"event: {type}\ndata: {json.dumps({'type': type, **data})}\n\n"


def _check(turns: list[tuple[str, list[dict[str, Any]]]]) -> None:
    if not turns or turns[0][0] != "user" or turns[-1][0] != "user":
        raise ValueError("messages must begin and end with the user")
    called: list[str] = []
    seen: list[str] = []
    for _, blocks in turns:
        if not blocks or any(b["type"] == "text" and not b["text"].strip() for b in blocks):
            raise ValueError("text content blocks must contain non-whitespace text")
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        leading = [block.get("tool_use_id") for block in blocks[: len(results)]]
        if sorted(results) != sorted(called) or leading != results:
            raise ValueError(f"the message after tool_use {called} must begin with their results")
        called = [block["id"] for block in blocks if block["type"] == "tool_use"]
        seen += called
    if len(set(seen)) < len(seen):
        raise ValueError("tool_use ids must be unique")


def _check_settings(body: dict[str, Any], blocks: list[dict[str, Any]]) -> None:
    thinking = body.get("thinking", {"type": "disabled"})
    thinks = thinking["type"] != "disabled"
    if body.get("temperature", 1) != 1 and (thinks or _NO_TEMPERATURE.match(body["model"])):
        raise ValueError("temperature is not supported for this model, or while it thinks")
    if not thinking.get("budget_tokens", _LEAST_BUDGET) >= _LEAST_BUDGET:
        raise ValueError(f"thinking.budget_tokens must be at least {_LEAST_BUDGET}")
    if body["max_tokens"] <= thinking.get("budget_tokens", 0):
        raise ValueError("max_tokens must be greater than thinking.budget_tokens")
    if thinks and body.get("tool_choice", {}).get("type") in ("any", "tool"):
        raise ValueError("Thinking may not be enabled when tool_choice forces tool use")
    marked = [body, *body.get("tools", ()), *_blocks(body.get("system", "")), *blocks]
    if sum("cache_control" in each for each in marked) > _MOST_MARKERS:
        raise ValueError(f"A maximum of {_MOST_MARKERS} blocks with cache_control may be provided")


def _messages(role: Any, blocks: list[dict[str, Any]]) -> Iterator[Message]:
    for block in blocks:
        if block["type"] == "tool_result":
            text, failed = _text(_blocks(block.get("content", ""))), block.get("is_error", False)
            yield Message("tool", text, tool_call_id=block["tool_use_id"], is_error=failed)
    calls = tuple(ToolCall(b["id"], b["name"], b["input"]) for b in blocks if "input" in b)
    if role == "user":
        yield from _user_messages(blocks)
    elif (text := _text(blocks)) or calls:
        yield Message(role, text, calls)


def _user_messages(blocks: list[dict[str, Any]]) -> Iterator[Message]:
    """One for each text, with the files that come before it."""
    files: tuple[File, ...] = ()
    for block in blocks:
        if block["type"] in ("image", "document"):
            files += (anthropic_file(block),)
        elif block["type"] == "text":
            yield Message("user", block["text"], files=files)
            files = ()
    if files:
        yield Message("user", files=files)


def _blocks(content: Any) -> list[dict[str, Any]]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text(blocks: list[dict[str, Any]]) -> str:
    return "\n".join(block["text"] for block in blocks if block["type"] == "text")
