"""The sentence encoder: an ONNX model and its tokenizer, from a folder or the Hugging Face Hub."""

import logging
import math
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from fanfold.intents import default_encoder
from fanfold.intents.errors import EncoderError
from fanfold.intents.vectors import Floats

log = logging.getLogger("fanfold")


_TOKENIZER = "tokenizer.json"
_MODELS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_MAX_TOKENS = 512

_loading = threading.Lock()
_loaded: dict[str, "Encoder"] = {}


def times(matrix: Floats, vector: Floats) -> Floats:
    """`matrix @ vector` a row at a time, since a whole matrix wakes threads that cost more than
    the sums do. It is quickest if each row is contiguous.
    """
    return (matrix[:, None, :] @ vector.astype(matrix.dtype, copy=False))[:, 0]


class Encoder:
    """Turns a text into a unit vector. Safe to share between threads."""

    def __init__(self, model: Path, tokenizer: Path) -> None:
        options = onnxruntime.SessionOptions()
        # Texts are short, so a pool of threads would cost more than it saves.
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(
            str(model), options, providers=["CPUExecutionProvider"]
        )
        self._inputs = [declared.name for declared in self._session.get_inputs()]
        self._tokenizer = Tokenizer.from_file(str(tokenizer))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MAX_TOKENS)
        self.fingerprint = [
            (str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns)
            for file in (model, tokenizer)
        ]
        self.width = len(self.embed("ready"))

    def knows(self, word: str) -> bool:
        """Whether the word is one token, as a common word that is spelt right is."""
        return sum(not special for special in self._tokenizer.encode(word).special_tokens_mask) == 1

    def embed(self, text: str) -> Floats:
        """One text a call, since a quantized model's vector would depend on its batch."""
        encoding = self._tokenizer.encode(text)
        ids = np.array([encoding.ids], dtype=np.int64)
        feed = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        output = self._session.run(None, {name: feed[name] for name in self._inputs})[0]
        vector: Floats = output.reshape(-1, output.shape[-1]).sum(axis=0)
        return vector / math.sqrt(vector @ vector)


def load_encoder(name: str) -> Encoder:
    """The process's one encoder for this folder or hub name. Raises `EncoderError`."""
    folder = Path(name).expanduser()
    key = str(folder.resolve()) if folder.is_dir() else name
    with _loading:
        if key not in _loaded:
            files = _in_folder(folder) if folder.is_dir() else _from_hub(name)
            try:
                _loaded[key] = Encoder(*files)
            except Exception as exc:  # ONNX Runtime's errors share no narrower base
                raise EncoderError(
                    f"the encoder in {files[1].parent} is damaged, or is no sentence encoder "
                    f"({_first_line(exc)}). Get its files again, or set `encoder` to another."
                ) from exc
            if key == default_encoder.NAME and not default_encoder.is_fitted(*files):
                log.warning(
                    "the encoder in %s is not the one that the detector's confidences were fitted "
                    "on; delete that folder to download it again, or check it with `fanfold eval`",
                    files[1].parents[2],  # the repository, above its snapshots
                )
        return _loaded[key]


def _find(locate: Callable[[str], Path | None]) -> tuple[Path, Path] | None:
    model = next(filter(None, map(locate, _MODELS)), None)
    tokenizer = model and locate(_TOKENIZER)
    return (model, tokenizer) if model and tokenizer else None


def _in_folder(folder: Path) -> tuple[Path, Path]:
    if files := _find(lambda file: folder / file if (folder / file).is_file() else None):
        return files
    raise _incomplete(str(folder))


def _from_hub(name: str) -> tuple[Path, Path]:
    from huggingface_hub import try_to_load_from_cache

    revision = default_encoder.REVISION if name == default_encoder.NAME else None

    def cached(file: str) -> Path | None:
        found = try_to_load_from_cache(name, file, revision=revision)
        return Path(found) if isinstance(found, str) else None

    try:
        files = _find(cached) or _find(lambda file: _download(name, file, revision))
    except Exception as exc:  # the hub's client lets its HTTP library's errors through
        raise EncoderError(
            f"the local detector's encoder {name!r} is no folder here and could not be downloaded "
            f"({_first_line(exc.__cause__ or exc)}). Check the name and the connection, or set "
            f"`encoder` in fanfold.toml to a folder with {_TOKENIZER} and model.onnx."
        ) from exc
    if files is None:
        raise _incomplete(name)
    return files


def _download(name: str, file: str, revision: str | None) -> Path | None:
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
    from huggingface_hub.errors import HfHubHTTPError, RepositoryNotFoundError

    with _quiet_hub():
        try:
            # Asked first because a download retries an unreachable hub for half a minute.
            get_hf_file_metadata(hf_hub_url(name, file, revision=revision))
        except HfHubHTTPError as exc:
            status = exc.response.status_code
            if status == 404 and not isinstance(exc, RepositoryNotFoundError):
                return None
            if status != 429 and status < 500:  # the download waits for a hub that is only busy
                raise
        return Path(hf_hub_download(name, file, revision=revision))


@contextmanager
def _quiet_hub() -> Iterator[None]:
    """Silence the hub's advice and retry notes, and its progress bar unless a person sees it."""
    from huggingface_hub.utils.tqdm import (
        are_progress_bars_disabled,
        disable_progress_bars,
        enable_progress_bars,
    )

    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    hide_bar = not sys.stderr.isatty() and not are_progress_bars_disabled()
    logger.setLevel(logging.ERROR)
    if hide_bar:
        disable_progress_bars()
    try:
        yield
    finally:
        logger.setLevel(level)
        if hide_bar:
            enable_progress_bars()


def _incomplete(name: str) -> EncoderError:
    return EncoderError(f"the encoder {name} needs {_TOKENIZER} and one of {', '.join(_MODELS)}")


def _first_line(exc: BaseException) -> str:
    return (str(exc).strip() or type(exc).__name__).splitlines()[0][:200]
