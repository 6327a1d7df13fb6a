"""Whether a message answers what a waiting agent asked, as far as that shows without a model."""

from fanfold.conversation.agent.confirmation import read_answers
from fanfold.conversation.agent.digressions import by_keyword
from fanfold.conversation.agent.speech import pressed
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.asking import fits
from fanfold.conversation.gather.fields import awaited
from fanfold.intents.wording import yes_or_no


def accepts(ctx: AgentContext, text: str) -> bool | None:
    """True if `text` plainly is for this thread, False if plainly not, and None if in doubt."""
    progress, step = ctx.thread.progress, ctx.step
    if read_answers(progress.pending, text) is not None or pressed(ctx, text):
        return True
    if step is not None and by_keyword(ctx, step, text):
        return True
    return is_answer(ctx, text)


def is_answer(ctx: AgentContext, text: str) -> bool | None:
    """As `accepts`, for the fields that were asked or the branches that wait."""
    place, step = ctx.thread.progress.place, ctx.step
    if ctx.thread.progress.pending:
        return False
    if verdicts := {fits(ctx, field, text) for field in awaited(ctx)}:
        return True if True in verdicts else None if None in verdicts else False
    if step is None or place is None or place.phase != "input":
        return None
    env = ctx.env(input=text, turn_input=text)
    if any(each.condition and each.condition.holds(env) for each in step.on_input):
        return True
    if step.then is None and all(each.condition for each in step.on_input):
        return False
    return None if yes_or_no(text) is None else True
