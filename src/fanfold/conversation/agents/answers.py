"""Whether a message answers what a waiting agent asked, as far as that shows without a model."""

from fanfold.conversation.activation import Activation
from fanfold.conversation.agents.buttons import pressed
from fanfold.conversation.agents.confirmation import read_answers
from fanfold.conversation.agents.digressions import by_keyword
from fanfold.conversation.agents.moves import current_step
from fanfold.conversation.gather.asking import fits
from fanfold.conversation.gather.fields import awaited
from fanfold.intents.wording import yes_or_no


def accepts(act: Activation, text: str) -> bool | None:
    """True if `text` plainly is for this thread, False if plainly not, and None if in doubt."""
    progress, step = act.thread.progress, current_step(act)
    if read_answers(progress.pending, text) is not None or pressed(act, text):
        return True
    if step is not None and by_keyword(act, step, text):
        return True
    return is_answer(act, text)


def is_answer(act: Activation, text: str) -> bool | None:
    """As `accepts`, for the fields that were asked or the branches that wait."""
    place, step = act.thread.progress.place, current_step(act)
    if act.thread.progress.pending:
        return False
    if verdicts := {fits(act, field, text) for field in awaited(act)}:
        return True if True in verdicts else None if None in verdicts else False
    if step is None or place is None or place.phase != "input":
        return None
    env = act.env(input=text, turn_input=text)
    if any(each.condition and each.condition.holds(env) for each in step.on_input):
        return True
    if step.then is None and all(each.condition for each in step.on_input):
        return False
    return None if yes_or_no(text) is None else True
