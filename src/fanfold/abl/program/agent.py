"""An agent, and the program that holds them all."""

from collections.abc import Mapping
from functools import cached_property
from typing import Literal

from fanfold.abl.expressions.compiled import Template
from fanfold.abl.expressions.values import Json
from fanfold.abl.program.actions import Respond
from fanfold.abl.program.data import Entity, Field, Memory
from fanfold.abl.program.flow import ActionHandler, Flow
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
    unsupported: Mapping[str, Json] = empty()
    """The subtrees of sections that parse but do not run."""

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
    def sensitive(self) -> frozenset[str]:
        """The names and paths that some declaration marks as sensitive."""
        steps = self.flow.steps.values() if self.flow else ()
        fields = (*self.gather, *(field for step in steps for field in step.gather))
        return frozenset(
            [field.name for field in fields if field.sensitive]
            + [name for name, item in self.entities.items() if item.sensitive]
            + [name for name, item in self.memory.session.items() if item.sensitive]
            + [path for path, item in self.memory.persistent.items() if item.sensitive]
        )


@record
class Program:
    """Safe to run only if it was compiled without errors."""

    agents: Mapping[str, Agent] = empty()
