import pytest

from fanfold.testing import ScriptedModel
from tests.abl.compiling import compiled
from tests.agents.support import events, replies
from tests.agents.test_fields import a_wednesday, form  # noqa: F401

RANGE = ["type: number", "range: true"]
SEARCH = """
    AGENT: Search
    GOAL: "Find a used bike"
    GATHER:
      price:
        prompt: "What price range?"
        type: currency
        range: true
    COMPLETE:
      - WHEN: price.low IS SET AND price.high IS SET
        RESPOND: "{{price.low}} to {{price.high}}"
"""


def extracting(*answers):
    script = iter(answers)
    return ScriptedModel(lambda prompt: next(script) if prompt.output else "Go on.")


def measured(unit, target, *keys):
    return ["type: number", *keys, "semantics:", f"  unit: {unit}", f"  convert_to: {target}"]


@pytest.mark.parametrize(
    ("message", "ends"),
    [
        ("between 20 and 60 euros", "20 to 60"),
        ("20 to 60 euros", "20 to 60"),
        ("Something between 20 and 60 dollars, with a basket", "20 to 60"),
        ("from €20 to €60", "20 to 60"),
        ("20 euros to 60 euros", "20 to 60"),
        ("20-60", "20 to 60"),
        ("500-1000", "500 to 1000"),
        ("$500 – $1,000", "500 to 1000"),
        ("between twenty and sixty pounds", "20 to 60"),
        ("between 2 and 3k", "2000 to 3000"),
        ("between one hundred and three hundred", "100 to 300"),
        ("two to three hundred", "200 to 300"),
        ("500 to 2k", "500 to 2000"),
        ("60 to 20", "20 to 60"),
        ("at least 20 and at most 60", "20 to 60"),
    ],
)
@pytest.mark.parametrize("opening", [(), ("hello",)])
async def test_a_range_has_both_ends(chat_with, opening, message, ends):
    assert (await replies(await chat_with(SEARCH), *opening, message))[-1] == ends


@pytest.mark.parametrize("unit", ["kg", "miles", "days", "inches", "people", "square metres"])
async def test_an_asked_range_takes_any_unit(chat_with, unit):
    chat = await chat_with(form(size=RANGE))
    said = await replies(chat, "hi", f"between 20 and 60 {unit}")
    assert said[-1] == '={"low": 20, "high": 60}'


@pytest.mark.parametrize(
    ("message", "stored"),
    [
        ("around 40", '{"low": 40, "high": null}'),
        ("no less than 40", '{"low": 40, "high": null}'),
        ("under 40", '{"low": null, "high": 40}'),
        ("up to 40", '{"low": null, "high": 40}'),
        ("40 or less", '{"low": null, "high": 40}'),
    ],
)
async def test_one_number_sets_one_end(chat_with, message, stored):
    assert (await replies(await chat_with(form(size=RANGE)), "hi", message))[-1] == f"={stored}"


@pytest.mark.parametrize(
    ("first", "question", "second"),
    [
        ("about 20", "I have the price from 20. What is the upper end?", "60"),
        ("at least 20", "I have the price from 20. What is the upper end?", "up to 60"),
        ("under 60", "I have the price up to 60. What is the lower end?", "20"),
        ("30", "I have the price from 30. What is the upper end?", "20 to 60"),
    ],
)
async def test_a_rule_that_tests_both_ends_asks_for_the_other(chat_with, first, question, second):
    said = await replies(await chat_with(SEARCH), "hi", first, second)
    assert said[1:] == [question, "20 to 60"]


@pytest.mark.parametrize(
    ("message", "low"),
    [
        ("3 to 7 June", "06-03"),
        ("June 3-7", "06-03"),
        ("between the 3rd and the 7th of June 2030", "06-03"),
        ("May 30 to 7 June", "05-30"),
        ("from tomorrow until June 7", "05-16"),
    ],
)
async def test_a_range_of_dates_may_name_its_month_once(chat_with, message, low):
    said = await replies(await chat_with(form(stay=["type: date", "range: true"])), "hi", message)
    assert said[-1] == f'={{"low": "2030-{low}", "high": "2030-06-07"}}'


