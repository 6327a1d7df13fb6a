"""`fanfold learn`, on conversations with the starter project. The messages are model-written."""

import asyncio
import codecs
import json
import sqlite3
import time
from contextlib import closing

import pytest

from fanfold import Project
from fanfold.engine.customers import Feedback, Token
from fanfold.project.learning.trial import TrialScore
from fanfold.testing import ScriptedModel, tool_call
from tests.cli.commands import append, replace
from tests.project.starter import LIKE, MISSED, served

MASKED = MISSED.replace("1042", "0000")
HOLIDAYS = "Do you trade on bank holidays?"


def act(desk, work, **settings):
    async def run():
        async with Project.load(desk, **settings) as project:
            return await work(project)

    return asyncio.run(run())


def store_of(project):
    return project._turns.services.store


def label(desk, text, *intents, id="c"):
    async def work(project):
        await project.conversation(id).send("Hi")
        return await project.label(id, text, intents)

    return act(desk, work)


def route(desk, routed, *, words=None, then=(), id="c", **customer):
    """A model classifies each message as `routed` says, in a conversation of its own."""

    def model(prompt):
        text = prompt.messages[-1].text
        if prompt.output is None or text not in routed:
            return "Anything else?"
        return {"intents": [{"text": words or text, "category": routed[text], "confidence": 0.9}]}

    async def work(project):
        for number, text in enumerate(routed):
            chat = project.conversation(f"{id}{number or ''}", **customer)
            turn = await chat.send(text)
            for each in then:
                await chat.send(each)
        return turn

    return act(desk, work, model=ScriptedModel(model), pipeline={"enabled": True})


def pick(desk, reply=None):
    async def work(project):
        chat = project.conversation("c")
        menu = await chat.send(HOLIDAYS)
        [hours] = [each for each in menu.actions if "open" in each.label]
        await (chat.send(reply) if reply else chat.send(hours.label, reply_to=hours.id))

    act(desk, work)


@pytest.fixture
def learn(fanfold, desk):
    def run(*options):
        ended = fanfold("learn", desk, "--json", *options)
        assert ended.status == 0, ended.err
        return ended.values[0]

    return run


def added(found):
    return [(each["text"], each["intents"], each["source"]) for each in found["added"]]


def reasons(found, key="left_out"):
    return [each["reason"] for each in found[key]]


def test_a_model_s_routing_is_proposed_then_written_once_and_served(fanfold, desk, learn):
    route(desk, {MISSED: "tracking", "Are you hiring?": None})
    file = desk / "examples.jsonl"
    own = file.read_bytes()
    told = fanfold("learn", desk).out
    assert all(each in told for each in ("2 new lines", MASKED, "38 held-out lines", "--write"))
    assert file.read_bytes() == own

    found = learn("--write")
    assert added(found) == [(MASKED, ["tracking"], "model"), ("Are you hiring?", [], "model")]
    assert found["after"]["accuracy"] >= found["before"]["accuracy"]
    written = file.read_bytes()
    assert json.loads(written.removeprefix(own).splitlines()[0])["conversation"] == "c"
    assert (learn("--write")["written"], file.read_bytes()) == (False, written)
    assert act(desk, lambda project: served(project, LIKE)) == ["tracking"]


def test_a_routing_call_teaches_the_customer_s_words_and_not_the_model_s(desk, learn):
    def model(prompt):
        names = [each.name for each in prompt.tools if "Opening_Hours" in each.name]
        if names and prompt.messages[-1].role == "user":
            return tool_call(names[0], message="The customer asks about holiday opening")
        return "We are open."

    act(desk, lambda project: project.conversation().send(HOLIDAYS), model=ScriptedModel(model))
    route(desk, {MISSED: "tracking"}, words="The customer missed a delivery")
    assert added(learn()) == [
        (HOLIDAYS, ["opening_hours"], "model"),
        (MASKED, ["tracking"], "model"),
    ]


@pytest.mark.parametrize(
    ("reply", "source"), [(None, "pick"), ("When are you open?", "correction")]
)
def test_a_customer_s_pick_or_rewording_teaches(desk, learn, reply, source):
    pick(desk, reply)
    assert added(learn()) == [(HOLIDAYS, ["opening_hours"], source)]


