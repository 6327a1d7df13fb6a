"""One turn's way through a flow: what it knows beyond the stored place."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from fanfold.abl.program import Field, Flow, Step
from fanfold.conversation.activation import Activation
from fanfold.conversation.agents.faults import Fault, recover
from fanfold.conversation.agents.fields import enforce
from fanfold.conversation.agents.moves import Move
from fanfold.conversation.agents.triggers import check_triggers
from fanfold.conversation.gather.asking import correction_notice, expect
from fanfold.conversation.gather.extraction import extract
from fanfold.conversation.gather.results import Extraction
from fanfold.conversation.outcomes import Returning
from fanfold.conversation.progress import Phase, Place
from fanfold.conversation.rules.constraints import check_constraints


@dataclass(slots=True)
class Walk:
    """While `owns` is true, the current step has the message and has not yet branched on it.

    `resumed` is the phase at which the step had stopped, and None in a step entered this turn.
    `visited` and `gathered` name the steps that ran, and that finished gathering, in this turn.
    `looping` is a step whose ELSE took the message, with its attempts so far.
    """

    act: Activation
    flow: Flow
    owns: bool = False
    resumed: Phase | None = None
    extraction: Extraction | None = None
    visited: set[str] = field(default_factory=set)
    gathered: set[str] = field(default_factory=set)
    looping: tuple[str, int] | None = None
    transitions: int = 0

    @property
    def place(self) -> Place:
        place = self.act.thread.progress.place
        assert place is not None
        return place

    @property
    def step(self) -> Step:
        return self.flow.steps[self.place.step]

    @property
    def answering(self) -> bool:
        """Whether the step had stopped for a message, and has it now."""
        return self.owns and self.resumed is not None

    def to(self, phase: Phase) -> Move:
        self.place.phase = phase
        return None

    async def read(self, fields: Sequence[Field], *, corrections: bool) -> Move:
        """Take fields from the message, and see what their values set off."""
        act, opening = self.act, self.resumed is None
        got = self.extraction = await extract(act, fields, corrections=corrections, opening=opening)
        if got.elsewhere and act.seat.forwards and not opening:
            return Returning(act.message)
        if self.step.corrections:
            declared = tuple(name for name in got.corrected if name in act.agent.fields)
            act.say(correction_notice(act, replace(got, corrected=declared)))
        if move := check_triggers(act) or enforce(act, check_constraints(act)):
            return move
        return await self._give_up(fields, got.exhausted) if got.exhausted else None

    async def _give_up(self, fields: Sequence[Field], names: Sequence[str]) -> Move:
        """Raise the error for fields that have just reached their `max_retries`."""
        act = self.act
        if self.answering and (move := self.attempt()):
            return move
        expect(act, [field for field in fields if field.name in names])
        reason = f"no valid value for {', '.join(names)} within max_retries"
        move = await recover(act, Fault("validation_error", "max_retries_exceeded", reason))
        if move is None:
            act.thread.progress.collecting = []
            if self.place.phase == "gather":
                self.to("call")
        return move

    def attempt(self) -> Move:
        """Count a turn that did not get the step done. The last one leads to ON_EXHAUSTED."""
        place, step = self.place, self.step
        place.attempts += 1
        if step.max_attempts is None or place.attempts < step.max_attempts:
            return None
        self.act.trace("flow_attempts_exhausted", step=step.name, attempts=place.attempts)
        place.attempts, self.looping, self.resumed = 0, None, None
        return step.on_exhausted
