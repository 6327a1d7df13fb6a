"""Executing a plan whose tasks run one at a time."""

from collections.abc import Mapping
from dataclasses import replace

from fanfold.abl.program import HandoffRoute
from fanfold.conversation.routing.desk import Desk
from fanfold.conversation.routing.effects import hand_back, take_effect
from fanfold.conversation.routing.execution import Execution
from fanfold.conversation.routing.merge import tell
from fanfold.conversation.routing.report import Report
from fanfold.conversation.routing.task import Manner, TaskRun
from fanfold.conversation.state import Task
from fanfold.conversation.voice import Voice


class Chain(Execution):
    """Tasks that run one at a time. They may speak, and each takes effect as it ends."""

    def __init__(self, desk: Desk, answers: Mapping[int, str], composed: bool, lead: str) -> None:
        super().__init__(desk, answers)
        self.composed = composed
        self.lead = lead

    @property
    def halted(self) -> bool:
        return self.act.thread.escalation is not None or self.desk.forwarded

    async def serve(self, index: int, task: Task) -> None:
        desk, act, several = self.desk, self.act, self.strategy == "sequential"
        others = len(self.tasks) > 1 or bool(desk.agenda.queue or desk.agenda.suspended)
        # A delegate that may ask as one branch of several may ask by itself too.
        may_ask = task.to.kind != "delegate" or act.settings.runtime.branch_questions == "ask"
        run = TaskRun(desk, act, task, Manner(alone=not others, may_ask=may_ask))
        speaks = task.to.kind != "delegate" and not self.composed
        lead, report = "", None
        if task.status == "pending":
            desk.park(desk.agenda.work.having("open"))
            if several:
                act.scope.emit("multi_intent_sequential_task_start", target=task.to.target)
                lead = self._lead(index, task)
            report = await run.start(self.tasks[:index], recheck=index > 0)
        voice = Voice(act.voice.speaker, lead) if speaks else Voice()
        if report is None:
            message = self.answers.get(index, task.message)
            report = await run.run(act.scope.next(task.to.target), message, voice)
        if spoke := bool(speaks and run.visit and run.visit.lines):
            assert run.visit is not None
            act.voice.repeat(run.visit.lines, shown=bool(voice.lines))
        self.settle(index, run, report)
        take_effect(desk, run, report)
        hand_back(desk, run, report)
        await self._deliver(run, report, lead, spoke)
        if several and report.fate != "waiting":
            failed = sum(each.status == "failed" for each in self.tasks)
            event = f"multi_intent_sequential_task_{'failed' if report.failure else 'complete'}"
            act.scope.emit(event, target=task.to.target, failedCount=failed)

    def end(self, ended: list[tuple[TaskRun, Report]]) -> None:
        if self.strategy == "sequential" and not self.desk.agenda.work.having("pending", "waiting"):
            targets = [task.to.target for task in self.tasks]
            self.act.scope.emit("multi_intent_sequential_executed", targets=targets)
            if all(task.status == "failed" for task in self.tasks) and not self.composed:
                self.desk.notices.append(self.act.line("multi_intent_all_failed"))

    def _lead(self, index: int, task: Task) -> str:
        if self.composed or not self.act.settings.runtime.lead_lines or len(self.tasks) < 2:
            return ""
        key = "multi_intent_sequential_transition" if index else "multi_intent_sequential_start"
        return (not index and self.lead) or self.act.line(key, request=task.request)

    async def _deliver(self, run: TaskRun, report: Report, lead: str, spoke: bool) -> None:
        """See to it that the customer hears of the task, now or in the merged reply."""
        desk, task = self.desk, run.task
        if report.fate == "waiting":
            desk.asked_already += [task] if spoke else []
            return
        if spoke:
            report = replace(report, text="")
        handled = isinstance(run.route, HandoffRoute) and run.route.on_return is not None
        silent = task.to.kind != "delegate" and not report.text
        if report.failure is None and (spoke or (silent and (handled or task.authored))):
            return
        if report.fate == "dropped" or (spoke and report.fate == "refused"):
            return
        if task.authored and run.visit is None and report.line is None:
            return  # whoever wrote the handoff decides what its refusal means
        if self.composed or len(self.tasks) == 1:
            desk.unsaid.append(report)
        else:
            self.act.say("" if spoke else lead)
            await tell(self.act, [report])
