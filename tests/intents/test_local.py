import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fanfold.intents.local import LocalDetector
from fanfold.intents.request import Intent
from tests.intents.desks import BILLING, CANCEL, REFUND, SHIPPING, categories

DESK = LocalDetector([REFUND, SHIPPING, BILLING, CANCEL])
CARE = LocalDetector([REFUND, SHIPPING])


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("I was charged twice", ["billing"]),
        ("my card doesn't work", ["billing"]),
        ("I haven't received my package", ["shipping"]),
        ("I was charged twice and where is my parcel", ["billing", "shipping"]),
        ("i was charged twice where is my parcel", ["billing", "shipping"]),
        ("WHERE IS MY PARCEL?\r\nI NEED MY INVOICE", ["shipping", "billing"]),
        ("Send my invoice, track my parcel and cancel my plan", ["billing", "shipping", "cancel"]),
        ("1. Track my parcel\n2. Send my invoice", ["shipping", "billing"]),
        ("hi my order number is 1042 where is it", ["shipping"]),
        ("Not a single update on my delivery!", ["shipping"]),
        ("I want a refund for the black and white shirt", ["refund"]),
        ("Where is my parcel? It is very late. When will it come?", ["shipping"]),
        ("I got a vase from you in June. I want my money back.", ["refund"]),
        ("I don't want my subscription any more", ["cancel"]),
        ("Please don't forget to refund me", ["refund"]),
    ],
)
def test_plain_requests_are_found_in_order_and_with_confidence(message, expected):
    detection = DESK.detect(message)
    assert categories(detection) == expected
    assert min(request.confidence for request in detection.requests) > 0.75


@pytest.mark.parametrize(
    "message",
    [
        "Is order 1042 refundable, and where is it?",
        "is order 1042 refundable and where is it",
        "Is it refundable, and where is it?",
        "Is order A-1042 refundable? Where is it?",
    ],
)
def test_a_pronoun_stands_for_what_was_named(message):
    detection = CARE.detect(message)
    assert categories(detection) == ["refund", "shipping"]
    assert detection.relationship == "independent"
    assert min(request.confidence for request in detection.requests) > 0.75


@pytest.mark.parametrize(
    ("message", "texts"),
    [
        ("- track my parcel\n- cancel my plan", ["track my parcel", "cancel my plan"]),
        ("Morning! Cancel my plan.", ["Cancel my plan."]),
        ("Hi Sam,\nCancel my plan.\nKind regards,\nJo Park", ["Cancel my plan."]),
        (
            "Where's my parcel? Also, cancel my plan. Thanks!",
            ["Where's my parcel?", "cancel my plan."],
        ),
        (
            "My order number is 1042. I want a refund.",
            ["My order number is 1042. I want a refund."],
        ),
        (
            "I want a refund, my order number is 1042. And cancel my plan",
            ["I want a refund, my order number is 1042.", "cancel my plan"],
        ),
    ],
)
def test_a_request_keeps_its_details_and_sheds_greetings(message, texts):
    assert [request.text for request in DESK.detect(message).requests] == texts


@pytest.mark.parametrize("message", ["", "  ", "Hello!", "thanks, bye", "Good morning team 👋"])
def test_pleasantries_alone_are_no_request(message):
    assert DESK.detect(message).requests == ()


def test_a_pleasantry_is_a_request_for_an_intent_taught_with_them():
    greeting = Intent("greeting", "Says hello", ("hello", "hi there", "good morning"))
    assert categories(LocalDetector([greeting, REFUND]).detect("Hey!")) == ["greeting"]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("I don't need a refund, just my parcel", ["shipping"]),
        ("i dont want a refund just tell me where my parcel is", ["shipping"]),
        ("I never asked for a refund. Where is my parcel?", ["shipping"]),
        ("No refund needed, track my parcel", ["shipping"]),
        ("Send my invoice, not a refund", ["billing"]),
        ("Don't cancel my plan", [None]),
        ("I don't need the refund anymore", [None]),
        ("I no longer want to cancel my plan", [None]),
    ],
)
def test_what_is_turned_down_is_not_requested(message, expected):
    detection = DESK.detect(message)
    assert (categories(detection), detection.sure) == (expected, False)


def test_a_refusal_is_a_request_if_the_examples_are_worded_so():
    quiet = Intent("quiet", "Marketing preferences", ("I don't want your emails", "No more spam"))
    detector = LocalDetector([quiet, SHIPPING])
    assert categories(detector.detect("I don't want any emails from you")) == ["quiet"]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Who painted the Mona Lisa?", [None]),
        ("Where is my parcel, and what's the weather in Paris?", ["shipping", None]),
        ("Can you recommend a film? Also, cancel my plan.", [None, "cancel"]),
    ],
)
def test_an_unknown_request_is_kept_and_is_never_sure(message, expected):
    detection = DESK.detect(message)
    assert (categories(detection), detection.sure) == (expected, False)


def test_a_plain_message_is_sure():
    detection = DESK.detect("Track my parcel and cancel my subscription")
    assert (detection.source, detection.sure, detection.cause) == ("local", True, None)


