"""A customer who repeats a request is not charged twice, whoever made the call."""

import asyncio
import json
import subprocess
from contextlib import aclosing
from itertools import product
from pathlib import Path
from unittest import mock
from uuid import uuid4

import pytest
from aiohttp import web

from fanfold import Project, ToolContext, step
from fanfold.cli.app import invoke
from fanfold.stores.urls import open_store
from fanfold.testing import ScriptedModel, http_error, tool_call
from tests.agents.support import context
from tests.cli.commands import finish, start
from tests.server.serving import until
from tests.tools.servers import serve, status  # noqa: F401

PAY = """AGENT: Pay
GOAL: "Pay the bill"
TOOLS:
  charge(amount: number) -> object
    description: "Charge the card"
    side_effects: true
    confirm: never
  look() -> object
    description: "Look"
"""
FLOW = """FLOW:
  pay:
    REASONING: false
    CALL: charge
      WITH:
        amount: 40
      AS: paid
    THEN: check
  check:
    REASONING: false
{gather}    CALL: look
    RESPOND: "Paid: {{{{paid.receipt}}}}."
    THEN: COMPLETE
"""
PAY_FLOW = PAY + FLOW.format(gather="")
PAY_AGAIN = PAY_FLOW.replace(
    "THEN: COMPLETE\n",
    """THEN: more
  more:
    REASONING: false
    RESPOND: "More?"
    ON_INPUT:
      - ELSE:
        THEN: pay
""",
)
DESK = 'SUPERVISOR: Desk\nGOAL: "Serve"\nDELEGATE:\n  - TO: Pay\n    PURPOSE: "Pay the bill"\n'
DESKS = {
    "alone": "",
    "delegate": DESK,
    "handoff": DESK.replace("DELEGATE", "HANDOFF").replace("PURPOSE", "DESCRIPTION"),
}
IN_DOUBT = "I couldn't confirm whether that went through, so I haven't tried it again."
ONLY_ONCE = (
    "\n\nYou had asked for this before, so it has been done only once: Charge the card. "
    "Tell me if you want it done a second time."
)


class Shop:
    """Each call of a tool first does the next of the things in its list, if there is one."""

    def __init__(self, source, *, idempotent=False, **settings):
        self.keys, self.charges, self.looks = [], [], []

        @step(side_effects=True, idempotent=idempotent)
        async def charge(amount: float, ctx: ToolContext, ref: str = ""):
            self.keys.append(ctx.idempotency_key)
            if self.charges:
                return await self.charges.pop(0)()
            return {"receipt": f"R-{len(self.keys)}"}

        async def look():
            return await self.looks.pop(0)() if self.looks else {}

        Path("all.agent.abl").write_text(source)
        tools = {"look": look} | ({} if Path("fanfold.toml").exists() else {"charge": charge})
        self.project = Project.load(".", tools=tools, **settings)
        self.chat = self.project.conversation("c")

    async def pay(self):
        return (await self.chat.send("Pay the bill")).reply


@pytest.fixture
async def shop():
    shops = []

    def open_shop(*arguments, **options):
        shops.append(Shop(*arguments, **options))
        return shops[-1]

    yield open_shop
    for each in shops:
        await each.project.aclose()


@pytest.fixture
def command(capfd):
    async def run(*arguments):
        capfd.readouterr()
        assert await asyncio.to_thread(invoke, [*arguments, "--json"]) == 0
        return [json.loads(line) for line in capfd.readouterr().out.splitlines()]

    return run


@pytest.fixture(autouse=True)
def no_signal_handlers(monkeypatch):
    """Commands run in a thread here, where none can be set."""
    monkeypatch.setattr(asyncio.SelectorEventLoop, "add_signal_handler", lambda *_: None)
    monkeypatch.setattr("signal.signal", lambda *_: None)


async def hang():
    await asyncio.Event().wait()


async def unstorable():
    return {"at": object()}


async def lose_the_connection():
    try:
        raise ConnectionResetError
    except OSError as error:
        raise RuntimeError("the bank hung up") from error


async def outlast_a_command():
    raise subprocess.TimeoutExpired("pay", 1)


async def break_down():
    raise RuntimeError("no")


@pytest.mark.parametrize("mishap", [hang, unstorable, lose_the_connection, outlast_a_command])
@pytest.mark.parametrize("desk", DESKS)
async def test_a_call_without_a_usable_answer_is_not_made_again(shop, desk, mishap):
    shop = shop(DESKS[desk] + PAY_FLOW, runtime={"tool_timeout": 0.2 if mishap is hang else 30})
    shop.charges.append(mishap)
    assert [await shop.pay() for _ in range(3)] == [IN_DOUBT] * 3
    assert len(shop.keys) == 1


DENIAL = 'RESPOND: "Nothing was paid. Try again."'


def with_handler(lines):
    return PAY_FLOW.replace("      AS: paid\n", f"      AS: paid\n{lines}")


def on_error(*lines, source=PAY_FLOW):
    return f"{source}ON_ERROR:\n  tool_error:\n" + "".join(f"    {line}\n" for line in lines)


FOR_FAILURES = {
    "ON_FAIL": with_handler(f"    ON_FAIL:\n      {DENIAL}\n      THEN: COMPLETE\n"),
    "ON_RESULT": with_handler(
        "    ON_RESULT:\n      - IF: paid.receipt IS SET\n        THEN: check\n"
        f"      - ELSE:\n        {DENIAL}\n        THEN: COMPLETE\n"
    ),
    "ON_FAIL for the rest": with_handler(
        f'    ON_FAIL:\n      - IF: paid.error.code != "in_doubt"\n        {DENIAL}\n'
    ),
    "COMPLETE": with_handler(f"    ON_FAIL:\n      {DENIAL}\n")
    + 'COMPLETE:\n  - WHEN: paid.error.code == "in_doubt"\n    RESPOND: "Paid."\n',
    "ON_ERROR": on_error(DENIAL, "THEN: COMPLETE"),
    "on_error": PAY_FLOW.replace(
        "confirm: never\n", f"confirm: never\n    on_error:\n      {DENIAL}\n"
    ),
}


@pytest.mark.parametrize("idempotent", [False, True])
@pytest.mark.parametrize("desk", ["alone", "delegate"])
@pytest.mark.parametrize("handler", FOR_FAILURES)
async def test_a_handler_for_failures_does_not_speak_for_a_call_in_doubt(
    shop, handler, desk, idempotent
):
    shop = shop(DESKS[desk] + FOR_FAILURES[handler], idempotent=idempotent)
    shop.charges += [lose_the_connection] * 3
    turn = await shop.chat.send("Pay the bill")
    assert (turn.reply, turn.status) == (IN_DOUBT, "active")
    assert "answered" not in [each.status for each in turn.requests]
    shop.chat, shop.charges = shop.project.conversation("other"), [break_down] * 3
    assert "Nothing was paid" in await shop.pay()


@pytest.mark.parametrize(
    "source",
    [
        on_error("SUBTYPE: in_doubt", 'RESPOND: "We will check."'),
        with_handler(
            '    ON_FAIL:\n      - IF: paid.error.code == "in_doubt"\n'
            '        RESPOND: "We will check."\n        THEN: COMPLETE\n'
        ),
    ],
    ids=["subtype", "branch"],
)
async def test_a_handler_may_be_written_for_a_call_in_doubt(shop, source):
    shop = shop(source)
    shop.charges.append(lose_the_connection)
    assert await shop.pay() == "We will check."


async def test_a_handler_that_gets_a_person_does_so_for_a_call_in_doubt(shop):
    shop = shop(on_error(DENIAL, "THEN: ESCALATE"))
    shop.charges.append(lose_the_connection)
    turn = await shop.chat.send("Pay the bill")
    assert (IN_DOUBT in turn.reply, "Nothing" in turn.reply) == (True, False)
    assert turn.status == "escalated"


@pytest.mark.parametrize("idempotent", [False, True])
@pytest.mark.parametrize("desk", ["alone", "delegate"])
async def test_a_no_does_not_deny_a_call_in_doubt(shop, desk, idempotent):
    source = FOR_FAILURES["ON_FAIL"].replace("confirm: never", "confirm: always")
    shop = shop(DESKS[desk] + source, idempotent=idempotent, runtime={"branch_questions": "ask"})
    shop.charges += [lose_the_connection] * 3
    await shop.pay()
    await shop.chat.send("yes")
    turn = await shop.chat.send("Pay the bill")
    assert bool(turn.questions) is idempotent  # only then could a yes lead to anything
    turn = await shop.chat.send("no") if idempotent else turn
    assert ("couldn't confirm" in turn.reply, "Nothing" in turn.reply) == (True, False)


