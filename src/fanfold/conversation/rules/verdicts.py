"""What a constraint or a guardrail has decided. Nothing has been said yet."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from fanfold.abl.program import Target


@dataclass(frozen=True, slots=True)
class Breach:
    """A constraint has failed, its CLEAR has run, and it has been counted.

    `text` is for the customer, and is empty if what follows speaks for itself. `reason` is for
    the trace. Then ask for the `collect` fields, follow `target`, `retry` the step, or `proceed`
    as if nothing had failed. With none of these, the agent's part ends here. `paths` are the
    values that the rule reads.
    """

    text: str
    reason: str
    collect: tuple[str, ...] = ()
    target: Target | None = None
    retry: bool = False
    proceed: bool = False
    paths: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Passed:
    """Go on with `content`, which a guardrail may have changed."""

    content: Any


@dataclass(frozen=True, slots=True)
class Blocked:
    """Discard the content and say `message`. With `escalate`, call for a person as well."""

    guardrail: str
    message: str
    escalate: bool = False

    @property
    def reason(self) -> str:
        return f"guardrail {self.guardrail} was violated"


@dataclass(frozen=True, slots=True)
class Reask:
    """Discard the model's text, tell it `instruction`, and have it write again."""

    guardrail: str
    instruction: str


Verdict: TypeAlias = Passed | Blocked | Reask
