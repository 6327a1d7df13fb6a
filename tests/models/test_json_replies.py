import pytest

from fanfold.models.json_replies import json_object

A = {"a": {"b": "} ``` {"}}
TEXT = '{"a": {"b": "} ``` {"}}'


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        f"Here it is: {TEXT} Anything {{else}}?",
        f"As [1] says, for {{name}}:\n```JSON\r\n{TEXT}\r\n```\nDone.",
        f"```\n{TEXT}",
        f"{TEXT}\n{TEXT}",
    ],
)
def test_an_object_is_found_among_words_and_fences(text):
    assert json_object(text) == A


def test_a_fence_marks_the_answer():
    assert json_object('Not {"a": 1}, but:\n```json\n{"a": 2}\n```') == {"a": 2}


@pytest.mark.parametrize(
    "text",
    [
        "",
        "No.",
        '[{"a": 1}]',
        'It says {"violation": false}. I say {"violation": true}',
        '{"note": oops, "inner": {"violation": false}}',
        '{"list": [{"violation": false}, {"viol',
        '{"a":' * 100_000,
    ],
    ids=lambda text: text[:30],
)
def test_nothing_is_guessed_from_several_values_or_a_part_of_one(text):
    assert json_object(text) is None
