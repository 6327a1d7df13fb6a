"""The published pages on routing, as conversations."""

import warnings
from contextlib import AsyncExitStack

import pytest

from fanfold import Project
from fanfold.testing import ScriptedModel, tool_call
from tests.agents.support import events, replies

PIPELINE = {"pipeline": {"enabled": True}}


@pytest.fixture
async def open_chat(corpus_folder):
    async with AsyncExitStack() as stack:

        async def open_chat(model=None, *, channel=None, context=None, variables=None, **settings):
            with warnings.catch_warnings(action="ignore"):
                project = Project.load(corpus_folder, model=model, store="memory://", **settings)
            await stack.enter_async_context(project)
            return project.conversation(channel=channel, context=context, variables=variables)

        yield open_chat


def scripted(*targets, intents=None, related="independent", fields=None):
    """It routes to the `targets` once, reads `fields` that are in a message, and says who it is."""
    left = list(targets)

    def answer(prompt):
        message = prompt.messages[-1].text
        if prompt.output and prompt.output.name == "intents":
            found = [{"category": name, "confidence": sure} for name, sure in intents.items()]
            return {"intents": found, "relationship": related}
        if prompt.output:
            wanted = prompt.output.schema["properties"]
            return {n: v for n, v in (fields or {}).items() if n in wanted and v in message}
        if left and f"handoff_to_{left[0]}" in [tool.name for tool in prompt.tools]:
            calls = [tool_call(f"handoff_to_{name}", request=message) for name in left]
            left.clear()
            return calls
        return f"{prompt.system.removeprefix('You are ').partition('.')[0]} here."

    return ScriptedModel(answer)


def targets(turn):
    return [each["to"] for each in events(turn, "handoff")]


def fates(turn):
    return [(request.target, request.status) for request in turn.requests]


@pytest.mark.corpus("route-users-from-welcome/topic")
@pytest.mark.parametrize(
    ("topic", "team", "help"),
    [("claims", "claims", "claims"), ("billing", "billing", "billing"), ("", "service", "general")],
)
async def test_the_page_that_a_visitor_came_from_picks_the_specialist(open_chat, topic, team, help):
    chat = await open_chat(context={"entry_topic": topic})
    assert (await chat.start()).reply == f"Welcome. I am connecting you to our {team} team."
    assert (await chat.send("hi")).reply.startswith(f"I can help with {help}")


@pytest.mark.corpus("route-users-from-welcome/sales")
@pytest.mark.parametrize(("page", "to"), [("sales", ["Sales_Agent"]), ("home", [])])
async def test_only_a_visitor_from_the_sales_page_goes_to_sales(open_chat, page, to):
    turn = await (await open_chat(context={"page_name": page})).start()
    assert (turn.reply, targets(turn)) == ("Welcome.", to)


@pytest.mark.corpus("route-users-from-welcome/menu")
async def test_the_welcome_menu_takes_a_button_or_its_word(open_chat):
    chat = await open_chat()
    returns = next(each for each in (await chat.start()).actions if each.label == "Returns")
    assert (await chat.send("Returns", reply_to=returns.id)).reply == "I can help with returns."
    chat = await open_chat()
    await chat.start()
    refused, taken = await replies(chat, "other", "billing")
    assert ("I can help" in refused, taken) == (False, "I can help with billing.")


@pytest.mark.corpus("terminal-agent-handoff")
async def test_a_dispute_is_handed_over_for_good_unless_its_route_is_off(open_chat):
    chat = await open_chat(scripted("Disputes_Agent", fields={"charge_id": "CH-7"}))
    first, second = await chat.send("I dispute a charge"), await chat.send("CH-7")
    assert [each["outcome"] for each in events(first, "handoff_completed")] == ["success"]
    assert second.reply == "I have logged the dispute for charge CH-7."
    assert events(second, "handoff_completed") == []

    chat = await open_chat(scripted("Disputes_Agent"), context={"disputes_enabled": False})
    assert targets(await chat.send("I dispute a charge")) == []


@pytest.mark.corpus("improve-intent-matching")
async def test_a_sure_intent_is_routed_and_keywords_stand_in_for_the_classifier(open_chat):
    chat = await open_chat(scripted(intents={"billing_help": 0.95}), **PIPELINE)
    turn = await chat.send("I paid twice")
    assert (turn.reply, turn.usage.model_calls) == ("Billing handled.", 1)
    assert await replies(await open_chat(scripted()), "track my order") == ["Shipping handled."]


@pytest.mark.corpus("route-by-role-channel-language-state")
@pytest.mark.parametrize(
    ("opening", "target"),
    [
        ({"channel": "voice"}, "Voice_Escalation_Agent"),
        ({"context": {"language": "es"}}, "Spanish_Service_Agent"),
        ({}, "Standard_Service_Agent"),
    ],
)
async def test_channel_and_language_come_before_what_a_model_picks(open_chat, opening, target):
    chat = await open_chat(scripted("Standard_Service_Agent"), **opening)
    assert targets(await chat.send("I need help")) == [target]