@pytest.mark.parametrize(
    ("message", "relationship", "needs"),
    [
        ("Track my parcel", None, [()]),
        ("Check if my parcel has shipped, and cancel my plan next week", "independent", [(), ()]),
        ("Track my parcel and send my invoice, then cancel my plan", "dependent", [(), (), (0, 1)]),
        ("Track my parcel, then send my invoice, then refund me", "dependent", [(), (0,), (1,)]),
        ("Cancel my plan after you send my invoice", "dependent", [(1,), ()]),
        ("Once you have sent my invoice, cancel my plan", "dependent", [(), (0,)]),
        ("Before you cancel my plan, send my invoice", "dependent", [(1,), ()]),
        ("Send my invoice before you cancel my plan", "dependent", [(), (0,)]),
        ("Has my parcel shipped? If not, I want a refund", "dependent", [(), (0,)]),
        ("Refund me unless my parcel has shipped", "dependent", [(1,), ()]),
        ("Either refund me or tell me where my parcel is", "ambiguous", [(), ()]),
    ],
)
def test_wording_says_which_request_waits_for_which(message, relationship, needs):
    detection = DESK.detect(message)
    assert detection.relationship == relationship
    assert [request.needs for request in detection.requests] == needs


@pytest.mark.parametrize(
    "message", ["If my parcel has not shipped, refund me", "Refund me if my parcel has not shipped"]
)
def test_a_conditional_request_keeps_its_condition(message):
    texts = {request.category: request.text for request in CARE.detect(message).requests}
    assert texts["refund"] == message


def test_an_order_number_does_not_sway_a_match():
    found = [CARE.detect(f"Where is order {number}?").requests[0] for number in (7, 77, "#A-1042")]
    assert {(request.category, request.confidence) for request in found} == {
        ("shipping", found[0].confidence)
    }


def test_one_intent_does_not_match_everything():
    detector = LocalDetector([CANCEL])
    assert detector.detect("I'd like to quit the service").requests[0].confidence > 0.8
    assert categories(detector.detect("Is it sunny in Rome?")) == [None]


def test_descriptions_alone_match_plain_messages():
    detector = LocalDetector([replace(intent, examples=()) for intent in (BILLING, SHIPPING)])
    assert categories(detector.detect("Send my invoice, and has my order shipped?")) == [
        "billing",
        "shipping",
    ]


def test_with_no_intents_nothing_fits():
    assert categories(LocalDetector([]).detect("Track my parcel")) == [None]


def test_unrelated_examples_teach_what_an_intent_is_not():
    message = "Upgrade my subscription"
    plain = LocalDetector([CANCEL]).detect(message)
    taught = LocalDetector([CANCEL], unrelated=["Upgrade my plan", "I want a bigger subscription"])
    assert (categories(plain), categories(taught.detect(message))) == (["cancel"], [None])


def test_an_example_of_two_intents_teaches_each_its_own_part():
    both = "I was charged twice and where is my parcel"
    whole = [replace(i, examples=(*i.examples, both)) for i in (BILLING, SHIPPING)]
    parts = [
        replace(intent, examples=(*intent.examples, part))
        for intent, part in zip((BILLING, SHIPPING), both.split(" and "), strict=True)
    ]
    for message in "I was charged twice today", "Where is my parcel now?":
        assert LocalDetector(whole).rank(message).scores == pytest.approx(
            LocalDetector(parts).rank(message).scores, abs=0.05
        )
    assert categories(LocalDetector(whole).detect(both)) == ["billing", "shipping"]


def test_a_request_at_the_end_of_the_longest_message_is_found():
    message = ("where has my late parcel got to, " * 1000)[:31_950] + ". Cancel my subscription."
    detection = DESK.detect(message)
    assert (categories(detection), detection.sure) == (["shipping", "cancel"], False)


def test_a_very_long_list_gives_each_intent_once():
    detection = DESK.detect(
        "Where has my late parcel got to? Please cancel my subscription now. " * 40
    )
    assert categories(detection) == ["shipping", "cancel"]


def test_threads_get_the_same_answers():
    detector = LocalDetector([BILLING, SHIPPING])
    messages = ["I was charged twice and where is my parcel", "Send my invoice"] * 4
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(detector.detect, messages)) == list(map(detector.detect, messages))


FRAGMENTS = [
    "refund me",
    "where is it",
    "hi",
    "I don't need",
    "if",
    "then",
    "or",
    "and",
    "before you",
]
FRAGMENTS += [
    "cancel my plan",
    "order 1042",
    "if so",
    ",",
    ".",
    "?",
    "\n",
    "é",
    "\ud800",
    "\0",
    "_",
]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=5), max_size=8).map(" ".join))
def test_any_text_gives_well_formed_requests(message):
    requests = DESK.detect(message).requests
    for index, request in enumerate(requests):
        assert request.text.strip()
        assert request.text in message
        assert 0 <= request.confidence <= 1
        assert set(request.needs) <= set(range(len(requests))) - {index}


def test_creating_a_detector_imports_nothing_heavy():
    script = (
        "import sys, fanfold.intents.cases, fanfold.intents.scoring\n"
        "from fanfold.intents.local import Intent, LocalDetector\n"
        "LocalDetector([Intent('a', 'b')])\n"
        "print({'numpy', 'onnxruntime', 'tokenizers', 'huggingface_hub'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize("join", ["+", " & ", " and ", "/"])
def test_a_bare_list_loses_no_request(join):
    assert categories(CARE.detect(f"refund{join}tracking please")) == ["refund", "shipping"]


@pytest.mark.parametrize(
    "message", ["returns and refunds", "refund, wrong parcel", "return/refund"]
)
def test_two_words_for_one_thing_are_one_request(message):
    assert categories(CARE.detect(message)) == ["refund"]


@pytest.mark.parametrize("message", ["refund, tracking", "invoice, refund", "parcel, invoice"])
def test_a_bare_list_with_commas_is_read_whole_or_doubted(message):
    detection = DESK.detect(message)
    assert len(detection.requests) == 2 or not detection.sure