@pytest.mark.parametrize(
    "rest",
    [
        'COMPLETE:\n  - WHEN: charge IS SET\n    RESPOND: "Thanks."\n',
        "FLOW:\n  pay:\n    REASONING: true\n    GOAL: Pay\n    EXIT_WHEN: charge IS SET\n"
        '    THEN: end\n  end:\n    REASONING: false\n    RESPOND: "Thanks."\n    THEN: COMPLETE\n',
    ],
    ids=["rule", "step"],
)
async def test_nothing_goes_on_from_a_models_call_in_doubt(shop, rest):
    shop = shop(PAY + rest, model=clerk("Hm.", "Hm."))
    shop.charges.append(lose_the_connection)
    for _ in range(2):
        turn = await shop.chat.send("Pay the bill")
        assert (turn.reply, turn.requests[0].status) == (f"Hm.\n\n{IN_DOUBT}", "failed")


async def test_a_call_in_doubt_that_follows_up_another_is_told_of(shop):
    follow_up = '"Look"\n    on_result:\n      CALL: charge(amount: 40)\n'
    flow = "FLOW:\n  only:\n    REASONING: false\n    CALL: look\n"
    flow += '    RESPOND: "Seen."\n    THEN: COMPLETE\n'
    shop = shop(PAY.replace('"Look"\n', follow_up) + flow)
    shop.charges.append(lose_the_connection)
    turn = await shop.chat.send("Pay the bill")
    assert (turn.reply, turn.requests[0].status) == (f"Seen.\n\n{IN_DOUBT}", "failed")


def with_a_reference(value):
    source = PAY_FLOW.replace("(amount: number)", "(amount: number, ref: string)")
    source = source.replace("amount: 40\n", f"amount: 40\n        ref: {value}\n")
    made = '    SET:\n      id = UNIQUE_ID()\n      made = "{{id}}-x"\n'
    made += '      both = "{{id}} {{input}}"\n      meta = {"id": UNIQUE_ID()}\n'
    source = source.replace(
        "FLOW:", "MEMORY:\n  session:\n    - first:\n        INITIAL: UNIQUE_ID()\nFLOW:"
    )
    return source.replace("    CALL: charge", f"{made}    CALL: charge")


@pytest.mark.parametrize("value", ["input", "both", '"{{NOW()}} {{input}}"'])
async def test_another_request_with_a_generated_argument_is_another_call(shop, value):
    shop = shop(DESK + with_a_reference(value))
    shop.charges.append(lose_the_connection)
    assert (await shop.pay(), await shop.pay()) == (IN_DOUBT, IN_DOUBT)
    assert (await shop.chat.send("Pay the other bill")).reply == "Paid: R-2."


@pytest.mark.parametrize("mishap", [break_down, lose_the_connection])
async def test_a_flow_that_stands_at_a_failed_call_hears_a_correction(shop, mishap):
    gather = "GATHER:\n  amount:\n    type: number\n"
    ask = "  ask:\n    REASONING: false\n    GATHER:\n      - amount\n    THEN: pay\n"
    source = PAY_FLOW.replace("FLOW:\n", f"{gather}FLOW:\n{ask}").replace(": 40", ": due")
    shop = shop(source.replace("    CALL: charge", "    SET: due = amount\n    CALL: charge"))
    shop.charges.append(mishap)
    await shop.chat.send("Pay 40")
    turn = await shop.chat.send("Sorry, I meant 45")
    sent = [each.data["arguments"] for each in turn.events if "arguments" in each.data]
    assert sent[0] == {"amount": 45}


@pytest.mark.parametrize("desk", ["alone", "delegate"])
async def test_an_idempotent_call_is_repeated_only_with_the_id_that_it_had(shop, desk):
    shop = shop(DESKS[desk] + with_a_reference("UNIQUE_ID(12)"), idempotent=True)
    shop.charges += [lose_the_connection] * 3
    turns = [await shop.chat.send("Pay the bill") for _ in range(2)]
    made = [
        e.data
        for turn in turns
        for e in turn.events
        if e.data.get("attempts") and "arguments" in e.data
    ]
    assert (len(made), len({each["arguments"]["ref"] for each in made})) == (2, 1)


async def test_a_time_that_is_formatted_in_a_later_turn_makes_no_new_call(shop):
    ask = '  ask:\n    REASONING: false\n    SET: at = NOW()\n    RESPOND: "Ready?"\n'
    ask += '    ON_INPUT:\n      - IF: input == "go"\n        THEN: pay\n'
    source = with_a_reference('FORMAT_DATE(at, "HH:mm:ss.SSS")').replace("FLOW:\n", f"FLOW:\n{ask}")
    shop = shop(DESKS["handoff"] + "    RETURN: true\n" + source)
    shop.charges.append(lose_the_connection)
    for _ in range(2):
        assert await shop.pay() == "Ready?"
        assert "couldn't confirm" in (await shop.chat.send("go")).reply
    assert len(shop.keys) == 1


@pytest.mark.parametrize("value", ["input", "turn_input"])
async def test_a_stalled_call_is_made_with_the_words_that_asked_for_it(shop, command, value):
    shop = shop(with_a_reference(value).replace("Paid: ", "{{turn_input}}: "))
    shop.charges.append(lose_the_connection)
    await shop.pay()
    [doubt] = await command("doubts")
    await command("settle", doubt["key"], "not-done")
    turn = await shop.chat.send("Any news?")
    sent = [
        each.data["arguments"]
        for each in turn.events
        if each.data.get("tool") == "charge" and "arguments" in each.data
    ]
    assert (turn.reply, sent[0]["ref"]) == ("Pay the bill: R-2.", "Pay the bill")


@pytest.mark.parametrize(
    ("desk", "value"),
    [
        *product(
            ["alone", "delegate"],
            [
                "NOW()",
                '"r-{{UNIQUE_ID()}}"',
                "made",
                "UPPER(meta.id)",
                "first",
                'FORMAT_DATE(NOW(), "HH:mm:ss.SSS")',
            ],
        ),
        *product(["alone"], ["input", "turn_input", "both", '"{{NOW()}} {{input}}"']),
    ],
)
async def test_an_argument_that_always_differs_makes_no_new_call(shop, command, desk, value):
    shop = shop(DESKS[desk] + with_a_reference(value))
    shop.charges.append(lose_the_connection)
    for words in ("Pay the bill", "Pay the bill now"):
        assert (await shop.chat.send(words)).reply == IN_DOUBT
    [doubt] = await command("doubts")
    await command("settle", doubt["key"], "done", "--result", '{"receipt": "R-0"}')
    assert (await shop.pay(), len(shop.keys)) == (f"Paid: R-0.{ONLY_ONCE}", 1)


@pytest.mark.parametrize("idempotent", [False, True])
async def test_a_call_that_was_settled_as_done_cannot_be_declined(shop, command, idempotent):
    source = FOR_FAILURES["ON_FAIL"].replace("confirm: never", "confirm: always")
    shop = shop(source, idempotent=idempotent)
    shop.charges += [lose_the_connection] * 3
    for words in ("Pay the bill", "yes", "Pay the bill"):
        await shop.chat.send(words)
    [doubt], made = await command("doubts"), len(shop.keys)
    await command("settle", doubt["key"], "done", "--result", '{"receipt": "R-0"}')
    assert ((await shop.chat.send("no")).reply, len(shop.keys)) == (f"Paid: R-0.{ONLY_ONCE}", made)


async def test_a_result_that_a_guardrail_blocks_is_not_denied(shop):
    rail = 'GUARDRAILS:\n  rail:\n    kind: tool_output\n    check: "true"\n    action: block\n'
    reply = await shop(FOR_FAILURES["ON_FAIL"] + rail).pay()
    assert (reply.endswith(IN_DOUBT), "Nothing" in reply) == (True, False)


async def test_a_call_that_its_delegates_time_limit_cuts_off_is_in_doubt(shop):
    shop = shop(DESK + "    TIMEOUT: 1s\n    ON_FAILURE: RESPOND\n" + PAY_FLOW)
    shop.charges.append(hang)
    assert [await shop.pay(), await shop.pay()] == [IN_DOUBT] * 2
    assert len(shop.keys) == 1


@pytest.mark.parametrize("desk", DESKS)
async def test_a_cancelled_call_is_in_doubt_and_one_under_way_is_not(shop, command, desk):
    shop, called = shop(DESKS[desk] + PAY_FLOW), asyncio.Event()
    shop.charges.append(lambda: called.set() or hang())
    turn = asyncio.create_task(shop.pay())
    await called.wait()
    assert await command("doubts") == []
    turn.cancel()
    await asyncio.wait([turn])

    assert await shop.pay() == IN_DOUBT
    [doubt] = await command("doubts", "--conversation", "c")
    assert [doubt["key"]] == shop.keys
    assert (doubt["tool"], doubt["arguments"], doubt["agent"]) == ("charge", {"amount": 40}, "Pay")


