"""The local detector: finds a message's requests with a sentence encoder and no language model."""

import threading
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from fanfold.intents import default_encoder
from fanfold.intents.cases import Case
from fanfold.intents.errors import EncoderError
from fanfold.intents.labelled import Labelled
from fanfold.intents.refitting import Refitter
from fanfold.intents.request import Detection, Intent, Ranking, Request
from fanfold.intents.wording import is_filler

if TYPE_CHECKING:
    from fanfold.intents.reader import Reader
    from fanfold.intents.vectors import Embed

__all__ = ["DEFAULT_ENCODER", "EncoderError", "LocalDetector", "require_runtime"]

DEFAULT_ENCODER = default_encoder.NAME
_SUITED = 0.6
_NO_RUNTIME = (
    "the local detector needs onnxruntime, which is installed with fanfold up to Python 3.14. "
    "Run `pip install onnxruntime` if it has a build for this Python; otherwise use Python 3.14, "
    "or set a model"
)


def require_runtime() -> None:
    """Raises `EncoderError` where the modules that use the encoder cannot be imported."""
    if find_spec("onnxruntime") is None:
        raise EncoderError(_NO_RUNTIME)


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
        self.encoder = encoder
        self._unrelated = tuple(unrelated)
        self._loading = threading.Lock()
        self._refitter: Refitter | None = None
        self.labelled = Labelled()
        self.embed: Embed | None = None
        """Set once it has loaded an encoder that suits the examples. It writes no cache."""

    def load(self) -> None:
        """Fetch the encoder if need be and index the examples, once. Raises `EncoderError`."""
        if self.intents:
            self._loaded()

    def detect(self, text: str) -> Detection:
        """The requests in a message, loading first if need be. Any thread may call it."""
        if self.intents:
            return self.labelled.correct(text, self._loaded().read(text))
        requests = () if is_filler(text) else (Request(text.strip(), None, 0.0),)
        return Detection(requests, None, "local", sure=False, cause="there are no intents")

    def rank(self, text: str) -> Ranking:
        """How well the text, taken as one request, fits each intent."""
        if self.intents:
            return self.labelled.rerank(text, self._loaded().rank(text))
        return Ranking({}, 0.0)

    def relabel(self, labels: Sequence[Case]) -> None:
        """Go by these labels too, and by no earlier ones. They beat the examples.

        Their very words count at once, and like words once it has been fitted in the background.
        """
        with self._loading:
            self.labelled = Labelled(labels, {intent.name for intent in self.intents})
            if self._refitter is not None:
                self._refitter.follow(self.labelled)

    def stop_fitting(self) -> None:
        if self._refitter is not None:
            self._refitter.stop()

    def _loaded(self) -> "Reader":
        if self._refitter is None:
            with self._loading:
                self._refitter = self._refitter or Refitter(self._fit, self.labelled)
        return self._refitter.reader

    def _fit(self, labels: Labelled) -> "Reader":
        require_runtime()
        from fanfold.intents.encoder import load_encoder
        from fanfold.intents.teaching import teach
        from fanfold.intents.vector_cache import embed_all

        encoder = load_encoder(self.encoder)
        intents, unrelated = labels.added_to(self.intents, self._unrelated)
        reader = teach(encoder, intents, unrelated, keep=not labels.cases)
        if reader.weigher.meaning >= _SUITED:
            self.embed = partial(embed_all, encoder, keep=False)
        return reader
