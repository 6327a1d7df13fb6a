"""Executing a plan whose tasks run one at a time."""

from collections.abc import Mapping
from dataclasses import replace

from fanfold.abl.program import HandoffRoute
from fanfold.conversation.reply import ReplyBuffer
from fanfold.conversation.routing.desk import Desk
from fanfold.conversation.routing.effects import hand_back, take_effect
from fanfold.conversation.routing.execution import Execution
from fanfold.conversation.routing.merge import tell
from fanfold.conversation.routing.results import TaskResult
from fanfold.conversation.routing.task import TaskOptions, TaskRun
from fanfold.conversation.state.thread import Task


class Chain(Execution):
    """Tasks that run one at a time. They may speak, and each takes effect as it ends."""

    def __init__(self, desk: Desk, answers: Mapping[int, str], composed: bool, lead: str) -> None:
        super().__init__(desk, answers)
        self.composed = composed
        self.lead = lead

    @property
    def halted(self) -> bool:
        return self.ctx.thread.escalation is not None or self.desk.forwarded

    async def run_task(self, index: int, task: Task) -> None:
        desk, ctx, several = self.desk, self.ctx, self.strategy == "sequential"
        others = len(self.tasks) > 1 or bool(desk.agenda.queue or desk.agenda.suspended)
        # A delegate that may ask as one branch of several may ask by itself too.
        may_ask = task.to.kind != "delegate" or ctx.settings.runtime.branch_questions == "ask"
        run = TaskRun(desk, ctx, task, TaskOptions(alone=not others, may_ask=may_ask))
        speaks = task.to.kind != "delegate" and not self.composed
        lead, report = "", None
        if task.status == "pending":
            desk.park(desk.agenda.plan.having("open"))
            if several:
                ctx.scope.emit("multi_intent_sequential_task_start", target=task.to.target)
                lead = self._lead(index, task)
            report = await run.start(self.tasks[:index], recheck=index > 0)
        voice = ReplyBuffer(ctx.reply.speaker, lead) if speaks else ReplyBuffer()
        if report is None:
            message = self.answers.get(index, task.message)
            report = await run.run(ctx.scope.next(task.to.target), message, voice)
        if spoke := bool(speaks and run.visit and run.visit.lines):
            assert run.visit is not None
            ctx.reply.repeat(run.visit.lines, shown=bool(voice.lines))
        self.settle(index, run, report)
        take_effect(desk, run, report)
        hand_back(desk, run, report)
        await self._deliver(run, report, lead, spoke)
        if several and report.status != "waiting":
            failed = sum(each.status == "failed" for each in self.tasks)
            event = f"multi_intent_sequential_task_{'failed' if report.failure else 'complete'}"
            ctx.scope.emit(event, target=task.to.target, failedCount=failed)

    def end(self, ended: list[tuple[TaskRun, TaskResult]]) -> None:
        if self.strategy == "sequential" and not self.desk.agenda.plan.having("pending", "waiting"):
            targets = [task.to.target for task in self.tasks]
            self.ctx.scope.emit("multi_intent_sequential_executed", targets=targets)
            if all(task.status == "failed" for task in self.tasks) and not self.composed:
                self.desk.notices.append(self.ctx.line("multi_intent_all_failed"))

    def _lead(self, index: int, task: Task) -> str:
        if self.composed or not self.ctx.settings.runtime.lead_lines or len(self.tasks) < 2:
            return ""
        key = "multi_intent_sequential_transition" if index else "multi_intent_sequential_start"
        return (not index and self.lead) or self.ctx.line(key, request=task.words)

    async def _deliver(self, run: TaskRun, report: TaskResult, lead: str, spoke: bool) -> None:
        """See to it that the customer hears of the task, now or in the merged reply."""
        desk, task = self.desk, run.task
        if report.status == "waiting":
            desk.asked_already += [task] if spoke else []
            return
        if spoke:
            report = replace(report, text="")
        handled = isinstance(run.route, HandoffRoute) and run.route.on_return is not None
        silent = task.to.kind != "delegate" and not report.text
        if report.failure is None and (spoke or (silent and (handled or task.authored))):
            return
        if report.status == "dropped" or (spoke and report.status == "refused"):
            return
        if task.authored and run.visit is None and report.line is None:
            return  # whoever wrote the handoff decides what its refusal means
        if self.composed or len(self.tasks) == 1:
            desk.untold.append(report)
        else:
            self.ctx.say("" if spoke else lead)
            await tell(self.ctx, [report])
