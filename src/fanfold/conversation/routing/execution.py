"""What all ways of executing a plan share: when a task is ready, and how it is settled."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from fanfold.conversation.routing.desk import Desk
from fanfold.conversation.routing.results import TaskResult
from fanfold.conversation.routing.task import TaskRun
from fanfold.conversation.state.outcomes import Returning
from fanfold.conversation.state.thread import Task


class Execution(ABC):
    def __init__(self, desk: Desk, answers: Mapping[int, str]) -> None:
        self.desk = desk
        self.ctx = desk.ctx
        self.strategy = desk.agenda.plan.strategy
        self.tasks = desk.agenda.plan.tasks
        self.answers = answers
        self.ended: dict[int, tuple[TaskRun, TaskResult]] = {}

    @abstractmethod
    def end(self, ended: list[tuple[TaskRun, TaskResult]]) -> None:
        """Wind up, given the tasks that ran in this turn."""

    @abstractmethod
    async def run_task(self, index: int, task: Task) -> None:
        """Run a task that is ready, and `settle` it."""

    async def advance(self, index: int) -> None:
        task = self.tasks[index]
        if index in self.answers or (self.desk.agenda.plan.is_ready(task) and not self.halted):
            self.desk.taken.add(task.to.index)
            await self.run_task(index, task)

    def in_order(self) -> list[tuple[TaskRun, TaskResult]]:
        return [self.ended[index] for index in sorted(self.ended)]

    @property
    def halted(self) -> bool:
        return False

    def settle(self, index: int, run: TaskRun, report: TaskResult) -> None:
        task = run.task
        self.ended[index] = run, report
        task.result = report.response if report.failure is None else report.for_model()
        if task.status == "open" and report.status == "dropped" and _gave_back(run):
            # Its own request was answered earlier. This message gets its line when it is routed.
            ledger, given = self.desk.ctx.ledger, {id(request) for request in task.requests}
            ledger[:] = [request for request in ledger if id(request) not in given]
            task.status, task.thread, self.desk.finished = "done", None, True
            return
        if report.status == "waiting":
            task.status = "waiting"
        elif run.keeps_floor:
            task.status = "open"
        else:
            task.status, task.thread = "failed" if report.failure else "done", None
        for request in task.requests:
            request.settle(
                report.status, "set_aside" if report.status == "dropped" else report.error
            )
            if report.status in ("refused", "dropped"):
                self.desk.trace_drop(request, "guard_failed" if report.failure else "set_aside")
        answered = report.status != "waiting" and self.desk.policy.advance_on_answer
        self.desk.finished |= task.status in ("done", "failed") or answered


def _gave_back(run: TaskRun) -> bool:
    outcome = run.visit.outcome if run.visit else None
    return isinstance(outcome, Returning) and bool(outcome.message)
