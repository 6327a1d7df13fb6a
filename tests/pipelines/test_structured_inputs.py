"""Models and dataclasses that hold sets, streams, bytes or other objects."""

import io
import os
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, StrEnum
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel, Field, SecretStr, computed_field, field_serializer

from fanfold import (
    FanfoldError,
    PipelineFailure,
    PipelineWaiting,
    agent,
    ask,
    resume,
    run,
    step,
)
from fanfold.engine.codec import describe
from fanfold.testing import ScriptedModel
from tests.pipelines.helpers import make, python, write

SETS = """
    import enum, sys
    from dataclasses import dataclass
    from pydantic import BaseModel, computed_field
    from fanfold import PipelineWaiting, agent, ask, resume, run, step
    from fanfold.testing import ScriptedModel

    class Part(BaseModel, frozen=True):
        marks: frozenset[str]

    class Doc(BaseModel):
        tags: set[str]
        parts: set[Part]

        @computed_field
        def late(self) -> list[str]:
            return list(self.tags) if self.tags - {"a"} else []

    class Words(BaseModel):
        text: str

        @computed_field
        def words(self) -> set[str]:
            return set(self.text.split())

    @dataclass(frozen=True)
    class Filed:
        docs: dict[str, list[Doc]]
        shelves: set[tuple[str, int]]

    Colour = enum.Enum("Colour", "RED GREEN BLUE CYAN")

    class Palette:
        def __init__(self):
            self.colours = set(Colour)

    DOC = {"tags": list("abcdefg"), "parts": [{"marks": list(m)} for m in ("hijk", "lmno", "pq")]}

    def model(name, reply):
        return ScriptedModel(lambda prompt: print(name) or reply)

    @agent(model("extract", DOC))
    def extract(given: Doc) -> Doc:
        "Extract."

    @agent(model("draft", "text"))
    def draft(filed: Filed) -> str:
        "Write."

    @step(side_effects=True)
    def save(doc: Doc) -> Doc:
        print("save")
        return doc

    @step
    def paint(palette, words, pairs) -> None:
        print("paint")

    @step
    def revise(doc: Doc) -> Doc:
        draft(filed=Filed({"a": [doc]}, {(name, 1) for name in "rstuv"}))
        paint(Palette(), Words(text="a b c d e"), {frozenset("ad"), frozenset("bc")})
        ask("inner", returns=bool)(doc)
        return doc

    job = extract >> save >> revise >> ask("outer", returns=bool)
    try:
        if answers := dict.fromkeys(sys.argv[1:], True):
            print(resume(job, "r", answers=answers, given=Doc(**DOC)).output)
        else:
            run(job, run_id="r", given=Doc(**DOC))
    except PipelineWaiting as waiting:
        print(waiting.questions[0].id)
"""


def test_a_set_is_the_same_in_a_process_that_orders_it_otherwise():
    script, lines, answer = write("sets.py", SETS), [], []
    for seed in "123":
        command, env = [sys.executable, script, *answer], os.environ | {"PYTHONHASHSEED": seed}
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        lines += done.stdout.split()
        answer = lines[-1:]
    said = [line for line in lines if not line.startswith("q_")]
    assert said == ["extract", "save", "draft", "paint", "True"]


PROMPTED = """
    from pydantic import BaseModel
    from fanfold import agent, run
    from fanfold.testing import ScriptedModel

    class Ticket(BaseModel):
        tags: set[str]

    @agent(ScriptedModel(lambda prompt: prompt.messages[0].text))
    def echo(ticket, marks=None) -> str:
        "Echo."

    ticket = Ticket(tags=set("dcba"))
    print(run(echo, ticket=ticket, marks=frozenset("zyx")).output)
"""


def test_a_model_is_sent_a_set_in_order():
    sent = """{"ticket": "tags={'a', 'b', 'c', 'd'}", "marks": "frozenset({'x', 'y', 'z'})"}\n"""
    assert python(write("prompted.py", PROMPTED)).stdout == sent


class Group(NamedTuple):
    members: frozenset[str]


class Account(BaseModel):
    ids: set[int] = Field(serialization_alias="IDs")
    key: SecretStr = SecretStr("hunter2")
    note: str = Field("private", exclude=True)
    since: date = date(2020, 1, 2)
    group: Group = Group(frozenset("ba"))

    @computed_field
    def first(self) -> bool:
        return self.ids & {1} == {1} and not self.group.members.isdisjoint("a")


def test_a_model_with_a_set_is_still_written_as_its_fields_say():
    written = '{"IDs":[1,8,10],"key":"**********","since":"2020-01-02","group":[["a","b"]],'
    written += '"first":true}'
    assert describe(Account(ids={10, 8, 1})) == written


@dataclass(frozen=True)
class Upload:
    content: Any


