"""What turns need from a loaded project."""

from collections.abc import Awaitable, Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar, cast

from fanfold.abl.program import Agent, Program
from fanfold.common.breaker import CircuitBreaker
from fanfold.conversation.locales import Locales
from fanfold.conversation.lookup_tables import Table
from fanfold.engine.store import Store
from fanfold.intents.classifier import classifier_breaker
from fanfold.intents.label_feed import LabelFeed
from fanfold.intents.local import DEFAULT_ENCODER, LocalDetector
from fanfold.knowledge.library import Library
from fanfold.models.protocol import Model
from fanfold.models.registry import Models
from fanfold.settings import Settings
from fanfold.tools.tool import Tool

T = TypeVar("T")
Connection: TypeAlias = Callable[[dict[str, Any]], Awaitable[object]]


@dataclass(frozen=True)
class Services:
    """What all turns of a project share.

    `tools` holds each agent's bound tools by name, and `detectors` its local detector.
    """

    program: Program
    entry: str
    settings: Settings
    store: Store
    models: Models
    tools: Mapping[str, Mapping[str, Tool]]
    connections: Mapping[str, Connection]
    detectors: Mapping[str, LocalDetector]
    locales: Locales
    labels: LabelFeed = field(default_factory=LabelFeed)
    libraries: Mapping[str, Library] = field(default_factory=dict)
    encoder: str = DEFAULT_ENCODER
    lookup_tables: Mapping[str, Mapping[str, Table]] = field(default_factory=dict)
    """Those that each agent can use, by name."""
    breaker: CircuitBreaker = field(default_factory=classifier_breaker)
    derived: dict[Hashable, Any] = field(default_factory=dict)
    called_back: bool = False
    """Whether a server takes the callbacks of remote agents, and wakes the runs that wait."""

    def derive(self, key: Hashable, make: Callable[[], T]) -> T:
        """A value that depends on the project alone, worked out once."""
        if key not in self.derived:
            self.derived[key] = make()
        return cast(T, self.derived[key])

    def reads_bare_values(self, agent: Agent) -> bool:
        """Whether the agent's model is asked even about a message that is just a value."""
        return False

    def judges_guardrails(self, agent: Agent) -> bool:
        """Whether the agent's `llm_check`s are run, as they always are outside a scenario."""
        return True

    def asks_early(self) -> bool:
        """Whether `pipeline.mode: parallel` holds, as it does outside a scenario."""
        return True

    def model_for(self, agent: Agent) -> Model | None:
        name = agent.execution.model or self.settings.model
        return None if name is None else self.models.get(name)
