import copy
import json
import re
import signal
import sqlite3
import tracemalloc
from base64 import b64encode
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from pydantic import BaseModel

from fanfold import (
    Failure,
    File,
    PipelineFailure,
    PipelineWaiting,
    agent,
    ask,
    configure,
    resume,
    run,
    step,
)
from fanfold.engine.errors import ChangedRun, LimitExceeded
from fanfold.testing import ScriptedEndpoint, ScriptedModel, tool_call
from tests.files import mark, pdf, png
from tests.pipelines.helpers import Provider, make, python, write

STORE = Path(".fanfold/store.db")


class Claim(BaseModel):
    who: str
    photo: File
    more: dict[str, Any] = {}


@dataclass
class Folder:
    pages: list[File]


def rows(query):
    with closing(sqlite3.connect(STORE)) as db:
        return db.execute(query).fetchall()


def failing_once():
    calls = []

    @step(retry=1)
    def gate(value):
        calls.append(value)
        if len(calls) == 1:
            raise ValueError("not yet")
        return "through"

    return gate, calls


@pytest.mark.parametrize(
    ("data", "media_type"),
    [
        (png(), "image/png"),
        (pdf(), "application/pdf"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF\0" + bytes(40) + b"\xff\xd9", "image/jpeg"),
        (b"\xff\xd8\xff\xe1\0\x10Exif\0" + bytes(40), "image/jpeg"),
        (b"\xff\xd8\xff\xdb\0\x43" + bytes(40), "image/jpeg"),
        (b"GIF89a\1\0\1\0" + bytes(20) + b";", "image/gif"),
        (b"RIFF\x24\0\0\0WEBPVP8L" + bytes(30), "image/webp"),
    ],
    ids=range(7),
)
def test_the_type_is_told_from_the_content_which_outlasts_the_path(data, media_type):
    (path := Path("scan.txt")).write_bytes(data)
    file = File.read(path)
    path.unlink()
    assert (file.media_type, file.data, file.size) == (media_type, data, len(data))
    assert file == File(data, media_type) == copy.deepcopy(file)


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: File(b""), ValueError, "is empty"),
        (lambda: File(b"plain words", "image/png"), ValueError, "is not a PNG"),
        (lambda: File(b"II*\0" + bytes(40)), ValueError, "is not a PNG"),
        (lambda: File(b"RIFF\x24\0\0\0WAVEfmt " + bytes(30)), ValueError, "is not a PNG"),
        (lambda: File(png(), "application/pdf"), ValueError, "is image/png, but"),
        (lambda: File("scan.png"), TypeError, r"File\.read\(path\)"),
        (lambda: File.read("gone.png"), FileNotFoundError, r"gone\.png"),
    ],
)
def test_what_is_no_file_is_refused(build, error, message):
    with pytest.raises(error, match=message):
        build()


def test_the_model_sees_each_file_once_and_where_it_belongs():
    one, two, paper = File(png(1)), File(png(2)), File(pdf())
    see = make("see", "claim", "folder", "terms")
    run(see, claim=Claim(who="Ada", photo=one), folder=Folder([two, one]), terms={"pdf": paper})
    (prompt,) = see.model.prompts
    assert prompt.files == [one, two, paper]
    assert json.loads(prompt.messages[0].text) == {
        "claim": "who='Ada' photo=[attached image 1] more={}",
        "folder": "Folder(pages=[[attached image 2], [attached image 1]])",
        "terms": {"pdf": "[attached PDF 1]"},
    }


def test_the_file_is_shown_in_each_round_of_tools_and_each_correction():
    def rate() -> int:
        """Today's rate."""
        return 2

    see = make("see", "scan", script=[tool_call("rate"), "many", "4"], returns=int, tools=[rate])
    assert run(see, scan=File(png())).output == 4
    assert [prompt.files for prompt in see.model.prompts] == [[File(png())]] * 3


@pytest.mark.parametrize(
    "value", [png(), [bytearray(b"x")], {"a": Folder([b"x"])}], ids=["alone", "listed", "deep"]
)
def test_raw_bytes_are_refused_before_any_call(value):
    see = make("see", "image")
    with pytest.raises(PipelineFailure, match=r"`image` of see holds raw byte.*File") as failed:
        run(see, image=value)
    assert (see.model.prompts, failed.value.cause.permanent) == ([], True)


