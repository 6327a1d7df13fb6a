"""Chat Completions requests, and how the endpoints that take them differ."""

import json
import re
from collections.abc import Iterator
from typing import Any

from fanfold.models.adapter import NO_TEMPERATURE, Body, Concession, dropping, unsupported, without
from fanfold.models.history import plain_id, repaired
from fanfold.models.protocol import Message, OutputSchema, Prompt, ToolCall
from fanfold.models.providers import OPENAI_NAME, Target
from fanfold.models.schemas import closed, in_words, object_schema

# The opaque fields that have to come back: Gemini's signatures, OpenRouter's and DeepSeek's
# reasoning, and LiteLLM's wrapping of the same.
CALL_EXTRAS = ("extra_content", "provider_specific_fields")
MESSAGE_EXTRAS = ("extra_content", "reasoning_details", "reasoning_content", "thinking_blocks")
_FIXED_TEMPERATURE = re.compile(r"o\d|gpt-5($|-(?!chat))|gpt-5\.[5-9]|gpt-[6-9]")
_MISTRAL_ID = re.compile("[A-Za-z0-9]{9}")
# Google's documented stand-in, for calls that another model made.
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def chat_request(target: Target, prompt: Prompt, stream: bool) -> Body:
    system, body = prompt.system, dict[str, Any](model=target.model)
    if prompt.output and prompt.output.schema.get("type") == "object":
        body["response_format"] = _response_format(prompt.output)
    elif prompt.output:  # OpenAI takes nothing but an object at the root
        system = in_words(system, prompt.output.schema)
    messages = [_message(each, target.name) for each in repaired(prompt.messages)]
    if target.provider == "mistral":
        messages = list(_for_mistral(messages))
    body["messages"] = [{"role": "system", "content": system}, *messages] if system else messages
    # Ollama ignores `tool_choice`, so its model calls whatever it is shown.
    if prompt.tools and (target.provider, prompt.tool_choice) != ("ollama", "none"):
        body |= _tools(prompt)
    if prompt.temperature is not None:
        body["temperature"] = prompt.temperature
    if prompt.max_tokens is not None:
        # OpenAI's newer models refuse the old name, and Ollama ignores the new one.
        new_name = target.provider == "azure" or OPENAI_NAME.match(target.model)
        body["max_completion_tokens" if new_name else "max_tokens"] = prompt.max_tokens
    if stream:
        body["stream"] = True
        if target.provider != "mistral":  # which sends usage unasked
            body["stream_options"] = {"include_usage": True}
    body.update(prompt.options)
    return body


def known_concessions(target: Target) -> tuple[Concession, ...]:
    return (NO_TEMPERATURE,) if _FIXED_TEMPERATURE.match(target.model) else ()


def _response_format(output: OutputSchema) -> Body:
    strict = closed(output.schema, optional_fields=False)
    name = re.sub("[^A-Za-z0-9_-]", "_", output.name)[:64] or "output"
    described = {"name": name, "schema": strict or output.schema, "strict": strict is not None}
    return {"type": "json_schema", "json_schema": described}


def _tools(prompt: Prompt) -> Body:
    functions = (
        {"name": tool.name, "description": tool.description}
        | {"parameters": object_schema(tool.parameters)}
        for tool in prompt.tools
    )
    fields: Body = {"tools": [{"type": "function", "function": each} for each in functions]}
    if prompt.tool_choice in ("required", "none"):
        fields["tool_choice"] = prompt.tool_choice
    elif prompt.tool_choice != "auto":
        fields["tool_choice"] = {"type": "function", "function": {"name": prompt.tool_choice}}
    return fields


def _message(message: Message, model: str) -> Body:
    if message.role == "tool":
        text = f"Error: {message.text}" if message.is_error else message.text
        return {"role": "tool", "tool_call_id": message.tool_call_id, "content": text}
    if not message.tool_calls:
        return {"role": message.role, "content": message.text}
    calls = [_call(call, model) for call in message.tool_calls]
    said = {"role": "assistant", "content": message.text or None, "tool_calls": calls}
    return {**said, **message.extras.get(model, {})}


def _call(call: ToolCall, model: str) -> Body:
    # Arguments that did not parse are shown as none, since servers parse the history too.
    arguments = json.dumps(call.arguments or {}, ensure_ascii=False)
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function, **call.extras.get(model, {})}


def _for_mistral(messages: list[Body]) -> Iterator[Body]:
    """Mistral has its own form of call id, and its own rules for who may speak when."""
    role = None
    for message in messages:
        if message == {"role": "assistant", "content": ""}:
            continue
        if role == "tool" and message["role"] == "user":
            yield {"role": "assistant", "content": "Noted."}
        role = message["role"]
        holders = [(call, "id") for call in message.get("tool_calls", ())]
        for holder, key in [(message, "tool_call_id")] if role == "tool" else holders:
            if not _MISTRAL_ID.fullmatch(holder[key]):
                holder[key] = plain_id(holder[key])
        yield message
    if role not in ("user", "tool"):
        yield {"role": "user", "content": "(Continue.)"}


def _renaming(old: str, new: str) -> Concession:
    def apply(body: Body) -> Body:
        return without(body, old) | {new: body[old]} if old in body else body

    return Concession(f"sent {old} as {new}", unsupported(old), apply)


def _schema_in_words(body: Body) -> Body:
    if "json_schema" not in body.get("response_format", ()):
        return body
    messages, system = body["messages"], ""
    if messages and messages[0]["role"] == "system":
        messages, system = messages[1:], messages[0]["content"]
    system = in_words(system, body["response_format"]["json_schema"]["schema"])
    messages = [{"role": "system", "content": system}, *messages]
    return without(body, "response_format") | {"messages": messages}


def _no_reasoning(body: Body) -> Body:
    return {"reasoning_effort": "none", **body} if "tools" in body else body


def _free_choice(body: Body) -> Body:
    return body if body.get("tool_choice") == "none" else without(body, "tool_choice")


def _signed(body: Body) -> Body:
    def sign(message: Body) -> Body:
        if not (calls := message.get("tool_calls")):
            return message
        return message | {"tool_calls": [{"extra_content": _NO_SIGNATURE} | calls[0], *calls[1:]]}

    return body | {"messages": [sign(message) for message in body["messages"]]}


CONCESSIONS = (
    NO_TEMPERATURE,
    dropping("stream_options"),
    _renaming("max_tokens", "max_completion_tokens"),
    _renaming("max_completion_tokens", "max_tokens"),
    Concession("turned reasoning off to use tools", ".*tools with reasoning_effort", _no_reasoning),
    Concession("left the choice of tool free", unsupported("tool_choice"), _free_choice),
    Concession("marked calls as unsigned", ".*missing a .?thought_signature", _signed),
    Concession(
        "asked for the schema in words",
        ".*(response.?(format|schema|mime)|json.?(schema|mode))",
        _schema_in_words,
    ),
)
