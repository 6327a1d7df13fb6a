import inspect
import subprocess
import sys
import textwrap
from pathlib import Path

from fanfold import agent
from fanfold.providers import LLMResponse
from fanfold.testing import ScriptedModel


def make(name, *params, script=None, returns=str, **options):
    """An agent whose model, unless scripted, answers `name(its prompt)`."""

    def fn(): ...

    fn.__name__ = name
    fn.__annotations__ = {**dict.fromkeys(params, str), "return": returns}
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    fn.__signature__ = inspect.Signature(
        [inspect.Parameter(p, kind, annotation=str) for p in params]
    )
    script = script or (lambda prompt: f"{name}({text_of(prompt)})")
    return agent(ScriptedModel(script), **options)(fn)


def text_of(prompt):
    return prompt.messages[0].text


def asked(node):
    return [text_of(prompt) for prompt in node.model.prompts]


def broken(prompt):
    raise ValueError("boom")


class Provider:
    """Gives its replies in turn, and the last one from then on."""

    def __init__(self, *replies):
        self.replies = list(replies)
        self.calls = []

    async def complete(self, prompt, system, **kwargs):
        self.calls.append((prompt, system, kwargs))
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        if isinstance(reply, Exception):
            raise reply
        return LLMResponse(
            content=reply, model="m", input_tokens=10, output_tokens=5, latency_ms=7, provider="p"
        )


def write(name, source):
    path = Path(name).absolute()
    path.write_text(textwrap.dedent(source))
    return path


def python(*args):
    command = [sys.executable, "-W", "error", *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)
