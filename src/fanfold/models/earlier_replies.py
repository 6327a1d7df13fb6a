"""Replies that an earlier release stored, to prompts that it worded in another way.

A digest cannot tell a change of wording from another question, but the trace has the prompt.
"""

import json
from collections.abc import Iterable
from typing import Any

from fanfold.engine.journal import StoredEvent
from fanfold.engine.redaction import scrub
from fanfold.engine.scope import Scope
from fanfold.engine.secret_refs import from_stored
from fanfold.models.protocol import Message, Prompt, Reply


def prompts_in(events: Iterable[StoredEvent]) -> dict[str, Any]:
    ends = ((each.path, json.loads(each.data)) for each in events if each.type == "step_end")
    return {path: data["prompt"] for path, data in ends if "prompt" in data}


def earlier_reply(scope: Scope, prompt: Prompt) -> Reply | None:
    """Return the reply stored at this place, if this prompt holds all that its own did.

    One that calls tools stands whatever the results read like now: asked again, the model might
    choose other arguments for a call that has been made.
    """
    stored = scope.run.earlier_prompts.get(scope.path)
    record = scope.run.claim.records.get(scope.path)
    if stored is None or record is None or record.status != "ok":
        return None
    earlier, reply = Prompt.from_dict(stored), Reply.from_dict(from_stored(record.value))

    def is_same(then: Message, now: Message) -> bool:
        if then.role == "tool" and then.tool_call_id == now.tool_call_id:
            return bool(reply.tool_calls) or scrub(now.text).startswith(then.text)
        return (then.role, then.text) == (now.role, scrub(now.text))

    left = iter(prompt.messages)
    told = all(any(is_same(then, now) for now in left) for then in earlier.messages)
    same_kind = (earlier.output and earlier.output.name) == (prompt.output and prompt.output.name)
    return reply if told and same_kind and next(left, None) is None else None