@pytest.mark.parametrize("desk", DESKS)
async def test_a_tools_own_error_leaves_no_doubt(shop, desk):
    shop = shop(DESKS[desk] + PAY_FLOW)
    shop.charges.append(break_down)
    assert "Sorry" in await shop.pay()
    assert await shop.pay() == "Paid: R-2."


def branching(returns, condition, sets="", stored=True):
    branches = f"""{sets}    ON_RESULT:
      - IF: {condition}
        RESPOND: "Paid."
        THEN: COMPLETE
      - ELSE:
        RESPOND: "Declined."
        THEN: pay
"""
    source = PAY_FLOW.replace("number) -> object", f"number) -> {returns}")
    source = source if stored else source.replace("      AS: paid\n", "")
    return DESK + source.replace("    THEN: check\n", branches)


@pytest.mark.parametrize(
    "source",
    [
        branching("{ok: boolean}", "paid.ok == true"),
        branching("{ok?: boolean}", "paid.ok == true"),
        branching("object", "paid.ok == true"),
        branching("object", "good == true", "    SET:\n      a = paid\n      good = a.ok\n"),
        branching("{ok: boolean}", "ok == true", stored=False),
        branching("object", "ok == true", stored=False),
        branching("object", "charge.ok == true", stored=False),
        branching("object", "ok == true", stored=False).replace(
            "    CALL: charge", "    SET: ok = false\n    CALL: charge"
        ),
        branching("object", "good", "    SET: good = paid.ok ? true : false\n"),
        PAY_FLOW.replace("Paid: {{paid.receipt}}.", "{{#if paid.ok}}Paid.{{else}}Declined.{{/if}}"),
    ],
    ids=range(10),
)
@pytest.mark.parametrize(
    ("result", "reply"), [([], "Done: Charge the card."), (["--result", '{"ok": true}'], "Paid.")]
)
async def test_a_flow_takes_no_branch_on_a_result_that_nobody_knows(
    shop, command, source, result, reply
):
    shop = shop(source)
    shop.charges.append(unstorable)
    await shop.pay()
    await command("settle", shop.keys[0], "done", *result)
    assert (await shop.pay(), len(shop.keys)) == (reply + ONLY_ONCE, 1)


@pytest.mark.parametrize(
    ("returns", "condition"),
    [
        ("boolean", "paid == true"),
        ("boolean", "paid"),
        ("string", 'paid == "approved"'),
        ("number", "paid > 0"),
        ("object", 'paid IS SET AND paid contains "ok"'),
    ],
)
async def test_a_flow_takes_no_branch_on_the_whole_of_such_a_result(
    shop, command, returns, condition
):
    shop = shop(branching(returns, condition))
    shop.charges.append(unstorable)
    await shop.pay()
    await command("settle", shop.keys[0], "done")
    assert (await shop.pay(), len(shop.keys)) == ("Done: Charge the card." + ONLY_ONCE, 1)


@pytest.mark.parametrize(
    "source",
    [
        PAY_FLOW
        + "CONSTRAINTS:\n  - REQUIRE paid IS NOT SET OR paid.ok == true\n    ON_FAIL: GOTO: pay\n",
        PAY_FLOW + 'ESCALATE:\n  triggers:\n    - WHEN: paid.ok == false\n      REASON: "Unpaid"\n',
        PAY_FLOW.replace("paid.receipt", "COALESCE(paid.status, 'declined')"),
        PAY_FLOW.replace("paid.receipt", "40 - paid.amount"),
    ],
    ids=["constraint", "trigger", "default", "sum"],
)
async def test_no_rule_or_reply_works_anything_out_from_such_a_result(shop, command, source):
    shop = shop(DESK + source)
    shop.charges.append(unstorable)
    await shop.pay()
    await command("settle", shop.keys[0], "done")
    assert (await shop.pay(), len(shop.keys)) == ("Done: Charge the card." + ONLY_ONCE, 1)


BACKUP = PAY_FLOW.replace("AGENT: Pay", "AGENT: Backup")
UNPAID = "charge IS SET AND charge.ok != true"


@pytest.mark.parametrize(
    "rule",
    [
        f"HANDOFF:\n  - TO: Backup\n    WHEN: {UNPAID}\n{BACKUP}",
        'COMPLETE:\n  - WHEN: charge IS SET\n    RESPOND: "{{#unless charge.ok}}No.{{/unless}}"\n',
        f'CONSTRAINTS:\n  - REQUIRE NOT ({UNPAID})\n    ON_FAIL: "Declined."\n',
    ],
    ids=["handoff", "template", "constraint"],
)
async def test_no_rule_goes_by_such_a_result_of_a_models_call(shop, command, rule):
    def charging(prompt):
        return "Finished." if prompt.messages[-1].role == "tool" else tool_call("charge", amount=40)

    shop = shop(PAY + rule, model=ScriptedModel(charging), entry="Pay")
    shop.charges.append(unstorable)
    await shop.pay()
    await command("settle", shop.keys[0], "done")
    assert (await shop.pay(), len(shop.keys)) == ("Done: Charge the card." + ONLY_ONCE, 1)


async def test_an_output_guardrail_does_not_judge_a_result_that_never_came(shop, command):
    rail = "GUARDRAILS:\n  ok:\n    kind: tool_output\n    check: tool_output.success == true\n"
    shop = shop(DESK + PAY_FLOW + rail + "    action: block\n")
    shop.charges.append(unstorable)
    await shop.pay()
    await command("settle", shop.keys[0], "done")
    assert (await shop.pay(), await command("doubts")) == ("Paid: ." + ONLY_ONCE, [])


async def test_a_caller_that_tests_the_result_waits_until_it_is_given(shop, command):
    caller = DESKS["handoff"] + (
        "    RETURN: true\n    ON_RETURN:\n      MAP:\n        paid: outcome\n"
        "  - TO: Backup\n    WHEN: outcome IS SET AND outcome.ok != true\n"
    )
    shop = shop(caller + PAY_FLOW + BACKUP)
    shop.charges.append(unstorable)
    await shop.pay()
    await command("settle", shop.keys[0], "done")
    assert await shop.pay() == IN_DOUBT
    await command("settle", shop.keys[0], "done", "--result", '{"ok": true, "receipt": "R-1"}')
    assert (await shop.pay(), len(shop.keys)) == ("Paid: R-1." + ONLY_ONCE, 1)


def calling_flow(action):
    route = 'HANDOFF:\n  - TO: Pay\n    WHEN: input contains "bill"\n' * (action == "HANDOFF")
    return f"""AGENT: Desk
GOAL: "Serve"
{route}FLOW:
  pay:
    REASONING: false
    DO:
      - {action}: Pay
        RETURN: true
    THEN: after
  after:
    REASONING: false
    RESPOND: "Posted."
    THEN: COMPLETE
"""


@pytest.mark.parametrize(
    ("action", "confirm"), [("DELEGATE", "never"), ("HANDOFF", "never"), ("HANDOFF", "always")]
)
@pytest.mark.parametrize(("outcome", "calls"), [("done", 1), ("not-done", 2)])
async def test_a_flow_waits_at_a_child_that_left_a_call_in_doubt(
    shop, command, action, confirm, outcome, calls
):
    child = PAY_FLOW.replace("confirm: never", f"confirm: {confirm}")
    shop = shop(calling_flow(action) + child, entry="Desk")
    shop.charges.append(unstorable)

    async def pay():
        reply = await shop.pay()
        return (await shop.chat.send("yes")).reply if reply.startswith("Shall") else reply

    for reply in await pay(), await pay():
        assert (reply.count("couldn't confirm"), "Posted." in reply) == (1, False)
    await command("settle", shop.keys[0], outcome)
    assert ("Posted." in await pay(), len(shop.keys)) == (True, calls)


QUOTED = PAY_FLOW.replace("number) ->", "number, ref: string) ->").replace(
    "        amount: 40\n", "        amount: 40\n        ref: quote.id\n"
)
QUOTE = "FLOW:\n  quote:\n    REASONING: false\n{}    CALL: look\n      AS: quote\n    THEN: pay\n"
ASKS = '    GATHER:\n      - bill:\n          prompt: "Which?"\n          type: number\n'


@pytest.mark.parametrize(
    ("caller", "asks"),
    [
        (calling_flow("DELEGATE"), ""),
        (calling_flow("HANDOFF"), ""),
        (calling_flow("HANDOFF"), ASKS),
        (DESK, ""),
        (DESKS["handoff"] + "    RETURN: true\n", ""),
    ],
    ids=["flow's delegate", "flow's handoff", "after a question", "delegate", "handoff"],
)
async def test_a_child_goes_on_from_its_call_and_looks_nothing_up_again(
    shop, command, caller, asks
):
    async def quote():
        return {"id": f"Q-{len(shop.looks)}"}

    shop = shop(caller + QUOTED.replace("FLOW:\n", QUOTE.format(asks)), entry="Desk")
    shop.charges.append(unstorable)
    shop.looks += [quote] * 9
    if await shop.pay() == "Which?":
        await shop.chat.send("7")
    assert "couldn't confirm" in (await shop.chat.send("pay the bill!")).reply
    await command("settle", shop.keys[0], "done", "--result", '{"receipt": "R-1"}')
    assert (ONLY_ONCE in await shop.pay(), len(shop.keys)) == (True, 1)


