"""Trying a model with a few tiny calls, of each kind that fanfold makes."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from fanfold.engine.errors import StepError, StepTimeout
from fanfold.engine.usage import Usage
from fanfold.models.errors import require_whole
from fanfold.models.json_replies import json_object
from fanfold.models.protocol import Message, Model, OnText, OutputSchema, Prompt, Reply, ToolSpec

_MOST_TOKENS = 100
_FIND = ToolSpec(
    "find_parcel",
    "Find where a parcel is.",
    {"type": "object", "properties": {"number": {"type": "string"}}, "required": ["number"]},
)
_COLOURS = ["red", "green", "blue"]
_COLOUR = OutputSchema(
    "colour",
    {
        "type": "object",
        "properties": {"colour": {"type": "string", "enum": _COLOURS}},
        "required": ["colour"],
    },
)
_ADVICE = {
    "auth_failure": "Set a valid key that may use this model.",
    "not_found": "Check the model's name, and the server's address.",
    "quota": "Add credit, or wait for the provider's daily allowance.",
    "rate_limit": "Try again shortly, and set `requests_per_minute` under [models.NAME].",
    "server_error": "The fault is the server's. Try again, or read its log.",
    "timeout": "Raise `model_timeout` under [runtime], or lower the model's reasoning effort.",
    "invalid_request": "Check `api` and `options` under [models.NAME], or choose another model.",
}


@dataclass
class Finding:
    """How one kind of call went. `change` is what the user can do about its `problem`."""

    check: str
    works: bool = True
    problem: str | None = None
    change: str | None = None
    adjusted: list[str] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)


class _Trial:
    def __init__(self, name: str, model: Model, timeout: float) -> None:
        self.finding = Finding(name)
        self._model = model
        self._timeout = timeout

    async def ask(self, prompt: Prompt, on_text: OnText | None = None) -> Reply:
        small = replace(prompt, temperature=0.7, max_tokens=_MOST_TOKENS, reasoning_is_extra=True)
        try:
            async with asyncio.timeout(self._timeout):
                reply = await self._model.complete(small, on_text)
        except TimeoutError:
            raise StepTimeout(f"no answer came within {self._timeout:g}s") from None
        self.finding.usage.add(reply.usage)
        self.finding.adjusted = list(dict.fromkeys([*self.finding.adjusted, *reply.adjusted]))
        rambles = reply.finish == "truncated" and reply.text
        return reply if rambles else require_whole(self._model.name, reply)

    def fail(self, problem: str, change: str | None) -> None:
        self.finding = replace(self.finding, works=False, problem=problem, change=change)

    def remark(self, problem: str, change: str) -> None:
        self.finding = replace(self.finding, problem=problem, change=change)


async def probe(model: Model, timeout: float) -> list[Finding]:
    """Try each kind of call. If plain text cannot be had, nothing else is tried."""

    async def attempt(name: str, check: Callable[[_Trial], Awaitable[None]]) -> Finding:
        trial = _Trial(name, model, timeout)
        try:
            await check(trial)
        except StepError as error:
            trial.fail(str(error), _ADVICE.get(error.code))
        return trial.finding

    if not (first := await attempt("text", _text)).works:
        return [first]
    others = attempt("tool", _tool), attempt("schema", _schema), attempt("stream", _stream)
    return [first, *await asyncio.gather(*others)]


def _asking(text: str) -> Prompt:
    return Prompt("Answer in a few words.", [Message("user", text)])


async def _text(trial: _Trial) -> None:
    reply = await trial.ask(_asking("Say hello."))
    if not reply.text.strip():
        trial.fail("its reply was empty", "Check that this is a chat model.")
    elif not reply.usage.input_tokens:
        trial.remark("its server counts no tokens", "Use its own records for usage and cost.")
    elif reply.usage.cost_usd is None:
        change = "To see costs, set `price = { input = …, output = … }` under [models.NAME]."
        trial.remark("its price is not known", change)


async def _tool(trial: _Trial) -> None:
    """Try a tool call.

    It follows a greeting, as in a conversation, which some templates and models refuse.
    """
    asked = _asking("Use the tool to find parcel 1042.")
    greeting = Message("assistant", "Hello! How can I help?")
    prompt = replace(asked, messages=[greeting, *asked.messages], tools=[_FIND])
    reply = await trial.ask(prompt)
    if not any(call.name == _FIND.name and call.arguments for call in reply.tool_calls):
        return trial.fail(
            "it made no usable call of the tool",
            'Turn on tool calling in its server, or choose another model. With detector = "local", '
            "it can still serve agents that have no tools of their own.",
        )
    results = [Message("tool", "In Oslo", tool_call_id=call.id) for call in reply.tool_calls]
    history = [*prompt.messages, reply.to_message(), *results]
    if not (await trial.ask(replace(prompt, messages=history))).text.strip():
        trial.fail("it gave no answer from the tool's result", "Choose another model for tools.")
    return None


async def _schema(trial: _Trial) -> None:
    """Try an output schema.

    The schema is not put in words, so that only a server that enforces it passes.
    """
    reply = await trial.ask(replace(_asking("What colour is grass?"), output=_COLOUR))
    if (json_object(reply.text) or {}).get("colour") not in _COLOURS:
        change = "Turn on structured output in its server, or choose another model."
        trial.fail("its reply did not follow the schema", change)


async def _stream(trial: _Trial) -> None:
    pieces: list[str] = []
    reply = await trial.ask(_asking("Count from one to twelve, in words."), pieces.append)
    if not pieces or not reply.text.startswith("".join(pieces)):
        change = "If it reasons, have its server give that apart from the answer."
        trial.fail("what it streamed was not its reply", change)
    elif len(pieces) == 1:
        trial.remark("its text came in one piece", "Check that no proxy holds streams back.")
    elif not reply.usage.output_tokens:
        trial.remark("its server counts no tokens in a stream", "Use its own records for cost.")
