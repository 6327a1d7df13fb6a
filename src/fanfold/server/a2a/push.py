"""Push notifications, sent to an A2A caller's address when its task has ended."""

import asyncio
import logging
from collections.abc import Collection
from urllib.parse import urlsplit

import httpx
from a2a.compat.v0_3.conversions import to_compat_task
from a2a.types import Task, TaskPushNotificationConfig
from a2a.utils.errors import InvalidParamsError, PushNotificationNotSupportedError
from google.protobuf.json_format import MessageToDict

from fanfold.engine.errors import StepError
from fanfold.tools.a2a_wire import TOKEN_HEADER
from fanfold.tools.addresses import check_address

log = logging.getLogger("fanfold")

# The caller may be restarting. If it misses them all, it can still ask for the task.
_PAUSES = (0, 0.5, 1, 2, 4, 8, 15)


def check_callback(url: str, allowed: Collection[str]) -> None:
    if not allowed:
        raise PushNotificationNotSupportedError("set `callback_hosts` under [server] to allow them")
    try:
        check_address(url)
    except StepError as error:
        raise InvalidParamsError(str(error)) from None
    parts = urlsplit(url)
    if not {parts.hostname, parts.netloc.lower()} & {host.lower() for host in allowed}:
        raise InvalidParamsError(f"{parts.hostname} is not among this server's `callback_hosts`")


async def push(config: TaskPushNotificationConfig, task: Task, *, older: bool) -> None:
    """An `older` caller, of version 0.3, expects the bare task in that version's form."""
    body = (
        to_compat_task(task).model_dump(mode="json", by_alias=True, exclude_none=True)
        if older
        else {"task": MessageToDict(task)}
    )
    headers = {TOKEN_HEADER: config.token} if config.token else {}
    if (auth := config.authentication).credentials:
        headers["Authorization"] = f"{auth.scheme} {auth.credentials}"
    async with httpx.AsyncClient(timeout=10) as http:
        for pause in _PAUSES:
            await asyncio.sleep(pause)
            try:
                got = await http.post(config.url, json=body, headers=headers)
            except (httpx.TransportError, ValueError):
                continue
            if got.is_success:
                return
            if got.status_code < 500 and got.status_code != 429:
                break
    log.warning("task %s: %s did not take its notification", task.id, urlsplit(config.url).hostname)
