from fanfold.intents.cases import Case
from fanfold.intents.request import DetectedRequest, Detection
from fanfold.intents.scoring import Confusion, MissedCase, Recommended, Threshold, score


def pair(expected, *, sure=False, **found):
    requests = [DetectedRequest("", name, confidence) for name, confidence in found.items()]
    detection = Detection(tuple(requests or [DetectedRequest("", None, 0.0)]), None, "local", sure)
    return Case("text", tuple(expected), 7), detection


def test_sets_are_scored_whatever_their_order():
    result = score(
        [
            pair("ab", b=0.9, a=0.9, sure=True),
            pair("ab", a=0.9, sure=True),
            pair("a", c=0.9),
            pair(""),
        ]
    )
    assert (result.cases, result.exact_set_accuracy, result.micro_f1) == (4, 0.5, 6 / 9)
    assert (result.settled, result.settled_accuracy) == (0.5, 0.5)
    assert result.misses == (
        MissedCase(7, "text", ("a", "b"), ("a",)),
        MissedCase(7, "text", ("a",), ("c",)),
    )


def test_confusions_come_commonest_first():
    result = score([pair("a"), pair("ab", a=1, c=1), pair("b", c=1), pair("", a=1)])
    assert result.confusions == (
        Confusion("b", "c", 2),
        Confusion("a", None, 1),
        Confusion(None, "a", 1),
    )


def test_the_sweep_recommends_thresholds_that_shed_wrong_requests():
    result = score(
        [pair("a", a=0.99, b=0.72), pair("a", a=0.78), pair("a", b=0.82), pair("b", b=0.9)]
    )
    assert result.recommended == Recommended(0.75, 0.85)
    assert Threshold(0.75, 0.75, 0.75, 0.75, 2 / 3) in result.sweep


def test_the_default_threshold_stands_unless_another_is_better():
    assert score([pair("a", a=0.99)]).recommended == Recommended(0.6, 0.6)
    assert score([pair("a", b=0.99)]).recommended == Recommended(0.6, None)


def test_a_request_with_no_confidence_passes_every_threshold():
    assert {row.exact_set_accuracy for row in score([pair("a", a=None)]).sweep} == {1.0}


def test_no_cases_score_nothing():
    result = score([])
    assert (result.cases, result.exact_set_accuracy, result.settled_accuracy) == (0, 0.0, None)
