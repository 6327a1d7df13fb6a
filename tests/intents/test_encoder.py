import asyncio
import os
import subprocess
import sys
import threading
from concurrent.futures import CancelledError
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from fanfold.engine.threads import in_thread
from fanfold.intents.default_encoder import REVISION
from fanfold.intents.encoder import Encoder, load_encoder
from fanfold.intents.local import DEFAULT_ENCODER, EncoderError, LocalDetector
from fanfold.intents.vector_cache import embed_all
from tests.intents.desks import REFUND, SHIPPING, categories

LOAD = """
import sys
from fanfold.intents.local import EncoderError, Intent, LocalDetector
try:
    LocalDetector([Intent("refund", "Refunds")]).load()
except EncoderError as error:
    sys.exit(str(error))
"""


@pytest.fixture
def files():
    """The default encoder's model and tokenizer."""
    return [Path(file) for file, *_ in load_encoder(DEFAULT_ENCODER).fingerprint]


@pytest.fixture
def cache(files, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "fanfold.intents.vector_cache.user_cache_path", lambda name: tmp_path / name
    )
    return tmp_path / "fanfold"


@pytest.fixture
def refusing_hub():
    """The environment of a process whose hub refuses everything, and the requests that it gets."""
    asked = []

    class Refuse(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_error(403)

        do_GET = do_HEAD

    with ThreadingHTTPServer(("127.0.0.1", 0), Refuse) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}, asked
        server.shutdown()


def load_in_a_process(environment):
    command = [sys.executable, "-c", LOAD]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def detect(**options):
    return LocalDetector([REFUND, SHIPPING], **options).detect("Refund me and track my parcel")


def test_a_cached_encoder_loads_in_silence_with_no_request(files, refusing_hub):
    environment, asked = refusing_hub
    result = load_in_a_process(environment)
    assert (result.returncode, result.stdout, result.stderr, asked) == (0, "", "", [])


def test_a_failed_download_is_one_clear_line(refusing_hub, tmp_path):
    environment, asked = refusing_hub
    result = load_in_a_process(environment | {"HF_HUB_CACHE": str(tmp_path)})
    [line] = result.stderr.splitlines()
    assert asked
    assert "could not be downloaded" in line
    assert "`encoder` in fanfold.toml" in line


@pytest.mark.parametrize("status", [429, 503])
def test_a_hub_that_is_busy_for_a_moment_is_asked_again(files, tmp_path, status):
    held, busy = dict(zip(("onnx/model.onnx", "tokenizer.json"), files, strict=True)), [status]

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            file = held.get(self.path.partition(f"/resolve/{REVISION}/")[2])
            if file is None or busy:
                self.send_error(busy.pop() if file else 404)
                return
            self.send_response(200)
            self.send_header("X-Repo-Commit", REVISION)
            self.send_header("ETag", file.name)
            self.send_header("Content-Length", file.stat().st_size)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(file.read_bytes())

        do_GET = do_HEAD

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
        result = load_in_a_process(os.environ | hub | {"HF_HUB_CACHE": str(tmp_path)})
        server.shutdown()
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("changed", [None, "onnx/model_quantized.onnx", "tokenizer.json"])
def test_a_default_encoder_that_is_not_the_fitted_one_is_warned_of(files, tmp_path, changed):
    snapshot = tmp_path / f"models--{DEFAULT_ENCODER.replace('/', '--')}" / "snapshots" / REVISION
    (snapshot / "onnx").mkdir(parents=True)
    harmless = {"onnx/model_quantized.onnx": b"\x32\x01x", "tokenizer.json": b" "}  # a doc string
    for (name, more), file in zip(harmless.items(), files, strict=True):
        (snapshot / name).write_bytes(file.read_bytes() + more * (name == changed))
    result = load_in_a_process(os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"})
    assert (result.returncode, "were fitted on" in result.stderr) == (0, changed is not None)


def test_a_folder_serves_as_the_encoder(files, tmp_path):
    for name, file in zip(("model.onnx", "tokenizer.json"), files, strict=True):
        (tmp_path / name).symlink_to(file)
    assert detect(encoder=str(tmp_path)) == detect()


def test_a_folder_without_the_files_says_which_it_needs(tmp_path):
    with pytest.raises(EncoderError, match=r"needs tokenizer\.json and one of .*model\.onnx"):
        detect(encoder=str(tmp_path))


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(EncoderError, match=r"absent.* is no folder here"):
        detect(encoder=str(tmp_path / "absent"))


@pytest.mark.parametrize("damaged", ["model.onnx", "tokenizer.json"])
def test_a_damaged_encoder_is_a_clear_error(files, tmp_path, damaged):
    for name, file in zip(("model.onnx", "tokenizer.json"), files, strict=True):
        (tmp_path / name).write_bytes(file.read_bytes()[: 1000 if name == damaged else None])
    with pytest.raises(EncoderError, match="is damaged"):
        detect(encoder=str(tmp_path))


def test_examples_are_embedded_once_until_they_change(cache, monkeypatch):
    embedded, embed = [], Encoder.embed
    LocalDetector([REFUND]).load()
    monkeypatch.setattr(Encoder, "embed", lambda self, t: embedded.append(t) or embed(self, t))
    LocalDetector([REFUND]).load()
    assert embedded == []
    LocalDetector([REFUND, SHIPPING]).load()
    assert "my delivery is late" in embedded
    assert "i want my money back" not in embedded


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b"",
        lambda b: b[:999],
        lambda b: b[:99] + b[:98:-1],
        lambda b: b[:-500] + bytes(100) + b[-400:],
    ],
)
def test_a_damaged_index_is_built_again(cache, damage, monkeypatch):
    expected = detect()
    [index] = cache.iterdir()
    index.write_bytes(damage(index.read_bytes()))
    assert detect() == expected
    monkeypatch.setattr(Encoder, "embed", None)
    LocalDetector([REFUND, SHIPPING]).load()


def test_a_vector_does_not_depend_on_the_texts_beside_it(cache):
    encoder = load_encoder(DEFAULT_ENCODER)
    texts = [f"where is {'my ' * (n % 5)}parcel {n % 140}" for n in range(150)]
    assert embed_all(encoder, texts).tolist() == [encoder.embed(text).tolist() for text in texts]


async def test_cancelling_stops_the_embedding_of_many_texts(cache, monkeypatch):
    encoder, texts = load_encoder(DEFAULT_ENCODER), [f"parcel {n}" for n in range(1000)]
    embedded, vector = [], encoder.embed("parcel")
    begun, cancelled, ended = threading.Event(), threading.Event(), threading.Event()

    def embed(_, text):
        embedded.append(text)
        begun.set()
        cancelled.wait()
        return vector

    def load():
        with suppress(CancelledError):
            embed_all(encoder, texts)
        ended.set()

    monkeypatch.setattr(Encoder, "embed", embed)
    loading = asyncio.create_task(in_thread(load))
    await asyncio.to_thread(begun.wait)
    loading.cancel()
    await asyncio.wait([loading])
    cancelled.set()
    await asyncio.to_thread(ended.wait)
    assert len(embedded) < 100


def test_a_cache_that_cannot_be_written_only_costs_time(cache):
    cache.write_text("a file where the folder should be")
    assert categories(detect()) == ["refund", "shipping"]
