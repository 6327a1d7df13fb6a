"""A flow that stopped in the middle of its work. It acts again only if the customer wants that."""

from fanfold.conversation.agent.calling_off import call_off
from fanfold.conversation.agent.confirmation import summary_of
from fanfold.conversation.agent.corrections import start_over
from fanfold.conversation.agent.speech import wait
from fanfold.conversation.context import AgentContext, Transition
from fanfold.conversation.error_handlers import DOUBTED
from fanfold.conversation.gather.acting import may_act_unasked
from fanfold.conversation.gather.asking import correction_notice
from fanfold.conversation.gather.locale import language_for
from fanfold.conversation.gather.rewinding import restart_for
from fanfold.conversation.gather.storing import Extraction
from fanfold.conversation.language import plain
from fanfold.conversation.language.retries import says_something, wants_retry
from fanfold.conversation.rules.sensitive import holds_sensitive, masked
from fanfold.conversation.state.outcomes import Answered, Failed, Outcome
from fanfold.conversation.state.progress import LISTENING, Interruption
from fanfold.conversation.state.requests import TrackedRequest

_LONGEST_QUOTE = 300


def note_interruption(ctx: AgentContext, outcome: Outcome | None) -> None:
    """Record an interruption at the end of the agent's part, which has no `outcome` if it was
    cancelled.
    """
    progress, known = ctx.thread.progress, ctx.scope.side_effects
    place = progress.place
    asks = progress.pending or progress.collecting or ctx.agenda.plan.having("waiting", "open")
    if place is None or ctx.agent.flow is None or progress.interruption or asks:
        return
    listens = place.phase in LISTENING and not (progress.cursors or place.stalled_handoff)
    stalled = any((place.stalled, place.stalled_handoff, *(c.stalled for c in progress.cursors)))
    handled = place.phase == "call" and place.failure
    failed = outcome is None or isinstance(outcome, Failed) or handled
    if (failed or stalled) and not listens and ctx.site.may_ask and may_act_unasked(ctx):
        progress.interruption = Interruption(
            message=ctx.message or ctx.turn_input,
            doubts=sorted(known.keys_in_doubt) if known.doubted(ctx.scope) else [],
            cursors=len(progress.cursors),
            stands=stalled and outcome is not None,
        )


def handle_retry_reply(ctx: AgentContext, extraction: Extraction | None = None) -> Transition:
    """Call the work off if the message says to stop, or let it go on if it asks for that.

    The work then has the message that it had before, and not a "yes" or a "try again".
    """
    progress, message = ctx.thread.progress, ctx.message or ""
    if (stop := progress.interruption) is None:
        return None
    language, corrected = language_for(ctx), bool(extraction and extraction.corrected)
    wanted = wants_retry(
        message,
        stop.message if progress.place else "",
        _verb(ctx),
        language,
        offered=bool(ctx.asked),
        corrects=corrected,
    )
    if wanted is False:
        return call_off_work(ctx)
    if progress.place is None and not (wanted and ctx.asked and stop.message):
        return _offer_a_new_start(ctx, stop)
    if corrected and wanted:
        stop.message = message
    elif extraction and corrected and not ctx.reply.lines:  # so that a yes is for the new value
        ctx.say(correction_notice(ctx, extraction))
    if wanted or (stop.stands and not corrected):
        progress.interruption = None
        ctx.message = ctx.earlier_turn_input = stop.message
    stop.stands &= not corrected
    return None


def _offer_a_new_start(ctx: AgentContext, stop: Interruption) -> Outcome:
    """The flow was called off. A yes starts it with this message, and never an earlier one."""
    if not says_something(message := ctx.message or "", language_for(ctx)):
        ctx.say(ctx.line("courtesy"))
        return Answered()
    stop.message, goal = message, ctx.agent.goal.render(ctx.env()).rstrip(".")
    quoted = "" if holds_sensitive(ctx) or len(message) > _LONGEST_QUOTE else f'"{message}"'
    ctx.say(masked(ctx, ctx.line("tool_confirmation_request", summary=goal, details=quoted)))
    return wait(ctx)


def hold_back(ctx: AgentContext) -> Transition:
    """Ask before work goes on that no message has asked for. A digression goes first."""
    progress = ctx.thread.progress
    stop, place = progress.interruption, progress.place
    if stop is None or place is None or progress.pending or len(progress.cursors) > stop.cursors:
        return None
    progress.amending |= place.phase == "call" and restart_for(ctx, ctx.agent.fields) is not None
    if _is_in_doubt(ctx, stop):
        return DOUBTED
    ctx.say(ctx.line("request_retry"))
    return wait(ctx)


def call_off_work(ctx: AgentContext) -> Outcome:
    """Start the agent over, and tell of what it had done. Beside a call in doubt it stays where it
    is, since a new start might make that call with other arguments.
    """
    progress = ctx.thread.progress
    if stop := progress.interruption:
        stop.stands = False
        if _is_in_doubt(ctx, stop):
            return DOUBTED
        calls = ctx.scope.side_effects.known([*progress.unreported, *stop.doubts])
        done = (summary_of(ctx, call) for call in calls if call.status == "unreported")
        for summary in dict.fromkeys(done):
            ctx.say(ctx.line("tool_confirmation_done", summary=summary))
    start_over(ctx)
    return call_off(ctx, [TrackedRequest(text=ctx.message or "", served_by=ctx.agent.name)])


def _verb(ctx: AgentContext) -> str:
    """The first word in the name of the tool that the flow stands at."""
    place, step = ctx.thread.progress.place, ctx.step
    at_its_call = place is not None and place.phase == "call"
    return plain(step.call.tool).partition(" ")[0] if at_its_call and step and step.call else ""


def _is_in_doubt(ctx: AgentContext, stop: Interruption) -> bool:
    return not ctx.scope.side_effects.keys_in_doubt.isdisjoint(stop.doubts)
