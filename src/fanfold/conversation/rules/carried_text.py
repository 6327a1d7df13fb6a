"""Hiding sensitive values in the text that a turn leaves to later ones."""

from collections.abc import Collection, Iterator

from fanfold.abl.program import Program
from fanfold.conversation.state.requests import TrackedRequest
from fanfold.conversation.state.thread import Thread
from fanfold.engine.redaction import Redactor, spellings
from fanfold.engine.scope import Scope


def texts_in(root: Thread) -> set[str]:
    """The messages of every history, and the words of every request that waits."""
    threads = list(_threads(root))
    said = {entry.text for thread in threads for entry in thread.history}
    return said | {request.text for thread in threads for request in _waiting(thread)}


def hide_carried(scope: Scope, program: Program, root: Thread, earlier: Collection[str]) -> None:
    """Redact the histories, which later turns send to models. `earlier` texts are not this turn's.

    A request that waits needs its words, so what is hidden in them stays hidden in later turns.
    """
    sensitive = scope.sensitive
    if not sensitive.redact.active:
        return
    secret = {name for agent in program.agents.values() for name in agent.sensitive}
    for thread in _threads(root):
        inferred = thread.progress.gather.inferred
        sensitive.keep(spellings([inferred[name] for name in inferred.keys() & secret]))
        for request in _waiting(thread):
            values = request.values
            sensitive.keep(spellings([values[name] for name in values.keys() & secret]))
            sensitive.release(spellings([values[name] for name in values.keys() - secret]))
            if (text := request.text) not in earlier:
                sensitive.keep(
                    [each for each in sensitive.passing if Redactor([each])(text) != text]
                )
    for thread in _threads(root):
        for said in thread.history:
            redact = sensitive.redact_lasting if said.text in earlier else sensitive.redact
            said.text = redact(said.text)


def _waiting(thread: Thread) -> list[TrackedRequest]:
    stalled = thread.agenda.stalled.values()
    return [*thread.agenda.unfinished(), *(each for task in stalled for each in task.requests)]


def _threads(thread: Thread) -> Iterator[Thread]:
    """Unlike `Thread.walk`, with the children that are parked, stalled or suspended."""
    yield thread
    agenda = thread.agenda
    tasks = [task for plan in (agenda.plan, *agenda.suspended) for task in plan.tasks]
    for child in (
        *(task.thread for task in tasks),
        *agenda.parked.values(),
        *(task.thread for task in agenda.stalled.values()),
    ):
        if child is not None:
            yield from _threads(child)
