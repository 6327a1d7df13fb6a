"""Anthropic Messages requests, and what its newer models refuse."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from anthropic import transform_schema

from fanfold.models import families
from fanfold.models.adapter import (
    NO_TEMPERATURE,
    REASONING_TOKENS,
    Body,
    Concession,
    dropping,
    merged,
    reasons,
    without,
)
from fanfold.models.file_parts import anthropic_block
from fanfold.models.history import plain_id, repaired
from fanfold.models.protocol import Message, OutputSchema, Prompt
from fanfold.models.providers import Target
from fanfold.models.schemas import closed, in_words, object_schema, subschemas

DEFAULT_MAX_TOKENS = 8192  # the API has no default
THINKING = ("thinking", "redacted_thinking")
_MOST_UNIONS, _MOST_OPTIONAL = 16, 24  # of the properties in an enforced schema
_CALL_ID = re.compile("[A-Za-z0-9_-]+")
_CHOICES = {"required": {"type": "any"}, "none": {"type": "none"}}


def messages_request(target: Target, prompt: Prompt, stream: bool) -> Body:
    body: Body = {
        "model": target.model,
        "max_tokens": _max_tokens(target, prompt),
        "messages": _turns(prompt.messages, target.name),
        "cache_control": {"type": "ephemeral"},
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


def with_cache_markers(body: Body) -> Body:
    """Return the request with its `cache_control` on the ends of what is likely to be sent again.

    Writing to the cache costs more than reading anew. So the last turn is marked only if a round
    of tools may follow, and the history only in a conversation.
    """
    if (marker := body.get("cache_control")) is None:
        return body
    body, turns = without(body, "cache_control"), list(body["messages"])
    if isinstance(system := body.get("system"), str):
        body["system"] = [{"type": "text", "text": system, "cache_control": marker}]
    said = [at for at, turn in enumerate(turns) if _is_answer(turn)]
    marked = [] if "format" in body.get("output_config", ()) else said[-1:]
    for at in [*marked, -1] if "tools" in body else marked:
        *blocks, last = turns[at]["content"]
        turns[at] = turns[at] | {"content": [*blocks, last | {"cache_control": marker}]}
    return body | {"messages": turns}


def translated(options: Mapping[str, Any]) -> Body:
    """Translate options, putting OpenAI's `reasoning_effort` in its place here."""
    if (effort := options.get("reasoning_effort")) is None:
        return dict(options)
    own = (
        {"thinking": {"type": "disabled"}}
        if effort == "none"
        else {"output_config": {"effort": effort}}
    )
    return merged(own, without(dict(options), "reasoning_effort"))


def known_concessions(target: Target) -> tuple[Concession, ...]:
    model = target.model
    newer = model.startswith("claude-") and not families.CLAUDE_WITH_TEMPERATURE.match(model)
    return (
        (NO_TEMPERATURE,)
        if newer or _thinking(target).get("type", "disabled") != "disabled"
        else ()
    )


def _thinking(target: Target) -> Mapping[str, Any]:
    thinking = target.options.get("thinking")
    return thinking if isinstance(thinking, Mapping) else {}


def _max_tokens(target: Target, prompt: Prompt) -> int:
    """Choose `max_tokens`. Thinking counts against it, and a budget has to lie below it."""
    budget = _thinking(target).get("budget_tokens")
    budget = budget if isinstance(budget, int) else 0
    if prompt.max_tokens is None:
        return DEFAULT_MAX_TOKENS + (budget or REASONING_TOKENS * reasons(target))
    return prompt.max_tokens + (budget if prompt.max_tokens <= budget else 0)


def _is_answer(turn: Body) -> bool:
    return bool(turn["role"] == "assistant" and turn["content"][-1]["type"] == "text")


def _enforced(output: OutputSchema) -> Body | None:
    if (schema := closed(output.schema, optional_fields=True)) is None:
        return None
    unions = optional = 0
    for each in subschemas(schema):
        for name, field in each.get("properties", {}).items():
            unions += "anyOf" in field or isinstance(field.get("type"), list)
            optional += name not in each.get("required", ())
    if unions > _MOST_UNIONS or optional > _MOST_OPTIONAL:
        return None
    try:
        return transform_schema(schema)
    except ValueError:  # such as for a choice among lists
        return None


def _turns(messages: Sequence[Message], model: str) -> list[Body]:
    """Build alternating turns, the user's first and last, with a batch's results before text."""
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
    own = message.extras.get(model, {})
    blocks = [*own.get("thinking", ()), *map(anthropic_block, message.files)]
    if message.text.strip():  # a blank block is refused
        blocks.append({"type": "text", "text": message.text})
    for call in message.tool_calls:
        made = {"id": _id(call.id), "name": call.name, "input": call.arguments or {}}
        blocks.append({"type": "tool_use", **made})
    for kind in own.get("order", ()):  # thinking between calls has to stay there
        if (
            at := next((i for i, each in enumerate(blocks) if each["type"] == kind), None)
        ) is not None:
            yield blocks.pop(at)
    yield from blocks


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
    Concession("did not ask for caching", ".*cache_control", dropping("cache_control").apply),
    Concession("asked for a tool call in words", ".*tool_choice", _choice_in_words),
    Concession("left out earlier thinking", ".*thinking.? block", _unthinking, lasting=False),
    Concession(
        "asked for the schema in words",
        ".*(output.(config|format)|structured output|grammar|schema)",
        _schema_in_words,
    ),
)