async def test_a_range_with_a_decimal_comma_is_asked_again(chat_with):
    said = await replies(await chat_with(form(size=RANGE)), "hi", "3,5 to 6")
    assert said[-1] == "I need a number.\n\nWhich size?"


async def test_a_model_cannot_make_two_ends_of_one_number(chat_with):
    model = extracting({"price": {"low": 20, "high": 20}}, {"price": {"low": None, "high": 60}})
    chat = await chat_with(SEARCH, model=model)
    assert await replies(chat, "I like to pay around 20", "I could stretch it to 60") == [
        "Go on.",
        "20 to 60",
    ]


@pytest.mark.parametrize(
    ("locale", "answer", "reply"),
    [
        ("en", "3,5", "I need a number.\n\nWhich size?"),
        ("en", "12,50 please", "I need a number.\n\nWhich size?"),
        ("en", "1,200", "=1200"),
        ("en", "1.200,5", "=1200.5"),
        ("de", "3,5", "=3.5"),
    ],
)
async def test_a_decimal_comma_is_read_only_where_it_is_the_custom(
    chat_with, locale, answer, reply
):
    chat = await chat_with(form(size=["type: number"]), context={"locale": locale})
    assert (await replies(chat, "hi", answer))[-1] == reply


@pytest.mark.parametrize("guess", [3, 3.5, 35])
async def test_a_model_cannot_make_a_number_of_a_decimal_comma(chat_with, guess):
    chat = await chat_with(form(size=["type: integer"]), model=extracting({"size": guess}))
    assert await replies(chat, "I take a 3,5") == ["I need a number.\n\nWhich size?"]


@pytest.mark.parametrize(
    ("words", "day"),
    [
        ("the first of next month", "2030-06-01"),
        ("On the 1st of next month, please", "2030-06-01"),
        ("the twenty-third of this month", "2030-05-23"),
        ("the last day of next month", "2030-06-30"),
        ("next month on the 4th", "2030-06-04"),
        ("the second of last month", "2030-04-02"),
        ("the twelfth of July", "2030-07-12"),
        ("July the fourth 2031", "2031-07-04"),
    ],
)
async def test_a_day_of_a_month_is_a_date(chat_with, words, day):
    assert (await replies(await chat_with(form(day=["type: date"])), "hi", words))[-1] == f"={day}"


async def test_a_day_of_a_month_is_a_date_when_a_model_copies_the_words(chat_with):
    model = extracting({"day": "the first of next month"})
    chat = await chat_with(form(day=["type: date"]), model=model)
    assert await replies(chat, "Come the first of next month") == ["=2030-06-01"]


async def test_a_day_that_the_month_lacks_is_asked_again(chat_with):
    said = await replies(await chat_with(form(day=["type: date"])), "the 31st of next month")
    assert said == ["I couldn't read that as a date.\n\nWhich day?"]


@pytest.mark.parametrize(
    ("unit", "target", "answer", "stored"),
    [
        ("kg", "lbs", "5", "11.023113"),
        ("kg", "lbs", "about 5 kilos", "11.023113"),
        ("kg", "lbs", "10 pounds", "10"),
        ("kg", "lbs", "500g", "1.102311"),
        ("KG", "Grams", "two", "2000"),
        ("kg", "grams", "two and a half kilos", "2500"),
        ("kg", "grams", "1 1/2 kg", "1500"),
        ("kg", "grams", "500 mg", "0.5"),
        ("kg", "grams", "2 or so", "2000"),
        ("kg", "grams", "5 kg, in a half size box, in half an hour", "5000"),
        ("celsius", "fahrenheit", "-40 degrees", "-40"),
        ("celsius", "kelvin", "212 °F", "373.15"),
        ("miles", "km", "10", "16.09344"),
        ("yards", "feet", "2", "6"),
        ("hours", "minutes", "2 days", "2880"),
        ("gallons", "cups", "1", "16"),
        ("liters", "ml", "1.5", "1500"),
    ],
)
async def test_a_step_converts_a_number(chat_with, unit, target, answer, stored):
    chat = await chat_with(form(load=measured(unit, target)))
    assert (await replies(chat, "hi", answer))[-1] == f"={stored}"


