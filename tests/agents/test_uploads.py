"""A step that waits for a file."""

from textwrap import indent

import pytest

from fanfold import FanfoldError
from fanfold.abl import compile_sources
from fanfold.engine.errors import ChangedRun
from fanfold.testing import ScriptedModel, tool_call
from tests.agents.support import events, lines

PHOTO = {"id": "f_1", "mime_type": "image/jpeg"}
PDF = {"id": "f_2", "mime_type": "application/pdf"}
ASK = "Send a photo of the damage."
UNUSED = "I haven't used the file that you sent."


def claims(*keys, step="", name="Claims", category="image"):
    waiting = indent("\n".join([f"category: {category}", *keys]), "      ")
    return f"""\
AGENT: {name}
GOAL: "Take a claim for a damaged bike"
FLOW:
  photo:
    REASONING: false
    AWAIT_ATTACHMENT:
      name: damage
      prompt: "{ASK}"
{waiting}
{indent(step, "    ")}
    THEN: done
  done:
    REASONING: false
    RESPOND: "{name} has [{{{{damage}}}}]."
    THEN: COMPLETE
  late:
    REASONING: false
    RESPOND: "Too late."
    THEN: COMPLETE
"""


def outcomes(turn):
    return [each["outcome"] for each in events(turn, "await_attachment")]


@pytest.fixture
def asked(chat_with):
    async def asked(*sources, **settings):
        chat = await chat_with(*sources, **settings)
        turn = await chat.send("My bike is damaged")
        assert [(q.text, q.kind) for q in turn.questions] == [(ASK, "attachment")]
        return chat

    return asked


@pytest.mark.parametrize("text", ["", "Here it is", "Do you sell gift cards?"])
async def test_the_step_waits_through_a_restart_and_takes_the_files_id(asked, load, disk, text):
    await asked(claims(), store=disk)
    chat = (await load(store=disk)).conversation("c")
    turn = await chat.send(text, attachments=[PHOTO])
    assert (turn.reply, turn.status, outcomes(turn)) == (
        "Claims has [f_1].",
        "completed",
        ["received"],
    )


async def test_words_and_a_file_of_another_kind_are_asked_again(asked):
    chat = await asked(claims())
    turn = await chat.send("f_1")
    assert (turn.reply, outcomes(turn)) == (ASK, ["no_file"])
    turn = await chat.send(attachments=[PDF])
    assert lines(turn) == ["I can't use that kind of file.", ASK]
    assert outcomes(turn) == ["category_mismatch"]
    turn = await chat.send(attachments=[PDF, PHOTO, PHOTO | {"id": "f_3"}])
    assert turn.reply == "Claims has [f_1]."


@pytest.mark.parametrize(
    ("category", "mime_type", "taken"),
    [
        ("document", "Text/Plain; charset=utf-8", True),
        ("document", "application/vnd.oasis.opendocument.text", True),
        ("document", "application/octet-stream", False),
        ("document", "image/png", False),
        ("audio", "audio/ogg", True),
        ("video", "audio/ogg", False),
    ],
)
async def test_a_files_kind_follows_its_type(asked, category, mime_type, taken):
    chat = await asked(claims(category=category))
    turn = await chat.send(attachments=[{"id": "f", "mime_type": mime_type}])
    assert outcomes(turn) == ["received" if taken else "category_mismatch"]


async def test_words_skip_a_file_that_is_not_required_and_clear_an_earlier_one(asked):
    chat = await asked(claims("REQUIRED: false"), variables={"damage": "old"})
    assert outcomes(await chat.send(attachments=[PDF])) == ["category_mismatch"]
    assert (await chat.send("I have none")).reply == "Claims has []."


@pytest.mark.parametrize("message", [{"text": "Wait"}, {"attachments": [PHOTO]}])
async def test_a_message_after_the_timeout_leads_to_on_timeout(asked, later, message):
    chat = await asked(claims("timeout: 60", "on_timeout: late"))
    later(seconds=40)
    assert (await chat.send("One moment")).reply == ASK
    later(seconds=40)
    turn = await chat.send(**message)
    assert (turn.reply, outcomes(turn)) == ("Too late.", ["timeout"])