@pytest.mark.parametrize("action", ["DELEGATE", "HANDOFF"])
@pytest.mark.parametrize(("outcome", "calls"), [("done", 1), ("not-done", 2)])
async def test_a_flow_waits_for_a_call_in_doubt_below_a_supervisor(
    shop, command, action, outcome, calls
):
    top = calling_flow(action).replace(": Pay\n", ": Mid\n")
    shop = shop(top + DESK.replace("Desk", "Mid") + PAY_FLOW, entry="Desk")
    shop.charges.append(unstorable)
    for reply in await shop.pay(), (await shop.chat.send("Hello?")).reply:
        assert ("couldn't confirm" in reply, "Posted." in reply) == (True, False)
    await command("settle", shop.keys[0], outcome)
    turn = await shop.chat.send("Hello?")
    assert "pipeline_classify" not in [each.type for each in turn.events]
    assert ("Posted." if action == "DELEGATE" else "Paid") in turn.reply
    assert len(shop.keys) == calls


async def test_a_flow_runs_no_model_again_until_its_call_is_settled(shop, command):
    def charging(prompt):
        if prompt.messages[-1].role == "tool":
            return "Finished."
        return tool_call("charge", amount=40 + len(doubts))

    doubts = []
    shop = shop(calling_flow("DELEGATE") + PAY, model=ScriptedModel(charging), entry="Desk")
    shop.charges.append(unstorable)
    doubts.append(await shop.pay())
    assert ((await shop.chat.send("Hello?")).reply, len(shop.keys)) == (IN_DOUBT, 1)
    await command("settle", shop.keys[0], "not-done")
    assert ((await shop.chat.send("Hello?")).reply, len(shop.keys)) == ("Posted.", 2)


def two_services(shop):
    ship = f'AGENT: Ship\nGOAL: "Ship the parcel"\nFLOW:\n  ship:\n    REASONING: false\n{ASKS}'
    ship += '    RESPOND: "Shipped."\n    THEN: COMPLETE\n'
    middle = DESK.replace("Desk", "Mid") + (
        'HANDOFF:\n  - TO: Ship\n    DESCRIPTION: "Ship the parcel"\n'
        "MULTI_INTENT:\n  enabled: true\n  strategy: sequential\n"
    )
    top = calling_flow("HANDOFF").replace(": Pay\n", ": Mid\n")
    shop = shop(top + middle + ship + PAY_FLOW, entry="Desk")
    shop.charges.append(unstorable)
    return shop


async def test_a_stalled_request_that_was_served_in_other_words_is_not_served_again(shop, command):
    shop = two_services(shop)
    await shop.chat.send("Pay the bill and ship the parcel")
    await command("settle", shop.keys[0], "not-done")
    for text in "Please pay my bill", "7", "Hello?":
        await shop.chat.send(text)
    assert len(shop.keys) == 2


@pytest.mark.parametrize(("outcome", "calls"), [("done", 1), ("not-done", 2)])
async def test_two_wordings_of_a_stalled_request_are_taken_up_once(shop, command, outcome, calls):
    shop = two_services(shop)
    for text in "Pay the bill and ship the parcel", "Please pay my bill", "7":
        await shop.chat.send(text)
    await command("settle", shop.keys[0], outcome)
    assert ("Paid" in (await shop.chat.send("Hello?")).reply, len(shop.keys)) == (True, calls)


async def test_a_request_that_stalls_again_after_a_stop_is_taken_up_once(shop, command):
    ship = 'AGENT: Ship\nGOAL: "Ship the parcel"\nFLOW:\n  ship:\n    REASONING: false\n'
    ship += '    RESPOND: "Shipped."\n    THEN: COMPLETE\n'
    middle = DESKS["handoff"].replace("Desk", "Mid") + (
        '    RETURN: true\nDELEGATE:\n  - TO: Ship\n    PURPOSE: "Ship the parcel"\n'
        "MULTI_INTENT:\n  enabled: true\n  strategy: sequential\n"
    )
    top = """AGENT: Desk
GOAL: "Serve"
FLOW:
  ask:
    REASONING: false
    RESPOND: "What now?"
    ON_INPUT:
      - ELSE:
        DO:
          - DELEGATE: Mid
            RETURN: true
        THEN: tell
  tell:
    REASONING: false
    RESPOND: "{{delegate_result.response}}"
    THEN: ask
"""
    shop = shop(top + middle + ship + PAY_FLOW, entry="Desk")
    shop.charges += [unstorable, unstorable]
    both = "Pay the bill and ship the parcel"
    await shop.chat.start()
    await shop.chat.send(both)
    await command("settle", shop.keys[0], "not-done")
    for text in "No, stop", both, "yes":
        await shop.chat.send(text)
    await command("settle", shop.keys[1], "not-done")
    assert ("Paid" in (await shop.chat.send("Hello?")).reply, len(shop.keys)) == (True, 3)


async def test_a_stalled_request_outlasts_the_success_of_another_to_its_specialist(shop, command):
    child = PAY_FLOW.replace("amount: 40", "amount: bill").replace(
        "    CALL: charge", f"{ASKS}    CALL: charge"
    )
    top = calling_flow("DELEGATE").replace(": Pay\n", ": Mid\n")
    shop = shop(top + DESK.replace("Desk", "Mid") + child, entry="Desk")
    shop.charges.append(unstorable)
    await shop.chat.send("Pay the bill of 40 and then pay the bill of 55")
    await command("settle", shop.keys[0], "not-done")
    turn = await shop.chat.send("Hello?")
    sent = [each.data["arguments"] for each in turn.events if each.data.get("arguments")]
    assert ({each["amount"] for each in sent}, len(shop.keys)) == ({40}, 3)


async def test_a_flow_still_waits_when_its_supervisor_has_served_another_request(shop, command):
    shop = two_services(shop)
    assert "Which?" in (await shop.chat.send("Pay the bill and ship the parcel")).reply
    turn = await shop.chat.send("7")
    assert ("Shipped." in turn.reply, "Posted." in turn.reply) == (True, False)
    await command("settle", shop.keys[0], "not-done")
    assert ("Paid: R-2." in (await shop.chat.send("Hello?")).reply, len(shop.keys)) == (True, 2)


async def test_another_request_never_goes_on_from_the_call_of_the_first(shop, command):
    child = PAY_FLOW.replace("amount: 40", "amount: bill").replace(
        "    CALL: charge", f"{ASKS}    CALL: charge"
    )
    middle = calling_flow("HANDOFF").replace('Desk\nGOAL: "Serve"', 'Mid\nGOAL: "Pay the bill"')
    shop = shop(
        DESKS["handoff"].replace("TO: Pay", "TO: Mid") + "    RETURN: true\n" + middle + child
    )
    shop.charges.append(unstorable)
    assert "couldn't confirm" in (await shop.chat.send("Pay the bill of 40")).reply
    await command("settle", shop.keys[0], "not-done")
    turn = await shop.chat.send("Pay the bill of 55")
    sent = [each.data["arguments"] for each in turn.events if "arguments" in each.data]
    assert sent[0] == {"amount": 55}


@pytest.mark.parametrize("action", ["DELEGATE", "HANDOFF"])
async def test_the_same_words_take_a_flow_back_to_a_child_that_failed(shop, action):
    shop = shop(calling_flow(action) + QUOTED.replace("FLOW:\n", QUOTE.format("")), entry="Desk")
    shop.looks += [break_down, break_down, fresh_quote, break_down, break_down, fresh_quote]
    for _ in range(4):  # twice before its charge, and twice after
        turn = await shop.chat.send("Pay the bill")
        assert ("Sorry" in turn.reply, turn.requests[0].status) == (True, "failed")
    assert ("Posted." in await shop.pay(), len(shop.keys)) == (True, 1)


@pytest.mark.parametrize("action", ["DELEGATE", "HANDOFF"])
@pytest.mark.parametrize("cancelled", [False, True])
async def test_a_child_that_did_not_finish_is_not_run_again_unasked(shop, action, cancelled):
    shop = shop(calling_flow(action) + QUOTED.replace("FLOW:\n", QUOTE.format("")), entry="Desk")
    if cancelled:
        await cancel_at(shop, shop.looks)
    else:
        shop.looks.append(break_down)
        await shop.pay()
    shop.looks.append(fresh_quote)
    for text in "ok", "No, stop", "never mind", "Thanks, goodbye", "?":
        turn = await shop.chat.send(text)
        assert (turn.reply, shop.keys) == ('Sorry, I couldn\'t finish "Pay the bill".', [])
    assert ("Posted." in await shop.pay(), len(shop.keys)) == (True, 1)


