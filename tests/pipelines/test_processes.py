import os
import re
import signal
import subprocess
import sys
from datetime import date
from pathlib import Path

import pytest

from fanfold import FanfoldError, step
from fanfold.pipelines.configuration import current_runner
from fanfold.pipelines.inputs import from_data, from_texts
from fanfold.pipelines.loading import PipelineOrigin, exported
from fanfold.testing import ScriptedEndpoint
from tests.pipelines.helpers import python, write

ROOT = Path(__file__).resolve().parents[2]
NIGHTLY = """
    import asyncio, datetime, os
    from fanfold import run, step

    @step
    async def work(n: int, day: datetime.date) -> str:
        with open("calls", "a") as calls:
            calls.write(f"{n} ")
        if n == 3 and __name__ == "__main__":
            print("stuck", flush=True)
            await asyncio.Event().wait()
        return f"{day.year}-{n}"

    nightly = work.map(max_concurrency=1)

    if __name__ == "__main__":
        run(nightly, n=range(5), day=datetime.date(2031, 1, 1))
"""


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
async def test_a_stopped_script_is_resumed_from_its_origin_by_another_process(how):
    command = [sys.executable, write("night.py", NIGHTLY)]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as script:
        assert script.stdout.readline() == "stuck\n"
        script.send_signal(getattr(signal, how))
        said = script.stderr.read()

    runner = current_runner()
    (stored,) = await runner.store.runs()
    assert (f"fanfold resume {stored.spec.id}" in said) == (how == "SIGINT")
    result = await runner.resume(
        PipelineOrigin.from_json(stored.spec.origin).load(), stored.spec.id
    )
    assert result.output == [f"2031-{n}" for n in range(5)]
    assert Path("calls").read_text() == "0 1 2 3 3 4 "


def test_a_script_leaves_no_warning_behind(monkeypatch):
    script = write(
        "calls.py",
        """
        import asyncio
        from fanfold import agent, arun, run

        @agent("gpt-4o")
        def greet(name: str) -> str: ...

        print(greet(name="a"), greet(name="b"), asyncio.run(arun(greet, name="c")).output)
        """,
    )
    with ScriptedEndpoint("hi") as endpoint:
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        done = python("-X", "dev", script)
    # Development mode also tells of slow callbacks, which a busy machine makes of any.
    said = [line for line in done.stderr.splitlines() if not line.startswith("Executing <")]
    assert (done.stdout, said) == ("hi hi hi\n", [])


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_map_shows_its_progress_on_a_terminal():
    script = write(
        "bar.py",
        """
        from fanfold import agent, configure, run, step
        from fanfold.testing import ScriptedModel

        price = {"input": 0, "output": 1e6}
        configure(models={"dear": {"model": ScriptedModel(lambda _: "1"), "price": price}})

        @agent("dear")
        def one() -> int: ...

        @step(retry=1)
        def invert(n: int) -> float:
            return one() / n

        run(invert.map(on_error="collect"), n=range(12))
        """,
    )
    screen, terminal = os.openpty()
    subprocess.run([sys.executable, script], stderr=terminal, env=os.environ | {"TERM": "xterm"})
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(terminal)
    assert all(part in shown for part in ("invert", "12/12", "$12.00", "1 failed"))
    assert python(script).stderr == ""


def test_importing_the_package_loads_nothing_else():
    done = python("-c", "import sys, fanfold; print(*sys.modules)")
    loaded = done.stdout.split()
    assert [name for name in loaded if name.startswith(("fanfold", "pydantic"))] == ["fanfold"]


def test_the_example_runs_with_no_key():
    done = python(ROOT / "examples/pipelines/signals.py")
    assert re.fullmatch(r"(\[\d/5\] \w+ mention heat pumps.*\n){2}5 model calls.*\n", done.stdout)


def test_the_code_in_the_manual_runs():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/pipelines.md").read_text(), re.DOTALL)
    write("reviews.txt", "good\nbad\n")

    def answer(prompt):
        return '{"category": "billing", "ok": true}' if "JSON" in prompt.system else "words"

    with ScriptedEndpoint(answer) as endpoint, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_BASE_URL", endpoint.url)
        done = python(write("manual.py", "\n".join(blocks)))
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            "import fanfold\nfanfold.run(fanfold.step(lambda: 1))",
            r"bad\.py:2 starts a run.*__main__",
        ),
        ("\ndef flow(:", r"bad\.py:2: SyntaxError"),
        ("\n\nimport nowhere", r"bad\.py:3: ModuleNotFoundError"),
        ("import fanfold\nflows = fanfold.step(lambda: 1)", "did you mean `flows`"),
        ("def flow(): ...", "decorate flow with @step"),
    ],
)
def test_a_file_that_cannot_be_loaded_gives_one_message(source, message):
    write("bad.py", source)
    with pytest.raises(FanfoldError, match=message):
        PipelineOrigin.parse("bad.py:flow").load()
    assert not Path(".fanfold").exists()


def test_a_run_started_from_a_loop_during_import_is_stopped_too():
    write("eager.py", "import asyncio, fanfold\nasyncio.run(fanfold.arun(fanfold.step(lambda: 1)))")
    with pytest.raises(FanfoldError, match="starts a run"):
        PipelineOrigin.parse("eager.py:flow").load()


def test_a_file_exports_its_public_nodes():
    path = write("json.py", "from fanfold import step\nflow = _hidden = step(lambda: 1)\nother = 2")
    assert list(exported(path)) == ["flow"]


@step
def typed(
    text: str, count: int, day: date, names: list[str], loose, flag: bool = False
) -> None: ...


def test_texts_become_the_annotated_types():
    texts = {"text": "12", "count": "3", "day": "2031-01-02", "names": '["a"]', "loose": "[1]"}
    assert from_texts(typed, texts | {"flag": "yes"}) == {
        "text": "12",
        "count": 3,
        "day": date(2031, 1, 2),
        "names": ["a"],
        "loose": "[1]",
        "flag": True,
    }
    assert from_texts(typed.map(), {"text": '["a"]'}) == {"text": ["a"]}


@pytest.mark.parametrize(
    ("inputs", "message"),
    [({"count": "x"}, "`count`.*integer"), ({"cuont": "1"}, "did you mean `count`")],
)
@pytest.mark.parametrize("convert", [from_texts, from_data])
def test_an_input_that_does_not_fit_is_named(convert, inputs, message):
    with pytest.raises(FanfoldError, match=message):
        convert(typed, inputs)
