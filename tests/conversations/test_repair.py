"""Corrections, calling off, side questions and two moves in a message, at every kind of pause."""

import re
from dataclasses import dataclass

import pytest

from fanfold.testing import tool_call
from tests.conversations.print_shop import (
    ASK_JOB,
    HOURS,
    IDENTIFIES,
    IDENTITY,
    JOB,
    ROUTES,
    TWO,
    asked,
    counter,
    fates,
    gather,
    ledger,
    reading,
    route,
    specialist,
)


@dataclass(frozen=True)
class Pause:
    """`opening` leads to a question of this `kind`, and its `answer` to the tool call `done`."""

    opening: str
    kind: str
    answer: str
    done: tuple
    strategy: str = "parallel"

    async def reach(self, shop):
        # A model asks for the supervisor's fields itself, so the counter holds only what it plans.
        held = {"detector": "cascade"} if self is PAUSES["held field"] and shop.model else {}
        turn = await shop.open(counter(self.strategy), **held).say(self.opening)
        assert asked(turn) == [self.kind]
        shop.done.clear()
        return turn

    def read(self, **more):
        decision = "yes" if self.answer == "yes" else None
        return reading(answer=self.answer, decision=decision, **more)


PAUSES = {
    "held field": Pause("Send me the invoice", "field", "4417", ("invoice", "4417")),
    "child's field": Pause(
        "I need a courier to Leith", "field", "Gorgie", ("courier", "Leith", "Gorgie")
    ),
    "confirmation": Pause("Please cancel job 4417", "confirmation", "yes", ("cancel", "4417")),
    "menu": Pause(TWO, "menu", "2", ("invoice", "4417"), "disambiguate"),
    "offer": Pause(TWO, "offer", "yes", ("invoice", "4417"), "primary_queue"),
}
at_every_pause = pytest.mark.parametrize("pause", PAUSES.values(), ids=PAUSES)


@at_every_pause
@pytest.mark.parametrize("words", ["never mind", "Forget it, thanks", "oh, don't bother"])
async def test_a_request_is_called_off(shop, pause, words):
    await pause.reach(shop)
    turn = await shop.say(words, answers=reading(cancel=words))
    assert (turn.questions, shop.done) == ([], [])
    assert turn.requests
    assert not {"waiting", "queued"} & {each.status for each in turn.requests}
    await shop.say(pause.answer)
    assert pause.done not in shop.done or pause.kind == "field"


@at_every_pause
@pytest.mark.parametrize("words", ["Is job 6088 ready?", "Hang on, first, is job 6088 ready yet?"])
async def test_the_open_question_is_asked_again_after_a_side_question(shop, pause, words):
    before = await pause.reach(shop)
    turn = await shop.say(words, answers=reading(request=words))
    assert ("Progress", "answered", {"job": "6088"}) in ledger(turn)
    assert [each.text for each in turn.questions] == [before.questions[0].text]
    assert turn.reply.endswith(before.questions[0].text)
    await shop.say(pause.answer)
    assert shop.done == [("progress", "6088"), pause.done]


@pytest.mark.parametrize("name", ["confirmation", "menu", "offer"])
async def test_a_side_question_with_several_values_does_not_repeat_the_open_request(shop, name):
    pause, words = PAUSES[name], "Are jobs 5203 and 6088 ready?"
    await pause.reach(shop)
    turn = await shop.say(words, answers=reading(request=words))
    about = [each.target for each in turn.requests if re.search("5203|6088", each.text)]
    assert about == ["Progress", "Progress"]


@at_every_pause
@pytest.mark.parametrize("joint", [", and ", ". Also, "])
async def test_an_answer_and_a_new_request_are_both_served(shop, pause, joint):
    await pause.reach(shop)
    request = "is job 6088 ready?"
    turn = await shop.say(pause.answer + joint + request, answers=pause.read(request=request))
    assert shop.done == [pause.done, ("progress", "6088")]
    answered = [target for target, status in fates(turn) if status == "answered"]
    assert answered == [pause.done[0].title(), "Progress"]


@at_every_pause
@pytest.mark.parametrize("words", ["can I talk to a person", "Just get me a human please"])
async def test_a_person_can_be_asked_for(shop, pause, words):
    await pause.reach(shop)
    turn = await shop.say(words, answers=reading(request=words))
    assert (turn.status, turn.questions, shop.done) == ("escalated", [], [])
    assert (pause.done[0].title(), "escalated") in fates(turn)


