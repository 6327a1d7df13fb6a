"""One turn's way through a flow: what it knows beyond the stored place."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from fanfold.abl.program import Field, Flow, Step
from fanfold.conversation import events
from fanfold.conversation.agent.constraints import enforce
from fanfold.conversation.agent.recovery import recover
from fanfold.conversation.agent.triggers import check_triggers
from fanfold.conversation.context import AgentContext, Transition
from fanfold.conversation.error_handlers import Fault
from fanfold.conversation.gather.asking import correction_notice, expect
from fanfold.conversation.gather.extraction import extract
from fanfold.conversation.gather.storing import Extraction
from fanfold.conversation.rules.constraints import check_constraints
from fanfold.conversation.state.outcomes import Returning
from fanfold.conversation.state.progress import FlowPosition, Phase


@dataclass(slots=True)
class Walk:
    """One turn's pass through a flow.

    While `owns` is true, the current step has the message and has not yet branched on it.

    `resumed` is the phase at which the step had stopped, and None in a step entered this turn.
    `visited` and `gathered` name the steps that ran, and that finished gathering, in this turn.
    `looping` is a step whose ELSE took the message, with its attempts so far.
    """

    ctx: AgentContext
    flow: Flow
    owns: bool = False
    resumed: Phase | None = None
    extraction: Extraction | None = None
    visited: set[str] = field(default_factory=set)
    gathered: set[str] = field(default_factory=set)
    looping: tuple[str, int] | None = None
    transitions: int = 0

    @property
    def place(self) -> FlowPosition:
        place = self.ctx.thread.progress.place
        assert place is not None
        return place

    @property
    def step(self) -> Step:
        return self.flow.steps[self.place.step]

    @property
    def answering(self) -> bool:
        """Whether the step had stopped for a message, and has it now."""
        return self.owns and self.resumed is not None

    def to(self, phase: Phase) -> Transition:
        self.place.phase = phase
        return None

    async def read(self, fields: Sequence[Field], *, corrections: bool) -> Transition:
        """Take fields from the message, and see what their values set off."""
        ctx, opening = self.ctx, self.resumed is None
        got = self.extraction = await extract(ctx, fields, corrections=corrections, opening=opening)
        if got.elsewhere and ctx.site.forwards and not opening:
            return Returning(ctx.message)
        if self.step.corrections:
            declared = tuple(name for name in got.corrected if name in ctx.agent.fields)
            ctx.say(correction_notice(ctx, replace(got, corrected=declared)))
        if move := check_triggers(ctx) or enforce(ctx, check_constraints(ctx)):
            return move
        return await self._give_up(fields, got.exhausted) if got.exhausted else None

    async def _give_up(self, fields: Sequence[Field], names: Sequence[str]) -> Transition:
        """Raise the error for fields that have just reached their `max_retries`."""
        ctx = self.ctx
        if self.answering and (move := self.attempt()):
            return move
        expect(ctx, [field for field in fields if field.name in names])
        reason = f"no valid value for {', '.join(names)} within max_retries"
        move = await recover(ctx, Fault("validation_error", "max_retries_exceeded", reason))
        if move is None:
            ctx.thread.progress.collecting = []
            if self.place.phase == "gather":
                self.to("call")
        return move

    def attempt(self) -> Transition:
        """Count a turn that did not get the step done. The last one leads to ON_EXHAUSTED."""
        place, step = self.place, self.step
        place.attempts += 1
        if step.max_attempts is None or place.attempts < step.max_attempts:
            return None
        self.ctx.trace(events.flow_attempts_exhausted, step=step.name, attempts=place.attempts)
        place.attempts, self.looping, self.resumed = 0, None, None
        return step.on_exhausted
