"""The calls in doubt, as an operator reads and settles them."""

import json
from datetime import UTC, datetime
from typing import Any

from fanfold.engine.codec import dumps
from fanfold.engine.errors import DoubtNotFound, SettingsError
from fanfold.engine.journal import Doubt
from fanfold.engine.redaction import HIDDEN
from fanfold.engine.secret_refs import to_stored
from fanfold.engine.sensitive import SensitiveValues
from fanfold.engine.store import Store, redaction_of


async def list_doubts(
    store: Store, *, conversation: str | None = None, run: str | None = None
) -> list[dict[str, Any]]:
    """List the calls in doubt, oldest first, as JSON data with sensitive values hidden."""
    found = await store.doubts(conversation=conversation, run=run)
    return [await _as_data(store, each) for each in found]


async def settle(store: Store, key: str, *, done: bool, result: Any = None) -> dict[str, Any]:
    """Record whether a call acted, and perhaps its result. Returns the call as it was listed.

    Raises `DoubtNotFound`.
    """
    if result is not None and not done:
        raise SettingsError("only a call that was done can have a result")
    stored = None if result is None else to_stored(dumps(result))
    settled = await store.settle(key, done, stored) if key.isprintable() else None
    if settled is None:
        raise DoubtNotFound(key)
    return await _as_data(store, settled)


async def _as_data(store: Store, doubt: Doubt) -> dict[str, Any]:
    call = doubt.call
    redact, veiled = await redaction_of(store, call.run)
    if doubt.conversation is not None:  # which outlasts a run that is pruned
        known = await store.of(doubt.project).sensitive_in(doubt.conversation)
        redact = SensitiveValues(known, call.run).redact
    arguments = json.loads(call.arguments)
    return {
        "key": call.key,
        "tool": call.tool,
        "arguments": dict.fromkeys(arguments, HIDDEN) if veiled else redact.by_name(arguments),
        "agent": call.agent or None,
        "conversation": doubt.conversation,
        "run": call.run,
        "started": datetime.fromtimestamp(call.at, UTC).isoformat(timespec="milliseconds"),
    }
