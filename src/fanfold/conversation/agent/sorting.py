"""Giving each part of a message to the waiting branch that it answers. Nothing is guessed."""

import re
from collections.abc import Mapping
from dataclasses import replace

from fanfold.conversation.agent.answers import accepts
from fanfold.conversation.context import AgentContext
from fanfold.conversation.llm import ask_model, json_object
from fanfold.conversation.state.thread import Task, Thread
from fanfold.engine.outcomes import StepFailed
from fanfold.intents.wording import is_filler, yes_or_no
from fanfold.models.protocol import Message, OutputSchema, Prompt

_NUMBERED = re.compile(r"(?:^|(?<=[\s,;]))(\d{1,2})(?:[.)]\s+|:(?!\d\d\b)\s*)")
_BETWEEN_ANSWERS = re.compile(r"[;\n]|[,.!?](?=\s)|\s(?:and|but)\s", re.IGNORECASE)
_MOST_PARTS = 12
_SORT = """\
The customer was asked these questions:
{questions}
Say which of them the message answers, each with the customer's own words for it. Leave out any
question that it does not clearly answer. Reply with JSON alone:
{{"answers": [{{"question": 1, "text": "..."}}]}}"""
_ANSWER = {
    "type": "object",
    "properties": {"question": {"type": "integer"}, "text": {"type": "string"}},
    "required": ["question", "text"],
    "additionalProperties": False,
}
_SCHEMA = {
    "type": "object",
    "properties": {"answers": {"type": "array", "items": _ANSWER}},
    "required": ["answers"],
    "additionalProperties": False,
}


def named_by_reply(ctx: AgentContext, waiting: Mapping[int, Task]) -> list[int]:
    """The tasks with a question or button that the message names in `reply_to`."""
    return [
        index
        for index, task in waiting.items()
        if task.thread is not None
        for question in task.thread.open_questions()
        if ctx.reply_to in (question.id, *(button.id for button in question.buttons))
    ]


def sort_plainly(ctx: AgentContext, waiting: Mapping[int, Task], message: str) -> dict[int, str]:
    """By `reply_to`, by the questions' numbers, or by which question alone a part can answer."""
    if len(named := named_by_reply(ctx, waiting)) == 1:
        return {named[0]: message}
    before, *pieces = _NUMBERED.split(message)
    places = dict(enumerate(waiting, 1))
    numbers = [int(number) for number in pieces[::2]]
    if numbers and is_filler(before) and set(numbers) <= set(places):
        texts = (re.sub(r"(?i)[\s,;]*(\band)?\s*$", "", text) for text in pieces[1::2])
        return {places[n]: text for n, text in zip(numbers, texts, strict=True) if text}
    parts = [part.strip() for part in _BETWEEN_ANSWERS.split(message)]
    parts = [part for part in parts if yes_or_no(part) is not None or not is_filler(part)]
    by_part = _by_fit(ctx, waiting, parts) if 1 < len(parts) <= _MOST_PARTS else {}
    if len(by_part) > 1:
        return by_part
    return _for_several(ctx, waiting, message) or _by_fit(ctx, waiting, [message]) or by_part


async def sort_by_model(
    ctx: AgentContext, waiting: Mapping[int, Task], message: str
) -> dict[int, str]:
    """A bare yes or no says nothing of which question it means, so no model is asked about one."""
    if ctx.model is None or yes_or_no(message) is not None:
        return {}
    places = dict(enumerate(waiting, 1))
    asked = "\n".join(f"{number}. {waiting[index].result}" for number, index in places.items())
    prompt = Prompt(
        _SORT.format(questions=asked),
        (Message("user", message),),
        output=OutputSchema("answers", _SCHEMA),
    )
    try:
        reply = await ask_model(ctx, prompt, name="sort_answers")
        items = (json_object(reply.text) or {})["answers"]
        return {places[item["question"]]: item["text"].strip() for item in items}
    except (StepFailed, ValueError, LookupError, TypeError, AttributeError):
        return {}


def fits(ctx: AgentContext, task: Task, text: str) -> bool | None:
    """Whether the text plainly answers the task's question, plainly does not, or might."""
    threads: list[Thread] = [t for t in task.thread.walk() if t.questions] if task.thread else []
    known = ctx.services.program.agents
    verdicts = {accepts(replace(ctx, thread=t), text) for t in threads if t.agent in known}
    return True if True in verdicts else False if verdicts == {False} else None


def _for_several(ctx: AgentContext, waiting: Mapping[int, Task], message: str) -> dict[int, str]:
    """One phrase answers several questions if each has words in it that fit no other."""
    words = message.split()
    if not 1 < len(words) <= _MOST_PARTS or yes_or_no(message) is not None:
        return {}
    words = [word for word in words if yes_or_no(word) is None]
    takers = [[i for i, task in waiting.items() if fits(ctx, task, word)] for word in words]
    own = sorted({each[0] for each in takers if len(each) == 1})
    whole = all(fits(ctx, waiting[index], message) for index in own)
    return dict.fromkeys(own, message) if len(own) > 1 and whole else {}


def _by_fit(ctx: AgentContext, waiting: Mapping[int, Task], parts: list[str]) -> dict[int, str]:
    """Parts that plainly fit go first; a part that is left may then have one taker left."""
    verdicts = [{index: fits(ctx, task, part) for index, task in waiting.items()} for part in parts]
    given: dict[int, str] = {}
    left = list(zip(parts, verdicts, strict=True))
    for plainly in (True, False):
        claims: dict[int, list[str]] = {}
        for part, verdict in left:
            takers = [i for i, fit in verdict.items() if i not in given and fit is not False]
            if yes_or_no(part) is not None:  # whoever asked a yes-or-no question may be meant
                takers = [i for i in takers if verdict[i] or not _asks_for_a_value(waiting[i])]
            elif plainly:
                takers = [index for index in takers if verdict[index]]
            if len(takers) == 1 and (verdict[takers[0]] or not plainly):
                claims.setdefault(takers[0], []).append(part)
        given |= {index: texts[0] for index, texts in claims.items() if len(texts) == 1}
        left = [(part, verdict) for part, verdict in left if part not in given.values()]
    return given


def _asks_for_a_value(task: Task) -> bool:
    questions = task.thread.open_questions() if task.thread else ()
    return all(question.kind == "field" for question in questions)
