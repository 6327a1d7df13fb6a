"""Completion, constraints, guardrails and the lifecycle. Times are in seconds."""

from typing import Literal, TypeAlias

from fanfold.abl.expressions.compiled import Condition, Expression, Template
from fanfold.abl.program.actions import (
    Action,
    Branch,
    Call,
    Delegate,
    Handoff,
    Respond,
    Set,
    Target,
)
from fanfold.abl.record import record

GuardrailKind: TypeAlias = Literal[
    "input", "output", "both", "tool_input", "tool_output", "handoff"
]


@record
class Completion:
    when: Condition
    respond: Respond | None = None
    rich: Respond | None = None
    """FORMATS, VOICE and ACTIONS of a rule that has no RESPOND to carry them."""
    sets: tuple[Set, ...] = ()
    terminal: bool = True
    store: str | None = None


@record
class Violation:
    """A constraint's ON_FAIL, in any of its forms. With nothing set, the stock line is sent."""

    respond: Respond | None = None
    block: bool = False
    clear: tuple[str, ...] = ()
    collect: tuple[str, ...] = ()
    target: Target | None = None
    retry: bool = False
    """RETRY, or `THEN: retry`."""
    proceed: bool = False
    """`THEN: continue`."""
    max_repeats: int | None = None
    on_exhausted: "Violation | None" = None
    """Set whenever `max_repeats` is."""


@record
class Constraint:
    kind: Literal["require", "limit", "restrict", "warn"]
    condition: Condition
    when: Condition | None = None
    before_tool: str | None = None
    before_results: bool = False
    on_fail: Violation = Violation()


@record
class Guardrail:
    """A guardrail. It has either a `check`, which is true on a violation, or an `llm_check`."""

    name: str
    kind: GuardrailKind = "output"
    action: Literal["warn", "block", "redact", "escalate", "fix", "filter", "reask"] = "warn"
    message: Template | None = None
    priority: float = 100
    check: Condition | None = None
    llm_check: str | None = None
    threshold: float | None = None
    max_reasks: int = 2
    reask_exhausted_message: Template | None = None
    fix_strategy: Literal["truncate", "strip_html", "redact_pii", "normalize", "custom"] | None = (
        None
    )
    fix_expression: Expression | None = None
    max_length: int | None = None

    @property
    def asks_a_model(self) -> bool:
        return self.llm_check is not None


@record
class OnStart:
    actions: tuple[Action, ...] = ()
    """SET, CALL and DO, in source order."""
    respond: Respond | None = None
    branches: tuple[Branch, ...] = ()
    """A branch's welcome, if it has one, is the first action of its body."""
    handoff: Handoff | None = None
    delegate: Delegate | None = None


@record
class ErrorHandler:
    type: str
    subtypes: tuple[str, ...] = ()
    respond: Respond | None = None
    sets: tuple[Set, ...] = ()
    retries: int = 0
    retry_delay: float = 0
    retry_max_delay: float | None = None
    retry_backoff: Literal["fixed", "linear", "exponential"] = "fixed"
    then: Target | Literal["continue", "retry_step"] = "continue"
    """BACKTRACK is a `Goto`."""


@record
class ConditionalReply:
    when: Condition
    respond: Respond


@record
class Hook:
    calls: tuple[Call, ...] = ()
    sets: tuple[Set, ...] = ()
    respond: Respond | None = None
    replies: tuple[ConditionalReply, ...] = ()
    critical: bool = False


@record
class Hooks:
    before_agent: Hook | None = None
    after_agent: Hook | None = None
    before_turn: Hook | None = None
    after_turn: Hook | None = None


@record
class Profile:
    name: str
    priority: float
    when: Condition
    instructions: Template | None = None
    constraints: tuple[Template, ...] = ()
    hidden_tools: tuple[str, ...] = ()