async def test_a_child_that_acted_before_a_question_and_then_failed_goes_on_from_there(shop):
    shop = shop(calling_flow("HANDOFF") + PAY + FLOW.format(gather=ASKS), entry="Desk")
    shop.looks.append(break_down)
    texts = "Pay the bill", "7", "Well?", "Pay the bill"
    replies = [(await shop.chat.send(text)).reply for text in texts]
    assert ["Posted." in each for each in replies] == [False, False, False, True]
    assert len(shop.keys) == 1


async def test_a_flow_does_not_go_on_from_a_child_flow_that_has_handled_a_failure(shop):
    middle = calling_flow("DELEGATE").replace("Desk", "Mid")
    middle += 'DELEGATE:\n  - TO: Pay\n    ON_FAILURE: RESPOND "Down."\n'
    top = calling_flow("DELEGATE").replace(": Pay\n", ": Mid\n")
    shop = shop(top + middle + PAY_FLOW, entry="Desk")
    shop.charges.append(break_down)
    assert [await shop.pay(), await shop.pay()] == ["Down.", "Posted."]


async def fresh_quote():
    return {"id": uuid4().hex}


async def test_a_complete_rule_still_ends_a_flow_whose_delegate_failed(shop):
    rule = 'COMPLETE:\n  - WHEN: input contains "bye"\n    RESPOND: "Goodbye."\n'
    shop = shop(calling_flow("DELEGATE") + rule + PAY_FLOW, entry="Desk")
    shop.charges.append(break_down)
    await shop.pay()
    assert ((await shop.chat.send("bye")).reply, len(shop.keys)) == ("Goodbye.", 1)


POST = """AGENT: Post
GOAL: "Post"
TOOLS:
  look() -> object
FLOW:
  post:
    REASONING: false
    CALL: look
    THEN: COMPLETE
"""
CHOOSING = """AGENT: Desk
GOAL: "Serve"
FLOW:
  menu:
    REASONING: false
    ON_INPUT:
      - ELSE:
        DO:
          - DELEGATE: Pay
            RETURN: true
          - RESPOND: "Posted."
"""


async def test_stray_words_do_not_choose_a_failed_delegate_anew(shop):
    shop = shop(CHOOSING + QUOTED.replace("FLOW:\n", QUOTE.format("")), entry="Desk")
    shop.looks += [fresh_quote, break_down, fresh_quote]
    assert "Sorry" in await shop.pay()
    assert "couldn't finish" in (await shop.chat.send("What happened?")).reply
    assert (await shop.pay(), len(shop.keys)) == ("Posted.", 1)


@pytest.mark.parametrize(
    "asks",
    [
        '    GATHER:\n      - account:\n          prompt: "Which account?"\n',
        '    RESPOND: "Pay a fee?"\n    ON_INPUT:\n      - IF: input contains "bill"\n'
        "        THEN: pay\n",
    ],
    ids=["field", "choice"],
)
async def test_a_repeat_does_not_answer_the_unseen_question_of_a_delegate(shop, asks):
    steps = "FLOW:\n  start:\n    REASONING: false\n    THEN: ask\n  ask:\n    REASONING: false\n"
    child = PAY_FLOW.replace("FLOW:\n", f"{steps}{asks}    THEN: pay\n")
    shop = shop(calling_flow("DELEGATE") + child, entry="Desk")
    assert ["Sorry" in await shop.pay() for _ in range(3)] == [True] * 3
    assert shop.keys == []


async def test_a_specialist_whose_own_child_failed_serves_a_later_request(shop):
    middle = calling_flow("HANDOFF").replace('Desk\nGOAL: "Serve"', 'Mid\nGOAL: "Pay the bill"')
    top = DESKS["handoff"].replace("TO: Pay", "TO: Mid") + "    RETURN: true\n"
    shop = shop(top + middle + PAY_FLOW)
    shop.looks.append(break_down)
    assert (await shop.chat.send("Pay the bill")).requests[0].status == "failed"
    reply = (await shop.chat.send("Please pay my bill")).reply
    assert ("Paid: R-1." in reply, len(shop.keys)) == (True, 1)


@pytest.mark.parametrize("answer", ["no", "ok"])
async def test_a_bare_answer_to_an_apology_tries_nothing_again(shop, answer):
    desk = CHOOSING.replace("    ON_INPUT", '    RESPOND: "Add insurance?"\n    ON_INPUT')
    shop = shop(desk + PAY_FLOW, entry="Desk")
    shop.charges.append(break_down)
    await shop.chat.start()
    turns = [await shop.chat.send(answer) for _ in range(2)]
    assert turns[1].reply == "Sorry, I couldn't finish that.\n\nAdd insurance?"
    assert len(shop.keys) == 1


@pytest.mark.parametrize("action", ["DELEGATE", "HANDOFF"])
async def test_other_words_lead_back_to_the_last_choice_and_do_nothing(shop, action):
    menu = 'FLOW:\n  menu:\n    REASONING: false\n    CALL: look\n    RESPOND: "What now?"\n'
    menu += "    ON_INPUT:\n      - ELSE:\n        THEN: pay\n"
    desk = calling_flow(action).replace("FLOW:\n", f"TOOLS:\n  look() -> object\n{menu}")
    shop = shop(desk + PAY_FLOW, entry="Desk")
    await shop.chat.start()
    shop.charges.append(break_down)
    await shop.chat.send("The rent")
    shop.looks.append(break_down)  # the step is not entered again
    reply = (await shop.chat.send("What happened?")).reply
    assert (reply, len(shop.keys)) == ('Sorry, I couldn\'t finish "The rent".\n\nWhat now?', 1)
    shop.looks.clear()
    assert "Posted." in (await shop.chat.send("The gas")).reply


@pytest.mark.parametrize(
    "more",
    [
        "",
        'DELEGATE:\n  - TO: Pay\n    ON_FAILURE: RESPOND "Down."\n',
        'COMPLETE:\n  - WHEN: "true"\n',
    ],
    ids=["plain", "handled", "complete"],
)
async def test_a_flow_takes_no_ending_of_a_halted_child_for_its_work(shop, more):
    middle = calling_flow("DELEGATE").replace("Desk", "Mid").replace("Posted.", "Sent.") + more
    top = calling_flow("HANDOFF").replace(": Pay\n", ": Mid\n")
    shop = shop(top + middle + PAY_FLOW, entry="Desk")
    shop.charges += [break_down] * 9
    for text in "Pay the bill", "Hm", "Pay the bill", "Pay the bill", "Hm":
        assert "Posted." not in (await shop.chat.send(text)).reply


async def test_a_flow_does_not_go_on_past_a_handoff_that_was_blocked(shop):
    rail = 'GUARDRAILS:\n  rail:\n    kind: handoff\n    check: "true"\n    action: block\n'
    shop = shop(calling_flow("HANDOFF") + rail + PAY_FLOW, entry="Desk")
    assert "Posted." not in await shop.pay() + (await shop.chat.send("Hm")).reply


async def test_a_step_that_was_taken_up_has_told_of_its_earlier_delegates(shop):
    desk = CHOOSING.replace(
        "          - RESPOND",
        "          - DELEGATE: Post\n            RETURN: true\n          - RESPOND",
    )
    shop = shop(desk + POST + PAY_FLOW, entry="Desk")
    shop.looks += [fresh_quote, break_down, break_down]
    replies = [await shop.pay() for _ in range(4)]
    assert (replies[2:], len(shop.keys)) == (["Posted."] * 2, 2)


@pytest.mark.parametrize("asks", ["", ASKS], ids=["in one turn", "before a question"])
async def test_a_flow_is_not_led_back_past_what_it_has_done(shop, asks):
    desk = f"""{PAY.replace("AGENT: Pay", "AGENT: Desk")}FLOW:
  wrap:
    REASONING: false
    RESPOND: "Gift wrap?"
    ON_INPUT:
      - ELSE:
        THEN: pay
  pay:
    REASONING: false
    CALL: charge
      WITH:
        amount: 40
    THEN: address
  address:
    REASONING: false
{asks}    THEN: post
  post:
    REASONING: false
    DO:
      - DELEGATE: Post
        RETURN: true
    THEN: COMPLETE
"""
    shop = shop(desk + POST, entry="Desk")
    shop.looks.append(break_down)
    await shop.chat.start()
    texts = ("Plain", *["7"] * bool(asks), "Try again", "Fancy")
    assert not any(["Gift wrap?" in (await shop.chat.send(text)).reply for text in texts])
    assert len(shop.keys) == 1


