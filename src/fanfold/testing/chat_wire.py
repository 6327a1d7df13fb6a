"""The server's side of Chat Completions."""

import json
import re
from collections.abc import Iterator
from typing import Any

from openai.types.chat import completion_create_params as params

from fanfold.models.adapter import without
from fanfold.models.protocol import Message, OutputSchema, Prompt, Reply, ToolCall, ToolSpec
from fanfold.testing import provider_rules, sdk_types
from fanfold.testing.file_parts import openai_files
from fanfold.testing.script import pieces

_REASONS = {"truncated": "length", "refused": "content_filter"}
_MISTRALS = re.compile("[sx]tral")
_NEWER = re.compile(r"gpt-5\.[5-9]|gpt-[6-9]")
_ALWAYS_REASONS = re.compile(r"gpt-6(\.\d)?-astra|gpt-6\.\d-sol")
_ONLY_RESPONSES = re.compile(r"(gpt-|o\d).*-(pro|codex)\b")


def read(body: dict[str, Any]) -> Prompt:
    """Raises `ValueError` for a request that OpenAI would refuse."""
    plain = [_without_extensions(each, str(body.get("model"))) for each in body["messages"]]
    streams = body.get("stream") is True
    sdk_types.require(
        body | {"messages": plain},
        params.CompletionCreateParamsStreaming
        if streams
        else params.CompletionCreateParamsNonStreaming,
    )
    if "stream_options" in body and not streams:
        raise ValueError("stream_options is only allowed when stream is true")
    if not body["messages"] or body.get("tools") == []:
        raise ValueError("messages and tools must not be empty arrays")
    system = [each for each in body["messages"] if each["role"] in ("system", "developer")]
    messages = [_message(each, body["model"]) for each in body["messages"] if each not in system]
    functions = [tool["function"] for tool in body.get("tools", ())]
    choice = body.get("tool_choice", "auto")
    output = (body.get("response_format") or {}).get("json_schema")
    prompt = Prompt(
        "\n".join(_text(each) for each in system),
        tuple(messages),
        tuple(
            ToolSpec(f["name"], f.get("description", ""), f.get("parameters", {}))
            for f in functions
        ),
        choice if isinstance(choice, str) else choice["function"]["name"],
        output and OutputSchema(output["name"], output["schema"]),
        body.get("temperature"),
        body.get("max_completion_tokens", body.get("max_tokens")),
    )
    provider_rules.check_openai(body, prompt, output)
    _check_model(body, prompt)
    return prompt


def whole(body: dict[str, Any], reply: Reply) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": reply.text}
    if reply.tool_calls:
        message |= {"content": reply.text or None, "tool_calls": list(map(_call, reply.tool_calls))}
    choice = {"index": 0, "message": message, "finish_reason": _reason(reply)}
    return _envelope(body, "chat.completion") | {"choices": [choice], "usage": _usage(reply)}


def stream(body: dict[str, Any], reply: Reply) -> Iterator[tuple[str, bool]]:
    """Yield each event, and whether it carries a token."""
    envelope = _envelope(body, "chat.completion.chunk")

    def chunk(delta: dict[str, Any], reason: str | None = None) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        return f"data: {json.dumps(envelope | {'choices': [choice]})}\n\n"

    yield chunk({"role": "assistant", "content": ""}), False
    for piece in pieces(reply.text):
        yield chunk({"content": piece}), True
    for index, call in enumerate(map(_call, reply.tool_calls)):
        opening = call | {"index": index, "function": call["function"] | {"arguments": ""}}
        yield chunk({"tool_calls": [opening]}), False
        for piece in pieces(call["function"]["arguments"]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]}), True
    yield chunk({}, _reason(reply)), False
    if (body.get("stream_options") or {}).get("include_usage"):
        yield f"data: {json.dumps(envelope | {'choices': [], 'usage': _usage(reply)})}\n\n", False
    yield "data: [DONE]\n\n", False


def _check_model(body: dict[str, Any], prompt: Prompt) -> None:
    model, effort = body["model"].lower(), body.get("reasoning_effort")
    if _ONLY_RESPONSES.match(model):
        raise ValueError("This model is only supported in /v1/responses")
    if effort == "none" and _ALWAYS_REASONS.match(model):
        raise ValueError("Unsupported value: 'reasoning_effort' does not support 'none'")
    if prompt.tools and _NEWER.match(model) and effort != "none":
        raise ValueError(
            f"Function tools with reasoning_effort are not supported for {model} in "
            "/v1/chat/completions. Use /v1/responses or set reasoning_effort to 'none'."
        )
    replies = [each for each in body["messages"] if each["role"] == "assistant"]
    if (
        "deepseek-v4" in model
        and prompt.tools
        and not all("reasoning_content" in r for r in replies)
    ):
        raise ValueError("The `reasoning_content` in the thinking mode must be passed back")
    if "gemini" in model:
        provider_rules.check_gemini(prompt)
    if "gemma" in model or "mistral" in model:
        provider_rules.check_alternation(prompt.messages)


def _without_extensions(message: Any, model: str) -> Any:
    """DeepSeek takes its reasoning back, Mistral documents, and gateways Claude's cache markers."""
    if "deepseek" in model:
        return without(message, "reasoning_content")
    if not isinstance(parts := message.get("content"), list):
        return message
    if _MISTRALS.search(model):
        return message | {"content": [part for part in parts if part["type"] != "document_url"]}
    if "claude" not in model:
        return message
    return message | {"content": [without(part, "cache_control") for part in parts]}


def _message(message: dict[str, Any], model: str) -> Message:
    calls = tuple(
        ToolCall(call["id"], call["function"]["name"], json.loads(call["function"]["arguments"]))
        for call in message.get("tool_calls") or ()
    )
    files = tuple(openai_files(message.get("content"), model))
    return Message(message["role"], _text(message), calls, message.get("tool_call_id"), files=files)


def _text(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def _call(call: ToolCall) -> dict[str, Any]:
    arguments = '{"unfinished": ' if call.arguments is None else json.dumps(call.arguments)
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}


def _envelope(body: dict[str, Any], kind: str) -> dict[str, Any]:
    return {"id": "chatcmpl-scripted", "object": kind, "created": 1, "model": body["model"]}


def _reason(reply: Reply) -> str:
    return _REASONS.get(reply.finish, reply.finish)


def _usage(reply: Reply) -> dict[str, Any]:
    usage = reply.usage
    cached = sum(counts["cached_input_tokens"] for counts in usage.by_model.values())
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": cached},
    }
