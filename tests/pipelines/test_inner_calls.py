"""Agents, steps and pipelines that a step's body calls are steps of its run."""

import asyncio
import sqlite3
import subprocess
import threading
import weakref
from collections import Counter
from contextlib import suppress
from itertools import count
from types import SimpleNamespace
from typing import Annotated
from uuid import uuid4

import pytest
from pydantic import AfterValidator, BaseModel, PositiveInt, TypeAdapter, ValidationError

from fanfold import (
    FanfoldError,
    PipelineFailure,
    PipelineWaiting,
    ToolContext,
    arun,
    ask,
    astream,
    resume,
    run,
    step,
)
from fanfold.engine.threads import MAX_THREADS
from fanfold.testing import ScriptedEndpoint, http_error, tool_call
from tests.pipelines.helpers import asked, make, python, text_of, write


def numbering(name="write"):
    """An agent that never gives the same answer twice."""
    numbers = count(1)
    return make(name, "topic", script=lambda prompt: f"{text_of(prompt)} {next(numbers)}")


def sending(sent, **options):
    @step(side_effects=True, **options)
    def send(text: str, ctx: ToolContext) -> str:
        sent.append(text)
        return ctx.idempotency_key

    return send


async def test_calls_of_each_kind_are_counted_and_traced_in_the_one_run():
    draft, shout = make("draft", "topic"), step(lambda text: text.upper())

    @step
    async def polish(text: str) -> str:
        return f"{text}!"

    @step
    def revise(topic: str) -> list:
        chained = run(draft >> shout, topic="b")
        loud = shout(draft(topic=topic))
        return [loud, chained.output, chained.usage["model_calls"], asyncio.run(polish("c"))]

    events = [each async for each in astream(revise, topic="a")]
    result = events[-1].data["result"]
    assert (result["output"], result["usage"]["model_calls"]) == (
        ["DRAFT(A)", "DRAFT(B)", 1, "c!"],
        2,
    )
    ended = [each.data["name"] for each in events if each.type == "step_end"]
    assert ended == ["draft", "<lambda>", "draft", "<lambda>", "polish", "revise"]


KILLED = """
    import asyncio, os, sys
    from fanfold import agent, arun, run, step

    @agent("openai/scripted")
    def write(topic: str) -> str:
        "Write."

    @step
    async def revise(topics: list[str]) -> list[str]:
        async def twice(topic):
            await asyncio.sleep(0.05 * order.index(topic))
            first = (await arun(write, topic=topic)).output
            return (await arun(write, topic=first)).output

        order = sorted(topics, reverse="back" in sys.argv)
        drafts = await asyncio.gather(*map(twice, topics))
        if "die" in sys.argv:
            os._exit(9)
        return drafts

    result = run(revise, run_id="r", topics=["a", "b", "c", "a"])
    print(result.output, result.usage["model_calls"])
"""


def test_a_crash_repeats_no_call_in_whatever_order_the_tasks_come_to_them(monkeypatch):
    with ScriptedEndpoint(lambda prompt: f"{prompt.messages[-1].text}+") as endpoint:
        for name, value in endpoint.env.items():
            monkeypatch.setenv(name, value)
        assert python(write("job.py", KILLED), "die").returncode == 9
        assert python("job.py", "back").stdout == "['a++', 'b++', 'c++', 'a++'] 8\n"
        assert len(endpoint.prompts) == 8


def test_the_same_call_again_is_another_call():
    write = numbering()
    assert run(step(lambda: [write(topic="a"), write(topic="a")])).output == ["a 1", "a 2"]


def test_a_retry_asks_afresh_for_the_last_answer_and_then_for_all():
    plan, write = numbering("plan"), numbering()

    @step
    def revise() -> str:
        outline, draft = plan(topic="plan"), write(topic="draft")
        assert outline == "plan 2"
        return draft

    result = run(revise)
    assert (result.output, len(asked(plan)), result.usage["model_calls"]) == ("draft 3", 2, 5)


