from datetime import UTC, datetime

import pytest

from fanfold.engine.scope import Scope
from fanfold.testing import ScriptedModel, http_error


def form(corrections=False, **fields):
    """A flow that gathers the fields, given as lists of keys, and then shows them."""
    declared = "".join(
        f'  {name}:\n    prompt: "Which {name}?"\n' + "".join(f"    {key}\n" for key in keys)
        for name, keys in fields.items()
    )
    shown = "|".join(f"{{{{{name}}}}}" for name in fields)
    return (
        f'AGENT: Form\nGOAL: "Fill in a form"\nGATHER:\n{declared}'
        f"FLOW:\n  ask:\n    REASONING: false\n    GATHER: [{', '.join(fields)}]\n"
        f"    CORRECTIONS: {str(corrections).lower()}\n    THEN: show\n"
        f'  show:\n    REASONING: false\n    RESPOND: "={shown}"\n    THEN: COMPLETE\n'
    )


async def replies(chat, *messages):
    return [(await chat.send(message)).reply for message in messages]


@pytest.fixture(autouse=True)
def a_wednesday(monkeypatch):
    monkeypatch.setattr(Scope, "now", lambda _: datetime(2030, 5, 15, 12, tzinfo=UTC))


@pytest.mark.parametrize(
    ("keys", "answer", "stored"),
    [
        (["type: string"], "Zoë Brontë", "Zoë Brontë"),
        (["type: number"], "1,200.5", "1200.5"),
        (["type: NUMBER"], "twenty five", "25"),
        (["type: integer"], "3.9", "3"),
        (["type: currency"], "$49.99 please", "49.99"),
        (["type: boolean"], "Y", "true"),
        (["type: boolean"], "no thanks", "false"),
        (["type: date"], "tomorrow", "2030-05-16"),
        (["type: date"], "3 June 2031", "2031-06-03"),
        (["type: date", "semantics:", "  temporal: future"], "Friday", "2030-05-17"),
        (["type: email"], "It's Ada@Example.COM.", "ada@example.com"),
        (["type: phone"], "(415) 555-2671", "+14155552671"),
        (["type: enum", "options: [Lost, Stolen]"], "it was stolen", "Stolen"),
        (["validate: enum(red, blue)"], "BLUE", "blue"),
        (['validate: "^[A-Z]{2}\\d{3}$"'], "AB123", "AB123"),
        (['extraction_pattern: "ref (\\d+)"', "extraction_group: 1"], "see ref 77 there", "77"),
        (["type: number", "list: true"], "3, 4 and 5", "[3, 4, 5]"),
        (["type: number", "range: true"], "between 10 and 20", '{"low": 10, "high": 20}'),
    ],
)
async def test_an_answer_is_stored_as_its_type(chat_with, keys, answer, stored):
    asked, shown = await replies(await chat_with(form(value=keys)), "Hello", answer)
    assert asked == "Which value?"
    assert shown.replace(" ", "") == f"={stored}".replace(" ", "")


@pytest.mark.parametrize(
    ("keys", "answer"),
    [
        (["type: number"], "quite a lot"),
        (["type: boolean"], "perhaps"),
        (["type: date"], "whenever"),
        (["type: date", "semantics:", "  temporal: future"], "1 January 2020"),
        (["type: date", "semantics:", "  temporal: past"], "1 January 2040"),
        (["type: email"], "ada at example"),
        (["type: phone"], "12"),
        (["options: [red, blue]"], "green"),
        (['validate: "^\\d{4}$"'], "12345"),
        (["options: [red, blue]", "list: true"], "green"),
        (["type: string"], "Why do you need that?"),
        (["type: string"], "Thanks"),
    ],
)
async def test_what_is_no_value_is_not_stored_and_is_asked_for_again(chat_with, keys, answer):
    _, again = await replies(await chat_with(form(value=keys)), "Hello", answer)
    assert again.endswith("Which value?")


@pytest.mark.parametrize("answer", ["1042", "It's 1042", "order 1042, thanks", "#1042"])
async def test_a_number_is_picked_out_of_its_answer(chat_with, answer):
    assert (await replies(await chat_with(form(order_id=[])), "Hi", answer))[1] == "=1042"


@pytest.mark.parametrize(
    ("pattern", "written", "stored"),
    [
        ("TKT-[0-9]{6}", "tkt-123456", "TKT-123456"),
        ("TKT-[0-9]{6}", "Tkt-123456", "TKT-123456"),
        ("tkt-[0-9]{6}", "tkt-123456", "tkt-123456"),
        ("(?i)TKT-[0-9]{6}", "tkt-123456", "tkt-123456"),
    ],
)
@pytest.mark.parametrize("with_model", [False, True])
async def test_a_code_is_stored_in_its_patterns_case(
    chat_with, with_model, pattern, written, stored
):
    model = ScriptedModel(lambda _: {"ticket": written}) if with_model else None
    chat = await chat_with(form(ticket=[f'extraction_pattern: "{pattern}"']), model=model)
    assert await replies(chat, f"Please look at ticket {written}") == [f"={stored}"]


@pytest.mark.parametrize(
    ("keys", "reply"), [([], "Which name?"), (['extraction_hints: ["I am Bo"]'], "=Ada")]
)
async def test_a_flows_opening_message_fills_a_string_only_if_it_has_hints(chat_with, keys, reply):
    chat = await chat_with(form(name=keys), model=ScriptedModel(lambda _: {"name": "Ada"}))
    assert await replies(chat, "Hello, I am Ada") == [reply]


async def test_with_no_model_a_bare_answer_fills_only_the_field_asked(chat_with):
    chat = await chat_with(form(adults=["type: integer"], children=["type: integer"], name=[]))
    assert await replies(chat, "A table for 2", "2", "1", "Ada") == [
        "Which adults?",
        "Which children?",
        "Which name?",
        "=2|1|Ada",
    ]


