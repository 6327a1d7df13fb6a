"""Published projects with uploads, sub-intents and handoffs between specialists."""

import pytest

from fanfold import Project
from fanfold.abl import compile_files
from fanfold.cli.app import invoke
from fanfold.testing import ScriptedModel, tool_call
from tests.agents.support import events, lines, offered

pytestmark = pytest.mark.filterwarnings("ignore:.*is not bound")


def authored(folder, agent):
    """The agent as compiled, so that a test can expect its page's words without quoting them."""
    return compile_files(sorted((folder / "agents").iterdir())).program.agents[agent]


@pytest.mark.corpus("collect-complex-field-shapes/upload")
async def test_only_an_image_is_submitted(corpus_folder):
    steps, submitted = authored(corpus_folder, "IdUpload").flow.steps, []
    prompt = steps["ask_photo"].await_attachment.prompt.source

    def submit(attachment_id=None):
        submitted.append(attachment_id)
        return {"status": "ok"}

    async with Project.load(corpus_folder, tools={"submit_id_photo": submit}) as project:
        chat = project.conversation()
        assert (await chat.send("Hello")).reply == prompt
        turn = await chat.send(attachments=[{"id": "f_1", "mime_type": "application/pdf"}])
        assert events(turn, "await_attachment")[0]["outcome"] == "category_mismatch"
        assert (lines(turn)[-1], submitted) == (prompt, [])
        turn = await chat.send(attachments=[{"id": "f_2", "mime_type": "image/png"}])
        assert (turn.reply, submitted) == (steps["done"].respond.text.source, ["f_2"])


@pytest.mark.corpus("collect-complex-field-shapes/upload")
def test_an_upload_that_times_out_is_skipped(corpus_folder):
    skipped = authored(corpus_folder, "IdUpload").flow.steps["skipped"].respond.text.source
    (corpus_folder / "late.yaml").write_text(
        "strict: true\nturns:\n- say: Hello\n"
        f"- say: Sorry\n  after: 301s\n  expect:\n    reply: {skipped}\n"
    )
    assert invoke(["test", str(corpus_folder), str(corpus_folder / "late.yaml")]) == 0


@pytest.mark.corpus("use-scoped-sub-intents")
async def test_a_sub_intent_answers_in_its_own_step_alone(corpus_folder):
    steps = authored(corpus_folder, "Return_Starter").flow.steps
    (sub_intent,) = steps["collect_reason"].sub_intents
    phrase = f"Sorry, {sub_intent.intent}"
    async with Project.load(corpus_folder) as project:
        chat = project.conversation()
        await chat.send("Hello")
        assert (await chat.send("A-1042")).reply == steps["collect_reason"].gather[0].prompt.source
        turn = await chat.send(phrase)
        assert turn.reply == sub_intent.actions[-1].text.source
        assert events(turn, "sub_intent") == [
            {
                "agent": "Return_Starter",
                "intent": sub_intent.intent,
                "matched": True,
                "detectionMode": "keyword",
                "classifierConfidence": None,
            }
        ]
        turn = await chat.send("the frame is bent")
        assert ("the frame is bent" in turn.reply, "A-1042" in turn.reply) == (True, False)

        chat = project.conversation()
        await chat.send("Hello")
        assert events(await chat.send(phrase), "sub_intent") == []


@pytest.mark.corpus("use-scoped-sub-intents")
async def test_a_model_finds_a_sub_intent_in_other_words(corpus_folder):
    (sub_intent,) = (
        authored(corpus_folder, "Return_Starter").flow.steps["collect_reason"].sub_intents
    )

    def answer(prompt):
        return {"intent": sub_intent.intent} if prompt.output.name == "digression" else {}

    async with Project.load(corpus_folder, model=ScriptedModel(answer)) as project:
        chat = project.conversation(variables={"order_id": "A-1042"})
        await chat.send("Hello")
        turn = await chat.send("Can I give you a different one? That was not the right purchase")
        assert turn.reply == sub_intent.actions[-1].text.source
        assert events(turn, "sub_intent")[0]["detectionMode"] == "classifier"


ROUTES = {"parcel": "Order_Tracker", "send back": "Returns_Agent", "tent": "Product_Advisor"}


def retail_model(prompt):
    """It routes by a word of the message, and calls a specialist's first tool."""
    last = prompt.messages[-1]
    if prompt.output:
        wanted = prompt.output.schema.get("properties", {})
        return {"order_id": "A-1042"} if "order_id" in wanted and "A-1042" in last.text else {}
    if last.role == "tool":
        return f"I found {last.text}"
    for word, target in ROUTES.items():
        if word in last.text and f"handoff_to_{target}" in offered(prompt):
            return [tool_call(f"handoff_to_{target}", request=last.text)]
    if "search_products" in offered(prompt):
        return [tool_call("search_products", query="tent", category="camping", max_price=200)]
    return [tool_call("lookup_order", order_id="A-1042")] if "A-1042" in last.text else "Which one?"


@pytest.mark.corpus("multi-agent-and-knowledge")
async def test_the_supervisor_routes_and_the_tracker_hands_the_order_on(corpus_folder):
    tools = {
        "lookup_order": lambda order_id: {"status": f"{order_id} shipped"},
        "search_products": lambda query, category, max_price: {"products": [f"a dome {query}"]},
    }
    welcome = authored(corpus_folder, "Retail_Supervisor").templates["welcome"].text.source
    _, item = authored(corpus_folder, "Returns_Agent").flow.steps["identify_item"].gather

    def targets(turn):
        return [each["to"] for each in events(turn, "handoff")]

    async with Project.load(
        corpus_folder, tools=tools, model=ScriptedModel(retail_model)
    ) as project:
        chat = project.conversation()
        assert (await chat.start()).reply == welcome.strip()
        turn = await chat.send("Where has my parcel got to?")
        assert (targets(turn), turn.reply) == (["Order_Tracker"], "Which one?")
        assert "A-1042 shipped" in (await chat.send("It is A-1042")).reply
        turn = await chat.send("I would like to send back one thing from it")
        assert (targets(turn), turn.reply) == (["Returns_Agent"], item.prompt.source)
        assert events(turn, "handoff")[0]["context"]["order_id"] == "A-1042"

        turn = await project.conversation().send("Which tent would suit two people?")
        assert (targets(turn), "a dome tent" in turn.reply) == (["Product_Advisor"], True)
