import pytest

from fanfold.intents.wording import is_pleasantry, rate_wording, says_dependent


@pytest.mark.parametrize(
    ("message", "rating"),
    [
        ("Either a sauna or, if not, a cab", ("ambiguous", 76, "either")),
        ("a sauna, then a cab UNLESS it rains", ("dependent", 86, "unless")),
        ("sauna and then cab", ("dependent", 92, "then")),
        ("a sauna or a cab, either is fine, also tea", ("independent", 84, "also")),
        ("sandy iffy thenceforth", ("ambiguous", 68, None)),
    ],
)
def test_the_topmost_row_of_whole_words_rates_a_message(message, rating):
    assert rate_wording(message) == rating


@pytest.mark.parametrize(
    "text", ["Hi", "Good morning, team!", "ok, thanks a lot. Bye!", "Thank you, that’s all"]
)
def test_greetings_thanks_and_farewells_are_pleasantries(text):
    assert is_pleasantry(text)


@pytest.mark.parametrize("text", ["", "ok", "Hi, refund me", "morning flights", "history"])
def test_anything_else_is_no_pleasantry(text):
    assert not is_pleasantry(text)


@pytest.mark.parametrize(
    "message",
    [
        "Track it, then refund it",
        "If it has not shipped, refund it",
        "Refund it unless it has shipped",
        "Book a cab after you book the sauna",
        "Once the refund is done, close my account",
        "Is it late? If so, refund it",
    ],
)
def test_wording_that_orders_requests_is_dependent(message):
    assert says_dependent(message)


@pytest.mark.parametrize(
    "message",
    [
        "Is it refundable, and where is it?",
        "Check if it is refundable and whether it comes next week",
        "I was charged more than once and have had no parcel since then",
        "Send my invoice if possible, and track my parcel as soon as you can",
        "Book the sauna before noon and a cab after lunch",
        "Refund it or replace it",
    ],
)
def test_an_incidental_word_is_not_dependent(message):
    assert not says_dependent(message)
