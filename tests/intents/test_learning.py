"""The detector gets better with more lines, and is sure only as far as they bear it out."""

import json
import random
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from fanfold import Project
from fanfold.intents.head import Head, _invert
from fanfold.intents.local import LocalDetector
from fanfold.intents.request import Intent
from tests.intents.desks import BILLING, CANCEL, REFUND, SHIPPING, categories

DESK = [REFUND, SHIPPING, BILLING, CANCEL]
CHINESE = [
    Intent(name, "", tuple(f"{lead}{each}" for lead in ("请问", "我想知道", "") for each in said))
    for name, said in {
        "address": ("地址在哪里", "你们的地址", "门店的地址是什么", "具体地址"),
        "price": ("门票多少钱", "价格是多少", "一共多少钱", "门票价格"),
        "hours": ("几点开门", "营业时间是几点", "几点关门", "周末的营业时间"),
    }.items()
]
THAI = [
    Intent(name, "", tuple(f"{each}{end}" for end in ("ครับ", "คะ", "") for each in said))
    for name, said in {
        "price": ("ราคาเท่าไหร่", "ขอทราบราคา", "อันนี้ราคากี่บาท"),
        "hours": ("ร้านเปิดกี่โมง", "ร้านปิดกี่โมง", "วันนี้เปิดกี่โมง"),
    }.items()
]


def taught(intent, *lines):
    return replace(intent, examples=(*intent.examples, *lines))


def many(wanted):
    leads = ("I need", "Please send", "Can I have", "Where is", "I'm after", "Get me", "How about")
    return [
        f"{lead} {each} {end}" for lead, each, end in product(leads, wanted, ("", "now", "too"))
    ]


@pytest.mark.parametrize(
    ("intents", "message", "expected"),
    [
        (CHINESE, "故宫的门票要多少钱？", ["price"]),
        (CHINESE, "12345号门店的地址是什么？", ["address"]),
        (CHINESE, "你们周六几点开门？", ["hours"]),
        (CHINESE, "故宫的地址在哪？门票是多少钱？", ["address", "price"]),
        (CHINESE, "今天下雨了吗？", [None]),
        (THAI, "เสื้อตัวนี้ราคาเท่าไหร่", ["price"]),
        (THAI, "พรุ่งนี้ร้านเปิดกี่โมง", ["hours"]),
    ],
)
def test_a_script_without_spaces_is_read(intents, message, expected):
    requests = LocalDetector(intents).detect(message).requests
    assert [each.category if each.confidence >= 0.6 else None for each in requests] == expected


def test_a_line_counts_however_late_it_comes():
    late = taught(BILLING, *many(("my invoice", "the bill", "a receipt")), "my zorblat is overdue")
    message = "The zorblat is overdue"
    assert categories(LocalDetector([REFUND, SHIPPING, BILLING]).detect(message)) != ["billing"]
    detector = LocalDetector([REFUND, SHIPPING, late])
    assert (categories(detector.detect(message)), detector.rank(message).best) == (
        ["billing"],
        "billing",
    )


def test_a_line_with_no_intent_counts_however_late_it_comes():
    others = many(("a taxi", "the menu", "your address", "a job", "the manual"))
    message = "Can I pause my subscription for a month?"
    before = LocalDetector(DESK, unrelated=others).detect(message)
    near = ["Pause my subscription", "I want to pause my plan for a month", "Can I pause it?"]
    after = LocalDetector(DESK, unrelated=[*others, *near]).detect(message)
    assert (categories(before), after.requests[0].confidence < 0.5) == (["cancel"], True)


@pytest.mark.parametrize("label", ["refund", "billing", None])
def test_a_message_that_is_a_line_is_taken_as_it_was_labelled(label):
    message = "My parcel is late"
    intents = [taught(each, message) if each.name == label else each for each in DESK]
    [request] = (
        LocalDetector(intents, unrelated=[] if label else [message]).detect(f"{message}!").requests
    )
    assert (request.category, request.confidence > 0.9) == (label, bool(label))


