"""One message, many specialists, one reply.

Each name is imported on first use, so `import fanfold` loads next to nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fanfold.conversation.handle import Conversation
    from fanfold.conversation.result import Turn
    from fanfold.engine.errors import ConversationBusy, FanfoldError
    from fanfold.engine.events import Event
    from fanfold.engine.file import File
    from fanfold.engine.outcomes import Failure
    from fanfold.engine.retry import RetryPolicy
    from fanfold.engine.runnable import ToolContext
    from fanfold.pipelines.agents import AgentNode, agent
    from fanfold.pipelines.api import aresume, arun, astream, resume, run
    from fanfold.pipelines.asking import ask
    from fanfold.pipelines.branches import BranchAgent, branch
    from fanfold.pipelines.compat.context import PipelineContext
    from fanfold.pipelines.compat.state import InMemoryStateStore, SQLiteStateStore, StateStore
    from fanfold.pipelines.compat.tracing import Tracer
    from fanfold.pipelines.composition import ParallelGroup, Pipeline, parallel, pipeline
    from fanfold.pipelines.configuration import configure
    from fanfold.pipelines.errors import AgentOutputError, BranchError, PipelineFailure
    from fanfold.pipelines.functions import step
    from fanfold.pipelines.questions import PipelineWaiting
    from fanfold.pipelines.results import AgentTrace, RunResult
    from fanfold.project.project import Project

    __version__: str

__all__ = [
    "AgentNode",
    "AgentOutputError",
    "AgentTrace",
    "BranchAgent",
    "BranchError",
    "Conversation",
    "ConversationBusy",
    "Event",
    "Failure",
    "FanfoldError",
    "File",
    "InMemoryStateStore",
    "ParallelGroup",
    "Pipeline",
    "PipelineContext",
    "PipelineFailure",
    "PipelineWaiting",
    "Project",
    "RetryPolicy",
    "RunResult",
    "SQLiteStateStore",
    "StateStore",
    "ToolContext",
    "Tracer",
    "Turn",
    "agent",
    "aresume",
    "arun",
    "ask",
    "astream",
    "branch",
    "configure",
    "parallel",
    "pipeline",
    "resume",
    "run",
    "step",
]

_NAMES_BY_MODULE = {
    "conversation.handle": ("Conversation",),
    "conversation.result": ("Turn",),
    "engine.errors": ("ConversationBusy", "FanfoldError"),
    "engine.events": ("Event",),
    "engine.file": ("File",),
    "engine.outcomes": ("Failure",),
    "engine.retry": ("RetryPolicy",),
    "engine.runnable": ("ToolContext",),
    "pipelines.agents": ("AgentNode", "agent"),
    "pipelines.api": ("aresume", "arun", "astream", "resume", "run"),
    "pipelines.asking": ("ask",),
    "pipelines.branches": ("BranchAgent", "branch"),
    "pipelines.composition": ("ParallelGroup", "Pipeline", "parallel", "pipeline"),
    "pipelines.compat.context": ("PipelineContext",),
    "pipelines.compat.state": ("InMemoryStateStore", "SQLiteStateStore", "StateStore"),
    "pipelines.compat.tracing": ("Tracer",),
    "pipelines.configuration": ("configure",),
    "pipelines.errors": ("AgentOutputError", "BranchError", "PipelineFailure"),
    "pipelines.functions": ("step",),
    "pipelines.questions": ("PipelineWaiting",),
    "pipelines.results": ("AgentTrace", "RunResult"),
    "project.project": ("Project",),
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("fanfold")
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            value = globals()[name] = getattr(import_module(f"fanfold.{module}"), name)
            return value
    raise AttributeError(f"module 'fanfold' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