@pytest.mark.corpus("route-by-user-intent")
@pytest.mark.parametrize(
    ("intent", "target"), [("cancellation", "Retention_Agent"), (None, "General_Service_Agent")]
)
async def test_an_intent_has_its_route_and_the_rest_go_to_triage(open_chat, intent, target):
    model = scripted("General_Service_Agent", intents={intent: 0.9 if intent else 0.2})
    chat = await open_chat(model, variables={"customer_id": "c1"}, **PIPELINE)
    turn = await chat.send("About my plan")
    assert fates(turn) == [(target, "answered")]
    assert events(turn, "handoff")[0]["context"]["customer_id"] == "c1"


@pytest.mark.corpus("debug-routing-traces")
async def test_the_trace_shows_what_each_condition_read(open_chat):
    chat = await open_chat(scripted(intents={"technical_support": 0.9}), **PIPELINE)
    checks = events(await chat.send("It will not start"), "handoff_condition_check")
    read = {"intent.category": "technical_support"}
    assert [(each["target"], each["result"], each["evaluatedContext"]) for each in checks] == [
        ("Billing_Agent", False, read),
        ("Technical_Support_Agent", True, read),
    ]


@pytest.mark.corpus("switch-active-agent")
async def test_a_request_reaches_its_owner_after_the_check(open_chat):
    chat = await open_chat(scripted(intents={"billing": 0.9}), **PIPELINE)
    assert targets(await chat.send("About my invoice")) == ["Authentication_Agent"]
    assert targets(await chat.send("yes")) == ["Billing_Agent"]
    assert await replies(chat, "Is it paid") == ["Billing Agent here."]


@pytest.mark.corpus("route-with-supervisor-priority")
@pytest.mark.parametrize(
    ("tier", "target"), [("platinum", "Priority_Care_Agent"), ("basic", "Triage_Agent")]
)
async def test_consent_comes_first_and_then_the_tier_decides(open_chat, tier, target):
    model = scripted(intents={"escalation": 0.9})
    chat = await open_chat(model, context={"customer_tier": tier}, **PIPELINE)
    assert targets(await chat.send("Get me a manager")) == ["Consent_Agent"]
    assert targets(await chat.send("yes")) == [target]


@pytest.mark.corpus("handle-multiple-intents/parallel")
async def test_two_independent_requests_run_as_branches(open_chat):
    both = ["Billing_Specialist", "Shipping_Specialist"]
    turn = await (await open_chat(scripted(*both))).send("My invoice, and my parcel")
    assert events(turn, "fan_out_start")[0]["targets"] == both
    assert fates(turn) == [(name, "answered") for name in both]


@pytest.mark.corpus("handle-multiple-intents/auto")
@pytest.mark.parametrize(
    ("related", "strategy"), [("dependent", "sequential"), ("ambiguous", "disambiguate")]
)
async def test_auto_runs_related_requests_in_order_and_asks_of_others(open_chat, related, strategy):
    model = scripted(intents={"billing": 0.7, "technical": 0.7}, related=related)
    turn = await (await open_chat(model, **PIPELINE)).send("My invoice, and my router")
    assert events(turn, "multi_intent_plan_built")[0]["strategy"] == strategy


@pytest.mark.corpus("pass-fields-between-agents")
async def test_passed_and_set_fields_are_not_asked_for(open_chat):
    model = scripted("Home_Claims_Agent", fields={"policy_number": "POL-1", "loss_date": "May 2"})
    chat = await open_chat(model)
    first = await chat.send("My roof fell in, policy POL-1")
    assert events(first, "handoff_context_seed")[0]["remainingWaitingFields"] == ["loss_date"]
    assert events(first, "handoff_context_set_applied") == [{"fields": ["claim_source"]}]
    assert await replies(chat, "May 2") == [
        "I opened a home claim on policy POL-1 for May 2, from web_chat."
    ]


@pytest.mark.corpus("pass-summary-during-handoff")
async def test_the_target_gets_the_summary_and_none_of_the_history(open_chat):
    fields = {"account_id": "A-9", "disputed_amount": "$40", "dispute_reason": "never ordered"}
    chat = await open_chat(model := scripted("Dispute_Agent", fields=fields))
    await chat.send("I dispute $40 on account A-9")
    assert "Customer on account A-9 disputes a charge of $40." in model.prompts[-1].system
    assert await replies(chat, "never ordered") == ["I opened a dispute for $40 on account A-9."]


@pytest.mark.corpus("use-handoff-instead-of-delegate/router")
async def test_the_specialist_owns_the_next_message(open_chat):
    chat = await open_chat(scripted("Billing_Agent", fields={"invoice_id": "INV-3"}))
    assert (await replies(chat, "About a charge", "INV-3"))[1] == "I have noted invoice INV-3."


@pytest.mark.corpus("use-handoff-instead-of-delegate/claims")
async def test_a_claim_is_opened_on_the_policy_that_the_hub_took(open_chat):
    fields = {"policy_number": "POL-2", "incident_date": "June 1"}
    chat = await open_chat(scripted("Auto_Claims_Agent", fields=fields))
    said = await replies(chat, "My car was hit, policy POL-2", "June 1")
    assert said[1] == "I opened an auto claim on policy POL-2 for June 1."


@pytest.mark.corpus("use-handoff-instead-of-delegate/refill")
async def test_the_refill_is_recorded_once_the_date_of_birth_is_back(open_chat):
    chat = await open_chat(entry="Refill_Request_Agent")
    asked, done = await replies(chat, "I need a refill", "1980-02-03")
    assert asked == "What is your date of birth?"
    assert done.endswith("Thanks. Your refill request is recorded.")
