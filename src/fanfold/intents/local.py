"""The local detector: finds a message's requests with a sentence encoder and no language model."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

from fanfold.intents import default_encoder
from fanfold.intents.cases import Case
from fanfold.intents.errors import EncoderError
from fanfold.intents.labelled import Labelled
from fanfold.intents.masking import refusals
from fanfold.intents.request import DetectedRequest, Detection, Intent, Ranking
from fanfold.intents.wording import is_filler

if TYPE_CHECKING:
    from fanfold.intents.encoder import Encoder
    from fanfold.intents.paraphrases import Paraphrases
    from fanfold.intents.reader import MessageReader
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


class Readings(NamedTuple):
    detect: Callable[[str], Detection]
    rank: Callable[[str], Ranking]
    labelled: Labelled


class LocalDetector:
    """Matches messages with intents. Creating one is cheap; its methods block.

    `encoder` is a Hugging Face Hub name or a folder. `unrelated` holds examples of messages that
    ask for none of the intents. `settled` are those examples that `labelled` holds too.
    """

    scripted = False
    """Whether what it detects is given, as in a scenario, and so is to be taken as it is."""

    def __init__(
        self,
        intents: Sequence[Intent],
        *,
        encoder: str = DEFAULT_ENCODER,
        unrelated: Sequence[str] = (),
        settled: Sequence[Case] = (),
    ) -> None:
        self.intents = tuple(intents)
        self.encoder = encoder
        self._unrelated = tuple(unrelated)
        self._loading = threading.Lock()
        self._reader: MessageReader | None = None
        self._suited: Encoder | None = None
        self._paraphrases: Paraphrases | None = None
        self._names = {intent.name for intent in self.intents}
        self._settled = tuple(settled)
        self._labels = Labelled()
        self.labelled = Labelled(self._settled, self._names)
        """The words that a turn is to take as they are labelled, whatever doubts it has."""
        self.embed: Embed | None = None
        """Set once it has loaded an encoder that suits the examples. It writes no cache."""

    def load(self) -> None:
        """Fetch the encoder if need be and index the examples, once. Raises `EncoderError`."""
        if self.intents:
            self._loaded()

    def detect(self, text: str) -> Detection:
        """The requests in a message, loading first if need be. Any thread may call it."""
        if self.intents:
            detection = self._loaded().read(text)
            if paraphrases := self._paraphrases:
                detection = paraphrases.correct(detection)
            return self._labels.correct(text, detection)
        requests = () if is_filler(text) else (DetectedRequest(text.strip(), None, 0.0),)
        return Detection(requests, None, "local", sure=False, cause="there are no intents")

    def rank(self, text: str) -> Ranking:
        """Rank the intents by how well the text, taken as one request, fits each."""
        if self.intents:
            ranking = self._loaded().rank(text)
            if paraphrases := self._paraphrases:
                ranking = paraphrases.rerank(text, ranking)
            return self._labels.rerank(text, ranking)
        return Ranking({}, 0.0)

    def readings_for(self, message: str) -> Readings:
        """How to read a message and its parts. Labels count for no part of one that turns
        something down, since that may be the very thing that they stand for. It blocks.
        """
        if self.intents and refusals(message) and self.labelled.intents_of(message) is None:
            reader = self._loaded()
            return Readings(reader.read, reader.rank, Labelled())
        return Readings(self.detect, self.rank, self.labelled)

    def relabel(self, labels: Sequence[Case]) -> None:
        """Go by these labels too, and by no earlier ones. They beat the examples.

        They count for their very words and for close paraphrases, and change no other message.
        """
        with self._loading:
            self._labels = Labelled(labels, self._names)
            self.labelled = Labelled([*self._settled, *labels], self._names)
            self._index_labels()

    def _loaded(self) -> "MessageReader":
        if self._reader is None:
            with self._loading:
                self._reader = self._reader or self._fit()
        return self._reader

    def _fit(self) -> "MessageReader":
        require_runtime()
        from fanfold.intents.encoder import load_encoder
        from fanfold.intents.training import train
        from fanfold.intents.vector_cache import embed_all

        encoder = load_encoder(self.encoder)
        reader = train(encoder, self.intents, self._unrelated)
        if reader.weigher.meaning >= _SUITED:
            self._suited, self.embed = encoder, partial(embed_all, encoder, keep=False)
            self._index_labels()
        return reader

    def _index_labels(self) -> None:
        if self._suited is None or not self._labels.wordings:
            self._paraphrases = None
            return
        from fanfold.intents.paraphrases import Paraphrases

        self._paraphrases = Paraphrases(self._suited, self._labels.wordings)