@pytest.mark.parametrize(
    "value", [png(), [png()], {"front": png()}], ids=["alone", "listed", "deep"]
)
def test_raw_bytes_are_still_bytes_on_a_resume(value):
    see, got = make("see", "image"), []

    @step(retry=1)
    def measure(image) -> None:
        got.append(image)
        assert len(got) > 1

    for job in (see, measure):
        with pytest.raises(PipelineFailure):
            run(job, run_id=job.name, image=value)
    with pytest.raises(PipelineFailure, match="holds raw bytes"):
        resume(see, "see")
    resume(measure, "measure")
    assert (see.model.prompts, got) == ([], [value] * 2)


@pytest.mark.parametrize("path", ["scan.png", Path("scan.png")])
def test_a_path_is_not_taken_for_its_file(path):
    @agent(ScriptedModel(["a cat"]))
    def see(scan: File) -> str: ...

    with pytest.raises(PipelineFailure, match=r"File\.read\(path\)"):
        run(see, scan=path)


def test_a_provider_of_ones_own_is_not_sent_a_file():
    @agent(provider=(provider := Provider("a cat")))
    def see(scan: File) -> str: ...

    with pytest.raises(PipelineFailure, match="takes only text, so it cannot be sent a File"):
        run(see, scan=File(png()))
    assert provider.calls == []


def test_a_file_over_the_limit_is_refused_as_an_input_and_as_a_result():
    configure(limits={"attachment_bytes": 1000})
    large = File(png(padding=1000))

    @step
    def load() -> File:
        return large

    with pytest.raises(LimitExceeded, match="attachment_bytes"):
        run(make("see", "scan"), scan=large)
    with pytest.raises(PipelineFailure, match="attachment_bytes"):
        run(load)
    assert rows("SELECT * FROM files") == []


SHAPES = [
    (File, lambda file: file),
    (File | None, lambda file: file),
    (list[File | Failure | str], lambda file: [file, "text"]),
    (Claim, lambda file: Claim(who="Ada", photo=file, more={"copy": [file]})),
    (Folder, lambda file: Folder([file, file])),
    (dict[int, File], lambda file: {7: file}),
    (dict, lambda file: {(1, 2): [file], "n": 1}),
    (Any, lambda file: [{"scan": file}]),
]


@pytest.mark.parametrize(("kind", "around"), SHAPES)
def test_a_steps_result_is_restored_with_its_files(kind, around):
    @step
    def load() -> kind:
        return around(File(png()))

    gate, calls = failing_once()
    with pytest.raises(PipelineFailure, match="not yet"):
        run(load >> gate, run_id="r")
    resume(load >> gate, "r")
    assert calls == [around(File(png()))] * 2
    assert rows("SELECT data FROM files") == [(png(),)]


@pytest.mark.parametrize(("kind", "around"), SHAPES)
def test_an_input_is_restored_with_its_files(kind, around):
    calls = []

    @step(retry=1)
    def use(value: kind) -> None:
        calls.append(value)
        assert len(calls) > 1

    with pytest.raises(PipelineFailure):
        run(use, run_id="r", value=around(File(png())))
    with pytest.raises(ChangedRun):
        resume(use, "r", value=around(File(png(1))))
    resume(use, "r")
    assert calls == [around(File(png()))] * 2
    assert rows("SELECT data FROM files") == [(png(),)]


def test_a_finished_runs_output_can_be_read_and_given_to_another_run():
    @step
    def load():
        yield File(png())

    @step
    async def size(scan: File) -> int:
        return len(scan.data)

    run(load, run_id="r")
    (scan,) = run(load, run_id="r").output
    assert (run(size, scan=scan).output, scan.data) == (len(png()), png())
    assert rows("SELECT count(*) FROM files UNION ALL SELECT count(*) FROM run_files") == [
        (1,),
        (2,),
    ]


def test_text_that_looks_like_a_reference_stays_text():
    file = File(png())
    text = Claim(who="", photo=file).model_dump(mode="json")["photo"]
    mixed = {"file": file, "texts": [text, f"\\{text}"], text: 1}
    seen = []

    @step
    def echo(mixed: dict) -> dict:
        return mixed

    @step(retry=1)
    def use(echo: dict, mixed: dict, alone: Any) -> None:
        seen.append((echo, mixed, alone, type(alone)))
        assert len(seen) > 1

    with pytest.raises(PipelineFailure):
        run(echo >> use, run_id="r", mixed=mixed, alone=text)
    resume(echo >> use, "r")
    assert seen == [(mixed, mixed, text, str)] * 2