@pytest.mark.parametrize("name", ["confirmation", "menu", "offer"])
@pytest.mark.parametrize(
    "words",
    ["no wait, it's 4471", "Sorry, I meant job 4471", "not 4417, 4471", "yes but make it 4471"],
)
async def test_a_correction_asks_again_and_the_new_value_is_used(shop, name, words):
    pause = PAUSES[name]
    await pause.reach(shop)
    turn = await shop.say(words, answers=reading(correct="4471"))
    assert (asked(turn), shop.done) == ([pause.kind], [])
    assert "4471" in turn.questions[0].text
    assert "4417" not in turn.questions[0].text
    turn = await shop.say(pause.answer)
    assert shop.done == [(pause.done[0], "4471")]
    assert ledger(turn)[0] == (pause.done[0].title(), "answered", {"job": "4471"})


@pytest.mark.parametrize("words", ["sorry, make that to Portobello", "not Leith, Portobello"])
async def test_an_earlier_field_is_corrected_while_a_child_asks_for_the_next(shop, words):
    await PAUSES["child's field"].reach(shop)
    turn = await shop.say(words, answers=reading(correct="Portobello", field="destination"))
    assert [each.text for each in turn.questions] == ["Where is it collected from?"]
    await shop.say("Gorgie")
    assert shop.done == [("courier", "Portobello", "Gorgie")]


async def test_a_held_request_is_corrected_while_the_counter_asks_for_its_own_field(shop):
    routes = ROUTES.replace('== "courier"', '== "courier" AND job IS SET')
    shop.open(counter(routes=routes), **{"detector": "cascade"} if shop.model else {})
    assert (await shop.say("I need a courier from Gorgie to Leith")).reply == ASK_JOB
    moves = reading(correct="Portobello", field="destination")
    assert (await shop.say("not Leith, Portobello", answers=moves)).reply.endswith(ASK_JOB)
    await shop.say("4417")
    assert shop.done == [("courier", "Portobello", "Gorgie")]


@pytest.mark.parametrize(
    "words",
    ["actually no, just tell me if job 6088 is ready", "Wait, is job 6088 ready?"],
)
async def test_a_number_in_a_new_topic_is_not_taken_as_the_answer(shop, words):
    assert (await shop.say("Add credit to my copy card")).reply == "How much credit?"
    turn = await shop.say(words, answers=reading(request=words))
    assert shop.done == [("progress", "6088")]
    assert "confirmation" not in asked(turn)


@pytest.mark.parametrize(
    ("words", "decision"),
    [
        ("yes, cancel it", "yes"),
        ("cancel it", "yes"),
        ("Yep, go ahead please", "yes"),
        ("sure, that's the one", "yes"),
        ("no, keep it", "no"),
        ("No thanks", "no"),
        ("please don't cancel it", "no"),
    ],
)
async def test_ordinary_words_answer_a_confirmation(shop, words, decision):
    await PAUSES["confirmation"].reach(shop)
    turn = await shop.say(words, answers=reading(answer=words, decision=decision))
    assert (shop.done, turn.questions) == ([("cancel", "4417")] * (decision == "yes"), [])


@pytest.mark.parametrize(
    ("words", "accepted"),
    [("yes please, send it", True), ("ok go on", True), ("no, leave it", False)],
)
async def test_ordinary_words_answer_an_offer(shop, words, accepted):
    await PAUSES["offer"].reach(shop)
    turn = await shop.say(words)
    assert (shop.done, turn.questions) == ([("invoice", "4417")] * accepted, [])


@pytest.mark.parametrize(("label", "done"), [("pulp them", [("cancel", "4417")]), ("Spare", [])])
async def test_typing_the_label_of_a_button_presses_it(shop, label, done):
    labels = 'MESSAGES:\n  tool_confirmation_yes: "Pulp them"\n  tool_confirmation_no: "Spare"\n'
    cancel = specialist("Cancel", "Cancel a print job", "Gone.", confirm="always", job=JOB)
    await shop.open(agents={"Cancel": cancel + labels}).say("Please cancel job 4417")
    turn = await shop.say(label)
    assert (shop.done, turn.questions) == (done, [])


ACTS_THEN_ASKS = f"""\
AGENT: Cancel
GOAL: "Cancel a print job"
TOOLS:
  cancel_tool(job: string) -> object
    side_effects: true
    confirm: never
FLOW:
  entry_point: ask
  ask:
    REASONING: false
{gather(job=JOB)}    THEN: act
  act:
    REASONING: false
    CALL: cancel_tool(job) AS done
    THEN: refund
  refund:
    REASONING: false
{gather(refund='prompt: "Cash or voucher?"' + chr(10) + "options: [cash, voucher]")}\
    RESPOND: "Job {{{{job}}}} is refunded by {{{{refund}}}}."
    THEN: COMPLETE
"""