class Sent(BaseModel):
    content: Any


@pytest.mark.parametrize("holder", [Upload, Sent, lambda content: Upload([{"in": content}])])
@pytest.mark.parametrize("stream", [lambda: io.StringIO("a\nb"), lambda: iter(["a\n", "b"])])
def test_a_stream_in_a_field_reaches_its_step_unread(holder, stream):
    @step
    def read(upload) -> str:
        content = upload.content
        return "".join(content[0]["in"] if isinstance(content, list) else content)

    outer = step(lambda: read(holder(content=stream())))
    assert run(read, upload=holder(content=stream())).output == run(outer).output == "a\nb"


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize("holder", [Upload, Sent, dict])
def test_a_step_is_not_given_the_text_of_an_object_in_its_place(holder, mapped):
    tries = count()

    @step(retry=1)
    def read(upload: holder) -> str:
        assert next(tries)
        return (upload["content"] if holder is dict else upload.content).read()

    job = read.map() if mapped else read
    upload = holder(content=io.StringIO("text"))
    upload = [upload] if mapped else upload
    with pytest.raises(PipelineFailure):
        run(job, run_id="r", upload=upload)
    with pytest.raises(PipelineFailure, match="pass upload= to resume"):
        resume(job, "r")
    assert resume(job, "r", upload=upload).output == (["text"] if mapped else "text")


class Scan(BaseModel):
    content: bytes


@dataclass
class Tree:
    name: str
    children: list = field(default_factory=list)
    parent: Any = None


def tree(name):
    root = Tree(name)
    root.children.append(Tree("leaf", parent=root))
    return root


def test_bytes_and_a_tree_that_holds_itself_reach_an_inner_step():
    size, name = step(lambda scan: len(scan.content)), step(lambda root: root.name)
    job = step(lambda: [size(Scan(content=b"\x89PNG")), name(tree("a")), name(tree("b"))])
    assert run(job).output == [4, "a", "b"]


def test_bytes_in_a_model_are_restored_on_a_resume():
    @step
    def content(scan: Scan, go: bool) -> bool:
        return scan.content == b"\x89PNG"

    job = ask("go", returns=bool) >> content
    with pytest.raises(PipelineWaiting) as waiting:
        run(job, run_id="r", scan=Scan(content=b"\x89PNG"))
    assert resume(job, "r", answers={waiting.value.questions[0].id: True}).output


def test_a_model_that_cannot_be_written_shows_no_field_that_it_excludes():
    class Node(BaseModel):
        note: str = Field(exclude=True)
        links: list

    node = Node(note="private", links=[])
    node.links.append(node)
    assert "private" not in describe(node)


@pytest.mark.parametrize("scan", [Scan(content=b"\x89PNG"), io.BytesIO(b"\x89PNG")])
def test_bytes_in_a_model_or_a_stream_are_not_for_an_agent(scan):
    with pytest.raises(PipelineFailure, match=r"fanfold\.File"):
        run(make("see", "scan"), scan=scan)


def test_an_object_at_the_address_of_an_earlier_one_is_another():
    class Options:
        def __init__(self, size):
            self.size = size

        def __repr__(self):
            return "<Options at 0x10>"

    job = step(lambda options: options.size)
    assert run(job, run_id="r", options=Options(1)).output == 1
    assert run(job, run_id="r", options=Options(1)).output == 1
    with pytest.raises(FanfoldError, match="other inputs"):
        run(job, run_id="r", options=Options(2))
    assert resume(job, "r", options=Options(2), allow_changes=True).output == 2
    assert run(job, run_id="r", options=Options(2)).output == 2


class Keyed(BaseModel):
    key: SecretStr


class Renamed(BaseModel):
    dry_run: bool = Field(False, serialization_alias="dryRun")


class Noted(BaseModel):
    note: str = Field("", exclude=True)


class Totalled(BaseModel, extra="forbid"):
    net: int

    @computed_field
    def total(self) -> int:
        return 2 * self.net


class Whole(BaseModel):
    dry_run: bool = Field(alias="dryRun")
    key: SecretStr | None = None
    note: str = Field("", exclude=True)
    extra: Any = None


@dataclass
class Priced:
    price: float


def after_a_pause(last, order):
    """A job that stands at a question, and the answer to it."""
    job = ask("go", returns=bool) >> last
    with pytest.raises(PipelineWaiting) as waiting:
        run(job, run_id="r", order=order)
    return job, {waiting.value.questions[0].id: True}


def taking(kind):
    @step
    def use(order: kind, go: bool) -> str:
        return repr(order)

    return use