@pytest.mark.parametrize(
    ("words", "read", "ounces"),
    [
        ("2 lb 8 oz", 2.5, 40),
        ("2 lb and 8 oz", 8, 40),
        ("2 lb 8 oz", 2, 40),
        ("8 oz, 2 lb", 8, 8),
        ("a pound", 1, 16),
        ("half a pound", 0.5, 8),
        ("1 1/2 lb", 1.5, 24),
        ("2 pounds", 0.90718474, 32),
    ],
)
async def test_the_unit_that_was_said_counts_for_a_models_number(chat_with, words, read, ounces):
    chat = await chat_with(form(load=measured("kg", "ounces")), model=extracting({"load": read}))
    assert await replies(chat, f"It weighs {words}") == [f"={ounces}"]


@pytest.mark.parametrize(
    "answer",
    [
        "5 miles",
        "half a kilo",
        "2 kilos and a half size box",
        "3 kg 500",
        "3 tons",
        "5 in tons",
        "3 (tons)",
        "2 sacks",
        "in pounds it is 10",
        "three quarters of a kilo",
    ],
)
async def test_a_quantity_that_would_be_misread_is_asked_again(chat_with, answer):
    chat = await chat_with(form(load=measured("kg", "grams")))
    _, refused, stored = await replies(chat, "hi", answer, "3")
    assert (refused.endswith("Which load?"), stored) == (True, "=3000")


UNCLEAR = "I couldn't read that as one amount.\n\nWhich load?"
WRONG_UNIT = "I can't use that unit. Please give the load in kg.\n\nWhich load?"
DESK = """
SUPERVISOR: Desk
GOAL: "Route"
HANDOFF:
  - TO: Form
    WHEN: "the customer wants to send a parcel"
"""


@pytest.mark.parametrize(
    ("unit", "target", "answer", "stored"),
    [
        ("kg", "ounces", "2 lb 8 oz", 40),
        ("kg", "ounces", "It weighs two pounds and eight ounces, thanks", 40),
        ("kg", "ounces", "3 lb 1 oz, sorry, 2 lb 8 oz", 40),
        ("kg", "ounces", "3 lb, not 2 lb 8 oz", 48),
        ("lbs", "grams", "1 kg 500 g", 1500),
        ("kg", "lbs", "10 stone 4 lb 8 oz", 144.5),
        ("cm", "inches", "5 ft 11 in", 71),
        ("cm", "inches", "5 feet, 11 inches", 71),
        ("cm", "inches", "5'11\"", 71),
        ("cm", "inches", "5 ft 5 in", 65),
        ("hours", "minutes", "1 hour 30 minutes", 90),
        ("minutes", "seconds", "1 hour 30 minutes", 5400),
        ("liters", "ml", "1 l 250 ml", 1250),
    ],
)
@pytest.mark.parametrize("opening", [(), ("hi",)])
async def test_the_parts_of_a_quantity_are_summed(chat_with, opening, unit, target, answer, stored):
    chat = await chat_with(form(load=measured(unit, target)))
    assert (await replies(chat, *opening, answer))[-1] == f"={stored}"


@pytest.mark.parametrize("keys", [[], ["satisfied_by: [user_input]"]])
async def test_a_request_may_bring_a_quantity_in_parts(chat_with, keys):
    chat = await chat_with(DESK, form(weight=measured("kg", "ounces", *keys)), entry="Desk")
    assert await replies(chat, "I want to send a parcel of 2 lb 8 oz") == ["=40"]


async def test_alternatives_that_a_request_brings_keep_their_unit(chat_with):
    chat = await chat_with(DESK, form(weight=measured("kg", "ounces")), entry="Desk")
    assert await replies(chat, "I want to send a parcel of 8 or 9 oz") == ["=8\n\n=9"]


async def test_an_amount_that_opens_a_remark_is_not_added(chat_with):
    chat = await chat_with(form(load=measured("kg", "grams")))
    assert (await replies(chat, "hi", "5 kg, 500 g of which is packaging"))[-1] != "=5500"


