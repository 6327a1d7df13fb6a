"""Chat Completions requests, and how the endpoints that take them differ."""

import json
from collections.abc import Iterator
from typing import Any

from fanfold.models import chat_templates, families
from fanfold.models.adapter import NO_TEMPERATURE, Body, Concession, dropping, unsupported, without
from fanfold.models.chat_templates import with_mistral_ids
from fanfold.models.file_parts import chat_part
from fanfold.models.gemini_schemas import for_gemini
from fanfold.models.history import repaired, result_text, short_id
from fanfold.models.protocol import Message, Prompt, ToolCall, ToolSpec
from fanfold.models.providers import Target
from fanfold.models.schemas import described, in_words, object_schema

# The opaque fields that have to come back: Gemini's signatures, OpenRouter's and DeepSeek's
# reasoning, and LiteLLM's wrapping of the same.
CALL_EXTRAS = ("extra_content", "provider_specific_fields")
_THINKING = ("reasoning_details", "reasoning_content", "thinking_blocks")
MESSAGE_EXTRAS = ("extra_content", *_THINKING)
_LONGEST_OPENAI_ID = 40
# Google's documented stand-in, for calls that another model made.
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def chat_request(target: Target, prompt: Prompt, stream: bool) -> Body:
    system, body = prompt.system, dict[str, Any](model=target.model)
    if prompt.output and _can_enforce(target, prompt):
        body["response_format"] = {"type": "json_schema", "json_schema": described(prompt.output)}
    elif prompt.output:
        system = in_words(system, prompt.output.schema)
    messages = [_message(each, target) for each in repaired(prompt.messages)]
    if target.provider == "mistral":
        messages = with_mistral_ids(messages)
    body["messages"] = [{"role": "system", "content": system}, *messages] if system else messages
    # Ollama ignores `tool_choice`, so its model calls whatever it is shown.
    if prompt.tools and (target.provider, prompt.tool_choice) != ("ollama", "none"):
        body |= _tools(target, prompt)
    if prompt.temperature is not None:
        body["temperature"] = prompt.temperature
    if prompt.max_tokens is not None:
        # OpenAI's newer models refuse the old name, and Ollama ignores the new one.
        body["max_completion_tokens" if target.is_openai else "max_tokens"] = prompt.max_tokens
    if stream:
        body["stream"] = True
        if target.provider != "mistral":  # which sends usage unasked
            body["stream_options"] = {"include_usage": True}
    body.update(prompt.options)
    return body


def with_cache_marker(target: Target, body: Body) -> Body:
    """Add a cache marker.

    Claude caches nothing unasked. OpenRouter and LiteLLM pass the marker on.
    """
    passes_it = target.provider == "openrouter" or target.wire == "litellm"
    first, *rest = body["messages"] or [{}]
    if not (passes_it and families.CLAUDE.search(target.model) and first.get("role") == "system"):
        return body
    part = {"type": "text", "text": first["content"], "cache_control": {"type": "ephemeral"}}
    return body | {"messages": [first | {"content": [part]}, *rest]}


def known_concessions(target: Target) -> Iterator[Concession]:
    if families.OPENAI_REASONING.match(target.model) or families.GEMINI_3.search(target.model):
        yield NO_TEMPERATURE
    if target.provider == "mistral" or families.ALTERNATING.search(target.model):
        yield chat_templates.ALTERNATING


def _can_enforce(target: Target, prompt: Prompt) -> bool:
    """Whether the server can be asked to enforce the schema.

    Other servers than OpenAI's hold every token to the schema, so that no tool is called.
    """
    assert prompt.output is not None
    may_call = prompt.tools and prompt.tool_choice != "none"
    return prompt.output.schema.get("type") == "object" and (target.is_openai or not may_call)


def _function(target: Target, tool: ToolSpec) -> Body:
    function, schema = {"name": tool.name, "description": tool.description}, tool.parameters
    if target.provider != "gemini" and not families.GEMINI.search(target.model):
        return {**function, "parameters": object_schema(schema)}
    return {**function, "parameters": for_gemini(schema)} if schema.get("properties") else function


def _tools(target: Target, prompt: Prompt) -> Body:
    functions = (_function(target, tool) for tool in prompt.tools)
    fields: Body = {"tools": [{"type": "function", "function": each} for each in functions]}
    if prompt.tool_choice in ("required", "none"):
        fields["tool_choice"] = prompt.tool_choice
    elif prompt.tool_choice != "auto":
        fields["tool_choice"] = {"type": "function", "function": {"name": prompt.tool_choice}}
    return fields


