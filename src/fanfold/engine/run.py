"""A run being executed, and the rules that it is executed under."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from fanfold.engine.budget import Budget
from fanfold.engine.journal import Claim, Record
from fanfold.engine.limits import Limits
from fanfold.engine.slots import Slots, process_slots
from fanfold.engine.usage import Usage
from fanfold.engine.writer import Writer


@dataclass(frozen=True, slots=True)
class Caller:
    """Whom a run is for, as the host states it. Nothing inside the run can change it."""

    user_id: str | None = None
    channel: str | None = None
    context: Mapping[str, Any] = field(default_factory=dict)
    direct: bool = False
    """A customer reads the reply with no host between, so it holds no advice for a developer."""


@dataclass(frozen=True, slots=True)
class Rules:
    """How a run replays, and how much it may do at once.

    When a step's inputs differ from its record, `on_change` may `refuse` the run, `rerun` the
    step, or `doubt`: run a pure step again, and report one with side effects as in doubt.
    """

    replay_failures: bool = True
    on_change: Literal["refuse", "rerun", "doubt"] = "doubt"
    model_slots: int | None = None
    process_model_slots: int = 256
    count_model_calls: bool = False
    limits: Limits = field(default_factory=Limits)


class Run:
    """What all the steps of one execution share. `usage` includes earlier executions."""

    def __init__(self, claim: Claim, writer: Writer, rules: Rules, caller: Caller) -> None:
        self.id = claim.spec.id
        self.claim = claim
        self.adopted: dict[str, Record] = {}
        self.reached: set[str] = set()
        """Where steps may run again, the paths of those that this execution has come to."""
        self.earlier_prompts: Mapping[str, Mapping[str, Any]] = {}
        """By path, what an earlier release asked a model, perhaps in other words."""
        self.credentials_of_items: Collection[str] = ()
        """Too many to look for everywhere, so each is a secret once a step is given it."""
        self.renewed: Mapping[str, str] = {}
        """For each fresh credential, the one that stands for it in digests."""
        self.writer = writer
        self.rules = rules
        self.caller = caller
        self.slots = [process_slots(rules.process_model_slots)]
        if rules.model_slots is not None:
            self.slots.insert(0, Slots(rules.model_slots))
        self.calls_under_way = 0
        self.usage = Usage()
        self.budget: Budget | None = None
        self._count(claim.records.values(), 1)

    def adopt(self, records: Sequence[Record]) -> None:
        """Count steps that were taken elsewhere as if an earlier execution had taken them."""
        known = self.claim.records
        self._count((known[each.path] for each in records if each.path in known), -1)
        self._count(records, 1)
        self.claim = replace(self.claim, records={**known, **{each.path: each for each in records}})

    def _count(self, records: Iterable[Record], times: int) -> None:
        for record in records:
            if record.usage is not None:
                self.usage.add(Usage.from_dict(json.loads(record.usage)), times)