@pytest.mark.parametrize(
    ("answer", "choices", "pick", "reply"),
    [
        ("2 lb or 3 lb", "2 lbs or 3 lbs", "2", "=32"),
        ("2 or 3 lb", "2 lbs or 3 lbs", "the first", "=32"),
        ("2 or 3 lb", "2 lbs or 3 lbs", "3 lb", "=48"),
        ("2 or 3 lb", "2 lbs or 3 lbs", "2 oz", "=2"),
        ("2 or 3 lb", "2 lbs or 3 lbs", "4", UNCLEAR),
        ("8 oz or 3 lb", "8 ounces or 3 lbs", "the second", "=48"),
        ("2 lb 8 oz or 3 lb", "2 lb 8 oz or 3 lbs", "the first", "=40"),
        ("1 or 2", "1 or 2", "the first", "=35.273962"),
    ],
)
@pytest.mark.parametrize("routed", [False, True])
async def test_a_choice_keeps_its_unit(chat_with, routed, answer, choices, pick, reply):
    sources = [DESK] * routed + [form(load=measured("kg", "ounces"))]
    chat = await chat_with(*sources, entry="Desk" if routed else "Form")
    _, asked, last = await replies(chat, "I want to send a parcel", answer, pick)
    assert (asked, last) == (f"Which load? Do you mean {choices}?", reply)


@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        ("5 miles", WRONG_UNIT),
        ("3 tons", WRONG_UNIT),
        ("5 ft 11 in", WRONG_UNIT),
        ("3 kg 500", UNCLEAR),
        ("2 lb or 2 kg", UNCLEAR),
        ("2 or 3 tons", UNCLEAR),
        ("not 2 lb 8 oz", UNCLEAR),
        ("heavy", "I need a number.\n\nWhich load?"),
    ],
)
async def test_a_refused_quantity_is_told_what_is_wrong(chat_with, answer, reply):
    chat = await chat_with(form(load=measured("kg", "grams")))
    assert (await replies(chat, "hi", answer, "3"))[1:] == [reply, "=3000"]


@pytest.mark.parametrize("answer", ["2 lb 8 oz", "5 ft 11 in", "1 hour 30 minutes"])
async def test_a_field_with_no_unit_takes_no_part_of_a_quantity(chat_with, answer):
    chat = await chat_with(form(load=["type: number"]))
    assert (await replies(chat, "hi", answer))[-1] == UNCLEAR


@pytest.mark.parametrize("in_flow", [True, False])
@pytest.mark.parametrize(
    ("answer", "reply"),
    [("5", "=5"), ("500 grams", "=0.5"), ("2 kg 250 grams", "=2.25"), ("5 miles", WRONG_UNIT)],
)
async def test_a_field_with_only_a_unit_is_stored_in_it(chat_with, in_flow, answer, reply):
    source = form(load=["type: number", "semantics:", "  unit: kg"])
    if not in_flow:
        source = source.partition("FLOW:")[0]
        source += 'COMPLETE:\n  - WHEN: load IS SET\n    RESPOND: "={{load}}"\n'
    assert (await replies(await chat_with(source), "hi", answer))[-1] == reply


async def test_the_parts_of_a_quantity_may_have_a_field_each(chat_with):
    chat = await chat_with(form(feet=["type: number"], inches=["type: number"]))
    assert await replies(chat, "5 feet 11 inches") == ["=5|11"]


async def test_a_corrected_number_is_converted_once_and_its_original_kept(chat_with):
    source = form(load=measured("km", "meters"), note=[]).replace("{{note}}", "{{_original.load}}")
    said = await replies(await chat_with(source), "5 km", "no wait, it's 7 km", "none")
    assert said[-1] == "=7000|7"


async def test_a_model_that_repeats_the_converted_number_changes_nothing(chat_with):
    model = extracting({"load": 5}, {"load": 5000, "note": "fragile"})
    source = form(corrections=True, load=measured("km", "meters"), note=[])
    chat = await chat_with(source, model=model)
    assert (await replies(chat, "it goes 5 km", "mark it fragile"))[-1] == "=5000|fragile"


