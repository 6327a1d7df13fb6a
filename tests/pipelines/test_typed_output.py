"""A typed agent has its schema enforced, and is told what was wrong with a reply."""

import json
from datetime import date
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from fanfold import RetryPolicy, agent, arun
from fanfold.models import ToolCall
from fanfold.stores.urls import open_store
from fanfold.testing import ScriptedEndpoint, ScriptedModel

QUICKLY = RetryPolicy(max_attempts=3, base_delay=0)


class Ticket(BaseModel, strict=True):
    team: Literal["billing", "shipping"]
    due: date


class Size(BaseModel):
    cm: int = Field(description="Größe")


class Tree(BaseModel):
    twigs: list["Tree"]


def measure(what: str) -> int:
    """Measure it."""
    return 7


def returning(annotation, model, **options):
    def find(name: str, note: str) -> annotation:
        """Find it."""

    return agent(model, retry=QUICKLY, **options)(find)


@pytest.mark.parametrize("name", ["openai/gpt-4.1", "openai/gpt-5.5-pro", "claude-sonnet-5"])
def test_each_provider_enforces_each_kind_of_type(name, monkeypatch):
    cases = [
        (
            Ticket,
            {"team": "billing", "due": "2027-01-05"},
            Ticket(team="billing", due=date(2027, 1, 5)),
        ),
        (list[Size], {"value": [{"cm": 1}]}, [Size(cm=1)]),
        (Size | None, {"value": None}, None),
        (Literal["a", "b"], {"value": "b"}, "b"),
        (Tree, {"twigs": []}, Tree(twigs=[])),
    ]
    with ScriptedEndpoint([answer for _, answer, _ in cases]) as endpoint:
        for variable, value in endpoint.env.items():
            monkeypatch.setenv(variable, value)
        outputs = [returning(kind, name)(name="a", note="b") for kind, _, _ in cases]
    assert outputs == [output for _, _, output in cases]
    assert [each.output.schema["additionalProperties"] for each in endpoint.prompts] == [False] * 5


@pytest.mark.parametrize("reply", ["[1, 2]", "Here: [1, 2].", '```json\n{"value": [1, 2]}\n``` Ok'])
def test_a_list_is_read_bare_or_wrapped(reply):
    assert returning(list[int], ScriptedModel(reply))(name="a", note="b") == [1, 2]


@pytest.mark.parametrize("tools", [[], [measure]])
def test_a_retry_shows_the_last_reply_and_its_faults(tools):
    model = ScriptedModel(["Seven.", {"cm": "long"}, {"cm": 7}])
    assert returning(Size, model, tools=tools)(name="a", note="b") == Size(cm=7)
    second, third = ([each.text for each in prompt.messages[1:]] for prompt in model.prompts[1:])
    assert (second[0], "holds no JSON" in second[1]) == ("Seven.", True)
    assert (len(third), "cm: Input should be a valid integer" in third[1]) == (2, True)


def test_other_scripts_are_sent_as_written():
    model = ScriptedModel([{"cm": 7}])
    returning(Size, model)(name="Где моя посылка?", note="荷物")
    [prompt] = model.prompts
    assert prompt.messages[0].text == '{"name": "Где моя посылка?", "note": "荷物"}'
    assert "Größe" in prompt.system


async def test_its_steps_have_the_digests_that_format_1_stored():
    @agent(ScriptedModel([ToolCall("c", "measure", {"what": "é"}), {"cm": 7}]), tools=[measure])
    def fit(name: str, note: str) -> Size:
        """Find the size."""

    await arun(fit, run_id="r", name="Zoë", note="x")
    store = open_store("sqlite:///.fanfold/store.db")
    try:
        digests = {each.path: each.inputs_digest for each in await store.records("r")}
        shape = json.loads((await store.run("r")).spec.input)["shape"]
    finally:
        await store.aclose()
    assert digests == {
        "fit#0/model#0": "a5f3a176c923a2a3fd2c610b653f06fe",
        "fit#0/tools#0/measure#0": "87df87a74d334c2edbc3437c7ac4f94a",
        "fit#0/tools#0": "3fd28156b009cf24db3668e3712ccb08",
        "fit#0/model#1": "e29bfca5e400c69758990475f24d80bf",
        "fit#0": "633cf7a4f22d0a2a3c90ea67c768f1d3",
    }
    assert shape["parts"][0]["digest"] == "d64dc38e8f836be43ae85dda6c80f88a"
