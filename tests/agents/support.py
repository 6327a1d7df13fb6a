from fanfold.testing import ScriptedModel


def lines(turn):
    return turn.reply.split("\n\n")


async def replies(chat, *messages):
    return [(await chat.send(message)).reply for message in messages]


def events(turn, type):
    return [event.data for event in turn.events if event.type == type]


def offered(prompt):
    return [tool.name for tool in prompt.tools]


def context(prompt):
    """What the model was told that the agent knows."""
    return "".join(each.text for each in prompt.messages if each.text.startswith("[Context"))


def results(prompt):
    return [message.text for message in prompt.messages if message.role == "tool"]


def talker(*answers):
    """A model with `answers` for its turns. It extracts nothing, so typed values decide."""
    script = iter(answers)
    return ScriptedModel(lambda prompt: {} if prompt.output else next(script))


def turns_of(model):
    return [prompt for prompt in model.prompts if prompt.output is None]