def test_an_answer_that_an_inner_step_rejects_is_asked_for_afresh():
    write = numbering()
    parse = step(retry=1)(lambda text: {"a 2": "good"}[text])
    assert run(step(lambda: parse(write(topic="a")))).output == "good"


def test_a_model_that_fails_costs_no_other_answer():
    plan, write = numbering("plan"), make("write", "topic", script=[http_error(400), "done"])
    assert run(step(lambda: [plan(topic="a"), write(topic="b")])).output == ["a 1", "done"]


@pytest.mark.parametrize("sends_first", [True, False])
def test_a_retry_gets_a_fresh_answer_and_repeats_no_side_effect(sends_first):
    sent, write = [], numbering()
    send = sending(sent)

    @step
    def job() -> str:
        sends_first and send("hello")
        draft = write(topic="a")
        sends_first or send("hello")
        assert draft == "a 2"
        return draft

    assert (run(job).output, sent) == ("a 2", ["hello"])


@pytest.mark.parametrize("does", ["sends it", "sends through a step", "sends nothing", "other"])
def test_an_answer_that_a_side_effect_rests_on_stands(does, monkeypatch):
    monkeypatch.setattr("fanfold.pipelines.inner_calls._GRACE_SECONDS", 0)
    sent, write, tries = [], numbering(), count()
    send = sending(sent)
    deliver = step(lambda text: send(text))
    post = step(side_effects=True)(lambda text: sent.append(text))

    @step
    def job() -> str:
        draft = write(topic="a")
        if does == "sends through a step":
            deliver(draft)
        elif does == "sends it" or draft == "a 1":
            send(draft)
        elif does == "other":
            post(draft)
        assert next(tries)
        return draft

    assert (run(job).output, sent) == ("a 1", ["a 1"])


def test_a_side_effect_whose_inputs_vary_by_themselves_is_not_made_again(monkeypatch):
    monkeypatch.setattr("fanfold.pipelines.inner_calls._GRACE_SECONDS", 0)
    sent = []
    send = sending(sent)

    @step
    def job() -> None:
        try:
            send(uuid4().hex)
        except Exception:
            return
        assert len(sent) > 1

    with pytest.raises(PipelineFailure, match="has called send before"):
        run(job, run_id="r")
    for retry_failed in (False, True):
        with pytest.raises(PipelineFailure, match="has called send before"):
            resume(job, "r", retry_failed=retry_failed)
    assert len(sent) == 1
    resume(job, "r", allow_changes=True)
    assert len(sent) == 2


def test_equal_side_effects_in_one_body_are_each_made_once_across_a_resume():
    sent, broken = [], [True]
    send = sending(sent)

    @step(retry=1)
    def job() -> int:
        first = send("a")
        assert not broken
        return len({first, send("a")})

    with pytest.raises(PipelineFailure):
        run(job, run_id="r")
    broken.clear()
    assert (resume(job, "r").output, sent) == (2, ["a", "a"])


def test_an_inner_call_in_doubt_is_not_made_again():
    tries = []

    @step(side_effects=True)
    def charge() -> None:
        tries.append(1)
        raise ConnectionResetError

    with pytest.raises(PipelineFailure, match="in doubt"):
        run(step(lambda: charge()))
    assert tries == [1]


@pytest.mark.parametrize(("cause", "expected"), [("body", "a 1"), ("answer", "a 2")])
def test_a_resume_tries_the_stored_answers_before_it_asks_afresh(cause, expected):
    write, mended = numbering(), []

    @step(retry=1)
    def job() -> str:
        draft = write(topic="a")
        assert mended if cause == "body" else draft == "a 2"
        return draft

    with pytest.raises(PipelineFailure):
        run(job, run_id="r")
    mended.append(True)
    assert resume(job, "r").output == expected


def test_a_step_that_is_called_as_a_function_raises_its_own_error():
    parse = step(lambda text: int(text))

    @step
    def job() -> str:
        try:
            return parse("x")
        except ValueError:
            return "no number"

    assert run(job).output == "no number"


