"""The server's side of OpenAI's Responses API. Its model reasons before each batch of calls."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, pairwise
from typing import Any

from openai.types.responses import response_create_params as params

from fanfold.engine.codec import digest
from fanfold.models.protocol import Message, OutputSchema, Prompt, Reply, ToolCall, ToolSpec
from fanfold.testing import provider_rules, sdk_types
from fanfold.testing.file_parts import openai_files
from fanfold.testing.script import pieces

_INCOMPLETE = {"truncated": "max_output_tokens", "refused": "content_filter"}
_FEWEST_TOKENS = 16


def read(body: dict[str, Any]) -> Prompt:
    """Raises `ValueError` for a request that OpenAI would refuse."""
    streams = body.get("stream") is True
    sdk_types.require(
        body,
        params.ResponseCreateParamsStreaming
        if streams
        else params.ResponseCreateParamsNonStreaming,
    )
    given = body["input"]
    items = [{"role": "user", "content": given}] if isinstance(given, str) else given
    _check(body, items)
    system = [each for each in items if each.get("role") in ("system", "developer")]
    choice, form = body.get("tool_choice", "auto"), body.get("text", {}).get("format", {})
    output = form if form.get("type") == "json_schema" else None
    prompt = Prompt(
        "\n".join(filter(None, (body.get("instructions"), *map(_text, system)))),
        _messages([each for each in items if each not in system], body["model"]),
        tuple(
            ToolSpec(tool["name"], tool.get("description") or "", tool["parameters"] or {})
            for tool in body.get("tools", ())
        ),
        choice if isinstance(choice, str) else choice["name"],
        output and OutputSchema(output["name"], output["schema"]),
        body.get("temperature"),
        body.get("max_output_tokens"),
    )
    provider_rules.check_openai(body, prompt, output)
    return prompt


def whole(body: dict[str, Any], reply: Reply) -> dict[str, Any]:
    usage, reason = reply.usage, _INCOMPLETE.get(reply.finish)
    details = {
        name: sum(counts[key] for counts in usage.by_model.values())
        for name, key in (
            ("cached_tokens", "cached_input_tokens"),
            ("cache_write_tokens", "cache_write_tokens"),
        )
    }
    return {
        "id": "resp_scripted",
        "object": "response",
        "created_at": 1,
        "model": body["model"],
        "status": "completed" if reason is None else "incomplete",
        "error": None,
        "incomplete_details": reason and {"reason": reason},
        "output": list(_output(reply)),
        "parallel_tool_calls": True,
        "tool_choice": body.get("tool_choice", "auto"),
        "tools": body.get("tools", []),
        "usage": {
            "input_tokens": usage.input_tokens,
            "input_tokens_details": details,
            "output_tokens": usage.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage.input_tokens + usage.output_tokens,
        },
    }


def stream(body: dict[str, Any], reply: Reply) -> Iterator[tuple[str, bool]]:
    """Yield each event, and whether it carries a token."""
    response, numbers = whole(body, reply), count()

    def event(name: str, **data: Any) -> str:
        sent = {"type": f"response.{name}", "sequence_number": next(numbers), **data}
        return f"event: {sent['type']}\ndata: {json.dumps(sent)}\n\n"

    opening: dict[str, Any] = {"status": "in_progress", "output": [], "usage": None}
    yield event("created", response=response | opening), False
    for index, item in enumerate(response["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        empty = {key: type(item[key])() for key in ("content", "arguments") if key in item}
        yield event("output_item.added", output_index=index, item=item | empty), False
        if item["type"] == "message":
            at["content_index"], part = 0, item["content"][0]
            yield event("content_part.added", **at, part=part | {"text": ""}), False
            for piece in pieces(part["text"]):
                yield event("output_text.delta", **at, delta=piece, logprobs=[]), True
            yield event("output_text.done", **at, text=part["text"], logprobs=[]), False
            yield event("content_part.done", **at, part=part), False
        for piece in pieces(item.get("arguments", "")):
            yield event("function_call_arguments.delta", **at, delta=piece), True
        yield event("output_item.done", output_index=index, item=item), False
    yield event(response["status"], response=response), False


def _output(reply: Reply) -> Iterator[dict[str, Any]]:
    mark = digest([reply.text, [call.id for call in reply.tool_calls]])
    if reply.tool_calls:
        yield {"type": "reasoning", "id": f"rs_{mark}", "summary": [], "encrypted_content": mark}
    if reply.text:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        said = {"role": "assistant", "status": "completed", "content": [part]}
        yield {"type": "message", "id": f"msg_{mark}", **said}
    for index, call in enumerate(reply.tool_calls):
        arguments = '{"unfinished": ' if call.arguments is None else json.dumps(call.arguments)
        made = {"call_id": call.id, "name": call.name, "arguments": arguments}
        yield {"type": "function_call", "id": f"fc_{mark}_{index}", **made}


def _check(body: dict[str, Any], items: list[dict[str, Any]]) -> None:
    if not items:
        raise ValueError("input must not be empty")
    if (body.get("max_output_tokens") or _FEWEST_TOKENS) < _FEWEST_TOKENS:
        raise ValueError(f"max_output_tokens must be at least {_FEWEST_TOKENS}")
    reasoned = set()
    for item, following in pairwise([*items, {}]):
        kind, _, mark = item.get("id", "").partition("_")
        if item.get("type") == "reasoning":
            if item.get("encrypted_content") != mark:
                raise ValueError(f"The encrypted content for item {item['id']} is not valid")
            if mark not in following.get("id", ""):
                raise ValueError(f"Item {item['id']} was provided without its following item")
            reasoned.add(mark)
        elif kind == "fc" and mark.partition("_")[0] not in reasoned:
            raise ValueError(f"Item {item['id']} was provided without its 'reasoning' item")


def _messages(items: list[dict[str, Any]], model: str) -> tuple[Message, ...]:
    messages: list[Message] = []
    for item in items:
        match item.get("type", "message"):
            case "message":
                files = tuple(openai_files(item["content"], model))
                messages.append(Message(item["role"], _text(item), files=files))
            case "function_call_output":
                messages.append(Message("tool", item["output"], tool_call_id=item["call_id"]))
            case "function_call":
                call = ToolCall(item["call_id"], item["name"], json.loads(item["arguments"]))
                follows = messages and messages[-1].role == "assistant"
                said = messages.pop() if follows else Message("assistant")
                messages.append(replace(said, tool_calls=(*said.tool_calls, call)))
    return tuple(messages)


def _text(item: dict[str, Any]) -> str:
    content = item["content"]
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)
