"""Where a thread's values came from, and keeping a field to the sources in its `satisfied_by`.

A value counts only if its origin was noted as it was written. One that arrives by any other way,
such as a model's write, has none, and so fills no such field.
"""

from collections.abc import Collection, Iterator
from copy import deepcopy

from fanfold.abl.expressions.values import Json, clear_path, get_path, has_value, set_path
from fanfold.abl.program import Agent, Program
from fanfold.conversation.state.progress import AcceptedValue, Origin
from fanfold.conversation.state.thread import Thread
from fanfold.engine.codec import digest

UNKNOWN = frozenset({"unknown"})


def note_origin(program: Program, thread: Thread, path: str, sources: Collection[str]) -> None:
    """Note where the value that `path` has now came from."""
    if not program.limits_sources:
        return
    origins = thread.progress.gather.origins
    for inner in [name for name in origins if name.startswith(f"{path}.")]:
        del origins[inner]
    origins[path] = Origin(digest=digest(get_path(thread.variables, path)), sources=sorted(sources))


def origin_of(agent: Agent | None, thread: Thread, path: str) -> frozenset[str]:
    """The sources that the value at `path`, or an object that holds it, was made from."""
    progress, parts = thread.progress, path.split(".")
    for name in (".".join(parts[:count]) for count in range(len(parts), 0, -1)):
        value, origin = get_path(thread.variables, name), progress.gather.origins.get(name)
        if origin is not None and origin.digest == digest(value):
            return frozenset(origin.sources)
        remembered = agent.memory.persistent.get(name) if agent else None
        if remembered and remembered.access == "read" and value == progress.rules.synced.get(name):
            return frozenset({"system"})
    return UNKNOWN


def undo_refused(agent: Agent, thread: Thread) -> Iterator[tuple[str, frozenset[str]]]:
    """Undo each write to a field by a source that it does not list, and name both."""
    state, variables = thread.progress.gather, thread.variables
    for path in [path for path in state.origins if not has_value(get_path(variables, path))]:
        del state.origins[path]
    for name, allowed in agent.satisfied_by.items():
        value, kept = get_path(variables, name), state.accepted.get(name)
        if not has_value(value):
            state.accepted.pop(name, None)
        elif (sources := origin_of(agent, thread, name)) <= allowed:
            origin = Origin(digest=digest(value), sources=sorted(sources))
            state.accepted[name] = AcceptedValue(value=deepcopy(value), origin=origin)
        else:
            _restore(thread, name, value, kept)
            if kept is None or kept.value != value:
                yield name, sources


def _restore(thread: Thread, name: str, refused: Json, kept: AcceptedValue | None) -> None:
    progress = thread.progress
    if kept is None:
        clear_path(thread.variables, name)
        thread.locked = [each for each in thread.locked if each != name]
    else:
        set_path(thread.variables, name, deepcopy(kept.value))
        progress.gather.origins[name] = kept.origin
    if progress.rules.synced.get(name) == refused:  # or this would pass for a write to memory
        progress.rules.synced[name] = get_path(thread.variables, name)