def test_a_lazy_argument_reaches_the_function_unread():
    total = step(lambda numbers: sum(numbers))
    assert run(step(lambda: total(each for each in (1, 2)))).output == 3
    first = step(lambda rows: sum(rows[0]))
    assert run(step(lambda: first([iter([1, 2])]))).output == 3
    assert run(total, numbers=iter([1, 2])).output == 3


async def test_time_in_a_call_does_not_count_against_the_outer_timeout():
    @step
    async def slow() -> str:
        await asyncio.sleep(2.5)
        return "done"

    @step(timeout=2, retry=1)
    async def job() -> str:
        return await slow()

    assert (await arun(job)).output == "done"


async def test_calls_under_way_beside_one_that_fails_finish_and_are_kept():
    failed, done = asyncio.Event(), []

    @step
    async def slow() -> None:
        await failed.wait()
        done.append(1)

    @step(retry=1)
    async def bad() -> None:
        asyncio.get_running_loop().call_later(0.05, failed.set)
        raise ValueError

    @step(retry=1)
    async def job() -> None:
        await asyncio.gather(slow(), bad())

    with pytest.raises(PipelineFailure):
        await arun(job)
    assert done == [1]


async def test_cancelling_the_run_stops_a_call_and_the_thread_that_made_it():
    begun, left, after = asyncio.Event(), threading.Event(), []

    @step
    async def hang() -> None:
        begun.set()
        await asyncio.Event().wait()

    @step
    def job() -> None:
        try:
            run(hang)
            after.append(1)
        finally:
            left.set()

    running = asyncio.create_task(arun(job))
    await begun.wait()
    running.cancel()
    await asyncio.wait([running])
    assert (await asyncio.to_thread(left.wait, 60), after) == (True, [])


def test_bodies_that_hold_every_thread_can_still_call_plain_steps():
    all_in = threading.Barrier(MAX_THREADS)
    double = step(lambda n: 2 * n)

    @step
    def outer(n: int) -> int:
        all_in.wait(120)
        return double(n)

    assert run(outer.map(), n=range(MAX_THREADS)).output == list(range(0, 2 * MAX_THREADS, 2))


def test_a_call_with_a_run_id_is_a_run_of_its_own():
    write = make("write", "topic")
    result = run(step(lambda: run(write, run_id="own", topic="a").run_id))
    assert (result.output, result.usage["model_calls"]) == ("own", 0)


async def test_a_task_that_outlives_its_step_starts_runs_of_its_own():
    write, go, left = make("write", "topic"), asyncio.Event(), []

    async def later():
        await go.wait()
        return await arun(write, topic="a")

    @step
    async def job() -> None:
        left.append(asyncio.create_task(later()))

    await arun(job, run_id="r")
    go.set()
    assert (await left[0]).run_id != "r"


def test_a_step_that_is_an_agents_tool_has_its_calls_counted_too():
    write = make("write", "topic")

    @step
    def research(topic: str) -> str:
        return write(topic=topic)

    script = [tool_call("research", topic="a"), "Done."]
    assert run(make("clerk", script=script, tools=[research])).usage["model_calls"] == 3


approve = ask("approve", returns=bool)


def approved(job):
    """The output of a run whose one question gets a yes."""
    with pytest.raises(PipelineWaiting) as waiting:
        run(job, run_id="r")
    return resume(job, "r", answers={waiting.value.questions[0].id: True}).output


class Bounced(Exception):
    def __init__(self, address, *, code):
        super().__init__(f"{address} gave {code}")


@pytest.mark.parametrize("error", [ValueError("no"), Bounced("a", code=5), OSError(2, "gone")])
@pytest.mark.parametrize("then", ["pauses", "fails once"])
def test_a_failure_that_the_body_has_acted_on_stands(error, then):
    sent, errors, tries = [], [error], count()
    sms = sending(sent)

    @step(side_effects=True)
    def mail() -> None:
        if errors:
            raise errors.pop()
        sent.append("mail")

    @step
    def job() -> bool:
        try:
            mail()
        except type(error):
            sms("sms")
        assert then == "pauses" or next(tries)
        return approve("ok?")

    assert (approved(job), sent) == (True, ["sms"])