@pytest.mark.parametrize("mishap", [break_down, unstorable])
async def test_a_delegate_fails_with_the_agent_that_it_handed_over_to(shop, mishap):
    middle = (
        'AGENT: Mid\nGOAL: "Serve"\nFLOW:\n  on:\n    REASONING: false\n    THEN: HANDOFF Pay\n'
    )
    top = calling_flow("DELEGATE").replace(": Pay\n", ": Mid\n")
    shop = shop(top + middle + PAY_FLOW, entry="Desk")
    shop.charges.append(mishap)
    turn = await shop.chat.send("Pay the bill")
    assert ("Posted." in turn.reply, turn.requests[0].status) == (False, "failed")
    assert (IN_DOUBT in turn.reply) is (mishap is unstorable)


@pytest.mark.parametrize("kind", ["RETURN: true", "RETURN: false"])
async def test_a_delegate_whose_handoff_was_blocked_is_never_taken_for_done(shop, kind):
    rail = 'GUARDRAILS:\n  rail:\n    kind: handoff\n    check: "true"\n    action: block\n'
    middle = calling_flow("HANDOFF").replace("Desk", "Mid").replace("RETURN: true", kind)
    middle = middle.replace('"bill"\n', '"bill"\n    RETURN: true\n')
    top = calling_flow("DELEGATE").replace(": Pay\n", ": Mid\n")
    shop = shop(top + middle + rail + PAY_FLOW, entry="Desk")
    assert not any(["Posted." in await shop.pay() for _ in range(3)])


async def test_a_supervisor_that_acted_and_then_failed_is_not_started_over(shop):
    top = calling_flow("DELEGATE").replace(": Pay\n", ": Mid\n")
    child = QUOTED.replace("FLOW:\n", QUOTE.format(""))
    shop = shop(top + DESK.replace("Desk", "Mid") + child, entry="Desk")
    shop.looks.append(fresh_quote)
    await cancel_at(shop, shop.looks)
    shop.looks.append(fresh_quote)
    assert (await shop.pay(), len(shop.keys)) == ("Sorry, I couldn't finish that.", 1)


async def test_a_handoff_that_was_due_and_said_nothing_gets_the_message_once(shop):
    route = '  - TO: Pay\n    WHEN: input contains "bill"\n    RETURN: true\n'
    silent = PAY_FLOW.replace('    RESPOND: "Paid: {{paid.receipt}}."\n', "")
    shop = shop(f'SUPERVISOR: Desk\nGOAL: "Serve"\nHANDOFF:\n{route}{silent}')
    turn = await shop.chat.send("Pay the bill")
    assert ([each.status for each in turn.requests], len(shop.keys)) == (["answered"], 1)


async def test_an_answered_request_does_not_hide_a_failed_one_to_the_same_agent(shop):
    child = PAY_FLOW.replace("amount: 40", "amount: bill").replace(
        "    CALL: charge", f"{ASKS}    CALL: charge"
    )
    top = calling_flow("DELEGATE").replace(": Pay\n", ": Mid\n")
    shop = shop(top + DESK.replace("Desk", "Mid") + child, entry="Desk")
    shop.charges.append(break_down)
    turn = await shop.chat.send("Pay the bill of 40 and then pay the bill of 55")
    assert ("Posted." in turn.reply, len(shop.keys)) == (False, 2)


@pytest.mark.parametrize("between", [False, True], ids=["directly", "through a handoff"])
async def test_a_flow_does_not_go_on_past_a_supervisor_whose_request_failed(shop, between):
    top = calling_flow("DELEGATE").replace(": Pay\n", ": Via\n" if between else ": Mid\n")
    if between:
        via = calling_flow("HANDOFF").replace("Desk", "Via").replace(": Pay\n", ": Mid\n")
        top += via.replace('"bill"\n', '"bill"\n    RETURN: true\n')
    shop = shop(top + DESK.replace("Desk", "Mid") + PAY_FLOW, entry="Desk")
    shop.charges.append(break_down)
    assert ["Posted." in await shop.pay() for _ in range(2)] == [False, True]


@pytest.mark.parametrize("words", ["Actually, don't.", "Wait, do not do that"])
async def test_a_request_that_its_own_message_takes_back_does_not_act(shop, words):
    shop = shop(DESK + PAY_FLOW)
    turn = await shop.chat.send(f"Pay the bill. {words}")
    assert ({each.status for each in turn.requests}, shop.keys) == ({"cancelled"}, [])


@pytest.mark.parametrize("mishap", [break_down, unstorable])
async def test_a_supervisor_that_took_over_from_a_delegate_hides_no_failure(shop, mishap):
    via = 'AGENT: Via\nGOAL: "Serve"\nFLOW:\n  on:\n    REASONING: false\n    THEN: HANDOFF Mid\n'
    top = calling_flow("DELEGATE").replace(": Pay\n", ": Via\n")
    shop = shop(top + via + DESK.replace("Desk", "Mid") + PAY_FLOW, entry="Desk")
    shop.charges += [mishap] * 3
    for text in "Pay the bill", "What happened?", "Pay the bill":
        assert "Posted." not in (await shop.chat.send(text)).reply


async def test_two_true_entries_for_one_target_are_one_handoff(shop):
    route = '  - TO: Pay\n    WHEN: input contains "{}"\n    RETURN: true\n'
    routes = route.format("bill") + route.format("the")
    shop = shop(f'SUPERVISOR: Desk\nGOAL: "Serve"\nHANDOFF:\n{routes}{PAY_FLOW}')
    assert (await shop.pay(), len(shop.keys)) == ("Paid: R-1.", 1)


async def cancel_at(shop, queue):
    reached = asyncio.Event()
    queue.append(lambda: reached.set() or hang())
    turn = asyncio.create_task(shop.pay())
    await reached.wait()
    turn.cancel()
    await asyncio.wait([turn])


@pytest.mark.parametrize("action", ["DELEGATE", "HANDOFF"])
async def test_a_flow_does_not_go_on_past_a_child_that_was_cancelled(shop, command, action):
    shop = shop(calling_flow(action) + QUOTED.replace("FLOW:\n", QUOTE.format("")), entry="Desk")

    async def quote():
        return {"id": "Q-1"}

    shop.looks += [quote] * 3
    await cancel_at(shop, shop.charges)
    assert await shop.pay() == IN_DOUBT
    await command("settle", shop.keys[0], "not-done")
    assert ("Posted." in await shop.pay(), len(shop.keys)) == (True, 2)


@pytest.mark.parametrize("cut_by", ["DELEGATE", "HANDOFF", "its time limit"])
async def test_a_child_that_was_cut_off_after_it_acted_is_not_started_over(shop, cut_by):
    timed = cut_by == "its time limit"
    source = calling_flow("DELEGATE" if timed else cut_by)
    source += QUOTED.replace("FLOW:\n", QUOTE.format(""))
    shop = shop(source, entry="Desk", runtime={"delegate_timeout": 2 if timed else 60})
    shop.looks.append(fresh_quote)
    if timed:
        shop.looks.append(hang)
        await shop.pay()
    else:
        await cancel_at(shop, shop.looks)
    shop.looks.append(fresh_quote)
    turn = await shop.chat.send("Pay the bill")
    assert (turn.reply, turn.requests[0].status) == ("Sorry, I couldn't finish that.", "failed")
    assert len(shop.keys) == 1


async def test_a_supervisor_that_cannot_offer_its_queue_serves_each_request(shop):
    ship = 'AGENT: Ship\nGOAL: "Ship the parcel"\nFLOW:\n  ship:\n    REASONING: false\n'
    ship += '    RESPOND: "Shipped."\n    THEN: COMPLETE\n'
    middle = DESK.replace("Desk", "Mid") + '  - TO: Ship\n    PURPOSE: "Ship the parcel"\n'
    top = calling_flow("DELEGATE").replace(": Pay\n", ": Mid\n")
    top = top.replace("Posted.", "{{delegate_result.response}}")
    shop = shop(top + middle + ship + PAY_FLOW, entry="Desk")
    reply = (await shop.chat.send("Pay the bill and ship the parcel")).reply
    assert ("Paid: R-1." in reply, "Shipped." in reply) == (True, True)


async def test_a_question_stays_on_show_when_its_child_blocks_a_message(shop):
    rail = 'GUARDRAILS:\n  rail:\n    kind: input\n    check: input contains "darn"\n'
    child = PAY_FLOW.replace("confirm: never", "confirm: always") + rail + "    action: block\n"
    shop = shop(DESKS["handoff"] + "    RETURN: true\n" + child)
    asked = await shop.chat.send("Pay the bill")
    blocked = await shop.chat.send("yes darn it")
    assert (blocked.questions, shop.keys) == (asked.questions, [])
    turn = await shop.chat.send("Yes", reply_to=blocked.actions[0].id)
    assert "Paid: R-1." in turn.reply


CHECK = 'AGENT: Check\nGOAL: "Check"\nHANDOFF:\n  - TO: Backup\n    WHEN: paid.ok != true\n'


