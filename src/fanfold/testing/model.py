"""A model that answers from a script, in this process."""

from fanfold.models.errors import broken_off, refusal
from fanfold.models.pacing import Pacer
from fanfold.models.protocol import OnText, Prompt, Reply
from fanfold.models.reasoning import ReasoningFilter
from fanfold.testing.script import CutOff, HttpError, Player, Script, pieces


class ScriptedModel:
    """Stands wherever a model's name does.

    `script` is a list of answers, given in order; or one text, given always; or a function of
    the `Prompt`, sync or async, that returns an answer. An answer is a text, a `tool_call` or a
    list of them, other data (sent as JSON), an `http_error`, `cut_off`, `delayed`, an exception
    to raise, or a whole `Reply`. `prompts` holds what it was asked, and a prompt's `files` are
    the images and PDFs in it.
    """

    def __init__(self, script: Script, *, name: str = "scripted") -> None:
        self.name = name
        self.pacer = Pacer()
        self._player = Player(script)
        self.prompts = self._player.prompts

    async def complete(self, prompt: Prompt, on_text: OnText | None = None) -> Reply:
        answer = await self._player.answer(self.name, prompt)
        if isinstance(answer, HttpError):
            raise refusal(self.name, answer.status, answer.body, answer.headers)
        text = ReasoningFilter(prompt, on_text, begins_inside=False)
        for piece in pieces(answer.text) if on_text else ():
            text.feed(piece)
        if isinstance(answer, CutOff):
            raise broken_off(self.name)
        return text.answer(answer)

    async def aclose(self) -> None:
        """There is nothing to close."""
