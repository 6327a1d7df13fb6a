from typing import get_args

from fanfold.conversation.ledger import DROP_REASONS, DropReason
from fanfold.engine.events import Event
from fanfold.engine.timeline import Timeline


def step(type, at_ms, path, **data):
    data = {"kind": "step", "name": path.rpartition("/")[2], "status": "ok"} | data
    return Event(1, f"step_{type}", at_ms, path, data)


def spans(timeline):
    found = list(timeline.root.walk())[1:]
    return [(span.name, span.outcome, span.times(timeline.now_ms)) for span in found]


def test_a_group_spans_its_steps_and_takes_their_worst_outcome():
    timeline = Timeline(
        [
            step("start", 1, "both#0/a"),
            step("start", 2, "both#0/b"),
            step("end", 5, "both#0/b", status="failed"),
            step("end", 9, "both#0/a"),
        ]
    )

    assert spans(timeline) == [
        ("both", "failed", [(1, 9)]),
        ("a", "ok", [(1, 9)]),
        ("b", "failed", [(2, 5)]),
    ]


def test_the_pause_before_a_resume_is_cut_out():
    timeline = Timeline(
        [
            step("start", 0, "a"),
            step("start", 0, "b"),
            step("end", 10, "a"),
            step("start", 1010, "b"),
            step("end", 1015, "b"),
        ]
    )

    assert timeline.pauses == [(10, 1000)]
    assert spans(timeline) == [("a", "ok", [(0, 10)]), ("b", "ok", [(0, 10), (10, 15)])]


def test_a_step_that_starts_again_under_a_retry_is_no_resume():
    timeline = Timeline(
        [
            step("start", 0, "a"),
            step("start", 0, "a/b"),
            step("end", 4, "a/b", status="failed"),
            step("retry", 4, "a"),
            step("start", 9000, "a/b"),
        ]
    )

    assert (timeline.pauses, timeline.now_ms) == ([], 9000)


def test_every_reason_for_dropping_a_request_has_plain_words():
    assert set(DROP_REASONS) == set(get_args(DropReason))