async def test_with_no_on_timeout_the_step_says_so_and_waits_on(asked, later):
    chat = await asked(claims("timeout: 60"))
    later(minutes=2)
    assert "ran out" in lines(await chat.send("Wait"))[0]
    later(minutes=2)
    assert (await chat.send(attachments=[PHOTO])).reply == "Claims has [f_1]."


async def test_attempts_and_digressions_apply(asked):
    step = "MAX_ATTEMPTS: 2\nON_EXHAUSTED: late\nDIGRESSIONS:\n  - INTENT: why\n    RESPOND: Proof."
    chat = await asked(claims(step=step))
    turn = await chat.send("why?")
    assert (turn.reply, [q.kind for q in turn.questions]) == ("Proof.", ["attachment"])
    assert outcomes(await chat.send("this is why", attachments=[PDF])) == ["category_mismatch"]
    assert (await chat.send(attachments=[PDF])).reply == "Too late."


async def test_one_file_answers_one_step_and_its_words_fill_no_field(asked):
    step = 'GATHER:\n  - cause:\n      prompt: "What happened?"'
    second = '    AWAIT_ATTACHMENT:\n      name: bill\n    RESPOND: "{{cause}} {{bill}} '
    chat = await asked(claims(step=step).replace('    RESPOND: "Claims', f"{second}Claims"))
    assert (await chat.send("Here", attachments=[PHOTO])).reply == "What happened?"
    turn = await chat.send("A fall", attachments=[PDF])
    assert (turn.reply, len(events(turn, "attachment_unused"))) == ("Please send the file.", 1)
    assert (await chat.send(attachments=[PDF])).reply == "A fall f_2 Claims has [f_1]."


async def test_the_customer_hears_of_a_file_that_nothing_waits_for(chat_with):
    chat = await chat_with('AGENT: A\nGOAL: "Talk"', model=ScriptedModel(["Hello."]))
    assert (await chat.send(attachments=[PHOTO])).reply == UNUSED
    assert lines(await chat.send("Hi", attachments=[PHOTO])) == ["Hello.", UNUSED]


async def test_a_repeated_message_id_is_one_turn_and_is_refused_for_another_file(asked):
    chat = await asked(claims())
    first = await chat.send(attachments=[PHOTO], message_id="m")
    again = await chat.send(attachments=[PHOTO], message_id="m")
    assert (again.run, again.reply) == (first.run, first.reply)
    with pytest.raises(ChangedRun):
        await chat.send(attachments=[PHOTO | {"id": "f_9"}], message_id="m")


@pytest.mark.parametrize(
    ("attachments", "words"),
    [
        (PHOTO, "attachments: "),
        ("f_1", "attachments: "),
        ([PHOTO] * 11, "at most 10"),
        ([{"id": "f"}], r"attachments\[0\]\['mime_type'\]"),
        ([PHOTO | {"id": 7}], r"\['id'\]"),
        ([PHOTO | {"id": "a\nb"}], "printable"),
        ([PHOTO | {"id": "a" * 257}], "printable"),
        ([PHOTO | {"mime_type": "png"}], "like image/png"),
        ([PHOTO | {"data": "AAAA"}], r"\['data'\]"),
        ([], "empty"),
    ],
)
async def test_malformed_attachments_are_refused(chat_with, attachments, words):
    with pytest.raises(FanfoldError, match=words):
        await (await chat_with(claims())).send(attachments=attachments)


DESK = """
SUPERVISOR: Desk
GOAL: "Serve riders"
INTENTS:
  claim: "Report a damaged bike"
  hours: "Ask when the shop is open"
HANDOFF:
  - TO: Claims
    WHEN: intent.category == "claim"
    RETURN: true
DELEGATE:
  - TO: Hours
    WHEN: intent.category == "hours"
"""
HOURS = """
AGENT: Hours
GOAL: "Tell when the shop is open"
FLOW:
  tell:
    REASONING: false
    RESPOND: "Nine to five."
    THEN: COMPLETE
"""


