"""Tasks that did not finish, kept so that the same request goes on from where they stopped.

Started afresh, a child might look something up again, and make the call with other arguments.
"""

from fanfold.conversation.context import AgentContext
from fanfold.conversation.error_handlers import DOUBTED
from fanfold.conversation.routing.halting import halt_step
from fanfold.conversation.routing_state import TaskResult
from fanfold.conversation.rules.result_uses import names_read
from fanfold.conversation.state.outcomes import Answered, Completed, Failed, Outcome
from fanfold.conversation.state.progress import StalledHandoff
from fanfold.conversation.state.records import ChildRecord
from fanfold.conversation.state.thread import ActivePlan, Task, Thread
from fanfold.engine.codec import digest
from fanfold.engine.errors import IN_DOUBT
from fanfold.engine.scope import Scope

_MOST_KEPT = 10
_FAILED = ("failed", "refused", "timed_out")


def resume_or(ctx: AgentContext, task: Task, fresh: Thread) -> Thread:
    """The thread that stalled on this very task, or else the `fresh` one. Sets the task's `key`.

    A request is the same only in the same words and with the same values, since taking another for
    it would act on the wrong ones. A flow keeps one task for each child, and may say that it is
    the same `again`.
    """
    if task.to.kind == "flow":
        return fresh
    read = ctx.services.derive(("names read",), lambda: names_read(ctx.services.program))
    given = {name: value for name, value in fresh.variables.items() if name in read}
    route = [task.to.kind, task.to.target]
    task.identity = digest([*route, given, task.requests[0].values, bare_words(task.message)])
    if not (task.again and task.key):
        task.key = digest(route) if _is_a_flows(ctx, task) else task.identity
    kept = ctx.agenda.stalled.get(task.key)
    if kept is None or not (task.again or kept.identity == task.identity):
        return fresh
    task.doubts, task.acted = list(kept.doubts), kept.acted
    return kept.thread.model_copy(deep=True) if kept.thread else fresh


def bare_words(message: str) -> str:
    return message.casefold().strip(" .!?")


def plan_stalled(ctx: AgentContext, task: Task) -> bool:
    """Have a child that routes take up its stalled tasks alone. It then needs no message.

    Given the first message again, it would serve every request in it anew.
    """
    if not (task.again and task.thread and task.thread.agenda.stalled and _routes(ctx, task)):
        return False
    agenda = task.thread.agenda
    fresh: dict[str, object] = {
        "status": "pending",
        "thread": None,
        "again": True,
        "needs": [],
        "follows": None,
    }
    tasks = [each.model_copy(update=fresh, deep=True) for each in agenda.stalled.values()]
    agenda.plan = ActivePlan(tasks=tasks)
    return True


def must_wait(ctx: AgentContext, task: Task) -> bool:
    """Whether a child would be run again, unasked, while its call may still be in doubt.

    It has no place to go on from, and might make the call with other arguments.
    """
    thread = task.thread
    starts_over = thread is not None and not (thread.agenda.stalled or thread.progress.place)
    return task.status == "pending" and task.again and starts_over and _is_unsettled(ctx, task)


async def still_in_doubt(_: AgentContext) -> Outcome:
    return DOUBTED


def note_answer(ctx: AgentContext, task: Task) -> None:
    """Once its child has been told a value, a request in the same words may be for another."""
    asked = task.thread.open_questions() if task.thread else ()
    fields = [question.id for question in asked if question.kind != "confirmation"]
    if fields and not _is_a_flows(ctx, task):
        task.key = task.key if task.again else digest([task.key, fields])


def note_calls(task: Task, scope: Scope) -> None:
    """After its child has run at `scope`. If that only met a call in doubt, it may be any."""
    known = scope.side_effects
    made = known.under(scope)
    task.acted |= any(each.status in ("done", "unreported") for each in made)
    if known.doubted(scope):
        own = [each.key for each in made if each.status == "in_doubt"]
        task.doubts = own or task.doubts or sorted(known.keys_in_doubt)


def note_cancelled(ctx: AgentContext, task: Task, scope: Scope) -> None:
    """Keep a flow from going on as if the child that it had started at `scope` had finished."""
    if task.status != "pending" or not _is_a_flows(ctx, task):
        return
    scope.side_effects.failed(scope)
    note_calls(task, scope)
    if in_doubt := scope.side_effects.doubted(scope):
        _keep(ctx, task, task.thread)
    elif task.acted:
        task.kept_for = "lost_place"
        _keep(ctx, task, None)
    stop_at_handoff(ctx, task, in_doubt=in_doubt)