@pytest.mark.parametrize(
    "route", ["HANDOFF:\n  - TO: Form\n    PASS: [load]", "HANDOFF:\n  - TO: Form"]
)
async def test_a_number_that_a_route_brings_is_converted(chat_with, route):
    desk = (
        'AGENT: Desk\nGOAL: "Weigh"\nGATHER:\n  load:\n    type: number\n'
        f"{route}\n    WHEN: load IS SET\n"
    )
    chat = await chat_with(desk, form(load=measured("kg", "grams")), entry="Desk")
    assert (await replies(chat, "hi", "5"))[-1] == "=5000"


async def test_a_converted_number_is_not_converted_again_by_the_next_agent(chat_with):
    target = form(load=measured("kg", "grams"))
    desk = target.replace("AGENT: Form", "AGENT: Desk\nHANDOFF:\n  - TO: Form\n    PASS: [load]")
    desk = desk.partition("    RESPOND:")[0] + "    DO:\n      - HANDOFF: Form\n"
    assert (await replies(await chat_with(desk, target, entry="Desk"), "hi", "5"))[-1] == "=5000"


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        (measured("USD", "EUR"), "from `USD` to `EUR`"),
        (measured("kg", "miles"), "from `kg` to `miles`"),
        (measured("kg", "lbs", "list: true"), "on a list or a range"),
        (measured("kg", "lbs", "range: true"), "on a list or a range"),
        (["list: true", "range: true"], "`range` beside `list`"),
        (measured("kg", "lbs")[1:], "on a field that is no number"),
        (["type: number", "semantics:", "  convert_to: lbs"], "with no `unit`"),
    ],
)
def test_a_shape_or_conversion_that_cannot_run_is_a_warning(keys, told):
    (found,) = compiled(form(load=keys).split("\n", 2)[2]).diagnostics
    assert (found.code, told in found.message) == ("FF_UNSUPPORTED", True)


async def test_a_field_outside_a_flow_is_not_converted_and_says_so(chat_with):
    source = form(load=measured("kg", "lbs")).partition("FLOW:")[0]
    source += 'COMPLETE:\n  - WHEN: load IS SET\n    RESPOND: "{{load}}"\n'
    (found,) = compiled(source.split("\n", 2)[2]).diagnostics
    assert "`convert_to` outside a flow" in found.message
    assert (await replies(await chat_with(source), "hi", "5"))[-1] == "5"


def when(condition):
    return ["activation:", f'  when: "{condition}"']


SIZE = ["options: [small, large]"]


@pytest.mark.parametrize(("size", "last"), [("small", "=small|"), ("large", "Which strap?")])
async def test_a_condition_waits_for_the_field_that_it_reads(chat_with, size, last):
    source = form(size=SIZE, strap=when("size != 'small'"))
    chat = await chat_with(source, model=ScriptedModel(lambda _: {}))
    assert await replies(chat, "hi", size) == ["Which size?", last]


async def test_a_condition_may_test_that_an_optional_field_is_absent(chat_with):
    source = form(mail=["type: email", "required: false"], phone=when("mail IS NOT SET"))
    assert await replies(await chat_with(source), "hi") == ["Which phone?"]


async def test_a_correction_tells_what_it_has_cleared(chat_with):
    follows = ["activation: progressive", "depends_on: [size]"]
    chat = await chat_with(form(corrections=True, size=SIZE, strap=follows, note=[]))
    await replies(chat, "small", "leather")
    turn = await chat.send("no wait, make it large")
    assert turn.reply == "I've updated the size. So I need to ask again for: strap.\n\nWhich strap?"
    assert events(turn, "correction_invalidation") == [
        {"agent": "Form", "correctedFields": ["size"], "invalidatedFields": ["strap"]}
    ]


def in_unit(unit, type="number"):
    return [f"type: {type}", "semantics:", f"  unit: {unit}"]


