"""The starter project, and two model-written messages that it misses."""

from fanfold.project.starter import write_starter

MISSED = "The van driver never rang my bell for order 1042"
LIKE = "Your van driver did not ring the bell, order 1001"


def new_desk(parent):
    write_starter(parent / "desk")
    return parent / "desk"


async def served(project, text):
    """The intents that a new conversation is answered for."""
    turn = await project.conversation().send(text)
    return [each.intent for each in turn.requests if each.status == "answered"]