def test_an_anonymous_visitor_s_pick_needs_a_label(desk, learn):
    pick(desk)
    act(desk, lambda project: store_of(project).add_token(Token("digest", "c", 0.0, True)))
    found = learn("--write")
    assert (reasons(found), found["written"]) == (["needs_label"], False)
    label(desk, HOLIDAYS, "opening_hours")
    assert added(learn()) == [(HOLIDAYS, ["opening_hours"], "label")]


def test_the_detector_s_guesses_and_words_that_need_their_context_teach_nothing(fanfold, desk):
    act(desk, lambda project: served(project, "Which depot holds order 1042 tonight?"))
    route(desk, {"Yes please": "tracking", "And 1001?": "tracking"})
    assert "Nothing new to learn" in fanfold("learn", desk).out


@pytest.mark.parametrize("objection", ["No, that's wrong", "I meant something else"])
def test_a_routing_that_the_customer_objects_to_teaches_nothing(desk, learn, objection):
    route(desk, {MISSED: "tracking"}, then=[objection])
    route(desk, {HOLIDAYS: "opening_hours"}, then=["No thanks"], id="d")
    assert added(learn()) == [(HOLIDAYS, ["opening_hours"], "model")]


def test_a_line_goes_when_its_reply_is_marked_unhelpful(desk, learn):
    turn = route(desk, {MISSED: "tracking"})
    assert learn("--write")["written"]
    feedback = Feedback("c", turn.run, False, "null", time.time())
    act(desk, lambda project: store_of(project).add_feedback(feedback))
    found = learn("--write")
    assert (reasons(found, "removed"), added(found)) == (["withdrawn"], [])


def test_a_label_replaces_a_model_s_line_until_it_is_taken_back(desk, learn):
    route(desk, {MISSED: "refund"})
    assert learn("--write")["written"]
    given = label(desk, MISSED, "tracking", id="other")
    found = learn("--write")
    assert reasons(found, "removed") == ["withdrawn"]
    assert added(found) == [(MASKED, ["tracking"], "label")]
    act(desk, lambda project: project.unlabel(given.id))
    assert added(learn("--write")) == [(MASKED, ["refund"], "model")]
    assert (desk / "examples.jsonl").read_text().count("van driver") == 1


def test_lines_that_are_disputed_or_contradicted_are_left_out(desk, learn):
    route(desk, {MISSED: "tracking", MISSED.lower(): "refund"})
    route(desk, {"Track my package": "refund", "Where is my package?": "refund"}, id="d")
    found = learn("--write")
    assert (reasons(found), added(found)) == (["disputed", "contradicts_line", "doubtful"], [])


def test_labels_that_do_harm_are_not_written_and_the_rest_are(desk, learn):
    wrong = [
        "What are the opening hours?",
        "What are your hours of opening?",
        "When do you open up?",
        "When are you open?",
        "Are you open on Sunday?",
        "Are you open Sundays?",
        "Is the shop open right now?",
        "Is your shop open?",
        "What time do you close?",
        "What time do you close tonight?",
    ]

    async def work(project):
        await project.conversation("c").send("Hi")
        for text in wrong:
            await project.label("c", text, ["refund"])
        await project.label("c", MISSED, ["tracking"])

    act(desk, work)
    found = learn("--write")
    assert (MASKED, ["tracking"], "label") in added(found)
    assert set(reasons(found)) == {"harmful"}
    assert len(found["left_out"]) > len(wrong) / 2
    assert found["after"]["accuracy"] >= found["before"]["accuracy"]
    assert not learn("--write")["written"]


def test_a_line_that_would_take_over_an_article_s_request_is_left_out(desk, learn):
    def ask(project):
        return project.conversation().send("Can I pay with Visa?")

    label(desk, "I was charged twice on my Visa", "refund")
    label(desk, MISSED, "tracking")
    assert act(desk, ask).requests[0].target == "help"
    found = learn("--write")
    assert (reasons(found), added(found)) == (["too_wide"], [(MASKED, ["tracking"], "label")])
    assert act(desk, ask).requests[0].target == "help"