async def test_unasked_fields_are_filled_by_type_and_options(chat_with):
    chat = await chat_with(form(mail=["type: email"], size=["options: [small, large]"], name=[]))
    said = await replies(chat, "A large one, and write to a@b.org", "Ada")
    assert said == ["Which name?", "=a@b.org|large|Ada"]


async def test_a_model_reads_all_fields_in_one_call_and_all_are_asked_together(chat_with):
    model = ScriptedModel([{"city": "Oslo", "name": "Ada"}])
    chat = await chat_with(form(city=[], name=[]), model=model)
    assert await replies(chat, "Hello", "Ada, from Oslo") == [
        "Which city?\nWhich name?",
        "=Oslo|Ada",
    ]


@pytest.mark.parametrize(
    "answer", ["no JSON", "[1]", {"other": 1}, {"city": None}, http_error(400)]
)
async def test_a_model_that_cannot_extract_leaves_it_to_the_local_reading(chat_with, answer):
    chat = await chat_with(form(city=[]), model=ScriptedModel(lambda _: answer))
    assert (await replies(chat, "Hello", "Oslo"))[1] == "=Oslo"


async def test_a_models_value_must_pass_the_fields_checks(chat_with):
    fields = form(code=['validate: "^\\d{4}$"', 'retry_prompt: "Four digits."'])
    chat = await chat_with(fields, model=ScriptedModel(lambda _: {"code": "12"}))
    assert (await replies(chat, "Hello", "12"))[1] == "Four digits."


async def test_running_out_of_retries_is_a_validation_error(chat_with):
    handler = 'ON_ERROR:\n  validation_error:\n    RESPOND: "Enough."\n    THEN: COMPLETE\n'
    chat = await chat_with(form(code=['validate: "^\\d{4}$"', "max_retries: 2"]) + handler)
    _, first, second = await replies(chat, "Hello", "123", "12345")
    assert ("Enough." in first, "Enough." in second) == (False, True)


@pytest.mark.parametrize("declared", ["    CORRECTIONS: true\n", ""])
async def test_a_filled_field_is_corrected_whether_or_not_the_step_says_so(chat_with, declared):
    source = form(size=["options: [small, large]"], count=["type: integer"])
    chat = await chat_with(source.replace("    CORRECTIONS: false\n", declared))
    said = await replies(chat, "large", "actually make it small", "2")
    assert said[-1].endswith("=small|2")


@pytest.mark.parametrize(("allowed", "size"), [(True, "small"), (False, "large")])
async def test_a_mere_mention_changes_a_filled_field_only_under_corrections(
    chat_with, allowed, size
):
    chat = await chat_with(form(allowed, size=["options: [small, large]"], count=["type: integer"]))
    said = await replies(chat, "large", "2, they are for my small dogs")
    assert said[-1].endswith(f"={size}|2")


async def test_optional_default_and_inactive_fields_are_not_asked(chat_with):
    fields = form(
        gift=["type: boolean"],
        note=["required: false"],
        wrap=["default: plain"],
        card=["activation:", "  when: gift == true"],
    )
    assert await replies(await chat_with(fields), "Hello", "no") == ["Which gift?", "=false|||"]
    again = (await chat_with(fields)).send
    await again("Hello")
    assert (await again("yes")).reply == "Which card?"


async def test_an_entity_lends_its_values_and_synonyms(chat_with):
    entity = "ENTITIES:\n  cabin:\n    TYPE: enum\n    VALUES: [economy, business]\n"
    entity += "    SYNONYMS:\n      economy: [coach, cheapest]\n"
    chat = await chat_with(form(seat=["entity_ref: cabin"]) + entity)
    assert await replies(chat, "The cheapest, please") == ["=economy"]


async def test_a_date_is_read_in_the_hosts_time_zone(chat_with):
    chat = await chat_with(form(day=["type: date"]), context={"timezone": "Pacific/Kiritimati"})
    assert (await replies(chat, "Hello", "today"))[1] == "=2030-05-16"


@pytest.mark.parametrize(
    ("answer", "stored"),
    [
        ("zurich", "Zürich"),
        ("To ZURICH, please", "Zürich"),
        ("to Zu\u0308rich", "Zürich"),
        ("Not Zurich but Málaga", "Malaga"),
        ("Pena", "Pena"),
        ("to Peña", "Peña"),
    ],
)
async def test_accents_count_only_where_they_tell_options_apart(chat_with, answer, stored):
    chat = await chat_with(form(town=["options: [Zürich, Malaga, Pena, Peña]"]))
    assert await replies(chat, "Hello", answer) == ["Which town?", f"={stored}"]


@pytest.mark.parametrize("unit", ["kg", "kilos", "kilograms"])
async def test_a_unit_is_known_by_its_other_names(chat_with, unit):
    chat = await chat_with(
        """
AGENT: Post
GOAL: "Price a parcel"
GATHER:
  kilos:
    type: number
    prompt: "How many kilos?"
  days:
    type: number
    prompt: "Within how many days?"
COMPLETE:
  - WHEN: kilos IS SET AND days IS SET
    RESPOND: "{{kilos}} in {{days}}."
"""
    )
    assert (await chat.send(f"I have 4 {unit} to send within 2 days")).reply == "4 in 2."


@pytest.mark.parametrize("key", ["sensitive: yes", "type: passcode", "type: password"])
async def test_other_ways_to_mark_a_field_as_sensitive(chat_with, key):
    assert (await replies(await chat_with(form(pin=[key])), "hi", "7351"))[-1] == "=[redacted]"
