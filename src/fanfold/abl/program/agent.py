"""An agent, and the program that holds them all."""

from collections.abc import Mapping
from functools import cached_property
from typing import Literal

from fanfold.abl.expressions.compiled import Template
from fanfold.abl.program.actions import Respond, Set
from fanfold.abl.program.data import Conversion, Entity, Field, LookupTable, ValueSource
from fanfold.abl.program.flow import ActionHandler, Flow
from fanfold.abl.program.memory import Memory, ModelAccess, Persistent
from fanfold.abl.program.routes import (
    DelegateRoute,
    Escalation,
    HandoffRoute,
    Intent,
    MultiIntent,
    Pipeline,
    Route,
)
from fanfold.abl.program.rules import (
    Completion,
    Constraint,
    ErrorHandler,
    Guardrail,
    Hooks,
    OnStart,
    Profile,
)
from fanfold.abl.program.tools import Tool
from fanfold.abl.record import Position, empty, record


@record
class Execution:
    """Times are in seconds. None leaves the value to the project."""

    model: str | None = None
    fallback_model: str | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    tool_timeout: float | None = None
    llm_timeout: float | None = None
    session_idle_timeout: float | None = None
    max_iterations: int = 10
    max_flow_iterations: int = 100
    conversation_history_window: int | None = None
    inline_gather: bool = False
    guardrail_builtins: bool = False
    escalation_recheck_after_tools: bool = False
    pipeline: Pipeline = Pipeline()


@record
class Agent:
    name: str
    at: Position
    supervisor: bool = False
    role: Literal["router", "orchestrator", "assistant"] | None = None
    goal: Template
    """With INSTRUCTIONS appended."""
    persona: Template | None = None
    limitations: tuple[Template, ...] = ()
    system_prompt: Template | None = None
    """It reads `name`, `goal`, `persona` and `limitations`; the last is appended if need be."""
    version: str = "1.0.0"
    description: str = ""
    language: str | None = None
    execution: Execution = Execution()
    messages: Mapping[str, Template] = empty()
    tools: Mapping[str, Tool] = empty()
    gather: tuple[Field, ...] = ()
    entities: Mapping[str, Entity] = empty()
    lookup_tables: Mapping[str, LookupTable] = empty()
    memory: Memory = Memory()
    flow: Flow | None = None
    complete: tuple[Completion, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    guardrails: tuple[Guardrail, ...] = ()
    """Lowest priority number first."""
    on_start: OnStart | None = None
    on_error: tuple[ErrorHandler, ...] = ()
    hooks: Hooks = Hooks()
    templates: Mapping[str, Respond] = empty()
    rich: Respond | None = None
    """The top-level RICH_CONTENT and ACTIONS, which join its model's replies."""
    action_handlers: tuple[ActionHandler, ...] = ()
    profiles: tuple[Profile, ...] = ()
    """Inline and attached, highest priority last."""
    intents: tuple[Intent, ...] = ()
    """As declared; empty if there is no INTENTS section."""
    lexical_fallback: Literal["when_unavailable", "never", "always"] = "when_unavailable"
    nlu_categories: Mapping[str, tuple[str, ...]] = empty()
    """Each category's keyword patterns."""
    handoffs: tuple[HandoffRoute, ...] = ()
    delegates: tuple[DelegateRoute, ...] = ()
    multi_intent: MultiIntent = MultiIntent()
    escalation: Escalation | None = None
    written_names: frozenset[str] = frozenset()
    """The variables that its own statements give a value."""
    unpacked_tools: frozenset[str] = frozenset()
    """Those that it calls with no AS, so that their results' fields become variables."""

    @cached_property
    def reported_names(self) -> frozenset[str]:
        """The variables that its children and tools write."""
        names: set[str] = set()
        for delegate in self.delegates:
            names.update((delegate.use_result, *delegate.returns.values()))
        for handoff in self.handoffs:
            names.update(handoff.on_return.map.values() if handoff.on_return else ())
        for tool in self.tools.values():
            names.update(each.path for each in tool.on_result if isinstance(each, Set))
        return frozenset(names)

    @cached_property
    def own_names(self) -> frozenset[str]:
        """The variables that it declares, or that its statements, children or tools write."""
        declared = (*self.fields, *self.memory.session, *self.memory.persistent)
        return self.written_names.union(declared, self.reported_names)

    def computed_names(self, apart_from: Tool) -> frozenset[str]:
        """The variables that it writes and the customer does not fill, less that tool's results."""
        others = (each for each in self.tools.values() if each.name != apart_from.name)
        results = (each.returns for each in others if each.name in self.unpacked_tools)
        returned = (field.name for each in results if each for field in each.fields)
        return self.written_names.union(self.reported_names, returned).difference(self.fields)

    @cached_property
    def routes(self) -> tuple[Route, ...]:
        """Handoffs, then delegates, each as written."""
        return (*self.handoffs, *self.delegates)

    @cached_property
    def fields(self) -> Mapping[str, Field]:
        """Every gather field by name: those at top level, then those that only steps declare."""
        fields = {field.name: field for field in self.gather}
        for step in self.flow.steps.values() if self.flow else ():
            for field in step.gather:
                fields.setdefault(field.name, field)
        return fields

    @cached_property
    def all_fields(self) -> tuple[Field, ...]:
        """Every declaration of a field, of which a name may have several."""
        steps = self.flow.steps.values() if self.flow else ()
        return (*self.gather, *(field for step in steps for field in step.gather))

    @cached_property
    def conversions(self) -> Mapping[str, Conversion]:
        """By field. A step's holds wherever the value is given, as in a later correction."""
        found = [(each.name, each.conversion) for each in self.all_fields if each.conversion]
        changing = [(name, each) for name, each in found if each.changes_unit]
        return dict(reversed(found)) | dict(reversed(changing))

    @cached_property
    def satisfied_by(self) -> Mapping[str, frozenset[ValueSource]]:
        """For each field that limits its sources, those that all its declarations allow."""
        limits: dict[str, frozenset[ValueSource]] = {}
        for field in self.all_fields:
            if (sources := field.satisfied_by) is not None:
                limits[field.name] = limits.get(field.name, sources) & sources
        return limits

    @cached_property
    def sensitive(self) -> frozenset[str]:
        """The names and paths that some declaration marks as sensitive."""
        return frozenset(
            [field.name for field in self.all_fields if field.sensitive]
            + [name for name, item in self.entities.items() if item.sensitive]
            + [name for name, item in self.memory.session.items() if item.sensitive]
            + [path for path, item in self.memory.persistent.items() if item.sensitive]
        )


_UNRESTRICTED = ModelAccess()


@record
class Program:
    """Safe to run only if it was compiled without errors."""

    agents: Mapping[str, Agent] = empty()
    facts: Mapping[str, Persistent] = empty()
    """Every persistent path, as an agent that does not declare it stores and recalls it."""
    model_access: Mapping[str, ModelAccess] = empty()

    def access(self, agent: str) -> ModelAccess:
        return self.model_access.get(agent, _UNRESTRICTED)

    @cached_property
    def hides_values(self) -> bool:
        return any(each.hidden for each in self.model_access.values())

    @cached_property
    def limits_sources(self) -> bool:
        """Whether some field has `satisfied_by`, so that it matters where values come from."""
        return any(agent.satisfied_by for agent in self.agents.values())
