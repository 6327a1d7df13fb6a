"""Anthropic Messages requests, and what its newer models refuse."""

import re
from collections.abc import Iterator, Sequence

from anthropic import transform_schema

from fanfold.models.adapter import NO_TEMPERATURE, Body, Concession, unsupported, without
from fanfold.models.history import plain_id, repaired
from fanfold.models.protocol import Message, OutputSchema, Prompt
from fanfold.models.providers import Target
from fanfold.models.schemas import closed, in_words, object_schema

DEFAULT_MAX_TOKENS = 8192  # the API has no default, and thinking counts against it
THINKING = ("thinking", "redacted_thinking")
_TAKES_TEMPERATURE = re.compile(r"claude-(3|\w+-4($|-[0-6]))")
_CALL_ID = re.compile("[A-Za-z0-9_-]+")
_CHOICES = {"required": {"type": "any"}, "none": {"type": "none"}}


def messages_request(target: Target, prompt: Prompt, stream: bool) -> Body:
    body: Body = {
        "model": target.model,
        "max_tokens": prompt.max_tokens or DEFAULT_MAX_TOKENS,
        "messages": _turns(prompt.messages, target.name),
    }
    system = prompt.system
    if prompt.output and (schema := _enforced(prompt.output)):
        body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
    elif prompt.output:
        system = in_words(system, prompt.output.schema)
    if system:
        body["system"] = system
    if prompt.tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description}
            | {"input_schema": object_schema(tool.parameters)}
            for tool in prompt.tools
        ]
        if (choice := prompt.tool_choice) != "auto":
            body["tool_choice"] = _CHOICES.get(choice) or {"type": "tool", "name": choice}
    if prompt.temperature is not None:
        body["temperature"] = prompt.temperature
    if stream:
        body["stream"] = True
    body.update(prompt.options)
    return body


def known_concessions(target: Target) -> tuple[Concession, ...]:
    newer = target.model.startswith("claude-") and not _TAKES_TEMPERATURE.match(target.model)
    return (NO_TEMPERATURE,) if newer else ()


def _enforced(output: OutputSchema) -> Body | None:
    schema = closed(output.schema, optional_fields=True)
    try:
        return schema and transform_schema(schema)
    except ValueError:  # such as for a choice among lists
        return None


def _turns(messages: Sequence[Message], model: str) -> list[Body]:
    """Alternating turns, the user's first and last, with a batch's results ahead of any text."""
    turns: list[Body] = []
    for message in repaired(messages):
        role = "assistant" if message.role == "assistant" else "user"
        blocks = list(_blocks(message, model))
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": role, "content": blocks})
    if not turns or turns[0]["role"] != "user":
        turns.insert(0, {"role": "user", "content": [{"type": "text", "text": "(Begin.)"}]})
    if turns[-1]["role"] != "user":
        turns.append({"role": "user", "content": [{"type": "text", "text": "(Continue.)"}]})
    return turns


def _blocks(message: Message, model: str) -> Iterator[Body]:
    if message.role == "tool":
        yield {
            "type": "tool_result",
            "tool_use_id": _id(message.tool_call_id or ""),
            "content": message.text if message.text.strip() else "(empty)",
            "is_error": message.is_error,
        }
        return
    yield from message.extras.get(model, {}).get("thinking", ())
    if message.text.strip():  # a blank block is refused
        yield {"type": "text", "text": message.text}
    for call in message.tool_calls:
        arguments = call.arguments or {}
        yield {"type": "tool_use", "id": _id(call.id), "name": call.name, "input": arguments}


def _id(id: str) -> str:
    return id if _CALL_ID.fullmatch(id) else plain_id(id)


def _schema_in_words(body: Body) -> Body:
    if "format" not in body.get("output_config", ()):
        return body
    system = in_words(body.get("system", ""), body["output_config"]["format"]["schema"])
    rest = without(body["output_config"], "format")
    return without(body, "output_config") | {"system": system} | (rest and {"output_config": rest})


def _choice_in_words(body: Body) -> Body:
    choice = body.get("tool_choice", {})
    if choice.get("type") not in ("any", "tool"):
        return body
    demand = f"Answer by calling {choice.get('name', 'at least one tool')}."
    system = f"{body.get('system', '')}\n\n{demand}".lstrip()
    return without(body, "tool_choice") | {"system": system}


def _unthinking(body: Body) -> Body:
    turns = [
        turn | {"content": [block for block in turn["content"] if block["type"] not in THINKING]}
        for turn in body["messages"]
    ]
    return body | {"messages": turns}


CONCESSIONS = (
    NO_TEMPERATURE,
    Concession("asked for a tool call in words", unsupported("tool_choice"), _choice_in_words),
    Concession("left out earlier thinking", ".*thinking.? block", _unthinking),
    Concession(
        "asked for the schema in words",
        ".*(output.(config|format)|structured output|grammar|schema is too)",
        _schema_in_words,
    ),
)
