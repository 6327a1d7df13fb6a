"""The one executor. A task starts when those that it needs have ended, whatever the strategy."""

import asyncio
from collections.abc import Mapping

from fanfold.conversation.memory import sync_memory
from fanfold.conversation.routing.branches import Branches
from fanfold.conversation.routing.chain import Chain
from fanfold.conversation.routing.desk import Desk
from fanfold.conversation.routing.results import TaskResult
from fanfold.conversation.routing.shapes import FANNED
from fanfold.engine.fanout import fan_out
from fanfold.engine.outcomes import Failure


async def execute(
    desk: Desk, *, answers: Mapping[int, str] = {}, composed: bool = False, lead: str = ""
) -> list[TaskResult]:
    """Run as much of the agenda's plan as can run, and report in the plan's order.

    `answers` gives messages to tasks that wait. If the reply is to be `composed` by a model, no
    task speaks to the customer. `lead` opens a chain of tasks.
    """
    sync_memory(desk.ctx)
    fanned = desk.agenda.plan.strategy in FANNED
    execution = Branches(desk, answers) if fanned else Chain(desk, answers, composed, lead)
    tasks = desk.agenda.plan.tasks
    needs = {index: task.needs for index, task in enumerate(tasks)}
    try:
        outcomes = await fan_out(range(len(tasks)), execution.advance, needs=needs)
    except asyncio.CancelledError:  # a cancelled turn keeps what has finished
        execution.end(execution.in_order())
        raise
    execution.end(ended := execution.in_order())
    for outcome in outcomes:
        if isinstance(outcome, Failure) and outcome.cause is not None:
            raise outcome.cause  # a child's failure is a report, so this is a fault of our own
    return [report for _, report in ended]
