"""Children that stand at a call in doubt, kept so that the same request goes on from that call.

Started afresh, a child might look something up again, and make the call with other arguments.
"""

from dataclasses import replace

from fanfold.conversation.context import AgentContext
from fanfold.conversation.routing_state import TaskResult
from fanfold.conversation.rules.result_uses import names_read
from fanfold.conversation.state.outcomes import Answered, Completed
from fanfold.conversation.state.progress import StalledHandoff
from fanfold.conversation.state.records import ChildRecord
from fanfold.conversation.state.thread import Task, Thread
from fanfold.engine.codec import digest
from fanfold.engine.errors import IN_DOUBT

_MOST_KEPT = 10


def resume_or(ctx: AgentContext, task: Task, fresh: Thread) -> Thread:
    """The thread that stalled on this very task, or else the `fresh` one. Sets the task's `key`.

    A flow says when its task is the same again. A request is the same only in the same words and
    with the same values, since taking another for it would act on the wrong ones.
    """
    if task.to.kind == "flow" or fresh.elsewhere is not None:
        return fresh
    identity: list[object] = [task.to.kind, task.to.target]
    if not (by_flow := _is_a_flows(ctx, task)):
        read = ctx.services.derive(("names read",), lambda: names_read(ctx.services.program))
        given = {name: value for name, value in fresh.variables.items() if name in read}
        identity += [given, task.requests[0].values, task.message.casefold().strip(" .!?")]
    task.key = digest(identity)
    kept = ctx.agenda.stalled.get(task.key) if task.again or not by_flow else None
    return kept.model_copy(deep=True) if kept else fresh


def note_answer(ctx: AgentContext, task: Task) -> None:
    """Once its child has been told a value, a request in the same words may be for another."""
    asked = task.thread.open_questions() if task.thread else ()
    if not _is_a_flows(ctx, task) and any(question.kind != "confirmation" for question in asked):
        task.key = ""


def hides_a_doubt(ctx: AgentContext, task: Task, record: ChildRecord) -> bool:
    """Whether a flow would go on from a child that has only passed on word of a call in doubt."""
    target = ctx.services.program.agents.get(task.to.target)
    routes = target is not None and target.flow is None
    answered = isinstance(record.outcome, Answered | Completed)
    return record.doubted and routes and answered and _is_a_flows(ctx, task)


def asking_again(ctx: AgentContext, target: str, message: str) -> AgentContext | None:
    """The caller with the message to give a stalled child, or None while it is not to be asked.

    A child that routes would serve every request of the first `message` anew. So it gets nothing
    while a call is in doubt, and then what the customer has written now.
    """
    child = ctx.services.program.agents.get(target)
    if child is None or child.flow is not None or not child.routes:
        return replace(ctx, message=message)
    return None if ctx.scope.side_effects.any_in_doubt else ctx


def keep_if_stalled(ctx: AgentContext, result: TaskResult) -> None:
    task, stalled = result.task, ctx.agenda.stalled
    if result.record is None:
        return
    stalled.pop(task.key, None)
    if result.status == "waiting" or result.keeps_floor:
        return
    if task.key and any(map(_stands_at_a_call, result.record.thread.walk())):
        stalled[task.key] = result.record.thread
        ctx.agenda.stalled = dict(list(stalled.items())[-_MOST_KEPT:])
    progress = ctx.thread.progress
    in_doubt = result.failure is not None and result.failure.code == IN_DOUBT
    if in_doubt and progress.place and task.authored and task.to.kind == "handoff":
        # To go on would be to take the work for done, so the flow is to make its handoff again.
        progress.place.stalled_handoff = StalledHandoff(
            target=task.to.target,
            returns=task.to.returns,
            return_map=task.return_map,
            message=task.message,
            cursors=len(progress.cursors),
        )


def _is_a_flows(ctx: AgentContext, task: Task) -> bool:
    return task.authored and ctx.agent.flow is not None


def _stands_at_a_call(thread: Thread) -> bool:
    place, cursors = thread.progress.place, thread.progress.cursors
    own = place is not None and bool(place.stalled or place.stalled_handoff)
    return own or any(each.stalled for each in cursors) or bool(thread.agenda.stalled)