def test_a_map_holds_in_memory_only_the_files_under_way():
    count, size = 40, 500_000

    @step
    def load() -> list[File]:
        return [File(png(n, padding=size)) for n in range(count)]

    see = make("see", "scan", script=lambda prompt: str(len(prompt.files[0].data)))
    run(see, scan=File(png()))  # imports are not to be counted
    tracemalloc.start()
    try:
        assert len(run(load >> see.map(max_concurrency=2)).output) == count
        assert tracemalloc.get_traced_memory()[1] < count * size / 4
    finally:
        tracemalloc.stop()


KILLED = """
    import os
    import signal
    from pathlib import Path

    from fanfold import File, agent, step
    from fanfold.testing import ScriptedModel

    def answer(prompt):
        scan, cover = (file.data for file in prompt.files)
        number = scan.partition(b"scan number ")[2][:1].decode()
        if number == "1" and not Path("killed").exists():
            Path("killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        print("read", number, file=(log := open("calls", "a")))
        log.close()
        return f"{number} under {cover[:4].decode()}"

    @step
    def load(folder: str) -> list[File]:
        return [File.read(path) for path in sorted(Path(folder).iterdir())]

    @agent(ScriptedModel(answer))
    def read(scan: File, cover: File) -> str: ...

    job = load >> read.map(max_concurrency=1)
"""


def test_a_killed_run_goes_on_in_another_process_with_the_originals_gone():
    write("job.py", KILLED)
    Path("scans").mkdir()
    originals = {Path(f"scans/{n}.png"): png(n) for n in range(3)} | {Path("cover.pdf"): pdf()}
    for path, data in originals.items():
        path.write_bytes(data)
    inputs = ("--input", "folder=scans", "--input", "cover=cover.pdf")
    command = ("-m", "fanfold", "run", "job.py:job", "--run-id", "r", *inputs)
    assert python(*command).returncode == -signal.SIGKILL
    for path in originals:
        path.unlink()
    refused = python(*command)
    assert (refused.returncode, "cannot read cover.pdf" in refused.stderr) == (2, True)

    done = python("-m", "fanfold", "resume", "r", "--json")
    assert json.loads(done.stdout)["output"] == [f"{n} under %PDF" for n in range(3)]
    assert Path("calls").read_text() == "read 0\nread 1\nread 2\n"
    assert [STORE.read_bytes().count(mark(n)) for n in range(3)] == [1, 1, 1]
    elsewhere = str([rows(f"SELECT * FROM {table}") for table in ("runs", "records", "events")])
    for form in (b64encode(png()).decode()[:12], png().hex()[:16], "scan number"):
        assert form not in elsewhere


def test_the_code_in_the_manual_runs(monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/files.md").read_text()
    Path("scans").mkdir()
    Path("scans/march.pdf").write_bytes(pdf())

    def answer(prompt):
        return {"supplier": prompt.files[0].media_type, "total": 5}

    with ScriptedEndpoint(answer) as endpoint:
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        done = python(
            write("manual.py", "\n".join(re.findall(r"```python\n(.*?)```", manual, re.S)))
        )
    assert (done.stderr, done.stdout.count("supplier='application/pdf'")) == ("", 2)


def test_a_call_inside_a_step_is_known_by_its_files_content():
    see = make("see", "scan", script=lambda prompt: prompt.files[0].digest)

    @step
    def page(n: int) -> File:
        return File(png(n))

    @step
    def read_all(count: int) -> list[str]:
        return [see(scan=page(n)) for n in range(count)] + [see(scan=File(pdf()))]

    job = read_all >> ask("approve", returns=bool)
    with pytest.raises(PipelineWaiting) as waiting:
        run(job, run_id="r", count=2)
    assert resume(job, "r", answers={waiting.value.questions[0].id: True}).output is True
    assert [each.files for each in see.model.prompts] == [
        [File(png(0))],
        [File(png(1))],
        [File(pdf())],
    ]


def test_a_file_is_there_after_a_pause():
    see = make("see", "scan", "approve")
    job = ask("approve", returns=bool) >> see
    with pytest.raises(PipelineWaiting) as waiting:
        run(job, run_id="r", scan=File(png()))
    resume(job, "r", answers={waiting.value.questions[0].id: True})
    assert [file.data for file in see.model.prompts[0].files] == [png()]