def test_a_caught_failure_is_tried_again_if_the_body_fails_with_nothing_done():
    errors, write = [ValueError()], numbering()

    @step(retry=1)
    def fetch() -> bool:
        if errors:
            raise errors.pop()
        return True

    @step
    def job() -> bool:
        fetched = False
        with suppress(ValueError):
            fetched = fetch()
        write(topic="a")
        assert fetched
        return fetched

    assert run(job).output is True


def test_equal_calls_of_two_tasks_stay_with_their_tasks():
    write, second_is_through = numbering(), asyncio.Event()

    @step
    async def read(doc: str) -> str:
        if doc == "slow":
            await second_is_through.wait()
        return doc

    async def letter(doc):
        text = await read(doc)
        greeting = (await arun(write, topic="greeting")).output
        whole = (await arun(write, topic=f"{greeting}, {text}")).output
        second_is_through.set()
        return whole

    @step
    async def job() -> list[str]:
        letters = await asyncio.gather(letter("slow"), letter("fast"))
        await arun(approve, subject=letters)
        return letters

    assert (approved(job), len(asked(write))) == (["greeting 3, slow 4", "greeting 1, fast 2"], 4)


def test_a_retry_keeps_what_a_person_has_approved():
    write, tries = numbering(), count()

    @step
    def job() -> str:
        approve(draft := write(topic="a"))
        assert next(tries) > 1
        return draft

    assert approved(job) == "a 1"


class Order(BaseModel):
    count: PositiveInt
    code: Annotated[str, AfterValidator(int)]
    name: str


class Page:
    def __init__(self, text):
        self._text = text

    def read(self):
        return self._text


class Response(Page):
    def __repr__(self):
        return "<Response [200]>"


@pytest.mark.parametrize("wrap", [Page, Response, lambda text: SimpleNamespace(read=lambda: text)])
def test_an_object_is_known_by_its_state_in_whatever_order_it_comes(wrap):
    write, texts, kept = numbering(), ["a", "b"], []
    extract = step(lambda page: write(topic=page[0].read()))

    @step
    def job() -> list:
        kept.extend(pages := {text: [wrap(text)] for text in texts}.items())  # no address is reused
        found = sorted((text, extract(page)) for text, page in pages)
        texts.reverse()
        return [found, approve(found)]

    assert (approved(job), len(asked(write))) == ([[["a", "a 1"], ["b", "b 2"]], True], 2)


def test_a_call_whose_object_has_changed_is_made_anew_with_a_warning():
    pages = count()
    read = step(lambda page: page.read())
    job = step(lambda: [read(Page(next(pages))), approve("ok?")])
    with pytest.warns(UserWarning, match="pass data instead"):
        assert approved(job) == [1, True]


