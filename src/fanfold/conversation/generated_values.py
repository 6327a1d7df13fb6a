"""Texts from NOW() and UNIQUE_ID(), which differ at each try of the same request.

A thread remembers them, so that a call is known again whichever way they came into its arguments.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from fanfold.abl.expressions import nodes
from fanfold.abl.expressions.compiled import Expression
from fanfold.conversation.state.thread import Thread
from fanfold.engine.codec import describe
from fanfold.engine.redaction import map_leaves

_FUNCTIONS = ("NOW", "UNIQUE_ID")
_SHORTEST = 4  # a shorter id could be part of any word
_LATEST = 16


def remember_generated(thread: Thread, texts: Iterable[str]) -> None:
    """The latest are kept, and any that the thread still holds."""
    progress = thread.progress
    known = list(dict.fromkeys([*progress.generated, *(t for t in texts if len(t) >= _SHORTEST)]))
    if len(known) > 2 * _LATEST:
        known = [*held_by(thread, known[:-_LATEST]), *known[-_LATEST:]]
    progress.generated = known


def held_by(thread: Thread, texts: list[str]) -> list[str]:
    """Return the generated values in a thread's variables, or in a call that is stalled or awaits
    approval.
    """
    if not texts:
        return []
    progress = thread.progress
    stalled = (each.stalled for each in (progress.place, *progress.cursors) if each)
    calls = [each.arguments for each in (*progress.pending, *stalled) if each]
    held = describe([thread.variables, calls]).casefold()
    return [text for text in texts if text.casefold() in held]


def generates(value: Expression) -> bool:
    return any(
        isinstance(node, nodes.Call) and node.name.removeprefix("abl.").upper() in _FUNCTIONS
        for node in nodes.walk(value.tree)
    )


def without_generated(thread: Thread, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that hold such a text, each with a mark in its place."""
    if not thread.progress.generated:
        return {}
    pattern = re.compile("|".join(map(re.escape, thread.progress.generated)), re.IGNORECASE)

    def marked(leaf: str | float) -> str | float:
        return pattern.sub("[generated]", leaf) if isinstance(leaf, str) else leaf

    changed = {name: map_leaves(value, marked) for name, value in arguments.items()}
    return {name: value for name, value in changed.items() if value != arguments[name]}
