"""Requests to OpenAI's Responses API. Each holds the whole history, and none is stored there."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from fanfold.models import families
from fanfold.models.adapter import NO_TEMPERATURE, Body, Concession, merged, unsupported, without
from fanfold.models.file_parts import responses_part
from fanfold.models.history import repaired, result_text, short_id
from fanfold.models.protocol import Message, Prompt, ToolCall
from fanfold.models.providers import Target
from fanfold.models.schemas import described, in_words, object_schema

OUTPUT = "output"
"""Names a reply's items among its extras. They go back with the results of its calls."""
_FEWEST_TOKENS = 16
_LONGEST_ID = 64
_NESTED = {"reasoning_effort": ("reasoning", "effort"), "verbosity": ("text", "verbosity")}


def responses_request(target: Target, prompt: Prompt, stream: bool) -> Body:
    items = [item for each in repaired(prompt.messages) for item in _items(each, target.name)]
    body: Body = {
        "model": target.model,
        "input": items or [_said("user", "(Begin.)")],
        "store": False,
    }
    system = prompt.system
    if prompt.output and prompt.output.schema.get("type") == "object":
        body["text"] = {"format": {"type": "json_schema", **described(prompt.output)}}
    elif prompt.output:
        system = in_words(system, prompt.output.schema)
    if system:
        body["instructions"] = system
    if prompt.tools:
        body |= _tools(prompt)
    if prompt.temperature is not None:
        body["temperature"] = prompt.temperature
    if prompt.max_tokens is not None:
        body["max_output_tokens"] = max(prompt.max_tokens, _FEWEST_TOKENS)
    if stream:
        body["stream"] = True
    return merged(body, translated(prompt.options))


def translated(options: Mapping[str, Any]) -> Body:
    """Translate options, moving those that Chat Completions has at the top to their place here."""
    result = {name: value for name, value in options.items() if name not in _NESTED}
    for name, (table, key) in _NESTED.items():
        if name in options:
            result = merged(result, {table: {key: options[name]}})
    return result


def known_concessions(target: Target) -> tuple[Concession, ...]:
    return (NO_TEMPERATURE,) if families.OPENAI_REASONING.match(target.model) else ()


def _tools(prompt: Prompt) -> Body:
    tools = [
        # Left to itself this API is strict, and would make the model fill every optional field.
        {"type": "function", "name": tool.name, "description": tool.description}
        | {"parameters": object_schema(tool.parameters), "strict": False}
        for tool in prompt.tools
    ]
    fields: Body = {"tools": tools, "include": ["reasoning.encrypted_content"]}
    if prompt.tool_choice in ("required", "none"):
        fields["tool_choice"] = prompt.tool_choice
    elif prompt.tool_choice != "auto":
        fields["tool_choice"] = {"type": "function", "name": prompt.tool_choice}
    return fields


def _items(message: Message, model: str) -> Iterator[Body]:
    if message.role == "tool":
        id = short_id(message.tool_call_id or "", _LONGEST_ID)
        yield {"type": "function_call_output", "call_id": id, "output": result_text(message)}
        return
    if message.files:
        text = [{"type": "input_text", "text": message.text}] if message.text else []
        yield _said(message.role, [*map(responses_part, message.files), *text])
        return
    calls = map(_call, message.tool_calls)
    own = message.extras.get(model, {}).get(OUTPUT)
    for item in own or ():
        yield item | next(calls) if item["type"] == "function_call" else item
    if not own and (message.text or not message.tool_calls):
        yield _said(message.role, message.text)
    yield from calls


def _said(role: str, content: str | list[Body]) -> Body:
    """Build a message item. OpenAI needs no `type` here, but llama.cpp's server does."""
    return {"type": "message", "role": role, "content": content}


def _call(call: ToolCall) -> Body:
    return {
        "type": "function_call",
        "call_id": short_id(call.id, _LONGEST_ID),
        "name": call.name,
        "arguments": json.dumps(call.arguments or {}, ensure_ascii=False),
    }


def without_reasoning(items: list[Body]) -> list[Body]:
    """Drop reasoning items.

    The others lose their ids, by which the server would miss the reasoning that led to them.
    """

    def plain(item: Body) -> Body:
        if item["type"] != "message" or item["role"] == "user" or isinstance(item["content"], str):
            return without(item, "id")
        text = "".join(part.get("text", "") for part in item["content"])
        return _said(item["role"], text) | {key: item[key] for key in item.keys() & {"phase"}}

    return [plain(item) for item in items if item["type"] != "reasoning"]


def _schema_in_words(body: Body) -> Body:
    if "format" not in body.get("text", ()):
        return body
    system = in_words(body.get("instructions", ""), body["text"]["format"]["schema"])
    rest = without(body["text"], "format")
    return without(body, "text") | {"instructions": system} | (rest and {"text": rest})


def _free_choice(body: Body) -> Body:
    return body if body.get("tool_choice") == "none" else without(body, "tool_choice")


CONCESSIONS = (
    NO_TEMPERATURE,
    Concession(
        "did not ask for its reasoning",
        unsupported(r"(include|encrypted.content)"),
        lambda body: without(body, "include"),
    ),
    Concession(
        "left out earlier reasoning",
        r".*(encrypted.content|reasoning.{0,3}item|\brs_)",
        lambda body: body | {"input": without_reasoning(body["input"])},
        lasting=False,
    ),
    Concession("left the choice of tool free", unsupported("tool_choice"), _free_choice),
    Concession(
        "asked for the schema in words",
        ".*(text.format|response.?format|json.?schema|structured output)",
        _schema_in_words,
    ),
)