@pytest.mark.parametrize(
    ("text", "more"),
    [
        ("", []),
        ("Here you go", []),
        ("This is the photo of my damaged bike", []),
        ("When is the shop open?", ["Nine to five."]),
    ],
)
async def test_a_file_reaches_the_specialist_that_asked_for_it(asked, text, more):
    chat = await asked(DESK, claims(), HOURS)
    turn = await chat.send(text, attachments=[PHOTO])
    assert lines(turn) == ["Claims has [f_1].", *more]
    assert {request.status for request in turn.requests} == {"answered"}


@pytest.mark.parametrize("text", ["", "Here you go", "I took this one yesterday evening"])
async def test_a_file_reaches_the_specialist_that_a_model_chose(asked, text):
    def route(prompt):
        return {} if prompt.output else [tool_call("handoff_to_Claims", request="A claim")]

    desk = 'SUPERVISOR: Desk\nGOAL: "Serve"\nHANDOFF:\n'
    desk += '  - TO: Claims\n    WHEN: "A claim"\n    RETURN: true'
    chat = await asked(desk, claims(), model=ScriptedModel(route))
    assert (await chat.send(text, attachments=[PHOTO])).reply == "Claims has [f_1]."


async def test_a_file_that_comes_with_a_cancellation_is_not_taken(asked):
    turn = await (await asked(DESK, claims(), HOURS)).send("Never mind", attachments=[PHOTO])
    assert (outcomes(turn), turn.questions) == ([], [])


async def test_of_two_branches_that_wait_the_file_goes_to_the_one_that_is_named(chat_with):
    desk = 'SUPERVISOR: Desk\nGOAL: "Serve"\nMULTI_INTENT:\n  strategy: parallel\nDELEGATE:\n'
    names = ("Frame", "Wheel")
    desk += "".join(f'  - TO: {name}\n    PURPOSE: "{name}"\n' for name in names)
    calls = [tool_call(f"delegate_to_{name}", request=name) for name in names]
    chat = await chat_with(
        desk,
        *(claims(name=name) for name in names),
        model=ScriptedModel([calls]),
        runtime={"branch_questions": "ask", "merge": "join"},
    )
    frame, wheel = (await chat.send("frame and wheel")).questions
    turn = await chat.send(attachments=[PHOTO])
    assert (lines(turn)[0], turn.questions) == (UNUSED, [frame, wheel])
    turn = await chat.send(attachments=[PHOTO], reply_to=wheel.id)
    assert ("Wheel has [f_1]." in turn.reply, turn.questions) == (True, [frame])
    assert "Frame has [f_3]." in (await chat.send(attachments=[PHOTO | {"id": "f_3"}])).reply


def errors(source):
    return [each.code for each in compile_sources({"a.abl": source}).errors]


@pytest.mark.parametrize(
    "source",
    [
        claims(category="picture"),
        claims("max_size_mb: 5"),
        claims("timeout: 0"),
        claims("required: maybe"),
        claims().replace("name: damage", "required: true"),
        claims(step="AWAIT_ATTACHMENT:\n  name: other"),
    ],
    ids=["category", "unknown key", "timeout", "required", "no name", "twice"],
)
def test_a_wait_that_cannot_be_kept_to_is_an_error(source):
    assert errors(source) == ["INVALID_AWAIT_ATTACHMENT"]


@pytest.mark.parametrize(
    "step",
    [
        "SECURE_INPUT:\n  name: pin",
        "secure_inputs:\n  name: pin",
        "MODEL_CONTEXT: exclude",
        "DELEGATE: Workshop",
        "CONSTRAINTS:\n  - REQUIRE damage IS SET",
        "PARALEL:\n  - CALL: look",
        "DO:\n  - PARALLEL:\n      - CALL: look",
        "ON_SUCCESS:\n  AWAIT_ATTACHMENT:\n    name: bill",
    ],
)
def test_a_key_that_a_step_cannot_do_without_is_an_error_where_it_would_not_run(step):
    assert errors(claims(step=step)) == ["FF_STEP_KEY_REFUSED"]