@pytest.mark.parametrize("label", ["billing", None])
@pytest.mark.parametrize(
    "line",
    [
        "My order number is 1042. My parcel is late",
        "I don't need a refund, where is my parcel",
        "I don't want a paper copy",
        "Where is my parcel? Thanks! Regards, Ann",
    ],
)
def test_so_is_one_with_a_clause_that_is_masked(line, label):
    intents = [taught(each, line) if each.name == label else each for each in DESK]
    detector = LocalDetector(intents, unrelated=[] if label else [line])
    [request] = detector.detect(line.replace("1042", "7731")).requests
    assert (request.category, request.confidence > 0.9) == (label, bool(label))


def shuffled(intents):
    lines = [line for each in intents for line in each.examples]
    random.Random(0).shuffle(lines)
    return [
        replace(each, examples=tuple(lines[n :: len(intents)])) for n, each in enumerate(intents)
    ]


@pytest.mark.parametrize(
    "intents",
    [[replace(each, examples=()) for each in DESK], shuffled(DESK)],
    ids=["none", "mixed"],
)
def test_it_is_never_sure_where_the_examples_cannot_bear_that_out(intents):
    messages = [line for each in DESK for line in each.examples]
    sure, unsure = LocalDetector(DESK), LocalDetector(intents)
    assert sum(sure.detect(message).sure for message in messages) > len(messages) / 2
    assert not any(unsure.detect(message).sure for message in messages)


FOODS = {"meal": ("a burger", "a pizza", "a wrap"), "drink": ("a cola", "a tea", "lemonade")}
COUNTER = (
    'SUPERVISOR: Counter\nGOAL: "Route"\nMULTI_INTENT:\n  enabled: true\n  strategy: parallel\n'
)
SERVER = (
    'AGENT: {0}\nGOAL: "Serve a {0}"\nFLOW:\n  serve:\n    REASONING: false\n'
    '    RESPOND: "One {0} is coming."\n    THEN: COMPLETE\n'
)


@pytest.mark.parametrize("message", ["Get me a pizza with a tea", "I want one wrap lemonade"])
async def test_requests_that_no_cut_parts_are_all_served(tmp_path, message):
    lines = [(text, [name]) for name, wanted in FOODS.items() for text in many(wanted)]
    pairs = product(*FOODS.values(), (" with ", " "))
    lines += [(f"I want {meal}{join}{drink}", list(FOODS)) for meal, drink, join in pairs]
    (tmp_path / "examples.jsonl").write_text(
        "".join(json.dumps({"text": text, "intents": names}) + "\n" for text, names in lines)
    )
    routes = "".join(f'  - TO: {name}\n    PURPOSE: "Order a {name}"\n' for name in FOODS)
    agents = "".join(map(SERVER.format, FOODS))
    (tmp_path / "all.agent.abl").write_text(f"{COUNTER}DELEGATE:\n{routes}{agents}")
    async with Project.load(tmp_path) as project:
        turn = await project.conversation().send(message)
    assert {(each.target, each.status) for each in turn.requests} == {
        ("meal", "answered"),
        ("drink", "answered"),
    }


def test_lines_score_the_same_however_finely_the_solving_is_divided(monkeypatch):
    lines = {text: frozenset([n]) for n, foods in enumerate(FOODS.values()) for text in many(foods)}
    vectors = np.random.default_rng(0).normal(size=(len(lines), 16))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    scores = []
    for size in 3, len(lines):
        monkeypatch.setattr("fanfold.intents.head._SMALL_MATRIX", size)
        head = Head(lines, vectors, len(FOODS))
        scores.append([each.scores for each in (head.held_out, head.apart, head.untaught)])
    np.testing.assert_allclose(*scores, atol=1e-6)


@pytest.mark.parametrize(("size", "rank"), [(901, 40), (1800, 5), (300, 300)])
def test_the_solving_stays_exact_when_many_lines_are_alike(size, rank):
    lines = np.random.default_rng(0).normal(size=(size, rank))
    kernel = lines @ lines.T + 0.1 * np.eye(size)
    np.testing.assert_allclose(_invert(kernel.copy()) @ kernel, np.eye(size), atol=1e-5)


def test_lines_past_one_models_share_are_all_learned(monkeypatch):
    monkeypatch.setattr("fanfold.intents.head._SHARD", 50)
    intents = [Intent(name, "", tuple(many(wanted))) for name, wanted in FOODS.items()]
    found = [LocalDetector(intents).detect(f"Could you bring {f[-1]}?") for f in FOODS.values()]
    assert [categories(each) for each in found] == [["meal"], ["drink"]]
