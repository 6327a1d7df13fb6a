"""Letting go of requests that the customer has called off."""

from collections.abc import Collection, Mapping, Sequence

from fanfold.conversation.agent.corrections import start_over
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.acting import has_side_effects, may_act_unasked
from fanfold.conversation.moves import Cancel
from fanfold.conversation.routing.naming import line_about
from fanfold.conversation.routing.strategies import fans_out
from fanfold.conversation.state.outcomes import Answered
from fanfold.conversation.state.requests import TrackedRequest
from fanfold.conversation.state.thread import HistoryEntry, Task


def call_off(
    ctx: AgentContext, requests: Sequence[TrackedRequest], *, by_name: bool = False
) -> Answered:
    """Cancel requests. Where others go on, the reply says `by_name` which requests do not."""
    for request in requests:
        ctx.ledger.cancel(request)
    if by_name:
        for request in requests:
            ctx.say(line_about(ctx, "request_called_off", [request]))
        return Answered()
    # "I have cancelled that" could be heard as an action that the desk can take.
    targets = {request.target or "" for request in requests}
    targets.update(route.target for route in ctx.agent.routes)
    agents = map(ctx.services.program.agents.get, targets)
    acts = any(has_side_effects(ctx.services, a, tool) for a in agents if a for tool in a.tools)
    acts = acts or (ctx.agent.flow is not None and may_act_unasked(ctx))
    key = "multi_intent_queue_declined_ack" if acts else "multi_intent_disambiguation_cancelled"
    ctx.say(ctx.line(key))
    return Answered()


def cancel_everything(ctx: AgentContext) -> None:
    call_off(ctx, ctx.agenda.take_unfinished())


def withdraw_questions(ctx: AgentContext) -> None:
    """Call off all that waits, the agent's own work included, with no message to read."""
    thread, agenda = ctx.thread, ctx.agenda
    asks = agenda.held is None and any(q.kind not in ("menu", "offer") for q in thread.questions)
    in_flow = ctx.agent.flow is not None and any(t.authored for t in agenda.plan.having("waiting"))
    if asks or in_flow:
        start_over(ctx)
    thread.questions, thread.progress.gather.asked = [], []
    cancel_everything(ctx)
    thread.history.append(HistoryEntry(role="assistant", text=ctx.reply.text))


def withdraw_from_task(ctx: AgentContext, task: Task, places: Collection[int]) -> None:
    """Call off some of the requests that wait for a detour to end."""
    call_off(ctx, [task.requests[place] for place in places], by_name=True)
    task.requests = [each for place, each in enumerate(task.requests) if place not in places]
    task.message = "\n".join(request.text for request in task.requests)


def cancel_tasks(
    ctx: AgentContext, cancels: Mapping[int, Cancel], declining: Collection[int] = ()
) -> None:
    """Cancel tasks, each with its specialist's later runs and, in a fan-out, whatever needs it.

    Those that are `declining` an approval are left to hear the no, and to say so themselves.
    """
    plan, gone = ctx.agenda.plan, set(cancels)
    alone = {index for index, cancel in cancels.items() if cancel.alone}
    for index, task in enumerate(plan.tasks):
        needs_one = fans_out(plan.strategy) and not gone.isdisjoint(task.needs)
        again = any(plan.tasks[at].to == task.to for at in cancels.keys() - alone)
        follows = task.follows in gone - alone or (again and not fans_out(plan.strategy))
        if task.status == "pending" and (follows or needs_one):
            gone.add(index)
    indexes = sorted(gone.difference(declining))
    tasks = [plan.tasks[index] for index in indexes]
    for index in indexes:
        plan.cancel(index)
    if ctx.agent.flow is not None and any(task.authored for task in tasks):
        start_over(ctx)  # what follows in the flow may count on the child's work
    if requests := [request for task in tasks for request in task.requests]:
        call_off(ctx, requests, by_name=bool(alone or declining))
