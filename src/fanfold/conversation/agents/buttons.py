"""A press of one of the buttons that ACTIONS offered."""

from fanfold.conversation.activation import Activation
from fanfold.conversation.agents.moves import current_step
from fanfold.conversation.progress import Offer


def pressed(act: Activation, text: str, reply_to: str | None = None) -> Offer | None:
    """The button that a message names, by `reply_to` or by typing its label or id."""
    offers, typed = act.thread.progress.offers, text.strip().casefold()
    named = [each for each in offers if each.id == reply_to]
    named += [each for each in offers if typed in (each.label.casefold(), each.id.casefold())]
    return next(iter(named), None)


def press(act: Activation) -> str | None:
    """The name of the script that handles the press, if the message is one and it has any.

    With no handler, the button's value becomes the message. The last reply's buttons are spent
    either way, though ACTION_HANDLERS still answer to a `reply_to`.
    """
    offer, step = pressed(act, act.message or "", act.reply_to), current_step(act)
    act.thread.progress.offers = []
    id = offer.id if offer else act.reply_to
    groups = {"action": step.on_action if step else (), "handler": act.agent.action_handlers}
    for kind, handlers in groups.items():
        for index, handler in enumerate(handlers):
            condition = handler.condition
            if handler.id == id and (condition is None or condition.holds(act.env())):
                act.trace("action_pressed", id=id, handled=True)
                act.input = offer.value if offer else None
                return f"{kind}.{index}"
    if offer is not None:
        act.trace("action_pressed", id=id, handled=False)
        act.message = offer.value
    return None