@pytest.mark.parametrize("entry", ["Counter", "Cancel"])
@pytest.mark.parametrize("words", ["no wait, it's 4471", "Sorry, I meant job 4471"])
async def test_a_correction_after_the_flow_has_acted_is_refused(shop, entry, words):
    await shop.open(agents={"Cancel": ACTS_THEN_ASKS}, entry=entry).say("Please cancel job 4417")
    turn = await shop.say(words, answers=reading(correct="4471"), fields={"job": "4471"})
    assert turn.reply == "It is too late to change the job.\n\nCash or voucher?"
    turn = await shop.say("cash")
    assert (turn.reply, shop.done) == ("Job 4417 is refunded by cash.", [("cancel", "4417")])


@pytest.mark.parametrize("name", ["confirmation", "menu", "offer"])
async def test_a_corrected_value_must_pass_the_guard_of_its_route(shop, name):
    pause, routes = PAUSES[name], ROUTES
    for intent in ("cancel", "invoice"):
        routes = routes.replace(f'== "{intent}"', f'== "{intent}" AND job != "9000"')
    await shop.open(counter(pause.strategy, routes)).say(pause.opening)
    shop.done.clear()
    turns = [
        await shop.say("no wait, it's 9000", answers=reading(correct="9000")),
        await shop.say(pause.answer),
    ]
    assert shop.done == []
    assert (pause.done[0].title(), "refused") in fates(turns[0]) + fates(turns[1])


async def test_a_standalone_flow_asks_for_approval_again_after_a_correction(shop):
    await shop.open(entry="Cancel").say("Please cancel job 4417")
    turn = await shop.say("no wait, it's 4471", answers=reading(correct="4471"))
    assert (asked(turn), "4471" in turn.questions[0].text) == (["confirmation"], True)
    await shop.say("yes, cancel it")
    assert shop.done == [("cancel", "4471")]


TO_LEITH = {"destination": "Leith"}


@pytest.mark.parametrize("words", ["sorry, make that to Portobello", "not Leith, Portobello"])
async def test_a_standalone_flow_takes_a_correction_of_an_earlier_field(shop, words):
    await shop.open(entry="Courier").say("I need a courier to Leith", fields=TO_LEITH)
    await shop.say(words, fields={"destination": "Portobello"})
    await shop.say("Gorgie")
    assert shop.done == [("courier", "Portobello", "Gorgie")]


async def test_a_standalone_flow_that_is_called_off_forgets_its_values(shop):
    await shop.open(entry="Courier").say("I need a courier to Leith", fields=TO_LEITH)
    turn = await shop.say("never mind")
    assert (fates(turn), turn.questions) == ([("Courier", "cancelled")], [])
    assert (await shop.say("I need a courier")).reply.startswith("Where is it going to?")


@pytest.mark.parametrize(
    ("entry", "name"), [("Courier", "child's field"), ("Cancel", "confirmation")]
)
async def test_a_standalone_flow_asks_again_after_a_side_question(shop, entry, name):
    pause, words = PAUSES[name], "Do you sell picture frames?"
    before = await shop.open(entry=entry).say(
        pause.opening, fields=TO_LEITH if entry == "Courier" else {}
    )
    turn = await shop.say(words, answers=reading(request=words))
    assert turn.reply.endswith(before.questions[0].text)
    await shop.say(pause.answer)
    assert shop.done == [pause.done]


@pytest.mark.parametrize(
    ("entry", "name"), [("Courier", "child's field"), ("Cancel", "confirmation")]
)
async def test_a_standalone_flow_takes_the_answer_and_accounts_for_the_rest(shop, entry, name):
    pause, words = PAUSES[name], "do you sell picture frames?"
    await shop.open(entry=entry).say(pause.opening, fields=TO_LEITH if entry == "Courier" else {})
    script = {"answers": pause.read(request=words), "fields": {"origin": "Gorgie"}}
    turn = await shop.say(f"{pause.answer}, and {words}", **script)
    assert shop.done == [pause.done]
    assert sorted(each.status for each in turn.requests) == ["answered", "dropped"]


THINKER = """\
AGENT: Booklets
GOAL: "Quote for booklets"
TOOLS:
  booklets_tool(paper: string) -> object
    confirm: never
"""
PAPER = "Matt or gloss paper?"


def thinker(prompt, said, results):
    """Asks for the paper, quotes for the last one named, and gives back what is not for it."""
    if results:
        return "Quoted."
    if papers := re.findall("matt|gloss", said):
        return tool_call("booklets_tool", paper=papers[-1])
    returns = any(tool.name == "__return_to_parent__" for tool in prompt.tools)
    return tool_call("__return_to_parent__") if returns and "job" in said else PAPER