def hidden_failure(ctx: AgentContext, task: Task, record: ChildRecord) -> Failed | None:
    """Return a failure that a routing child only passed on, and a flow would take for work done."""
    answered = isinstance(record.outcome, Answered | Completed)
    if not (answered and _routes(ctx, task) and _is_a_flows(ctx, task)):
        return None
    if record.doubted or record.thread.agenda.stalled:
        return DOUBTED
    # A model may have made a failed request again, so the last fate of each counts.
    fates = {digest([each.target, each.values, each.text]): each.status for each in record.ledger}
    keeps_floor = task.to.kind == "handoff" and ctx.site.may_ask
    if not keeps_floor and any(status in _FAILED for status in fates.values()):
        return Failed(f"{task.to.target} did not finish all of its requests")
    return None


def keep_if_stalled(ctx: AgentContext, result: TaskResult) -> None:
    task, failure = result.task, result.failure
    if result.record is None or result.status == "waiting":
        return
    ctx.agenda.stalled.pop(task.key, None)
    if not (ctx.site.top or task.again):
        _drop_superseded(ctx, result)
    if result.keeps_floor or not task.key:
        return
    if task.acted and failure is None:
        ctx.thread.progress.choice = None
    child = result.record.thread
    in_doubt = failure is not None and failure.code == IN_DOUBT
    stands = any(map(_stands_at_a_call, child.walk()))
    failed = failure is not None and _is_a_flows(ctx, task)
    if in_doubt or stands:
        _keep(ctx, task, child if stands else None)
    elif failed:
        starts_over = result.status == "timed_out" or _routes(ctx, task)
        lost = (starts_over and task.acted) or _awaits_an_answer(child)
        task.kept_for = "lost_place" if lost else "failure"
        _keep(ctx, task, None if lost or _routes(ctx, task) else child)
    if failed:
        stop_at_handoff(ctx, task, in_doubt=in_doubt)


def _keep(ctx: AgentContext, task: Task, child: Thread | None) -> None:
    kept = task.model_copy(update={"thread": child, "result": ""}, deep=True)
    # A child that was cut off is as it was before, with a question that has had its answer.
    for thread in kept.thread.walk() if kept.thread else ():
        thread.questions, thread.progress.pending = [], []
        thread.progress.interruption = None  # it is its caller that is asked for it again
    ctx.agenda.stalled = dict(list((ctx.agenda.stalled | {task.key: kept}).items())[-_MOST_KEPT:])


def stop_at_handoff(ctx: AgentContext, task: Task, *, in_doubt: bool) -> None:
    """A flow waits at a handoff that has left a call in doubt, and halts at any other."""
    progress = ctx.thread.progress
    if progress.place is None or task.to.kind != "handoff":
        return
    handoff = StalledHandoff(
        target=task.to.target,
        returns=task.to.returns,
        return_map=task.return_map,
        message=task.message,
        cursors=len(progress.cursors),
    )
    if in_doubt:
        progress.place.stalled_handoff = handoff
    else:
        halt_step(ctx, task.to.target, task.message, handoff)


def _drop_superseded(ctx: AgentContext, result: TaskResult) -> None:
    """Those that this task may have been in other words, which a caller must not take up too."""
    task, stalled = result.task, ctx.agenda.stalled
    for key, other in list(stalled.items()):
        same_call = not set(task.doubts).isdisjoint(other.doubts)
        same_values = other.requests[0].values == task.requests[0].values
        same_words = bare_words(other.message) == bare_words(task.message)
        replaced = (result.failure is None or same_values) and not _is_unsettled(ctx, other)
        same = same_call or (same_values and same_words)
        if other.to.target == task.to.target and (replaced or same):
            del stalled[key]


def _is_unsettled(ctx: AgentContext, task: Task) -> bool:
    return not ctx.scope.side_effects.keys_in_doubt.isdisjoint(task.doubts)


def _is_a_flows(ctx: AgentContext, task: Task) -> bool:
    return task.authored and ctx.agent.flow is not None


def _routes(ctx: AgentContext, task: Task) -> bool:
    """Whether its child goes by messages, and has no flow to keep its place.

    After a permanent handoff, the child is the agent that has taken over its thread.
    """
    target = ctx.services.program.agents.get(task.thread.agent if task.thread else task.to.target)
    return target is not None and target.flow is None


def _awaits_an_answer(thread: Thread) -> bool:
    """If it went on, it would take the message that it is given again for that answer."""
    progress = thread.progress
    listens = progress.place is not None and progress.place.phase in ("gather", "input")
    return listens or bool(progress.collecting) or any(thread.open_questions())


def _stands_at_a_call(thread: Thread) -> bool:
    place, cursors = thread.progress.place, thread.progress.cursors
    own = place is not None and bool(place.stalled or place.stalled_handoff)
    below = any(each.kept_for == "doubt" for each in thread.agenda.stalled.values())
    return own or below or any(each.stalled for each in cursors)
