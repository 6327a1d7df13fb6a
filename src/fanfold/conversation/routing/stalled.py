"""Children that stand at a call in doubt, kept so that the same request goes on from that call.

Started afresh, a child might look something up again, and make the call with other arguments.
"""

from fanfold.conversation.context import AgentContext
from fanfold.conversation.routing_state import TaskResult
from fanfold.conversation.rules.result_uses import reads_the_message
from fanfold.conversation.state.progress import StalledHandoff
from fanfold.conversation.state.thread import Task, Thread
from fanfold.engine.codec import digest
from fanfold.engine.errors import IN_DOUBT

_MOST_KEPT = 10


def resume_or(ctx: AgentContext, task: Task, fresh: Thread) -> Thread:
    """The thread that stalled on this very task, or else the `fresh` one. Sets the task's `key`."""
    target = ctx.services.program.agents.get(task.to.target)
    if task.to.kind == "flow" or target is None:
        return fresh
    identity: list[object] = [task.to.kind, task.to.target]
    if not (by_flow := task.authored and ctx.agent.flow is not None):
        steps = target.flow.steps.values() if target.flow else ()
        reads = not steps or any(step.reasoning or step.on_input for step in steps)
        reads = reads or ctx.services.derive(
            ("reads", target.name), lambda: reads_the_message(target)
        )
        identity += [fresh.variables, task.requests[0].values, reads and task.message.casefold()]
    task.key = digest(identity)
    kept = ctx.agenda.stalled.get(task.key) if task.again or not by_flow else None
    return kept.model_copy(deep=True) if kept else fresh


def note_answer(ctx: AgentContext, task: Task) -> None:
    """Once its child has been told a value, a request in the same words may be for another."""
    asked = task.thread.open_questions() if task.thread else ()
    by_flow = task.authored and ctx.agent.flow is not None
    if not by_flow and any(question.kind != "confirmation" for question in asked):
        task.key = ""


def keep_if_stalled(ctx: AgentContext, result: TaskResult) -> None:
    task, stalled = result.task, ctx.agenda.stalled
    if result.record is None:
        return
    stalled.pop(task.key, None)
    if result.failure is None or result.failure.code != IN_DOUBT or result.keeps_floor:
        return
    if task.key and _stands_at_a_call(result.record.thread):
        stalled[task.key] = result.record.thread
        ctx.agenda.stalled = dict(list(stalled.items())[-_MOST_KEPT:])
    progress = ctx.thread.progress
    if progress.place and task.authored and task.to.kind == "handoff":
        # To go on would be to take the work for done, so the flow is to make its handoff again.
        progress.place.stalled_handoff = StalledHandoff(
            target=task.to.target,
            returns=task.to.returns,
            return_map=task.return_map,
            message=task.message,
            cursors=len(progress.cursors),
        )


def _stands_at_a_call(thread: Thread) -> bool:
    place, cursors = thread.progress.place, thread.progress.cursors
    own = place is not None and bool(place.stalled or place.stalled_handoff)
    return own or any(each.stalled for each in cursors) or bool(thread.agenda.stalled)
