"""Starting the endpoint and the contenders, each in a process of its own, and taking samples."""

import json
import os
import select
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from urllib.request import urlopen

HERE = Path(__file__).resolve().parent
PEERS = (
    "get-n00dles",
    "langchain-openai",
    "langgraph",
    "langgraph-checkpoint-sqlite",
    "openai-agents",
    "pydantic-ai-slim[openai]",
)
QUIET = {
    "OPENAI_API_KEY": "none",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOG": "ERROR",
    "NO_PROXY": "127.0.0.1",
    "no_proxy": "127.0.0.1",
}
# A cell that no target rests on takes no more samples once it has used this many seconds, and a
# sample that passes the cap is cut off.
BUDGET, CAP = 7.0, 12.0
PATIENCE = 120.0


@dataclass
class Cell:
    """No samples means that the first was cut off."""

    samples: list[dict[str, float]]

    def median(self, key):
        return median(sample[key] for sample in self.samples)


def add_peers_option(parser):
    default = Path.home() / ".cache" / "fanfold-benchmark-peers"
    parser.add_argument("--peers", type=Path, default=default, help="the peers' environment")


def peers_python(folder):
    """The peers are installed in an environment of their own, on first use."""
    python, stamp = folder / "bin" / "python", folder / "installed"
    if not stamp.exists():
        subprocess.run(
            ["uv", "venv", "-q", "--allow-existing", "-p", sys.executable, folder], check=True
        )
        install = ["uv", "pip", "install", "-q", "--compile-bytecode", "-p", python, *PEERS]
        subprocess.run(install, check=True)
        stamp.touch()
    return python


@contextmanager
def started(command, **options):
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options
    ) as child:
        try:
            yield child
        finally:
            child.kill()


@contextmanager
def endpoint():
    with started([sys.executable, HERE / "endpoint.py"]) as child:
        yield f"http://127.0.0.1:{int(child.stdout.readline())}/v1"


@dataclass
class Bench:
    """`scratch` holds the stores, so it should be on a real disk."""

    url: str
    peers: Path
    samples: int
    scratch: Path

    def work(self, contender, work, size, *, needed=True, **variables):
        with (
            self._folder() as folder,
            self._worker(contender, work, size, folder, variables) as child,
        ):
            _line(child, PATIENCE)

            def sample():
                os.write(child.stdin.fileno(), b"\n")
                return json.loads(_line(child, PATIENCE if needed else CAP))

            return self._cell(sample, needed)

    def killed(self, contender, *, needed=True):
        """How many of the 100 calls answered before a `kill -9` a resume pays for again."""

        def sample():
            with self._folder() as folder:
                self._get("shut")
                with self._worker(contender, "start", 200, folder, {}):
                    self._get("halfway")
                    time.sleep(0.1)
                self._get("open")
                with self._worker(contender, "resume", 200, folder, {}) as child:
                    child.wait(PATIENCE)
            count = self._get("count")
            if count["prompts"] != 201:
                sys.exit(f"the resumed run of {contender} did not finish")
            return {"again": count["calls"] - count["prompts"]}

        return self._cell(sample, needed)

    def imported(self, contender, statement, *, needed=True):
        code = f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
        command = [self._python(contender), "-c", code]

        def sample():
            return {"wall": float(subprocess.check_output(command, env=self._environment({})))}

        return self._cell(sample, needed)

    def _cell(self, sample, needed):
        cell, began = Cell([]), time.monotonic()
        try:
            while len(cell.samples) < self.samples and (
                needed or time.monotonic() < began + BUDGET
            ):
                cell.samples.append(sample())
        except TimeoutError:
            if needed:
                raise
        return cell

    def _worker(self, contender, work, size, folder, variables):
        command = [
            self._python(contender),
            HERE / "worker.py",
            f"with_{contender}",
            work,
            str(size),
        ]
        return started(command, cwd=folder, env=self._environment(variables))

    def _python(self, contender):
        return sys.executable if contender in ("fanfold", "aiohttp") else self.peers

    def _environment(self, variables):
        own = ("FANFOLD_", "OPENAI_", "LANGCHAIN_", "OTEL_")
        kept = {name: value for name, value in os.environ.items() if not name.startswith(own)}
        return kept | QUIET | {"OPENAI_BASE_URL": self.url} | variables

    def _folder(self):
        return tempfile.TemporaryDirectory(prefix="fanfold-benchmark-", dir=self.scratch)

    def _get(self, route):
        with urlopen(f"{self.url}/{route}", timeout=PATIENCE) as response:
            return json.load(response)


def _line(child, seconds):
    if not select.select([child.stdout], [], [], seconds)[0]:
        raise TimeoutError(f"no answer in {seconds:g} s from {child.args}")
    return child.stdout.readline() or sys.exit(f"{child.args} ended early")
