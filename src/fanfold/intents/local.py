"""The local detector: finds a message's requests with a sentence encoder and no language model."""

import threading
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from fanfold.intents import default_encoder
from fanfold.intents.errors import EncoderError
from fanfold.intents.request import Detection, Intent, Ranking, Request
from fanfold.intents.wording import is_filler

if TYPE_CHECKING:
    from fanfold.intents.reader import Reader

__all__ = ["DEFAULT_ENCODER", "EncoderError", "LocalDetector"]

DEFAULT_ENCODER = default_encoder.NAME
_NO_RUNTIME = (
    "the local detector needs onnxruntime, which is installed with fanfold up to Python 3.14. "
    "Run `pip install onnxruntime` if it has a build for this Python; otherwise use Python 3.14, "
    "or set a model"
)


class LocalDetector:
    """Matches messages with intents. Creating one is cheap; its methods block.

    `encoder` is a Hugging Face Hub name or a folder. `unrelated` holds examples of messages that
    ask for none of the intents.
    """

    scripted = False
    """Whether what it detects is given, as in a scenario, and so is to be taken as it is."""

    def __init__(
        self,
        intents: Sequence[Intent],
        *,
        encoder: str = DEFAULT_ENCODER,
        unrelated: Sequence[str] = (),
    ) -> None:
        self.intents = tuple(intents)
        self._encoder = encoder
        self._unrelated = tuple(unrelated)
        self._loading = threading.Lock()
        self._reader: Reader | None = None

    def load(self) -> None:
        """Fetch the encoder if need be and index the examples, once. Raises `EncoderError`."""
        if self.intents:
            self._loaded()

    def detect(self, text: str) -> Detection:
        """The requests in a message, loading first if need be. Any thread may call it."""
        if self.intents:
            return self._loaded().read(text)
        requests = () if is_filler(text) else (Request(text.strip(), None, 0.0),)
        return Detection(requests, None, "local", sure=False, cause="there are no intents")

    def rank(self, text: str) -> Ranking:
        """How well the text, taken as one request, fits each intent."""
        return self._loaded().rank(text) if self.intents else Ranking({}, 0.0)

    def _loaded(self) -> "Reader":
        with self._loading:
            if self._reader is None:
                if find_spec("onnxruntime") is None:
                    raise EncoderError(_NO_RUNTIME)
                from fanfold.intents.encoder import load_encoder
                from fanfold.intents.teaching import teach

                self._reader = teach(load_encoder(self._encoder), self.intents, self._unrelated)
            return self._reader