@pytest.mark.parametrize(
    "order",
    [SecretStr("k"), Keyed(key="k"), Renamed(dry_run=True), Noted(note="n"), Totalled(net=1)],
)
def test_an_input_that_the_store_would_alter_has_to_be_passed_again(order):
    job, answers = after_a_pause(taking(type(order)), order)
    with pytest.raises(PipelineFailure, match="pass order= to resume"):
        resume(job, "r", answers=answers)
    assert resume(job, "r", order=order).output == repr(order)


class Loose(BaseModel):
    total: Decimal
    discount: Decimal = 0
    out: Path = "out/"


Mode, Level = StrEnum("Mode", "LIVE DRY"), Enum("Level", "LOW HIGH")
BERLIN = ZoneInfo("Europe/Berlin")


class Revealed(BaseModel):
    key: SecretStr

    @field_serializer("key", when_used="json")
    def reveal(self, key):
        return key.get_secret_value()


@pytest.mark.parametrize(
    ("kind", "order"),
    [
        (Whole, Whole(dryRun=True, extra=(1, date(2020, 1, 2)))),
        (Priced, Priced(1)),
        (list[Priced], [Priced(1), Priced(2.5), Priced(Decimal("3"))]),
        (Loose, Loose(total="10.50")),
        (Revealed, Revealed(key="k")),
        (tuple[float, float], (1, 2.5)),
        (set[float], {1, 2}),
        (dict, {"due": date(2020, 1, 2), "price": Decimal("9.50"), 3: [(Path("a"), UUID(int=1))]}),
        (Any, date(2020, 1, 2)),
        (Mode, Mode.DRY),
        (Level, Level.HIGH),
        (dict[Mode, int], {Mode.DRY: 1}),
        (Counter, Counter("aab")),
        (datetime, datetime(2026, 3, 28, 9, tzinfo=BERLIN)),
        (Any, {date(2020, 1, 2): Decimal("1.5"), "ttl": timedelta(hours=1)}),
        (Any, {(1, "a")}),
    ],
)
def test_any_other_comes_back_as_it_was_and_is_the_same_to_a_step_that_has_read_it(kind, order):
    seen = []

    @step(side_effects=True)
    def reserve(order: kind) -> None:
        seen.append(order)

    job = reserve >> ask("go", returns=bool) >> taking(kind)
    with pytest.raises(PipelineWaiting) as waiting:
        run(job, run_id="r", order=order)
    assert resume(job, "r", answers={waiting.value.questions[0].id: True}).output == repr(order)
    assert seen == [order]


class Special(Whole):
    reason: str


@pytest.mark.parametrize(
    ("kind", "order"),
    [
        (Whole, Special(dryRun=True, reason="x")),
        (Any, Priced(1)),
        (dict, {Enum("Tone", "DRY").DRY: 1}),
        (Any, Mode.DRY),
        (Any, Level.HIGH),
        (dict, {"mode": Mode.DRY}),
        (dict, {"at": time(9, tzinfo=BERLIN)}),
        (Any, NamedTuple("Point", [("x", int)])(1)),
    ],
)
def test_a_step_is_not_given_another_class_in_an_inputs_place(kind, order):
    job, answers = after_a_pause(taking(kind), order)
    with pytest.raises(PipelineFailure, match="pass order= to resume"):
        resume(job, "r", answers=answers)


def test_a_model_knows_which_of_its_fields_were_given():
    @step
    def changes(go: bool, order: Loose) -> list[str]:
        return list(order.model_dump(exclude_unset=True))

    job, answers = after_a_pause(changes, Loose(total=1))
    assert resume(job, "r", answers=answers).output == ["total"]


def test_a_model_is_not_told_of_a_default_in_the_place_of_a_lost_field():
    @agent(ScriptedModel("Done"))
    def judge(order: Renamed, go: bool) -> str:
        """Judge."""

    job, answers = after_a_pause(judge, Renamed(dry_run=True))
    with pytest.raises(PipelineFailure, match="pass order= to resume"):
        resume(job, "r", answers=answers)


def test_a_result_keeps_a_field_that_is_written_under_another_name_and_is_no_secret():
    @step
    def renamed() -> Renamed:
        return Renamed(dry_run=True)

    @step(retry=1)
    def keyed(key) -> list[Whole]:
        return [Whole(dryRun=True, key=key)]

    assert run(renamed).output.dry_run and run(keyed, key=None).output[0].dry_run
    with pytest.raises(PipelineFailure, match="a secret would be stored as stars"):
        run(keyed, key="k")


def test_an_agents_parameter_with_no_annotation_is_not_left_out():
    @agent(ScriptedModel(lambda prompt: prompt.messages[0].text))
    def see(scan, question: str, tone="dry") -> str:
        """Answer."""

    assert see(scan="page", question="Total?") == '{"question": "Total?", "scan": "page"}'
    assert (
        run(step(lambda: "Total?") >> see, scan="p").output == '{"question": "Total?", "scan": "p"}'
    )
