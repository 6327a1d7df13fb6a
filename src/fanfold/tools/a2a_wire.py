"""A2A tasks as JSON, in version 1.0 or 0.3."""

import json
from typing import Any

from pydantic import BaseModel

from fanfold.engine.extras import needs_extra

NEEDS_EXTRA = f"A2A {needs_extra('a2a')}"
TOKEN_HEADER = "X-A2A-Notification-Token"

_UNDER_WAY = ("", "unspecified", "unknown", "submitted", "working")


class RemoteTask(BaseModel):
    """A remote agent's task.

    `state` is in lower case, as `input_required`. Without `whole`, artifacts may be missing.
    """

    id: str = ""
    context: str = ""
    state: str = ""
    text: str = ""
    values: dict[str, Any] = {}
    whole: bool = True

    @property
    def settled(self) -> bool:
        return self.state not in _UNDER_WAY


def read_task(data: Any) -> RemoteTask:
    """Parse a task, a message or an update, bare or wrapped. Raises `ValueError` for all else."""
    try:
        kinds = ("task", "message", "statusUpdate", "artifactUpdate")
        body = next((data[kind] for kind in kinds if kind in data), data)
        status, context = body.get("status"), body.get("contextId", "")
        if status is None and "parts" in body:  # a plain message is a finished answer
            return RemoteTask(context=context, state="completed", **_content([body]))
        if status is None:
            return RemoteTask(id=body["taskId"], context=context, whole=False)
        state = status.get("state", "").lower().removeprefix("task_state_").replace("-", "_")
        said, made = [status.get("message") or {}], body.get("artifacts") or []
        if not made and not said[0]:  # some agents leave their answer in the history alone
            last = (body.get("history") or [])[-1:]
            said = [each for each in last if each.get("role") in ("ROLE_AGENT", "agent")]
        return RemoteTask(
            id=body.get("id") or body["taskId"],
            context=context,
            state=state,
            whole="id" in body,
            **_content([*made, *said] if state == "completed" else said),
        )
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError("it is no A2A task, message or update") from error


def _content(holders: list[Any]) -> dict[str, Any]:
    texts, other = [], []
    values: dict[str, Any] = {}
    for parts in (holder.get("parts", ()) for holder in holders):
        texts.append("".join(part.get("text", "") for part in parts))
        texts += map(_file, parts)
        for data in (part["data"] for part in parts if "data" in part):
            if isinstance(data, dict) and "returnValues" in data:
                values |= data["returnValues"]
            else:
                other.append(data)
    if not any(texts):
        texts = [json.dumps(whole_numbers(data), ensure_ascii=False) for data in other]
    return {
        "text": "\n\n".join(filter(None, dict.fromkeys(texts))),
        "values": whole_numbers(values),
    }


def _file(part: Any) -> str:
    """A file's address, or else its name. Blank for a part that is no file."""
    file = part.get("file") or {}
    if "raw" in part or "bytes" in file:
        return f"[file {part.get('filename') or file.get('name') or 'without a name'}]"
    return str(part.get("url") or file.get("uri") or "")


def whole_numbers(value: Any) -> Any:
    """Protobuf has one kind of number, so 1042 arrives as 1042.0."""
    match value:
        case float() if value.is_integer():
            return int(value)
        case dict():
            return {key: whole_numbers(item) for key, item in value.items()}
        case list():
            return [whole_numbers(item) for item in value]
    return value