def test_the_misses_that_a_line_would_place_are_shown_until_they_are_labelled(fanfold, desk, learn):
    for text in (LIKE, "Are you hiring?"):
        act(desk, lambda project, text=text: served(project, text))
    label(desk, MISSED, "tracking")
    assert learn()["reached"] == [{"text": LIKE, "intents": ["tracking"]}]
    assert "1 missed request would be placed too" in fanfold("learn", desk).out
    label(desk, LIKE, "tracking")
    assert learn()["reached"] == []


def test_a_fall_in_the_share_that_is_right_is_within_chance_and_said_to_be(fanfold, desk):
    hours = dict.fromkeys([HOLIDAYS, "Is Sunday a working day for you?"], "opening_hours")
    route(desk, hours | {"Courier status for 1001 pls": "tracking", "gift cards": None})
    told = fanfold("learn", desk).out
    assert "wrong on 1 of 24 lines, and was on 0 of 21. On so few, that is within chance" in told


@pytest.mark.parametrize(("right", "worse"), [(0.98, False), (0.94, False), (0.85, True)])
def test_a_greater_fall_is_harm(right, worse):
    assert (
        TrialScore(200, 0.8, 0.5, right).is_less_reliable(TrialScore(200, 0.8, 0.4, 0.95)) is worse
    )


def test_a_learned_line_is_served_however_many_lines_come_before_it(desk):
    text = "Change of heart, bin it"
    openers = ["Look", "Listen", "Right", "Yes", "Sir", "Friend", "Mate"]
    ends = ["now", "today", "then", "here", "again", "really", "soon"]
    lines = [{"text": f"{one}, cancel my order {end}"} for one in openers for end in ends]
    lines.append({"text": text, "conversation": "c", "source": "pick", "ref": "a-b"})
    rows = (json.dumps(each | {"intents": ["cancellation"]}) + "\n" for each in lines)
    append(desk / "examples.jsonl", "".join(rows))
    turn = act(desk, lambda project: project.conversation().send(text))
    assert turn.reply == "What is your order number?"


@pytest.mark.parametrize("pruned", [False, True])
def test_personal_data_and_sensitive_values_are_masked(fanfold, desk, learn, pruned):
    replace(
        desk / "agents/front-desk.agent.abl",
        "required: false",
        "required: false\n    sensitive: true",
    )
    text = (
        "My name is Ada Okafor. The van missed Zofia (zo@example.org, +44 20 7946 0958, account "
        "kestrel) with order 1042"
    )
    route(desk, {text: "tracking"}, user_id="kestrel", context={"first_name": "Zofia"})
    if pruned:
        assert "Erased 1 run" in fanfold("prune", "--older-than", "0s", "--project", desk).out
    [(masked, _, _)] = added(learn("--write"))
    assert masked == (
        "My name is [redacted]. The van missed [redacted] ([redacted], [redacted], account "
        "[redacted]) with order [redacted]"
    )
    assert not learn("--write")["written"]


def test_phone_numbers_and_names_are_masked_however_they_are_typed(fanfold, desk, learn):
    private = {
        "06 12 34 56 78": "My parcel is stuck in customs,{}",
        "0412 345 678": "The van never came. {}",
        "98 76 54 32": "The courier lost my box, ring me on {}",
        "jane doe": "my name is {} and the lorry is late",
        "Peter van der Berg": "My name is {}, my shipment has not moved",
    }
    route(desk, {text.format(value): "tracking" for value, text in private.items()})
    found = learn()
    texts = {each["text"] for each in (*found["added"], *found["left_out"])}
    assert texts == {text.format("[redacted]") for text in private.values()}


