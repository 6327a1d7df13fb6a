"""A conversation for each of the vendor's published examples."""

import pytest

from fanfold.testing import ScriptedModel, tool_call
from tests.agents.support import context, events, lines, offered, replies, results, talker, turns_of


@pytest.fixture
def sample(shared):
    return lambda name: shared / "samples" / "language" / f"{name}.agent.abl"


def stub(name, reply, sets="ready = true", more=""):
    step = f'  only:\n    REASONING: false\n{more}    SET: {sets}\n    RESPOND: "{reply}"\n'
    return f'AGENT: {name}\nGOAL: "Stand in"\nFLOW:\n{step}    THEN: COMPLETE\n'


async def test_beneficiary_setup_presents_prompts_and_saves(chat_with, sample):
    chat = await chat_with(sample("beneficiary-setup"))
    intro, question = lines(await chat.send("add a payee"))
    assert intro.startswith("I need a few details")
    assert question == "Please share the missing details: beneficiary_name."
    said = await replies(chat, "Ada Byron", "12", "DE44500105", "yes")
    assert said[1].startswith("Enter 8 to 34")
    assert said[2].startswith("Save Ada Byron, account DE44500105")
    assert said[3] == "Beneficiary Ada Byron saved."


async def test_beneficiary_setup_escalates_at_its_attempt_limit(chat_with, sample):
    chat = await chat_with(sample("beneficiary-setup"), variables={"beneficiary_name": "Ada"})
    turns = [await chat.send(text) for text in ("hi", "1", "2", "3", "4")]
    assert [turn.status for turn in turns] == ["active"] * 4 + ["escalated"]
    assert "I could not capture the details." in turns[-1].reply


async def test_card_replacement_inherits_fields_and_takes_a_correction(chat_with, sample):
    chat = await chat_with(sample("card-replacement"))
    said = await replies(chat, "hi", "4421", "lost", "1 Elm St", "no", "it was stolen", "yes")
    assert said[0] == "What are the last four digits of the card?"
    assert said[3].startswith("Replace card ending 4421 (lost) and ship to 1 Elm St.")
    assert said[4] == "Okay, let us update the details."
    assert "Replace card ending 4421 (stolen) and ship to 1 Elm St." in said[5]
    assert said[6] == "Your replacement card is on its way."


async def test_channel_welcome_differs_by_channel(load, sample):
    project = await load(sample("channel-welcome-agent"))
    assert (await project.conversation(channel="voice").start()).reply.startswith("Thanks for")
    chat = project.conversation(channel="web")
    welcome = await chat.start()
    assert welcome.reply == "Welcome. You can type billing, orders, or agent."
    assert events(welcome, "rich_content")[0]["formats"]["markdown"].startswith("**Welcome.**")
    assert await replies(chat, "billing") == ["Ready."]


@pytest.mark.parametrize(
    ("claim", "reply"),
    [
        ("C1", "It is approved."),
        ("C2", "I could not find that claim."),
        ("C3", "The claim system is unavailable."),
    ],
)
async def test_claim_status_branches_on_its_call(chat_with, sample, claim, reply):
    def get_claim_status(claim_id):
        return {"C1": {"success": True, "status": "approved"}, "C2": {"success": False}}[claim_id]

    model = talker("It is approved.")
    chat = await chat_with(sample("claim-status-agent"), model=model, tools=[get_claim_status])
    assert await replies(chat, "hi") == ["What is your claim ID?"]
    turn = await chat.send(claim)
    assert (turn.reply.startswith(reply), turn.status) == (True, "completed")
    assert [("approved" in context(p), offered(p)) for p in turns_of(model)] == (
        [(True, [])] if claim == "C1" else []
    )


async def test_flight_search_gathers_inline_before_its_tool_is_offered(chat_with, sample):
    searches = []

    def search_flights(origin, destination, depart_date, passengers=1):
        searches.append((origin, passengers))
        return {"flights": []}

    trip = {"origin": "Boston", "destination": "Denver", "depart_date": "2099-05-01"}

    def script(prompt):
        steps = [tool_call(offered(prompt)[-1], **trip), tool_call("search_flights", **trip), "Ok."]
        return steps[len(results(prompt))]

    model = ScriptedModel(script)
    chat = await chat_with(sample("flight-search-agent"), model=model, tools=[search_flights])
    said = await replies(chat, "from Boston to Denver")
    assert said == ["Here are the flights from Boston to Denver on 2099-05-01."]
    assert ["search_flights" in offered(prompt) for prompt in model.prompts] == [False, True, True]
    assert (searches, model.prompts[0].temperature) == ([("Boston", 1)], 0.2)


async def test_order_support_verifies_and_resumes_the_question(chat_with, sample):
    gather = '    GATHER:\n      - customer_id:\n          prompt: "Customer ID?"\n'
    chat = await chat_with(
        sample("order-support-supervisor"),
        stub("Identity_Verification_Agent", "Verified.", more=gather),
        stub("Order_Status_Agent", "{{verified_customer_id}} asked: {{input}}"),
        model=talker(tool_call("handoff_to_Order_Status_Agent", request="Where is my order?")),
    )
    assert await replies(chat, "Where is my order?", "C77") == [
        "Customer ID?",
        "Verified.\n\nC77 asked: Where is my order?",
    ]


