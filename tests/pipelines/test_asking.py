"""`ask`: a run waits for a person's typed answer, and holds nothing meanwhile."""

import asyncio
from base64 import b64encode
from contextlib import suppress

import pytest
from pydantic import BaseModel, field_validator

from fanfold import (
    File,
    PipelineFailure,
    PipelineWaiting,
    aresume,
    arun,
    ask,
    astream,
    parallel,
    resume,
    run,
    step,
)
from fanfold.pipelines.configuration import current_runner
from fanfold.testing import tool_call
from tests.files import png
from tests.pipelines.helpers import asked, broken, make


class Decision(BaseModel):
    ok: bool
    notes: str = ""

    @field_validator("notes")
    @classmethod
    def is_polite(cls, notes):
        assert "idiot" not in notes, "be polite"
        return notes


approve = ask("approve", returns=Decision)


@step
def publish(approve: Decision, write: str) -> str:
    return f"{write}: {approve.ok}"


def waits(start, *arguments, **options):
    with pytest.raises(PipelineWaiting) as waiting:
        start(*arguments, **options)
    return waiting.value.questions


def status():
    return asyncio.run(current_runner().store.run("r")).status


def test_a_chain_waits_and_goes_on_with_the_typed_answer():
    job = (write := make("write", "topic")) >> approve >> publish
    [question] = waits(run, job, run_id="r", topic="a")
    assert (question.input, question.schema, status()) == (
        "write(a)",
        Decision.model_json_schema(),
        "waiting",
    )
    assert waits(resume, job, "r") == waits(run, job, run_id="r", topic="a") == [question]
    result = resume(job, "r", answers={question.id: Decision(ok=True)})
    assert (result.output, asked(write), status()) == ("write(a): True", ["a"], "completed")


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        ("yes", "should be an object"),
        ({"ok": "no"}, "ok: Input should be a valid boolean"),
        ({}, "ok: Field required"),
        ({"ok": True, "note": "x"}, "note: there is no such field"),
        ({"ok": True, "notes": "idiot"}, "be polite"),
        (None, "should be an object"),
    ],
)
def test_a_wrong_answer_is_refused_and_the_question_stays(answer, why):
    [question] = waits(run, approve, run_id="r")
    with pytest.raises(ValueError, match=why):
        resume(approve, "r", answers={question.id: answer})
    assert (status(), waits(resume, approve, "r")) == ("waiting", [question])
    assert resume(approve, "r", answers={question.id: {"ok": False}}).output == Decision(ok=False)


def test_an_answer_to_no_question_is_refused_with_those_beside_it():
    [question] = waits(run, approve, run_id="r")
    with pytest.raises(ValueError, match="no question 'q_1'"):
        resume(approve, "r", answers={"q_1": {"ok": True}, question.id: {"ok": True}})
    assert waits(resume, approve, "r") == [question]


def test_each_item_has_its_own_question_and_a_repeated_answer_changes_nothing():
    done = []
    note = step(lambda approve, topic: done.append((topic, approve.ok)) or approve.ok)
    job = (make("write", "topic") >> approve >> note).map(max_concurrency=1)
    questions = waits(run, job, run_id="r", topic=list("abcdefghijkl"))
    assert [each.input for each in questions] == [f"write({topic})" for topic in "abcdefghijkl"]

    yes = {questions[1].id: {"ok": True}}
    for _ in range(2):
        assert waits(resume, job, "r", answers=yes) == [questions[0], *questions[2:]]
    assert done == [("b", True)]
    everyone = {each.id: {"ok": False} for each in questions}
    for _ in range(2):
        with pytest.warns(UserWarning, match="another answer, which stands"):
            assert resume(job, "r", answers=everyone).output == [False, True, *[False] * 10]
    assert len(done) == 12


def test_an_answer_adds_no_events_for_the_questions_that_stay_open():
    def events():
        return len(asyncio.run(current_runner().store.events("r")))

    job = approve.map()
    questions, before = waits(run, job, run_id="r", subject=range(50)), events()
    waits(resume, job, "r", answers={questions[0].id: {"ok": True}})
    assert events() - before < 10


def test_a_pause_in_a_group_is_not_collected_and_the_other_members_finish():
    other = make("other", "write")
    job = make("write", "topic") >> parallel(approve, ask("title"), other, on_error="collect")
    first, second = waits(run, job, run_id="r", topic="a")
    assert (first.input, second.name, asked(other)) == ("write(a)", "title", ["write(a)"])
    result = resume(job, "r", answers={first.id: {"ok": True}, second.id: "T"})
    assert (result.output["title"], len(asked(other))) == ("T", 1)


def test_a_pause_hides_no_failure_beside_it():
    with pytest.raises(PipelineFailure, match="boom"):
        run(approve | make("other", script=broken))


@pytest.mark.parametrize("catches", [False, True])
def test_a_step_asks_in_a_loop_and_is_neither_retried_nor_replaced(catches):
    write, spare, sent = make("write", "topic"), make("spare", "topic"), []
    send = step(side_effects=True)(lambda text: sent.append(text))

    @step(fallback=spare)
    def revise(topic: str) -> str:
        draft = write(topic=topic)
        with suppress(*[BaseException] * catches):
            while not (decision := approve(draft)).ok:
                draft = write(topic=decision.notes)
        send(draft)
        return draft

    [first] = waits(run, revise, run_id="r", topic="a")
    [second] = waits(resume, revise, "r", answers={first.id: {"ok": False, "notes": "b"}})
    assert (second.input, sent) == ("write(b)", [])
    assert resume(revise, "r", answers={second.id: {"ok": True}}).output == "write(b)"
    assert (asked(write), asked(spare), sent) == (["a", "b"], [], ["write(b)"])


def test_an_agents_tool_may_ask():
    script = [tool_call("approve", subject="refund"), "Done."]
    clerk = make("clerk", "topic", script=script, tools=[approve])
    [question] = waits(run, clerk, run_id="r", topic="a")
    assert resume(clerk, "r", answers={question.id: {"ok": True}}).output == "Done."


def test_an_answer_is_not_taken_for_other_input():
    job = make("write", "topic") >> approve
    [old] = waits(run, job, run_id="r", topic="a")
    [new] = waits(resume, job, "r", allow_changes=True, topic="b", answers={old.id: {"ok": True}})
    assert (new.input, new.id == old.id) == ("write(b)", False)


async def test_answers_that_come_at_once_are_all_taken():
    job = approve.map()
    with pytest.raises(PipelineWaiting) as waiting:
        await arun(job, run_id="r", subject=[1, 2, 3])
    answering = (
        aresume(job, "r", answers={each.id: {"ok": True}}) for each in waiting.value.questions
    )
    await asyncio.gather(*answering, return_exceptions=True)
    assert (await aresume(job, "r")).output == [Decision(ok=True)] * 3


async def test_a_stream_ends_with_the_questions_and_then_raises():
    events = []
    with pytest.raises(PipelineWaiting):
        async for event in astream(approve, subject="a"):
            events.append(event)
    end = events[-1].data
    assert (end["status"], end["result"]["questions"][0]["input"]) == ("waiting", "a")


def test_a_step_with_side_effects_of_its_own_is_told_that_it_cannot_ask():
    with pytest.raises(PipelineFailure, match="move the side effects"):
        run(step(side_effects=True)(lambda: approve("a")))


def test_an_answer_may_be_a_file():
    job = ask("scan", returns=File)
    [question] = waits(run, job, run_id="r")
    answers = {question.id: {"data": b64encode(png()).decode()}}
    assert resume(job, "r", answers=answers).output == File(png())
    assert resume(job, "r").output.data == png()