@pytest.mark.parametrize(
    ("returned", "child", "route"),
    [
        (
            "status",
            branching("object", "paid.ok", '    SET: status = "due"\n').removeprefix(DESK),
            'Backup\n    WHEN: status == "due"',
        ),
        ("paid", PAY_FLOW + CHECK, "Check\n    WHEN: paid IS SET"),
    ],
    ids=["left unset", "passed on"],
)
async def test_a_caller_that_rests_on_the_result_at_a_remove_waits_too(
    shop, command, returned, child, route
):
    back = f"    RETURN: true\n    ON_RETURN:\n      MAP:\n        {returned}: {returned}\n"
    shop = shop(f"{DESKS['handoff']}{back}  - TO: {route}\n{child}{BACKUP}")
    shop.charges.append(unstorable)
    await shop.pay()
    await command("settle", shop.keys[0], "done")
    assert (await shop.pay(), len(shop.keys)) == (IN_DOUBT, 1)


@pytest.mark.parametrize("condition", ["paid.success == true", "paid IS SET"])
async def test_a_flow_branches_on_what_is_known_of_a_settled_call(shop, command, condition):
    shop = shop(branching("object", condition))
    shop.charges.append(unstorable)
    await shop.pay()
    await command("settle", shop.keys[0], "done")
    assert await shop.pay() == "Paid." + ONLY_ONCE


async def await_a_cancelled_task():
    task = asyncio.create_task(hang())
    task.cancel()
    await task


async def cancel_its_own_task():
    asyncio.get_running_loop().call_soon(asyncio.current_task().cancel)
    await hang()


@pytest.mark.parametrize("cancel", [await_a_cancelled_task, cancel_its_own_task])
async def test_a_cancellation_inside_a_tool_leaves_its_call_in_doubt(shop, cancel):
    on_fail = '    ON_FAIL:\n      RESPOND: "Failed."\n      THEN: COMPLETE\n    THEN: check\n'
    shop = shop(DESK + PAY_FLOW.replace("    THEN: check\n", on_fail))
    shop.charges.append(cancel)
    assert ([await shop.pay(), await shop.pay()], len(shop.keys)) == ([IN_DOUBT] * 2, 1)


async def test_a_second_time_is_not_offered_beside_another_question(shop, command):
    shop = shop(PAY_AGAIN)
    shop.charges.append(unstorable)
    await shop.pay()
    await command("settle", shop.keys[0], "done", "--result", '{"receipt": "R-77"}')
    assert (await shop.pay()).endswith("so it has been done only once: Charge the card.")


async def test_a_call_settled_as_done_gives_its_result_once(shop, command):
    shop = shop(DESK + PAY_FLOW)
    shop.charges.append(unstorable)
    await shop.pay()
    await command("settle", shop.keys[0], "done", "--result", '{"receipt": "R-77"}')
    assert await command("doubts") == []
    assert [await shop.pay(), await shop.pay()] == [f"Paid: R-77.{ONLY_ONCE}", "Paid: R-2."]


async def test_a_call_settled_as_not_done_is_made_again(shop, command):
    shop = shop(DESK + PAY_FLOW)
    shop.charges.append(unstorable)
    await shop.pay()
    await command("settle", shop.keys[0], "not-done")
    assert await shop.pay() == "Paid: R-2."


async def test_a_doubt_outlasts_pruning_and_goes_with_its_conversation(shop, command):
    shop = shop(DESK + PAY_FLOW)
    shop.charges.append(unstorable)
    await shop.pay()
    assert await asyncio.to_thread(invoke, ["prune", "--older-than", "0s"]) == 0
    assert await command("runs") == []
    assert await shop.pay() == IN_DOUBT
    assert (await shop.project.conversation("other").send("Pay the bill")).reply == "Paid: R-2."
    await shop.project.forget(conversation="c")
    assert await command("doubts") == []


async def test_an_operator_sees_no_sensitive_argument(shop, command):
    ask = 'GATHER:\n  amount:\n    prompt: "Sum?"\n    type: number\n    sensitive: true\n'
    shop = shop(PAY + ask + FLOW.format(gather="").replace("amount: 40", "amount: amount"))
    shop.charges.append(unstorable)
    await shop.pay()
    await shop.chat.send("987654")
    assert [each["arguments"] for each in await command("doubts")] == [{"amount": "[redacted]"}]


async def test_an_idempotent_call_in_doubt_is_repeated_under_its_first_key(shop, command):
    shop = shop(DESK + PAY_FLOW, idempotent=True)
    shop.charges.append(lose_the_connection)
    replies = [await shop.pay() for _ in range(3)]
    assert replies == [IN_DOUBT, f"Paid: R-2.{ONLY_ONCE}", "Paid: R-3."]
    assert shop.keys[0] == shop.keys[1] != shop.keys[2]
    assert await command("doubts") == []


@pytest.mark.parametrize("desk", DESKS)
async def test_a_flow_that_acted_and_then_failed_goes_on_from_the_result(shop, desk):
    shop = shop(DESKS[desk] + (PAY_FLOW if desk == "delegate" else PAY_AGAIN))
    shop.looks += [break_down, break_down]
    assert all(["Sorry" in await shop.pay(), "Sorry" in await shop.pay()])
    assert "Paid: R-1." in await shop.pay()
    assert len(shop.keys) == 1
    assert "Paid: R-2." in await shop.pay()


async def test_a_call_before_a_bare_question_is_remembered_if_the_flow_then_fails(shop):
    gather = '    GATHER:\n      - colour:\n          prompt: "Colour?"\n'
    flow = FLOW.format(gather=gather + "          options: [red, blue]\n")
    shop = shop(DESK + PAY + flow, runtime={"branch_questions": "ask"})
    shop.looks.append(break_down)
    assert "Colour?" in await shop.pay()
    assert "Sorry" in (await shop.chat.send("red")).reply
    await shop.pay()
    assert (await shop.chat.send("red")).reply == "Paid: R-1."


async def test_each_request_after_a_success_runs(shop):
    shop = shop(DESK + PAY_FLOW)
    assert [await shop.pay(), await shop.pay()] == ["Paid: R-1.", "Paid: R-2."]


def clerk(*afterwards, calls=1, listens=True):
    """A model that charges, and then gives these answers in turn."""
    afterwards = list(afterwards)

    def answer(prompt):
        last = prompt.messages[-1]
        if "You are Desk" in prompt.system:
            return last.text if last.role == "tool" else tool_call("delegate_to_Pay")
        if last.role == "tool":
            return afterwards.pop(0) if afterwards else f"Paid: {last.text}"
        if listens and '"receipt":"R-1"' in context(prompt):
            return "It is paid already."
        return [tool_call("charge", amount=40)] * calls

    return ScriptedModel(answer)


@pytest.mark.parametrize("listens", [True, False])
@pytest.mark.parametrize("desk", ["alone", "delegate"])
async def test_a_model_that_acted_and_then_failed_is_told_what_it_did(shop, desk, listens):
    shop = shop(DESKS[desk] + PAY, model=clerk(http_error(400), listens=listens))
    first = await shop.pay()
    assert desk == "alone" or "had gone through: charge" in first
    assert ("paid already" if listens else "R-1") in await shop.pay()
    assert len(shop.keys) == 1
    assert "R-2" in await shop.pay()


async def test_a_model_is_reminded_of_no_result_that_a_guardrail_would_judge(shop):
    rail = 'GUARDRAILS:\n  rail:\n    kind: tool_output\n    check: "false"\n    action: redact\n'
    shop = shop(DESK + PAY + rail, model=(model := clerk(http_error(400))))
    await shop.pay()
    await shop.pay()
    assert any("it went through" in context(prompt) for prompt in model.prompts)
    assert not any("gave" in context(prompt) for prompt in model.prompts)


@pytest.mark.parametrize("handler", ["", f"ON_ERROR:\n  default:\n    {DENIAL}\n"])
async def test_a_model_that_fails_after_a_call_in_doubt_does_not_ask_for_another_try(shop, handler):
    shop = shop(PAY + handler, model=(model := clerk(http_error(400))))
    shop.charges.append(unstorable)
    assert await shop.pay() == IN_DOUBT
    assert "not known whether it went through" in await shop.pay()
    assert "do not ask them to try again" in model.prompts[-1].system
    assert len(shop.keys) == 1


async def test_a_call_that_a_round_repeats_runs_once(shop):
    shop = shop(PAY, model=clerk(calls=3))
    assert "repeats another call" in await shop.pay()
    assert len(shop.keys) == 1


async def drop(request):
    request.transport.close()
    return web.Response()