def _message(message: Message, target: Target) -> Body:
    if message.role == "tool":
        id = _id(message.tool_call_id or "", target)
        return {"role": "tool", "tool_call_id": id, "content": result_text(message)}
    if message.files:
        parts = [chat_part(file, target.provider) for file in message.files]
        text = [{"type": "text", "text": message.text}] if message.text else []
        return {"role": message.role, "content": parts + text}
    if not message.tool_calls:
        return {"role": message.role, "content": message.text}
    calls = [_call(call, target) for call in message.tool_calls]
    said = {"role": "assistant", "content": message.text or None, "tool_calls": calls}
    own = message.extras.get(target.name, {})
    return said | {key: own[key] for key in MESSAGE_EXTRAS if key in own}


def _call(call: ToolCall, target: Target) -> Body:
    # Arguments that did not parse are shown as none, since servers parse the history too.
    arguments = json.dumps(call.arguments or {}, ensure_ascii=False)
    function = {"name": call.name, "arguments": arguments}
    own = call.extras.get(target.name, {})
    return {"id": _id(call.id, target), "type": "function", "function": function, **own}


def _id(id: str, target: Target) -> str:
    return short_id(id, _LONGEST_OPENAI_ID) if target.is_openai else id


def _renaming(old: str, new: str) -> Concession:
    def apply(body: Body) -> Body:
        return without(body, old) | {new: body[old]} if old in body else body

    return Concession(f"sent {old} as {new}", unsupported(old), apply)


def _schema_in_words(body: Body) -> Body:
    form = body.get("response_format", {})
    if (schema := form.get("json_schema", form).get("schema")) is None:
        return body
    messages, system = body["messages"], ""
    if messages and messages[0]["role"] == "system":
        messages, system = messages[1:], messages[0]["content"]
    system = in_words(system, schema)
    messages = [{"role": "system", "content": system}, *messages]
    return without(body, "response_format") | {"messages": messages}


def _schema_in_json_mode(body: Body) -> Body:
    """Send the schema in JSON mode, as llama-cpp-python's server takes it."""
    if "json_schema" not in (form := body.get("response_format", ())):
        return body
    mode = {"type": "json_object", "schema": form["json_schema"]["schema"]}
    return _schema_in_words(body) | {"response_format": mode}


def _no_reasoning(body: Body) -> Body:
    return {"reasoning_effort": "none", **body} if "tools" in body else body


def _free_choice(body: Body) -> Body:
    """Drop `tool_choice`. A model that cannot be told to call no tool is shown none."""
    free = without(body, "tool_choice")
    return without(free, "tools") if body.get("tool_choice") == "none" else free


def _with_reasoning(body: Body) -> Body:
    """Give each reply of the history some reasoning.

    DeepSeek wants some in every reply of the history, though that of earlier turns is gone.
    """
    messages = [
        {"reasoning_content": " "} | each if each["role"] == "assistant" else each
        for each in body["messages"]
    ]
    return body | {"messages": messages}


def _unthinking(body: Body) -> Body:
    messages = [
        {key: value for key, value in each.items() if key not in _THINKING}
        for each in body["messages"]
    ]
    return body | {"messages": messages}


def _pdfs_as_images(body: Body) -> Body:
    """Send PDFs as images, for Gemini behind a gateway or under another provider's name."""

    def part(old: Body) -> Body:
        if old["type"] != "file":
            return old
        return {"type": "image_url", "image_url": {"url": old["file"]["file_data"]}}

    messages = [
        each | {"content": list(map(part, each["content"]))}
        if isinstance(each["content"], list)
        else each
        for each in body["messages"]
    ]
    return body | {"messages": messages}


def _signed(body: Body) -> Body:
    def sign(message: Body) -> Body:
        if not (calls := message.get("tool_calls")):
            return message
        return message | {"tool_calls": [{"extra_content": _NO_SIGNATURE} | calls[0], *calls[1:]]}

    return body | {"messages": [sign(message) for message in body["messages"]]}


NO_REASONING = Concession("turned reasoning off to use tools", ".*tools with reason", _no_reasoning)
CONCESSIONS = (
    NO_TEMPERATURE,
    dropping("stream_options"),
    _renaming("max_tokens", "max_completion_tokens"),
    _renaming("max_completion_tokens", "max_tokens"),
    Concession("left the choice of tool free", unsupported("tool_choice"), _free_choice),
    Concession("marked calls as unsigned", ".*missing a .?thought_signature", _signed),
    Concession("left out earlier thinking", ".*thinking.? block", _unthinking, lasting=False),
    Concession(
        "gave earlier replies blank reasoning",
        "(?=.*reasoning_content).*(passed back|missing)",
        _with_reasoning,
    ),
    Concession("sent PDFs as images", ".*invalid content part type: file", _pdfs_as_images),
    *chat_templates.CONCESSIONS,
    Concession(
        "sent the schema as json_object", ".*text.{1,6}or.{1,6}json_object", _schema_in_json_mode
    ),
    Concession(
        "asked for the schema in words",
        ".*(response.?(format|schema|mime)|json.?(schema|mode|object)|grammar)",
        _schema_in_words,
    ),
)
