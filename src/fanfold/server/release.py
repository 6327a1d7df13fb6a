"""One loaded version of the project: its agents, and the pipelines that it exports."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from fanfold.abl import Diagnostic
from fanfold.conversation.runner import TurnRunner
from fanfold.conversation.services import Services
from fanfold.pipelines.loading import PipelineOrigin
from fanfold.pipelines.nodes import Node
from fanfold.pipelines.runner import Runner
from fanfold.project.check import check_paths
from fanfold.project.folder import Folder, load_folder
from fanfold.project.hosted import HostedProject
from fanfold.project.pipelines import load_pipelines
from fanfold.project.survey import PIPELINES_FILE


@dataclass(frozen=True, eq=False)
class Release:
    project: HostedProject
    pipelines: Mapping[str, Node]
    diagnostics: tuple[Diagnostic, ...]

    @classmethod
    def load(cls, path: Path, overrides: Mapping[str, Any]) -> Self:
        """Blocks. Raises `FanfoldError`, whose text names the file, the line and the fix."""
        folder = load_folder(path, overrides, needs_agents=False)
        project = HostedProject(folder, served=True)
        pipelines = load_pipelines(path, required=not folder.program.agents)
        return cls(project, pipelines, check_paths([path]).diagnostics)

    @property
    def has_agents(self) -> bool:
        return bool(self.folder.program.agents)

    @property
    def folder(self) -> Folder:
        return self.project.folder

    @property
    def turns(self) -> TurnRunner:
        return self.project.turns

    @property
    def services(self) -> Services:
        return self.project.services

    @property
    def runner(self) -> Runner:
        services = self.services
        return Runner(services.settings, services.store, services.models, self.turns.dispatcher)

    def origin(self, pipeline: str) -> PipelineOrigin:
        return PipelineOrigin(str((self.folder.path / PIPELINES_FILE).resolve()), pipeline)

    async def retire(self) -> None:
        """Close what is this version's alone. The store and the dispatcher serve the next."""
        await self.folder.aclose()
        await self.folder.models.aclose()
