"""Executing a plan as a fan-out."""

import asyncio
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace

from fanfold.abl.program import DelegateRoute, HandoffRoute, Route
from fanfold.conversation.reply import ReplyBuffer
from fanfold.conversation.routing.desk import Desk
from fanfold.conversation.routing.effects import take_effect, trace_clashes
from fanfold.conversation.routing.execution import Execution
from fanfold.conversation.routing.merge import tell
from fanfold.conversation.routing.results import TaskResult
from fanfold.conversation.routing.returns import write
from fanfold.conversation.routing.task import TaskOptions, TaskRun
from fanfold.conversation.state.outcomes import Failed
from fanfold.conversation.state.thread import Task, Thread
from fanfold.engine.scope import Scope

_ONE_OF_SEVERAL = "Others are serving the customer's other requests. Serve yours alone."
_JOINED = (
    "Your answer becomes one paragraph of a joint reply. Name what it is about, and write no "
    "greeting, no sign-off and no offer of more help."
)
_NO_QUESTIONS = "The customer cannot answer you here, so ask no question."


class Branches(Execution):
    """Branches that run at once, each on its own copies, and take effect together at the end."""

    def __init__(self, desk: Desk, answers: Mapping[int, str]) -> None:
        super().__init__(desk, answers)
        ctx, runtime = self.ctx, self.ctx.settings.runtime
        again = ctx.scope.count("fan-outs")
        self._scope = ctx.scope.child(f"fan_out#{again}" if again else "fan_out")
        self._began = ctx.scope.run.writer.elapsed_ms
        self._options = TaskOptions(
            branch=True,
            deadline=asyncio.get_running_loop().time() + 2 * runtime.timeout,
            returns=self.strategy == "graph",
            may_ask=runtime.branch_questions == "ask",
        )
        self._scopes = [self._place(task) for task in self.tasks]
        self._told: set[int] = set()
        targets = [
            task.to.target
            for index, task in enumerate(self.tasks)
            if task.status == "pending" or index in self.answers
        ]
        self._scope.emit("fan_out_start", taskCount=len(targets), targets=targets)

    async def run_task(self, index: int, task: Task) -> None:
        scope, needed = self._scopes[index], self._needed(task)
        caller = replace(self.ctx, scope=scope.child("caller"), thread=self._caller_after(needed))
        run = TaskRun(self.desk, caller, task, self._options)
        report = None
        if task.status == "pending":
            report = self._blocked(task) or await run.start(needed, recheck=bool(needed))
            if report is None:
                self._brief(task)
                ignored = _ignored(run.route, self._options)
                scope.emit("fan_out_child_created", target=task.to.target, ignored=ignored)
        if report is None:
            report = await run.run(scope, self.answers.get(index, task.message), ReplyBuffer())
        self.settle(index, run, report)
        outcome = {key: value for key, value in report.as_data().items() if key != "response"}
        scope.emit("fan_out_task_complete", **outcome)
        if self.ctx.settings.runtime.progressive and report.status != "waiting":
            await tell(replace(self.ctx, scope=caller.scope), [report])
            self._told.add(index)

    def end(self, ended: list[tuple[TaskRun, TaskResult]]) -> None:
        desk, ctx, reports = self.desk, self.ctx, [report for _, report in ended]
        trace_clashes(desk, [run for run, _ in ended])
        for run, report in ended:
            take_effect(desk, run, report)
            ctx.thread.variables[f"_fan_out_result_{run.task.to.target}"] = report.as_data()
        ctx.thread.variables["_last_fan_out"] = [report.as_data() for report in reports]
        desk.untold += [
            report
            for index, (_, report) in sorted(self.ended.items())
            if index not in self._told and report.status != "waiting"
        ]
        self._scope.emit(
            "fan_out_complete",
            completedCount=sum(report.status in ("answered", "escalated") for report in reports),
            failedCount=sum(report.failure is not None for report in reports),
            totalDurationMs=round(ctx.scope.run.writer.elapsed_ms - self._began, 1),
        )
        targets = [report.task.to.target for report in reports]
        ctx.scope.emit("multi_intent_parallel_executed", targets=targets)

    def _brief(self, task: Task) -> None:
        assert task.thread is not None
        runtime = self.ctx.settings.runtime
        notes = [task.thread.briefing, _ONE_OF_SEVERAL]
        notes += [_JOINED] if runtime.merge == "join" or runtime.progressive else []
        notes += [] if self._options.may_ask else [_NO_QUESTIONS]
        task.thread.briefing = "\n".join(filter(None, notes))

    def _place(self, task: Task) -> Scope:
        again = self._scope.count(f"branch {task.to.target}")
        return self._scope.child(f"{task.to.target}#{again}" if again else task.to.target)

    def _needed(self, task: Task) -> list[Task]:
        """Every task that this one rests on, directly or not, in the plan's order."""
        indexes = set(task.needs)
        for index in reversed(range(len(self.tasks))):
            if index in indexes:
                indexes.update(self.tasks[index].needs)
        return [self.tasks[index] for index in sorted(indexes)]

    def _caller_after(self, needed: list[Task]) -> Thread:
        """The caller's thread with what the needed tasks returned, and nothing from the others."""
        if not needed:
            return self.ctx.thread
        variables = deepcopy(self.ctx.thread.variables)
        for task in needed:
            write(variables, task.writes)
        return self.ctx.thread.model_copy(update={"variables": variables})

    def _blocked(self, task: Task) -> TaskResult | None:
        for need in (self.tasks[index] for index in task.needs):
            if need.requests[0].status != "answered":
                why = f'not started: it needs "{need.words}", which was not done'
                line = self.ctx.line("request_blocked", request=task.words, need=need.words)
                return replace(TaskResult.failed(task, Failed(why, "blocked")), line=line)
        return None


def _ignored(route: Route | None, options: TaskOptions) -> list[str]:
    """The keys of a route that do nothing in a branch."""
    keys: dict[str, object] = {"ON_FAILURE": route and route.on_failure}
    if isinstance(route, HandoffRoute):
        keys["ON_RETURN"] = route.on_return
    elif isinstance(route, DelegateRoute):
        keys["TIMEOUT"] = route.timeout
        if not options.returns:
            keys |= {"RETURNS": route.returns, "USE_RESULT": route.use_result != "delegate_result"}
    return [key for key, written in keys.items() if written]
