"""A project being served: what the routes call."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from fanfold.abl import Diagnostic
from fanfold.conversation.result import Turn
from fanfold.conversation.runner import message_of
from fanfold.conversation.turn import turn_job
from fanfold.engine.codec import digest
from fanfold.engine.dispatch import Job, LocalDispatcher
from fanfold.engine.errors import RunBusy
from fanfold.engine.events import Listener
from fanfold.engine.journal import Ending, RunInfo, RunSpec, RunStatus
from fanfold.engine.scope import Scope
from fanfold.pipelines.inputs import from_data
from fanfold.pipelines.questions import PipelineWaiting
from fanfold.server.feed import Feed
from fanfold.server.metrics import Metrics
from fanfold.server.problems import SOON, Problem
from fanfold.server.release import Release
from fanfold.server.run_tasks import RunTask, RunTasks
from fanfold.settings import Settings

if TYPE_CHECKING:
    from fanfold.cluster.dispatcher import ClusterDispatcher


class Service:
    """The state that the routes share.

    `release` is the version that new runs get. The store and dispatcher are the first one's.

    After an edit that could not be loaded, `fault` says why and `diagnostics` are the edit's.
    """

    def __init__(self, release: Release) -> None:
        self.release = release
        self.diagnostics: tuple[Diagnostic, ...] = release.diagnostics
        self.fault: str | None = None
        self.store = release.services.store
        self.dispatcher = release.turns.dispatcher
        self.feed = Feed()
        self.tasks = RunTasks()
        self.metrics = Metrics(lambda: self.release.services, self.tasks.__len__)
        self.draining = False
        self.dispatcher.observers += [self._feed_listener, self.metrics.listener]

    @property
    def settings(self) -> Settings:
        return self.release.folder.settings

    async def relay_notifications(self) -> None:
        """Relay notifications of other processes' runs in a cluster, until cancelled."""
        if self.settings.cluster.temporal is not None:
            cluster = cast("ClusterDispatcher", self.dispatcher)
            await cluster.relay_notifications(self.feed.stored, self.feed.text)

    def _feed_listener(self, spec: RunSpec) -> Listener:
        """In a cluster every turn streams, since somebody may follow it at another process."""
        listener = self.feed.listener(spec)
        anywhere = spec.kind == "turn" and self.settings.cluster.temporal is not None
        return replace(listener, text=True) if anywhere else listener

    def take_turn(self, spec: RunSpec, *, admit: bool = True, attended: bool = True) -> RunTask:
        """Start a turn, or join it if it is under way. Its result is the `Turn`.

        Unless `admit` is off, as for work that was accepted before, this may raise `Problem`.
        """

        async def execute(run_task: RunTask) -> Turn:
            while True:
                try:
                    return await run_task.release.turns.take(
                        spec, [run_task.listener], join=False, attended=attended
                    )
                except RunBusy:
                    await self._wait_for_owner(run_task)

        return self.run_task((spec.id, message_of(spec)), spec.id, spec, execute, admit)

    def start_pipeline(self, name: str, run_id: str, data: Mapping[str, Any]) -> RunTask:
        """As `take_turn`. Its result is the stored `RunInfo`."""
        release = self.release
        node = release.pipelines[name]
        inputs = from_data(node, data)

        async def execute(run_task: RunTask) -> RunInfo | None:
            try:
                await release.runner.start(
                    node,
                    inputs,
                    run_id=run_id,
                    origin=release.origin(name),
                    listeners=[run_task.listener],
                )
            except RunBusy:
                await self._wait_for_owner(run_task)
            except PipelineWaiting:
                return await self.at_rest(run_id)
            except Exception:  # how a run failed is read from the store, where it is redacted
                run = await self.store.run(run_id) if run_task.is_stored else None
                if run is None or run.status not in ("failed", "cancelled"):
                    raise
            return await self.store.run(run_id)

        return self.run_task((run_id, name, digest(data)), run_id, None, execute, admit=True)

    def resume(self, spec: RunSpec, *, attended: bool) -> RunTask | None:
        """Finish a stored run, `attended` if a client follows it. None if it is not ours."""
        origin = json.loads(spec.origin or "{}")
        if spec.kind == "turn":
            release = self.release
            ours = release.has_agents and origin.get("project") == str(release.folder.path)
            return self.take_turn(spec, admit=False, attended=attended) if ours else None
        node = self.release.pipelines.get(origin.get("name"))
        if node is None or spec.origin != self.release.origin(origin["name"]).to_json():
            return None

        async def execute(run_task: RunTask) -> None:
            runner = replace(run_task.release.runner, unattended=True)
            with suppress(PipelineWaiting):
                await runner.resume(node, spec.id, listeners=[run_task.listener])

        return self.run_task(spec.id, spec.id, spec, execute, admit=False)

    async def wake(self, run_id: str) -> None:
        """Go on with a run that has had a result, or has waited long enough.

        If it is under way here it ends due, and is woken again by `wake_when_due`.
        """
        run = await self.store.run(run_id)
        if run is not None and not self.draining:
            self.resume(run.spec, attended=run.status != "interrupted")

    async def cancel(self, spec: RunSpec) -> None:
        """Raises `RunBusy` if another process is executing the run and cannot be told."""
        if await self.dispatcher.cancel(spec.id):
            run = await self.store.run_without_result(spec.id)
            if run is None or run.status != "waiting":  # it may have paused just before the stop
                return

        async def give_up(scope: Scope) -> Ending:
            return job.on_cancel(scope)

        job = Job(spec, give_up)  # nobody is executing it, so it is claimed only to be ended
        if spec.kind == "turn":
            job = replace(turn_job(self.release.services, spec), body=give_up)
        job = replace(job, reopen=["waiting"])
        await LocalDispatcher(self.store).dispatch(job, [self.feed.listener(spec)])

    async def erase_conversation(self, conversation: str) -> None:
        await self.tasks.cancel(lambda run_task: run_task.conversation == conversation)
        await self.store.erase_conversation(conversation)
        self.feed.stored(None, conversation)

    async def erase_user(self, user_id: str) -> None:
        await self.tasks.cancel(lambda run_task: run_task.user_id == user_id)
        await self.store.erase_user(user_id)

    async def drain(self, hurry: asyncio.Event) -> None:
        """Refuse new runs, give the rest `drain_timeout` or until `hurry`, then interrupt them."""
        self.draining = True
        waits = [asyncio.create_task(self.tasks.wait()), asyncio.create_task(hurry.wait())]
        timeout = self.settings.server.drain_timeout
        await asyncio.wait(waits, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        for wait in waits:
            wait.cancel()
        for release in {run_task.release for run_task in self.tasks}:
            release.turns.closed = True
        while self.tasks:  # again, for a run that had yet to reach the dispatcher
            await self.dispatcher.interrupt()
            await asyncio.sleep(0.01)
        self.feed.close()

    def run_task(
        self,
        key: Hashable,
        run: str,
        spec: RunSpec | None,
        execute: Callable[[RunTask], Awaitable[Any]],
        admit: bool,
    ) -> RunTask:
        """Start `execute`, unless the work of this `key` is under way."""
        if (run_task := self.tasks.get(key)) is not None:
            return run_task
        if admit:
            self.admit()
        conversation, user_id = (spec.conversation, spec.user_id) if spec else (None, None)
        run_task = RunTask(self.release, run, conversation, user_id, execute)
        run_task.task.add_done_callback(lambda _: self.feed.stored(run, None))
        self.tasks.add(key, run_task)
        return run_task

    def admit(self) -> None:
        """Raises `Problem` if no run may start now."""
        if self.draining:
            raise Problem(503, "stopping", "the server is stopping; send this again", SOON)
        if len(self.tasks) >= (most := self.settings.server.max_running):
            self.metrics.refused.inc()
            detail = (
                f"{most:,} runs are under way, which is the limit; "
                "send this again, or raise `max_running` under [server]"
            )
            raise Problem(429, "too_many_runs", detail, SOON)

    async def at_rest(self, run_id: str) -> RunInfo | None:
        """The run, once nobody is executing it or about to."""
        return await self._while(run_id, ("queued", "running"))

    async def unowned(self, run_id: str) -> None:
        """Wait until nobody is executing the run."""
        await self._while(run_id, ("running",))

    async def _wait_for_owner(self, run_task: RunTask) -> None:
        """Another process is executing this very run."""
        run_task.found_stored()
        await self.unowned(run_task.run)

    async def _while(self, run_id: str, statuses: tuple[RunStatus, ...]) -> RunInfo | None:
        with self.feed.subscribe(("run", run_id)) as subscription:
            while (run := await self.store.run(run_id)) and run.status in statuses:
                if self.draining:
                    raise Problem(503, "stopping", "the server is stopping; ask again", SOON)
                await subscription.wait()
        return run
