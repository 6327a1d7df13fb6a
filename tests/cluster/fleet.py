"""Real `fanfold worker` and `fanfold serve` processes around one project."""

import asyncio
import hashlib
import os
import subprocess
import sys
import uuid

from temporalio.client import Client

from fanfold import Project
from fanfold.stores.urls import open_store
from tests.server.serving import Server, until
from tests.services import address, sql

FANFOLD = [sys.executable, "-m", "fanfold"]


class Folder:
    """A project with no model, in place of the desk."""

    def __init__(self, folder):
        self.folder = folder

    def settings(self, text):
        (self.folder / "fanfold.toml").write_text(text)


class Worker:
    def __init__(self, folder, env):
        self._log = folder.parent / f"worker-{uuid.uuid4().hex[:8]}.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*FANFOLD, "worker", folder], stdout=log, stderr=log, env=os.environ | env
            )

    @property
    def log(self):
        return self._log.read_text()

    async def ready(self):
        def working():
            assert self.process.poll() is None, self.log
            return "Working on" in self.log

        await until(working)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()


class Fleet:
    """It has a database and a task queue of its own."""

    def __init__(self, desk, url):
        self.desk = desk
        self.url = url
        self.store = open_store(url)
        self.task_queue = f"test-{uuid.uuid4().hex}"
        self._processes = []
        self._projects = []
        self.configure()

    def configure(self, more="", *, temporal=None, heartbeat=3):
        temporal = temporal or address("TEST_TEMPORAL")
        self.desk.settings(
            f'store = "{self.url}"\n[cluster]\ntemporal = "{temporal}"\n'
            f'task_queue = "{self.task_queue}"\nheartbeat_timeout = {heartbeat}\n{more}'
        )

    async def workers(self, count=1, **env):
        started = [Worker(self.desk.folder, env) for _ in range(count)]
        self._processes += started
        return await asyncio.gather(*(worker.ready() for worker in started))

    async def server(self):
        self._processes.append(server := Server(self.desk.folder))
        return await server.ready()

    def project(self, **settings):
        self._projects.append(Project.load(self.desk.folder, **settings))
        return self._projects[-1]

    async def command(self, *arguments):
        """The exit status and the output of `fanfold`, started in the project's folder."""
        ended = await asyncio.to_thread(
            subprocess.run,
            [*FANFOLD, *arguments],
            cwd=self.desk.folder,
            capture_output=True,
            text=True,
            timeout=90,
        )
        return ended.returncode, ended.stdout, ended.stderr

    async def owner(self, run="%"):
        """The worker that executes this run, or the only one."""
        ((name,),) = await sql(
            self.url, "SELECT owner FROM runs WHERE status = 'running' AND id LIKE $1", run
        )
        return next(each for each in self._processes if name.startswith(f"{each.process.pid}-"))

    async def workflow(self, conversation):
        key = hashlib.sha256(f"{self.task_queue}/conversation/{conversation}".encode()).hexdigest()
        temporal = await Client.connect(address("TEST_TEMPORAL"))
        return temporal.get_workflow_handle(f"{self.task_queue}/{key}")

    async def stored(self, name):
        """Wait until the one run has the result of a step of this name."""
        query = "SELECT 1 FROM records WHERE status = 'ok' AND path LIKE $1"
        await until(lambda: sql(self.url, query, f"%/{name}#0"))

    async def statuses(self):
        await self.store.runs(limit=1)  # which creates the tables
        return [status for (status,) in await sql(self.url, "SELECT status FROM runs ORDER BY seq")]

    async def reaches(self, *statuses):
        async def reached():
            return await self.statuses() == list(statuses)

        await until(reached)

    async def aclose(self):
        for process in self._processes:
            process.kill()
            print(process.log)
        for each in (*self._projects, self.store):
            await each.aclose()