def test_an_object_among_a_runs_inputs_may_change_before_a_resume():
    page, tries = Page("a"), count()
    job = step(lambda page: page.read()) >> step(retry=1)(lambda text: text * (1 // next(tries)))
    with pytest.raises(PipelineFailure):
        run(job, run_id="r", page=page)
    page.reads = 1
    assert resume(job, "r", page=page).output == "a"


@pytest.mark.parametrize("acts", [False, True])
@pytest.mark.parametrize(
    ("fail", "kind", "tell"),
    [
        (lambda: {}["name"], KeyError, str),
        (lambda: Order(count=-1, code="x"), ValidationError, str),
        (
            lambda: Order.model_validate_json(b'{"name": "\xe9"}'),
            ValidationError,
            lambda e: e.title,
        ),
        (lambda: Order.model_validate_json("{"), ValidationError, str),
        (
            lambda: TypeAdapter(int).validate_python("x"),
            ValidationError,
            lambda e: e.errors()[0]["msg"],
        ),
        (
            lambda: subprocess.run("exit 3", shell=True, check=True),
            subprocess.CalledProcessError,
            lambda e: f"{e} {e.returncode}",
        ),
    ],
)
def test_a_caught_exception_is_the_same_to_the_body_after_a_pause(fail, kind, tell, acts):
    write, checks = numbering(), []
    check = step(side_effects=acts)(lambda draft: checks.append(draft) or fail())

    @step
    def job() -> list:
        try:
            check(draft := write(topic="a"))
        except kind as error:
            draft = write(topic=tell(error))
        return [draft, approve(draft)]

    assert (approved(job)[1], len(asked(write))) == (True, 2)
    assert len(checks) == 1 or not acts


MAILER = Page("client")


@pytest.mark.parametrize("held_as", ["global", "input"])
def test_a_client_with_a_name_may_change_between_its_calls(held_as):
    own = Page("client")
    client = MAILER if held_as == "global" else own
    client.sent = 0

    @step(side_effects=True)
    def send(mailer, to: str) -> None:
        mailer.sent += 1

    @step
    def job(mailer) -> bool:
        for to in "aab":
            send(client, to)
        return approve("close?")

    with pytest.raises(PipelineWaiting) as waiting:
        run(job, run_id="r", mailer=own)
    resume(job, "r", answers={waiting.value.questions[0].id: True}, mailer=own)
    assert client.sent == 3


def test_another_object_for_an_input_is_not_given_the_first_ones_results():
    read, first, second = step(lambda page: page.read()), Page("a"), Page("b")
    job = step(lambda page: read(page))
    run(job, run_id="r", page=first)
    assert resume(job, "r", page=second, allow_changes=True).output == "b"


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("allow_changes", [False, True])
def test_a_client_that_is_passed_again_in_another_process_repeats_nothing(depth, allow_changes):
    write, first, second = numbering(), Page("client"), Page("client")

    @step(side_effects=True)
    def send(mailer, text: str) -> None:
        mailer._text += text

    def notify(mailer) -> bool:
        for _ in range(2):
            send(mailer, write(topic="a"))
        return approve("close?")

    inner = step(notify)
    job = inner if depth == 1 else step(lambda mailer: inner(mailer))
    with pytest.raises(PipelineWaiting) as waiting:
        run(job, run_id="r", mailer=first)
    with pytest.raises(FanfoldError, match="other inputs"):
        resume(job, "r", mailer=Page("another"))
    answers = {waiting.value.questions[0].id: True}
    assert resume(job, "r", answers=answers, mailer=second, allow_changes=allow_changes).output
    assert (first.read(), second.read(), len(asked(write))) == ("clienta 1a 2", "client", 2)
    second._text = "used"
    assert run(job, run_id="r", mailer=second).output
    assert run(job, run_id="r", mailer=Page("client")).output


@pytest.mark.parametrize(
    "objects",
    [
        lambda: [sqlite3.connect(":memory:"), sqlite3.connect(":memory:")],
        lambda: [lambda n: n > 10, lambda n: n > 20],
        lambda: [Page(threading.local()), Page(threading.local())],
        lambda: [Page(weakref.proxy(Page("gone"))), Page(weakref.proxy(Page("gone")))],
        lambda: [Page(Counter(a=1)), Page(Counter(a=2))],
    ],
)
def test_an_object_that_differs_or_hides_its_state_is_not_taken_for_the_first(objects):
    (first, second), job = objects(), step(lambda thing: id(thing))
    run(job, run_id="r", thing=first)
    with pytest.raises(FanfoldError, match="other inputs"):
        run(job, run_id="r", thing=second)
    assert resume(job, "r", thing=second, allow_changes=True).output == id(second)


def test_rows_of_a_database_keep_their_own_results_when_more_have_come():
    db, tries = sqlite3.connect(":memory:", check_same_thread=False), count()
    db.row_factory, greet = sqlite3.Row, step(lambda row: f"Dear {row['name']}")

    @step
    def job() -> list:
        rows = db.execute("SELECT 'a' AS name UNION SELECT 'b'").fetchall()
        letters = list(map(greet, rows if next(tries) else rows[1:]))
        greet({"name": "last"})
        assert len(letters) == 2
        return letters

    assert run(job).output == ["Dear a", "Dear b"]