@pytest.mark.parametrize(
    ("answers", "in_doubt"),
    [
        (lambda: [drop], True),
        (lambda: [status(500)], True),
        (lambda: [status(504)], True),
        (lambda: [web.Response(text='{"a', content_type="application/json")], True),
        (lambda: [status(303, Location="/receipt"), status(404)], True),
        (lambda: [status(402)], False),
        (lambda: [status(429)], False),
        (lambda: [status(503)], False),
    ],
)
async def test_a_post_is_in_doubt_unless_it_was_refused(shop, serve, answers, in_doubt):  # noqa: F811
    bank = await serve(*answers())
    Path("fanfold.toml").write_text(f'[tools.charge]\nendpoint = "{bank.url}"\nmethod = "POST"\n')
    shop = shop(DESK + PAY_FLOW)
    replies = [await shop.pay(), await shop.pay()]
    assert (replies == [IN_DOUBT] * 2) is in_doubt
    assert sum(each.method == "POST" for each in bank.seen) == (1 if in_doubt else 2)


async def test_a_post_that_found_no_server_is_not_in_doubt(shop, serve, command):  # noqa: F811
    bank = await serve()
    await bank.stop()
    Path("fanfold.toml").write_text(f'[tools.charge]\nendpoint = "{bank.url}"\nmethod = "POST"\n')
    assert "Sorry" in await shop(DESK + PAY_FLOW).pay()
    assert await command("doubts") == []


KILLING = """import os, pathlib

def note(name):
    with open("calls", "a") as calls:
        calls.write(name + " ")
    if name == "{fatal}" and pathlib.Path("calls").read_text().count(name) == 1:
        os.kill(os.getpid(), 9)

def charge(amount: float):
    note("charge")
    return {{"receipt": "R-1"}}

def look():
    note("look")
    return {{}}
"""


def killed_in(tool):
    Path("all.agent.abl").write_text(DESK + PAY_FLOW)
    Path("tools.py").write_text(KILLING.format(fatal=tool))
    assert pay().status == -9


def pay(words="Pay the bill"):
    return finish(start("chat", ".", "--conversation", "c", "-m", words))


def charges():
    return Path("calls").read_text().count("charge")


def test_a_call_that_was_killed_is_in_doubt_until_it_is_settled():
    killed_in("charge")
    [doubt] = finish(start("doubts", "--json")).values
    assert IN_DOUBT in pay().out
    assert doubt["key"] in finish(start("doubts")).out
    assert finish(start("settle", doubt["key"], "done", "--result", '{"receipt": 7}')).status == 0
    assert "Paid: 7." in pay().out
    assert charges() == 1
    again = finish(start("settle", doubt["key"], "not-done"))
    assert (again.status, "may be settled already" in again.err) == (1, True)


@pytest.mark.parametrize("words", ["Pay the bill", "Please pay the bill"])
def test_a_customer_who_got_no_reply_and_asks_again_pays_once(words):
    killed_in("look")
    assert "Paid: R-1." in pay(words).out
    assert charges() == 1
    pay()
    assert charges() == 2


@pytest.mark.parametrize("handler", ["ON_FAIL", "ON_ERROR"])
async def test_a_flow_that_handles_its_own_failure_does_not_act_again(shop, handler):
    reaction = 'RESPOND: "Try again."\n      THEN: COMPLETE\n'
    if handler == "ON_FAIL":
        source = PAY_FLOW.replace("CALL: look\n", f"CALL: look\n    ON_FAIL:\n      {reaction}")
    else:
        source = f"{PAY_FLOW}ON_ERROR:\n  tool_error:\n      {reaction}"
    shop = shop(DESK + source)
    shop.looks.append(break_down)
    replies = [await shop.pay() for _ in range(3)]
    assert replies == ["Try again.", f"Paid: R-1.{ONLY_ONCE}", "Paid: R-2."]


async def test_a_request_after_a_cancelled_one_says_that_it_was_not_served_anew(shop):
    shop, paid = shop(DESK + PAY_FLOW), asyncio.Event()
    shop.looks.append(lambda: paid.set() or hang())
    turn = asyncio.create_task(shop.pay())
    await paid.wait()
    turn.cancel()
    await asyncio.wait([turn])
    assert [await shop.pay(), await shop.pay()] == [f"Paid: R-1.{ONLY_ONCE}", "Paid: R-2."]


async def test_a_request_that_is_sent_again_before_its_reply_is_served_once(shop):
    shop = shop(DESK + PAY_FLOW, runtime={"on_busy": "wait"})
    await shop.chat.start()
    first, second = await asyncio.gather(shop.pay(), shop.pay())
    assert (first, second.startswith("Paid: R-1."), len(shop.keys)) == ("Paid: R-1.", True, 1)
    assert await shop.pay() == "Paid: R-2."


async def test_a_reply_that_a_stream_was_closed_on_is_delivered_to_the_repeated_request(shop):
    shop = shop(DESK + PAY_FLOW, store=(store := open_store("memory://")))
    async with aclosing(shop.chat.stream("Pay the bill")) as events:
        run = (await anext(events)).data["run"]

        async def ended():
            return (await store.run(run)).status == "completed"

        await until(ended)
    assert [await shop.pay(), await shop.pay()] == ["Paid: R-1.", "Paid: R-2."]


async def test_a_stream_that_is_read_to_its_end_has_delivered_its_reply(shop):
    shop = shop(DESK + PAY_FLOW)
    async with aclosing(shop.chat.stream("Pay the bill")) as events:
        while (await anext(events)).type != "run_end":
            pass
    assert await shop.pay() == "Paid: R-2."


async def test_a_call_before_a_question_that_is_withdrawn_is_not_made_again(shop):
    def answer(prompt):
        if prompt.output is not None:
            return {}
        called = [call.name for each in prompt.messages for call in each.tool_calls]
        return tool_call("look") if called else tool_call("charge", amount=40)

    shop = shop(PAY + "    confirm: always\n", model=ScriptedModel(answer))
    assert "Look?" in await shop.pay()
    await shop.chat.send("Yes", reply_to="gone")
    assert "Look?" in await shop.pay()
    assert len(shop.keys) == 1


async def test_a_question_that_was_asked_before_does_not_show_that_a_reply_arrived(local_shop):
    first = await local_shop.say("Please cancel job 4417")
    await local_shop.say("Can you add 20 credit to my copy card?")
    with mock.patch("fanfold.conversation.handle.mark_delivered"):  # the reply is lost on its way
        lost = await local_shop.say("yes")
    assert lost.questions == first.questions
    turn = await local_shop.say("Yes", reply_to=first.actions[0].id)
    assert "Added 20." in turn.reply


@pytest.mark.parametrize("desk", ["alone", "handoff"])
async def test_a_yes_that_is_a_question_approves_nothing(shop, desk):
    shop = shop(DESKS[desk] + PAY_FLOW.replace("confirm: never", "confirm: always"))
    await shop.pay()
    assert (await shop.chat.send("yes?")).questions
    assert not shop.keys
    assert "Paid: R-1." in (await shop.chat.send("yes")).reply


@pytest.mark.parametrize("source", [PAY, PAY_FLOW], ids=["model", "flow"])
@pytest.mark.parametrize(
    ("answer", "charges"),
    [
        ("yes, 20", 0),
        ("yes, on the 15th", 0),
        ("yes, at 3pm", 0),
        ("Yes, charge 400 dollars", 0),
        ("Yes, half of it", 0),
        ("yes, in euros", 0),
        ("yes, to my business card", 0),
        ("sure, monthly", 0),
        ("yes, without the fee", 0),
        ("yes, the amex", 0),
        ("yes, cash", 0),
        ("yes, on the card", 1),
        ("yes, for sure", 1),
        ("yes mate", 1),
        ("yes, I have been meaning to for ages", 1),
        ("yes, 40.00 is right", 1),
        ("yes, 40", 1),
    ],
)
async def test_a_yes_with_a_detail_that_was_not_shown_approves_nothing(
    shop, source, answer, charges
):
    shop = shop(source.replace("confirm: never", "confirm: always"), model=clerk())
    await shop.pay()
    await shop.chat.send(answer)
    assert len(shop.keys) == charges


def two_charges(prompt):
    last = prompt.messages[-1]
    amounts = [int(word) for word in last.text.split() if word.isdigit()]
    return "Paid." if last.role == "tool" else [tool_call("charge", amount=a) for a in amounts]


async def test_a_call_that_was_announced_beside_a_pending_one_can_be_asked_for_anew(shop):
    shop = shop(PAY.replace("confirm: never", "confirm: always"), model=ScriptedModel(two_charges))
    await shop.chat.send("Pay 10 and 20")
    assert (await shop.chat.send("1 yes")).reply.startswith("Done: Charge the card.")
    await shop.chat.send("Please pay another 10 for me")
    assert ((await shop.chat.send("yes")).reply, len(shop.keys)) == ("Paid.", 2)


async def test_two_answers_that_contradict_each_other_approve_nothing(shop):
    shop = shop(PAY.replace("confirm: never", "confirm: always"), model=ScriptedModel(two_charges))
    await shop.chat.send("Pay 10 and 20")
    turn = await shop.chat.send("1 no, 1 yes")
    assert (len(turn.questions), shop.keys) == (2, [])
