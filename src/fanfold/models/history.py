"""Tool calls and histories, made into what every endpoint accepts."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from fanfold.engine.codec import digest
from fanfold.models.protocol import Message, Prompt, Reply, ToolCall

_UNANSWERED = "This call was interrupted and gave no result. It may or may not have taken effect."


def parse_call(id: str, name: str, arguments: Any, extras: Mapping[str, Any]) -> ToolCall:
    """Parse a call whose `arguments` came as JSON text, or from some servers as an object."""
    try:
        blank = arguments is None or (isinstance(arguments, str) and not arguments.strip())
        parsed = {} if blank else json.loads(arguments) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError) as exc:
        why = str(exc)
    else:
        if isinstance(parsed, dict):
            return ToolCall(id, name, parsed, extras=extras)
        why = "they must be an object"
    error = (
        f"The arguments were not a valid JSON object ({why}), so {name} was not called. "
        f"They began: {str(arguments)[:200]}"
    )
    return ToolCall(id, name, None, error, extras)


def finished(reply: Reply, prompt: Prompt) -> Reply:
    """Return a reply whose calls have ids of their own, and are safe to act on."""
    if not reply.tool_calls:
        return reply
    *calls, last = _with_unique_ids(reply.tool_calls, prompt)
    if reply.finish == "truncated":  # what was written of its arguments may happen to parse
        error = f"The reply ran out of tokens inside this call, so {last.name} was not called."
        last = replace(last, arguments=None, error=error)
    finish = "tool_calls" if reply.finish == "stop" else reply.finish
    return replace(reply, tool_calls=(*calls, last), finish=finish)


def _with_unique_ids(calls: Iterable[ToolCall], prompt: Prompt) -> tuple[ToolCall, ...]:
    """Give each call whose id is empty or taken one that depends only on the history."""
    taken = {call.id for message in prompt.messages for call in message.tool_calls} | {""}
    unique: list[ToolCall] = []
    for call in calls:
        if call.id in taken:
            history = [message.to_dict() for message in prompt.messages]
            call = replace(call, id=plain_id([history, len(unique), call.name]))
        taken.add(call.id)
        unique.append(call)
    return tuple(unique)


def plain_id(source: Any) -> str:
    """Return an id of nine letters and digits: Mistral takes no other, and all others take it."""
    return digest(source)[:9]


def short_id(id: str, longest: int) -> str:
    """Shorten a call's id. Another model's ids may be longer than this one's provider takes."""
    return id if len(id) <= longest else plain_id(id)


def result_text(message: Message) -> str:
    """Format a tool's result, for an API that has no mark for an error."""
    return f"Error: {message.text}" if message.is_error else message.text


def repaired(messages: Sequence[Message]) -> Iterator[Message]:
    """Return the history with each batch of calls followed at once by a result for each, in order.

    A call that was never answered gets an error result. A result whose call has left the
    history window is kept as plain text.
    """
    placed: set[int] = set()
    for index, message in enumerate(messages):
        if message.role != "tool":
            yield message
        elif index not in placed:
            yield Message("user", f"Result of an earlier tool call: {message.text}")
        if message.tool_calls:
            later = range(index + 1, len(messages))
            before_next = takewhile(lambda at: not messages[at].tool_calls, later)
            results = {messages[at].tool_call_id: at for at in before_next}
            for call in message.tool_calls:
                if (at := results.get(call.id)) is None:
                    text = call.error or _UNANSWERED
                    yield Message("tool", text, tool_call_id=call.id, is_error=True)
                else:
                    placed.add(at)
                    yield messages[at]
