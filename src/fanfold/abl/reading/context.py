"""The state that the readers of one document share."""

from collections.abc import Collection
from typing import Any, NamedTuple

from fanfold.abl.diagnostics import Reporter
from fanfold.abl.lines import Line
from fanfold.abl.program import (
    Condition,
    Constraint,
    Delegate,
    Entity,
    Guardrail,
    Handoff,
    MultiIntent,
    Respond,
    ReturnHandler,
    Route,
    Tool,
    Value,
    Variable,
)
from fanfold.abl.record import Position

SYSTEM_IDENTIFIERS = frozenset({"user_id", "session_id", "tenant_id", "project_id"})
SUPPLIED = SYSTEM_IDENTIFIERS | {
    *("input", "turn_input", "intent", "session", "caller", "env", "granted_memory"),
    *("channel", "interaction", "system", "user", "handoff_from", "_handoff_summary"),
}
"""The names that the runtime or the host gives a value."""


class Options(NamedTuple):
    cross_references: bool
    max_bytes: int
    max_depth: int
    pipeline_enabled: bool
    multi_intent: MultiIntent
    branch_questions: bool
    bound_tools: Collection[str]


class BlockValues(dict[str, Any]):
    """The values that a block gave, by attribute name, and the line that each came from."""

    def __init__(self) -> None:
        self.lines: dict[str, Line] = {}


class Context:
    """Holds the declarations that later sections refer to, and the facts that checks need."""

    def __init__(self, reporter: Reporter, options: Options) -> None:
        self.report = reporter.report
        self.suggest = reporter.suggest
        self.options = options

        self.templates: dict[str, Respond] = {}
        self.tools: dict[str, Tool] = {}
        self.declares_tools = False
        self.undeclared: dict[str, tuple[Position, list[str]]] = {}
        self.entities: dict[str, Entity] = {}
        self.fields: dict[str, BlockValues] = {}
        self.variables: dict[str, Variable] = {}
        self.steps: dict[str, Line] = {}
        self.return_handlers: dict[str, ReturnHandler] = {}
        self.handoff_targets: set[str] = set()

        self.declared: set[str] = set()
        self.reads: set[str] = set()
        self.writes: set[str] = set()
        self.unpacked: set[str] = set()  # the tools that a CALL with no AS names
        self.conditions: list[tuple[Condition, Line, Collection[str]]] = []
        """Each with the names that are bound only where it stands."""
        self.arguments: list[tuple[str, str, Value, Line]] = []
        """What each CALL passes: the tool, the parameter, the value and its line."""
        self.call_rules: list[tuple[Constraint, Line]] = []
        """The constraints that are checked before a call."""
        self.transfers: list[Handoff | Delegate] = []
        self.llm_checks: list[tuple[Guardrail, Position]] = []
        self.routes: dict[Route, BlockValues] = {}
        self.flow_escalations: list[Position] = []
        self.digression_intents: set[str] = set()

    def read(self, *paths: str) -> None:
        self.reads.update(map(root, paths))

    def write(self, path: str, at: Position) -> None:
        self.writes.add(root(path))
        if path in SYSTEM_IDENTIFIERS:
            self.report(
                "IMMUTABLE_SYSTEM_IDENTIFIER",
                at,
                f"`{path}` comes from the host and cannot be written",
                "use another name",
            )

    def unknown(
        self, code: str, at: Position, kind: str, name: str, known: Collection[str]
    ) -> None:
        help = self.suggest(name, known) or f"define this {kind}, or correct its name"
        self.report(code, at, f"unknown {kind} `{name}`", help)

    def unsupported(self, line: Line, what: str | None = None, help: str | None = None) -> None:
        what = what or f"`{line.key or line.text}`"
        message = f"{what} is read but has no effect in fanfold"
        self.report("FF_UNSUPPORTED", line.key_at, message, help or "remove it, or do without it")
        line.skip()

    def unprotected(self, line: Line, what: str, help: str) -> None:
        message = f"fanfold does not run {what}, so it would protect nothing"
        self.report("FF_INEFFECTIVE_GUARD", line.key_at, message, help)
        line.skip()

    def malformed(self, line: Line, expected: str) -> None:
        self.report("FF_SYNTAX", line.at, f"cannot read `{line.text}`", f"write {expected}")
        line.skip()

    def missing(self, line: Line, what: str, key: str) -> None:
        self.report("FF_MISSING_KEY", line.at, f"{what} has no `{key}`", f"add `{key}:`")


def root(path: str) -> str:
    return path.partition(".")[0]
