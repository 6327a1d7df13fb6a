"""Chat Completions histories, for the chat templates that have rules of their own."""

import re
from collections.abc import Iterator

from fanfold.models.adapter import Body, Concession
from fanfold.models.history import plain_id

_MISTRAL_ID = re.compile("[A-Za-z0-9]{9}")


def with_mistral_ids(messages: list[Body]) -> list[Body]:
    def fitting(id: str) -> str:
        return id if _MISTRAL_ID.fullmatch(id) else plain_id(id)

    def changed(message: Body) -> Body:
        if message["role"] == "tool":
            return message | {"tool_call_id": fitting(message["tool_call_id"])}
        calls = [call | {"id": fitting(call["id"])} for call in message.get("tool_calls", ())]
        return message | {"tool_calls": calls} if calls else message

    return [changed(message) for message in messages]


def _alternating(messages: list[Body]) -> Iterator[Body]:
    """Reshape a history so that the user speaks first and last, and neither side twice running."""
    held: Body | None = None
    for message in messages:
        role, before = message["role"], held["role"] if held else "system"
        if message == {"role": "assistant", "content": ""}:
            continue
        if held and role == before != "tool":
            held = message | {"content": _joined(held["content"], message["content"])}
            continue
        yield from [held] if held else ()
        if (before, role) == ("system", "assistant"):
            yield {"role": "user", "content": "(Begin.)"}
        elif (before, role) == ("tool", "user"):
            yield {"role": "assistant", "content": "Noted."}
        held = message
    yield from [held] if held else ()
    if held is None or held["role"] not in ("user", "tool"):
        yield {"role": "user", "content": "(Continue.)"}


def _joined(*contents: str | list[Body] | None) -> str | list[Body]:
    """Join contents. A content is a list of parts if it has files."""
    if not any(isinstance(each, list) for each in contents):
        return "\n\n".join(str(each) for each in contents if each)
    return [
        part
        for each in filter(None, contents)
        for part in ([{"type": "text", "text": each}] if isinstance(each, str) else each)
    ]


def _system_as_user(body: Body) -> Body:
    first, *rest = body["messages"]
    if first["role"] != "system":
        return body
    return body | {"messages": list(_alternating([first | {"role": "user"}, *rest]))}


ALTERNATING = Concession(
    "made the roles alternate",
    ".*(alternat|successive|consecutive|(first|last) (message|role)|unexpected role|"
    "(start|begin) with a user)",
    lambda body: body | {"messages": list(_alternating(body["messages"]))},
)
CONCESSIONS = (
    ALTERNATING,
    Concession(
        "gave the system prompt as the user's",
        ".*(system role|system message|developer instruction).{0,20} not (supported|enabled)",
        _system_as_user,
    ),
    Concession(
        "shortened the ids of calls",
        ".*tool.?call.?id.*(9|nine)",
        lambda body: body | {"messages": with_mistral_ids(body["messages"])},
    ),
)
