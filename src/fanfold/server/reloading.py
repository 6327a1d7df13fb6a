"""Hot reload: load an edited project again, and keep the last good one if that fails."""

import asyncio
import logging
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from watchfiles import Change, awatch

from fanfold.engine.errors import FanfoldError
from fanfold.engine.threads import in_thread
from fanfold.project.check import check_paths
from fanfold.project.survey import abl_files
from fanfold.server.origins import refuse_origins_without_key
from fanfold.server.release import Release
from fanfold.server.service import Service
from fanfold.settings import load_settings

log = logging.getLogger("fanfold")

_WATCHED = (".abl", ".agent.yaml", ".toml", "examples.jsonl", ".py")
_NOT_SOURCE = {"node_modules", "site-packages", "__pycache__"}
_OWN = ("fanfold", "__main__")


class Reloader:
    def __init__(self, service: Service, path: Path, overrides: Mapping[str, Any]) -> None:
        self._service = service
        self._path = path
        self._root = path.resolve()
        self._overrides = overrides
        self._first = service.settings

    async def follow(self, watching: asyncio.Event) -> None:
        """Runs until it is cancelled. Sets `watching` once no edit can be missed."""
        edits = awatch(
            self._root, watch_filter=self._matters, rust_timeout=200, yield_on_timeout=True
        )
        async with asyncio.TaskGroup() as retiring:
            async for changes in edits:
                watching.set()
                old = self._service.release
                if changes and await self._reload():
                    retiring.create_task(self._retire(old))

    def _matters(self, change: Change, path: str) -> bool:
        """A folder that is moved in or out is one change, under its own name."""
        file = Path(path)
        if not self._is_source(file):
            return False
        if path.lower().endswith(_WATCHED):
            return True
        if change == Change.deleted:
            agents = self._service.release.folder.program.agents.values()
            return any(file in Path(agent.at.file).resolve().parents for agent in agents)
        return change == Change.added and file.is_dir() and any(file.rglob("*.abl"))

    def _is_source(self, file: Path) -> bool:
        if not file.is_relative_to(self._root):
            return False
        parts = file.relative_to(self._root).parts
        return not any(part.startswith(".") or part in _NOT_SOURCE for part in parts)

    async def _reload(self) -> bool:
        service = self._service
        try:
            release = await in_thread(self._load)
            await release.turns.prepare()
        except FanfoldError as error:
            if self._path.is_dir():
                service.diagnostics = (
                    await in_thread(lambda: check_paths([self._path]))
                ).diagnostics
            service.fault = str(error)
            log.error("%s\n\nStill serving the project as it was before this edit.", error)
            return False
        release.turns.succeed(service.release.turns)
        service.release, service.diagnostics, service.fault = release, release.diagnostics, None
        log_warnings(release)
        log.info("Reloaded %s", self._path)
        return True

    def _load(self) -> Release:
        now, first = load_settings(self._path, self._overrides), self._first
        if (now.name, now.store, now.cluster) != (first.name, first.store, first.cluster):
            raise FanfoldError(
                "`name`, `store` or [cluster] has changed; restart the server to use it"
            )
        if self._service.release.has_agents and not abl_files(self._path):
            raise FanfoldError(
                "the agents are gone; put them back, or restart the server to serve only pipelines"
            )
        refuse_origins_without_key(now)
        for name, module in list(sys.modules.items()):  # what tools.py and pipelines.py import
            file = getattr(module, "__dict__", {}).get("__file__")
            if file and self._is_source(Path(file)) and name.partition(".")[0] not in _OWN:
                del sys.modules[name]
        return Release.load(self._path, {**self._overrides, "store": self._service.store})

    async def _retire(self, release: Release) -> None:
        try:
            await self._service.tasks.wait(lambda run_task: run_task.release is release)
        finally:
            await release.retire()


def log_warnings(release: Release) -> None:
    """Log what `check` would warn of, and what will not work as written."""
    warnings = release.project.warnings
    for each in release.diagnostics:
        if each.severity == "warning" and not any(each.message in told for told in warnings):
            log.warning("%s:%d: warning[%s]: %s", each.file, each.line, each.code, each.message)
    for warning in warnings:
        log.warning("warning: %s", warning)