@pytest.mark.parametrize(
    ("unit", "answer", "stored"),
    [
        ("minutes", "1h 30m", 90),
        ("minutes", "1h30m", 90),
        ("minutes", "It took 1 hr 30 m", 90),
        ("seconds", "1h 2m 3s", 3723),
        ("minutes", "2 hours and a half", 150),
        ("lbs", "11 st 4 lb", 158),
        ("lbs", "11st 4lb", 158),
        ("ounces", "2 lbs 8 ozs", 40),
        ("inches", "5 ft 11 ins", 71),
        ("inches", "5 ft. 11 in.", 71),
        ("cm", "180 cms", 180),
        ("days", "5 working days", 5),
        ("hours", "8 hours a day", 8),
        ("years", "6 months", 0.5),
        ("months", "2 years 3 months", 27),
        ("years", "I am 30 years old", 30),
        ("nights", "3 nights", 3),
        ("business_days", "3 days", 3),
        ("GBP", "20 pounds", 20),
    ],
)
async def test_a_quantity_is_read_as_it_is_commonly_written(chat_with, unit, answer, stored):
    chat = await chat_with(form(load=in_unit(unit)))
    assert (await replies(chat, "hi", answer))[-1] == f"={stored}"


@pytest.mark.parametrize(
    ("unit", "answer", "read"),
    [
        ("minutes", "1 hour 30 mns", 1),
        ("minutes", "1 hour 30 mns", 60),
        ("minutes", "1 hour plus thirty mns", 1),
        ("minutes", "1 hur 30 minutes", 30),
        ("minutes", "1 hur and 30", 30),
        ("lbs", "21st 4lb", 4),
        ("lbs", "11 stn, 4 lb", 4),
        ("cm", "5 ft 11 inchs", 5),
        ("cm", "5 ft, 11 inches tall", 5),
        ("kg", "two 5 kg bags", 5),
        ("hours", "5 working days", 5),
        ("meters", "5 square meters", 5),
        ("years", "6 weeks", 6),
        ("nights", "6 months", 6),
        ("tons", "20 pounds", 20),
    ],
)
@pytest.mark.parametrize("by_model", [False, True])
async def test_a_part_or_another_unit_is_never_stored(chat_with, by_model, unit, answer, read):
    model = ScriptedModel(lambda prompt: {"load": read} if answer in repr(prompt) else {})
    chat = await chat_with(form(load=in_unit(unit)), **({"model": model} if by_model else {}))
    assert "Which load?" in (await replies(chat, "hi", answer))[-1]


@pytest.mark.parametrize(
    ("unit", "words", "read", "stored"),
    [
        ("minutes", "an hour and a half", 90, 90),
        ("minutes", "an hour and a half", 1.5, 90),
        ("minutes", "1h 30m", 90, 90),
        ("kg", "11 st 4 lb", 71.67, 71.67),
        ("days", "5 working days", 5, 5),
        ("kg", "order 1042, 5 kg", 5, 5),
    ],
)
async def test_a_models_right_reading_is_taken(chat_with, unit, words, read, stored):
    chat = await chat_with(form(load=in_unit(unit)), model=extracting({"load": read}))
    assert await replies(chat, f"Put down {words}") == [f"={stored}"]


@pytest.mark.parametrize("routed", [False, True])
async def test_the_number_beside_a_quantity_may_be_another_fields(chat_with, routed):
    sources = [DESK] * routed + [form(weight=in_unit("kg"), boxes=["type: integer"])]
    chat = await chat_with(*sources, entry="Desk" if routed else "Form")
    assert await replies(chat, "I want to send a parcel of 5 kg, 2 boxes") == ["=5|2"]


@pytest.mark.parametrize(
    ("unit", "answer", "reply"),
    [
        ("days", "48 hours", "=2"),
        ("minutes", "1.5 hours", "=90"),
        ("days", "36 hours", WRONG_UNIT.replace("kg", "days")),
        ("days", "1.5 days", UNCLEAR),
    ],
)
async def test_an_integer_takes_only_a_whole_amount(chat_with, unit, answer, reply):
    chat = await chat_with(form(load=in_unit(unit, "integer")))
    assert (await replies(chat, "hi", answer))[-1] == reply
