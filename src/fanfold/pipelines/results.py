"""A run's result, and the JSON that it is stored as."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from fanfold.engine.codec import describe
from fanfold.engine.usage import Usage


@dataclass
class AgentTrace:
    """One agent or step that was executed. `status` is `ok` or `failed`."""

    name: str
    status: str
    duration_ms: float
    input_tokens: int = 0
    output_tokens: int = 0
    attempts: int = 1
    error: str | None = None


@dataclass
class RunResult:
    """The result of a run.

    `total_tokens` and `usage` cover the whole run, earlier executions included.

    `duration_ms` and `agent_traces` cover the execution that finished it.
    """

    run_id: str
    output: Any
    duration_ms: float = 0.0
    total_tokens: int = 0
    agent_traces: list[AgentTrace] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    usage: dict[str, Any] = field(default_factory=lambda: Usage().to_dict())


def plain(value: Any) -> Any:
    """Any value as JSON data. What JSON cannot hold becomes its text."""
    if isinstance(value, str) and not isinstance(value, Enum):
        return value
    if isinstance(value, Iterator):  # describing it would use it up
        return str(value)
    try:
        return json.loads(describe(value))
    except (TypeError, ValueError, RecursionError):
        return str(value)


def as_data(result: RunResult) -> dict[str, Any]:
    traces = [vars(trace) for trace in result.agent_traces]
    parts = {"output": plain(result.output), "agent_traces": traces, "tags": plain(result.tags)}
    return vars(result) | parts


def from_data(data: Mapping[str, Any], output: Any) -> RunResult:
    """A stored result, around its restored `output`."""
    traces = [AgentTrace(**trace) for trace in data["agent_traces"]]
    return RunResult(**{**data, "output": output, "agent_traces": traces})
