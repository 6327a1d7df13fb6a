from pathlib import Path

import pytest

from fanfold.testing import ScriptedEndpoint
from tests.cli.commands import BOTH, replace

UNSURE = "Who won the football?"
ANSWER = {"intents": [{"category": "refund", "confidence": 0.7, "summary": "s", "text": "t"}]}


def test_detect_gives_a_value_a_line_and_stores_nothing(fanfold, desk):
    found, unknown = fanfold("detect", desk, "--json", stdin=f"{BOTH}\n{UNSURE}".encode()).values

    assert [each["category"] for each in found.pop("intents")] == ["refund", "tracking"]
    assert found == {"text": BOTH, "relationship": "independent", "source": "local", "sure": True}
    assert unknown["intents"] == [{"category": None, "confidence": 0.0, "summary": UNSURE}]
    assert not Path(".fanfold").exists()


@pytest.mark.parametrize(
    ("detector", "sources"),
    [("local", ["local", "local"]), ("cascade", ["local", "model"]), ("model", ["model", "model"])],
)
def test_the_settings_say_who_detects(fanfold, desk, monkeypatch, detector, sources):
    replace(desk / "fanfold.toml", "entry =", f'detector = "{detector}"\nentry =')
    typed = f"{BOTH}\n{UNSURE}\n".encode()

    with ScriptedEndpoint(lambda _: ANSWER) as endpoint:
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        found = fanfold("detect", desk, "--model", "openai/x", "--json", stdin=typed).values

    assert [each["source"] for each in found] == sources
    assert len(endpoint.prompts) == sources.count("model")


def test_eval_scores_and_names_the_misses(fanfold, desk):
    Path("cases.csv").write_text(
        f'text,intents\n"{BOTH}",refund|tracking\nWhen do you open?,tracking\n'
    )

    (score,) = fanfold("eval", desk, "cases.csv", "--json").values
    told = fanfold("eval", desk, "cases.csv").out

    assert (score["cases"], score["exact_set_accuracy"]) == (2, 0.5)
    assert score["micro_f1"] == pytest.approx(2 / 3)
    assert "tracking was taken for opening_hours" in told
    assert "line 3: When do you open?" in told and "confidence_threshold = " in told


def test_eval_names_a_bad_line_and_an_unknown_intent(fanfold, desk):
    Path("cases.jsonl").write_text('{"text": "hi", "intents": ["refnd"]}\n')
    assert "line 1: the project has no intent `refnd`" in fanfold("eval", desk, "cases.jsonl").err

    Path("cases.jsonl").write_text('{"text": "hi", "intents": []}\noops\n')
    ended = fanfold("eval", desk, "cases.jsonl")
    assert ended.status == 2 and "line 2" in ended.err
