"""The errors of a pipeline."""

import json
from typing import Any

from fanfold.engine.codec import describe
from fanfold.engine.errors import ChangedRun, FanfoldError, StepError
from fanfold.engine.outcomes import Failure
from fanfold.engine.redaction import scrub_json


class PipelineFailure(FanfoldError):
    """The step `node_name` used up its attempts and fallbacks. The run can be resumed.

    If it was one of several side by side, `partial` has the outputs of those that finished and
    `failures` the errors of those that did not: by name for a group, by index for a map.
    """

    def __init__(self, run_id: str, node_name: str, cause: BaseException) -> None:
        super().__init__(run_id, node_name, cause)
        self.run_id = run_id
        self.node_name = node_name
        self.cause = self.__cause__ = cause
        self.partial: dict[Any, Any] = {}
        self.failures: dict[Any, BaseException] = {}
        self._failure = Failure.of(node_name, cause)

    def __str__(self) -> str:
        return f"pipeline {self.run_id} failed at node {self.node_name!r}: {self._failure.message}"

    @property
    def facts(self) -> dict[str, object]:
        return {"node": self.node_name, "failure": self._failure.to_dict()}


class AgentOutputError(FanfoldError):
    """A model's reply, `raw_output`, does not fit the agent's return type."""

    def __init__(self, agent_name: str, raw_output: str, cause: BaseException) -> None:
        super().__init__(agent_name, raw_output, cause)
        self.agent_name = agent_name
        self.raw_output = raw_output
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.agent_name}: the reply does not fit its return type: {self.cause}"


class BranchError(FanfoldError):
    """No route of a branch matches `key`, and it has no default."""

    def __init__(self, branch_name: str, key: Any) -> None:
        super().__init__(branch_name, key)
        self.branch_name = branch_name
        self.key = key

    def __str__(self) -> str:
        return f"{self.branch_name}: no route for key {self.key!r}; add one, or pass default="

    @property
    def facts(self) -> dict[str, object]:
        return {"branch": self.branch_name, "key": json.loads(scrub_json(describe(self.key)))}


def failed_at(run_id: str, node_name: str, failure: Failure) -> PipelineFailure:
    """The exception for a step's failure, which may have been read back from the store."""
    cause = failure.cause or StepError(failure.message, code=failure.code)
    error = PipelineFailure(run_id, node_name, cause)
    error._failure = failure
    return error


def stored_error(run_id: str, result: dict[str, Any]) -> FanfoldError:
    """The exception that ended a run on another machine."""
    match result.get("facts"), result["error"]:
        case {"node": node, "failure": failure}, _:
            return failed_at(run_id, node, Failure(**failure))
        case {"branch": branch, "key": key}, _:
            return BranchError(branch, key)
        case _, {"error": "ChangedRun", "message": message}:
            return ChangedRun(message)
    return FanfoldError(f"run {run_id} failed on its worker: {result['error']['message']}")


def step_failure(outcome: Failure, path: str) -> Failure:
    """A branch at `path` has failed: the failure of the step that is to blame."""
    if isinstance(outcome.cause, PipelineFailure):
        return outcome.cause._failure
    return outcome if outcome.cause is None else Failure.of(path, outcome.cause)