@pytest.mark.parametrize(
    "saved",
    [
        lambda data: data,
        lambda data: codecs.BOM_UTF8 + b"\r\n\t" + data.replace(b"\n", b" \r\n\r\n"),
        lambda data: data.replace(b"\n", b"\r").replace(b'"text"', b'"Text"'),
    ],
    ids=["plain", "windows", "old mac"],
)
def test_only_erasing_removes_a_line_and_leaves_the_rest_as_it_was(fanfold, desk, learn, saved):
    file = desk / "examples.jsonl"
    file.write_bytes(own := saved(file.read_bytes()))
    route(desk, {MISSED: "tracking"}, user_id="ann")
    assert learn("--write")["written"]
    written = file.read_bytes()

    fanfold("prune", "--older-than", "0s", "--project", desk)
    assert learn("--write", "--since", "0s")["removed"] == []
    assert learn("--write", "--store", "sqlite:///empty.db")["elsewhere"] == 1
    replace(desk / "fanfold.toml", 'name = "desk"', 'name = "other"')
    assert (learn("--write")["elsewhere"], file.read_bytes()) == (1, written)
    replace(desk / "fanfold.toml", 'name = "other"', 'name = "desk"')

    act(desk, lambda project: project.forget(user_id="ann"))
    act(desk, lambda project: project.conversation("c").send("Hi"))  # the id is used again
    assert (reasons(learn(), "removed"), file.read_bytes()) == (["erased"], written)
    assert (reasons(learn("--write"), "removed"), file.read_bytes()) == (["erased"], own)


def test_an_erased_customer_s_line_leaves_the_cache(desk, learn, tmp_path, monkeypatch):
    monkeypatch.setattr("fanfold.intents.vector_cache.user_cache_path", lambda _: tmp_path)

    def cached():
        act(desk, lambda project: served(project, "Hi"))
        with closing(sqlite3.connect(tmp_path / "vectors.db")) as db:
            return {vector for (vector,) in db.execute("SELECT vector FROM vectors")}

    route(desk, {MISSED: "tracking"})
    before = cached()
    learn("--write")
    [vector] = cached() - before
    act(desk, lambda project: project.forget(conversation="c"))
    learn("--write")
    assert cached() == before
    assert vector[:64] not in (tmp_path / "vectors.db").read_bytes()


def test_a_line_that_was_mended_by_hand_stays_and_a_last_line_gets_its_end(desk, learn):
    file = desk / "examples.jsonl"
    file.write_text(file.read_text().rstrip())
    route(desk, {MISSED: "refund"})
    assert learn("--write")["written"]
    replace(file, '["refund"], "conversation"', '["tracking"], "conversation"')
    found = learn("--write")
    assert (found["written"], found["left_out"]) == (False, [])


def test_a_project_with_no_examples_and_no_detector_in_use_is_told_what_to_do(fanfold, desk):
    (desk / "examples.jsonl").unlink()
    route(desk, {MISSED: "tracking", HOLIDAYS: "opening_hours"})
    replace(desk / "fanfold.toml", '# model = "', 'model = "')  # whose key is not set
    assert "Nothing new" in fanfold("learn", desk, "--since", "0s").out
    ended = fanfold("learn", desk, "--write")
    assert (ended.status, 'set detector = "cascade"' in ended.err) == (0, True)
    assert len((desk / "examples.jsonl").read_text().splitlines()) == 2


def test_bad_input_is_refused(fanfold, desk):
    assert "--since takes a number and a unit" in fanfold("learn", desk, "--since", "lately").err
    append(desk / "examples.jsonl", "{")
    ended = fanfold("learn", desk, "--write")
    assert (ended.status, "examples.jsonl:38" in ended.err) == (1, True)


def test_a_value_that_becomes_sensitive_leaves_the_labels_and_the_file(desk, learn):
    field = "GATHER:\n  depot:\n    required: false\n    sensitive: true\n    type: string\n"
    field += '    extraction_pattern: "Kelso|Perth"\n'
    replace(desk / "agents/front-desk.agent.abl", "GATHER:\n", field)
    label(desk, "Did the van get as far as Kelso?", "tracking")
    assert learn("--write")["written"]
    act(desk, lambda project: project.conversation("c").send("My depot is Kelso"))
    hidden = "Did the van get as far as [redacted]?"
    assert [each.text for each in act(desk, Project.labels)] == [hidden]
    found = learn("--write")
    assert reasons(found, "removed") == ["sensitive"]
    assert added(found) == [(hidden, ["tracking"], "label")]
    assert "Kelso" not in (desk / "examples.jsonl").read_text()
