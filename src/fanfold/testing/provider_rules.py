"""Providers' rules for a request, beyond what their SDKs' types say.

Each function raises `ValueError`. They share nothing with the adapters that they are to catch out.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from fanfold.models.protocol import Message, Prompt

_NAME = re.compile("[A-Za-z0-9_-]{1,64}")
_PROPERTY = re.compile("[A-Za-z0-9_.-]{1,64}")
_MOST_TOOLS = 128
_REASONS = re.compile(r"o\d|gpt-5($|-(?!chat)|\.[5-9])|gpt-[6-9]")
_GEMINI_KEYS = frozenset(
    """type format title description nullable enum items minItems maxItems properties required
    minProperties maxProperties minLength maxLength pattern example anyOf propertyOrdering default
    minimum maximum""".split()  # noqa: SIM905
)
_NOT_STRICT = {"allOf", "oneOf", "not", "if", "patternProperties", "prefixItems", "uniqueItems"}
_NOT_CLAUDES = {"minimum", "maximum", "multipleOf", "minLength", "maxLength", "maxItems", "oneOf"}


def check_tools(prompt: Prompt) -> None:
    names = [tool.name for tool in prompt.tools]
    called = (call.name for message in prompt.messages for call in message.tool_calls)
    for name in (*names, *called):
        if not _NAME.fullmatch(name):
            raise ValueError(f"the tool name {name!r} does not match ^{_NAME.pattern}$")
    if len(set(names)) < len(names):
        raise ValueError("tool names must be unique")
    if prompt.tool_choice not in ("auto", "none", "required", *names):
        raise ValueError(f"tool_choice names {prompt.tool_choice!r}, which is not among the tools")
    for tool in prompt.tools:
        if tool.parameters and tool.parameters.get("type") != "object":
            raise ValueError(f"the parameters of {tool.name} must be of type object")


def check_results(messages: Sequence[Message]) -> None:
    unanswered: set[str | None] = set()
    for message in [*messages, Message("user")]:
        if message.role == "tool":
            if message.tool_call_id not in unanswered:
                raise ValueError(f"tool message {message.tool_call_id} answers no call before it")
            unanswered.remove(message.tool_call_id)
        elif unanswered:
            raise ValueError(f"tool calls {sorted(map(str, unanswered))} got no tool message")
        else:
            unanswered = {call.id for call in message.tool_calls}
            if "" in unanswered or len(unanswered) < len(message.tool_calls):
                raise ValueError("each tool call needs an id of its own")


def check_openai(body: Mapping[str, Any], prompt: Prompt, form: Mapping[str, Any] | None) -> None:
    """Apply OpenAI's rules, for both of its APIs.

    `form` is the output schema, with its name and strictness.
    """
    check_tools(prompt)
    check_results(prompt.messages)
    if len(prompt.tools) > _MOST_TOOLS and "messages" in body:
        raise ValueError(f"tools is too long: there may be {_MOST_TOOLS}")
    if "tool_choice" in body and not prompt.tools:
        raise ValueError("tool_choice is only allowed when tools are specified")
    effort = body.get("reasoning_effort") or (body.get("reasoning") or {}).get("effort")
    if _REASONS.match(body["model"]) and body.get("temperature", 1) != 1 and effort != "none":
        raise ValueError("Unsupported parameter: 'temperature' is not supported with this model")
    if _REASONS.match(body["model"]) and "max_tokens" in body:
        raise ValueError("'max_tokens' is not supported with this model: use max_completion_tokens")
    if form is not None:
        _check_output(form)


def check_alternation(messages: Sequence[Message]) -> None:
    """As the chat templates of Gemma and Mistral do."""
    roles = ["assistant", *(message.role for message in messages)]
    if any(a == b != "tool" or (a, b) == ("tool", "user") for a, b in pairwise(roles)):
        raise ValueError("Conversation roles must alternate user/assistant/user/assistant/...")


def check_gemini(prompt: Prompt) -> None:
    for tool in (each for each in prompt.tools if each.parameters):
        at = f"the parameters of {tool.name}"
        if not tool.parameters.get("properties"):
            raise ValueError(f"{at}: properties should be non-empty for OBJECT type")
        for schema in _schemas([tool.parameters]):
            if unknown := schema.keys() - _GEMINI_KEYS:
                raise ValueError(f'Unknown name "{min(unknown)}" in {at}')
            if not isinstance(schema.get("type"), str) and "anyOf" not in schema:
                raise ValueError(f"{at}: a type must be specified")
            if not all(each and isinstance(each, str) for each in schema.get("enum", ())):
                raise ValueError(f"{at}: an enum is only allowed for strings that are not empty")
            if schema.get("format", "enum") not in ("enum", "date-time"):
                raise ValueError(f"{at}: only the formats 'enum' and 'date-time' are supported")
            if schema.get("type") == "array" and "items" not in schema:
                raise ValueError(f"{at}: items is a missing field")


def check_claude(prompt: Prompt) -> None:
    check_tools(prompt)
    for name in (name for tool in prompt.tools for name in tool.parameters.get("properties", ())):
        if not _PROPERTY.fullmatch(name):
            raise ValueError(f"the property key {name!r} does not match ^{_PROPERTY.pattern}$")
    unions = optional = 0
    for schema in _schemas([prompt.output.schema] if prompt.output else []):
        if unknown := schema.keys() & _NOT_CLAUDES:
            raise ValueError(f"output_config.format.schema: '{min(unknown)}' is not supported")
        if schema.get("type") == "object" and schema.get("additionalProperties") is not False:
            raise ValueError("output_config.format.schema: additionalProperties must be false")
        fields = schema.get("properties", {})
        unions += sum("anyOf" in f or isinstance(f.get("type"), list) for f in fields.values())
        optional += len(fields.keys() - set(schema.get("required", ())))
    if unions > 16:
        raise ValueError(f"Schemas contains too many parameters with union types ({unions})")
    if optional > 24:
        raise ValueError(f"Schemas contains too many optional parameters ({optional})")


def _check_output(form: Mapping[str, Any]) -> None:
    root, at = form.get("schema", {}), f"Invalid schema for response_format {form['name']!r}"
    if not _NAME.fullmatch(form["name"]):
        raise ValueError(f"{at}: its name does not match ^{_NAME.pattern}$")
    if root.get("type") != "object":
        raise ValueError(f"{at}: it must be of type object")
    for schema in _schemas([root] if form.get("strict") else []):
        if unknown := schema.keys() & _NOT_STRICT:
            raise ValueError(f"{at}: '{min(unknown)}' is not permitted")
        if schema.get("format") in ("uri", "path", "binary", "password"):
            raise ValueError(f"{at}: {schema['format']!r} is not a valid format")
        if "$ref" in schema and schema.keys() - {"$ref", "$defs"}:
            raise ValueError(f"{at}: $ref cannot have other keywords")
        if not schema.keys() & {"type", "anyOf", "$ref", "enum", "const"}:
            raise ValueError(f"{at}: each schema must have a 'type' key")
        if schema.get("type") == "object":
            if schema.get("additionalProperties") is not False:
                raise ValueError(f"{at}: 'additionalProperties' is required to be false")
            if set(schema.get("required", ())) != set(schema.get("properties", ())):
                raise ValueError(f"{at}: 'required' must name every key in properties")


def _schemas(schemas: Iterable[Any]) -> Iterator[Mapping[str, Any]]:
    for schema in (each for each in schemas if isinstance(each, Mapping)):
        yield schema
        yield from _schemas([schema.get("items"), *schema.get("anyOf", ())])
        for key in ("properties", "$defs"):
            yield from _schemas(schema.get(key, {}).values())