async def test_refund_is_limited_by_a_constraint_and_then_confirmed(chat_with, sample):
    refunds = []

    def issue_refund(order_id, amount):
        refunds.append(amount)
        return {"status": "ok"}

    model = talker(*(tool_call("issue_refund", order_id="A1", amount=n) for n in (300, 150)), "Ok.")
    known = {"order_id": "A1", "refund_amount": 300, "customer_tier": "standard"}
    chat = await chat_with(
        sample("refund-agent"), model=model, tools=[issue_refund], variables=known
    )
    said = await replies(chat, "refund it", "150")
    assert said[0] == "Standard refunds are limited to 200. What amount should I refund?"
    assert ("amount: 150" in said[1], refunds) == (True, [])
    assert await replies(chat, "yes") == ["Refund of 150 for order A1 is ready."]
    assert refunds == [150]


async def test_service_picker_escalates_after_three_invalid_answers(load, sample):
    project = await load(sample("service-picker-agent"))
    assert (await project.conversation().send("returns please")).reply == "Starting returns."
    chat = project.conversation()
    turns = [await chat.send(text) for text in ("hi", "cats", "dogs", "fish")]
    assert [turn.status for turn in turns] == ["active"] * 3 + ["escalated"]
    (escalation,) = [event.data for event in turns[-1].events if event.type == "escalation"]
    assert escalation["reason"] == "Customer could not pick a service"
    assert escalation["priority"] == "low"


async def test_support_assistant_applies_the_profiles_that_hold(load, sample):
    model = ScriptedModel("Hello.")
    project = await load(sample("support-assistant"), model=model)
    await project.conversation(channel="web").send("hi")
    await project.conversation(channel="twilio_sms", context={"is_authenticated": False}).send("hi")
    plain, both = (prompt.system for prompt in model.prompts)
    assert "SMS" not in plain
    assert "Acknowledge" not in plain
    assert both.index("SMS") < both.index("Acknowledge")


@pytest.mark.parametrize("with_model", [True, False])
async def test_support_intake_reasons_until_the_path_is_known(chat_with, sample, with_model):
    question = "Is this a billing issue or a technical issue?"
    model = talker(question, "") if with_model else None
    chat = await chat_with(sample("support-intake-agent"), model=model)
    assert await replies(chat, "help", "billing", "A-9") == [
        question,
        "What account should I use for this request?",
        "I have account A-9 on the billing path.\n\n"
        "Support intake is ready for account A-9 on the billing path.",
    ]


async def test_support_supervisor_hands_off_with_the_customer_id(chat_with, sample):
    names = ("Account_Support_Agent", "Order_Status_Agent", "Live_Agent")
    chat = await chat_with(
        sample("support-supervisor"),
        *(stub(name, name + " for {{customer_id}}") for name in names),
        model=talker("Your ID?", tool_call("handoff_to_Order_Status_Agent", request="my order")),
    )
    assert await replies(chat, "my order", "C77") == ["Your ID?", "Order_Status_Agent for C77"]


@pytest.mark.parametrize(
    ("profile", "target"),
    [
        ({"fraud_risk": "high", "tier": "premium"}, "Fraud_Review_Agent"),
        ({"tier": "premium"}, "Premium_Service_Agent"),
        ({"tier": "basic"}, "Standard_Service_Agent"),
    ],
)
async def test_tool_result_routing_picks_by_the_profile(chat_with, sample, profile, target):
    def lookup_customer_profile(customer_id):
        return {"C7": profile}[customer_id]

    def script(prompt):
        routing = tool_call("handoff_to_Standard_Service_Agent", request="help")
        return routing if prompt.tools else "_".join(prompt.system.split()[2:5])

    chat = await chat_with(
        sample("tool-result-routing-supervisor"),
        model=ScriptedModel(script),
        tools=[lookup_customer_profile],
        variables={"customer_id": "C7"},
    )
    assert await replies(chat, "help") == [f"{target}."]


@pytest.mark.parametrize("with_model", [True, False])
@pytest.mark.parametrize(("name", "reply"), [("Ada", "Paying Ada."), ("Mal", "Reviewing Mal.")])
async def test_transfer_desk_screens_by_delegate_and_hands_off(
    chat_with, sample, name, reply, with_model
):
    call = tool_call("delegate_to_Sanctions_Screening_Agent", request="screen")
    onward = "Payment_Agent" if name == "Ada" else "Compliance_Review_Agent"
    chat = await chat_with(
        sample("transfer-desk-agent"),
        stub("Sanctions_Screening_Agent", "", sets='cleared = name != "Mal"'),
        stub("Payment_Agent", "Paying {{beneficiary_name}}."),
        stub("Compliance_Review_Agent", "Reviewing {{beneficiary_name}}."),
        model=talker(call, tool_call(f"handoff_to_{onward}", request="go on"))
        if with_model
        else None,
        variables={"beneficiary_name": name, "beneficiary_country": "Peru"},
    )
    assert await replies(chat, "send it") == [reply]