@pytest.fixture
async def thinking(model_shop):
    model_shop.open(agents={"Booklets": THINKER})
    turn = await model_shop.say("Quote me for booklets", specialist=thinker)
    assert turn.reply == PAPER
    return model_shop


async def test_a_reasoning_child_asks_again_after_a_side_question(thinking):
    words = "Is job 6088 ready?"
    turn = await thinking.say(words, answers=reading(request=words), specialist=thinker)
    assert ("Progress", "answered", {"job": "6088"}) in ledger(turn)
    assert turn.reply.endswith(PAPER)
    await thinking.say("gloss", specialist=thinker)
    assert thinking.done == [("progress", "6088"), ("booklets", "gloss")]


async def test_a_reasoning_child_gets_its_answer_and_the_counter_the_new_request(thinking):
    moves = reading(answer="gloss", request="is job 6088 ready?")
    turn = await thinking.say("gloss, and is job 6088 ready?", answers=moves, specialist=thinker)
    assert thinking.done == [("booklets", "gloss"), ("progress", "6088")]
    assert fates(turn) == [("Booklets", "answered"), ("Progress", "answered")]


async def test_a_reasoning_child_hears_a_correction_in_the_customers_words(thinking):
    words = "matt, no wait, gloss"
    await thinking.say(words, answers=reading(answer=words), specialist=thinker)
    assert thinking.done == [("booklets", "gloss")]


async def test_a_reasoning_childs_request_is_called_off(thinking):
    turn = await thinking.say(
        "never mind", answers=reading(cancel="never mind"), specialist=thinker
    )
    assert (fates(turn), turn.questions) == ([("Booklets", "cancelled")], [])


async def test_a_person_can_be_asked_for_at_a_reasoning_childs_question(thinking):
    words = "can I talk to a person"
    turn = await thinking.say(words, answers=reading(request=words), specialist=thinker)
    assert turn.status == "escalated"


@pytest.mark.parametrize("strategy", ["parallel", "graph", "sequential"])
@pytest.mark.parametrize(
    "requests",
    [
        {"Cancel": "cancel job 4417"},
        {"Progress": "is job 5203 ready", "Cancel": "cancel job 4417"},
        {"Cancel": "cancel job 4417", "Progress": "is job 5203 ready"},
    ],
    ids=["alone", "last", "first"],
)
async def test_a_request_survives_an_identity_check_with_its_value(shop, strategy, requests):
    routes = ROUTES.replace('== "cancel"', '== "cancel" AND email IS SET')
    routes = routes.replace("HANDOFF:\n", "HANDOFF:\n" + IDENTITY)
    memory = "MEMORY:\n  session:\n    - email\n"
    shop.open(counter(strategy, routes, more=memory), agents={"Identity": IDENTIFIES})
    calls = [route(to.replace("Cancel", "Identity"), words) for to, words in requests.items()]
    turn = await shop.say(", and ".join(requests.values()), routes=calls)
    assert [each.text for each in turn.questions] == ["Your email?"]
    turn = await shop.say("ada@example.com")
    assert ("Cancel", "waiting", {"job": "4417"}) in ledger(turn)
    turn = await shop.say("yes")
    assert ledger(turn)[0] == ("Cancel", "answered", {"job": "4417"})
    others = [("progress", "5203")] * ("Progress" in requests)
    assert sorted(shop.done) == [("cancel", "4417"), ("identity", "ada@example.com"), *others]


async def test_a_question_with_no_value_in_it_is_no_wrong_answer(shop):
    await shop.say("Cancel my print job")
    turn = await shop.say("When do you open?", answers=reading(request="When do you open?"))
    assert HOURS in turn.reply
    assert (turn.reply.endswith(ASK_JOB), "look right" in turn.reply) == (True, False)


@pytest.mark.parametrize(
    "message",
    [
        "Are jobs 5203 and 6088 ready?",
        "is job 4417 a big job",
        "job 4417?",
        "job 4417",
        "can I cancel it later?",
        "cancel it?",
        "what happens if I cancel",
        "yes if it is free",
        "yes, but not yet",
        "ok, what does it cost?",
        "sure?",
        "yes, wait",
        "right, I need to think",
        "great question",
        "good grief",
        "correct the number",
        "exactly how much is it",
        "why not tomorrow",
        "do it yourself? no",
        "I do not know",
        "cancel",
    ],
)
async def test_words_that_are_no_plain_yes_approve_nothing(shop, message):
    await shop.say("Please cancel job 4417")
    turn = await shop.say(message)
    assert "Job 4417 is cancelled." not in turn.reply
