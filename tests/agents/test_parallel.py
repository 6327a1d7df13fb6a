"""A step's calls run at once, and its path does not depend on which ends first."""

import asyncio
from textwrap import dedent, indent

import pytest

from fanfold import step
from fanfold.abl import compile_sources
from fanfold.engine.errors import Interrupted
from fanfold.testing import ScriptedModel
from tests.agents.support import events, lines

TOOLS = """\
AGENT: Planner
GOAL: "Plan a ride"
TOOLS:
  forecast(town: string) -> object
    effect: read_only
  free_bikes(depot: string) -> object
    effect: read_only
  suggest(wind: string) -> object
    effect: read_only
"""
SKY = '- CALL: forecast\n  WITH:\n    town: "Hull"\n  AS: sky\n'
STOCK = "- CALL: free_bikes\n  FOR_EACH: depot IN depots\n  WITH:\n    depot: depot\n  AS: stock\n"
ROUTE = "- CALL: suggest\n  AFTER: [sky]\n  WITH:\n    wind: sky.wind\n  AS: route\n"
SHOWN = "{{sky.wind}}|{{#each stock}}{{free}}{{error.code}},{{/each}}|{{route.way}}"
CODES = "{{sky.error.code}}|{{stock.error.code}}|{{route.error.code}}"


def outcome(key, text):
    return f'{key}:\n  RESPOND: "{text}"\n  THEN: COMPLETE\n'


SUCCESS = outcome("ON_SUCCESS", f"all {SHOWN}")
PARTIAL = outcome("ON_PARTIAL", f"some {SHOWN} {CODES}")
FAILURE = outcome("ON_FAILURE", f"none {CODES}")


def planner(calls=SKY + STOCK + ROUTE, keys=SUCCESS + PARTIAL + FAILURE, more="", tools=TOOLS):
    body = f"REASONING: false\nPARALLEL:\n{indent(calls, '  ')}{keys}"
    return f"{tools}{dedent(more)}FLOW:\n  plan:\n{indent(body, '    ')}"


class World:
    """Tools that log their arguments, fail for those that are `down`, and await their `gates`."""

    def __init__(self):
        self.calls, self.down, self.gates = [], set(), {}

    async def _call(self, argument, result):
        self.calls.append(argument)
        if argument in self.gates:
            await self.gates[argument]()
        if argument in self.down:
            raise ConnectionError("down")
        return result

    async def forecast(self, town):
        return await self._call(town, {"wind": "west"})

    async def free_bikes(self, depot):
        return await self._call(depot, {"free": depot.upper()})

    async def suggest(self, wind):
        return await self._call(wind, {"way": f"with the {wind}"})

    @property
    def tools(self):
        return [self.forecast, self.free_bikes, self.suggest]


@pytest.fixture
def world():
    return World()


@pytest.fixture
def plan(chat_with, world):
    async def plan(source=None, depots=("a", "b"), **settings):
        variables = {"depots": list(depots) if isinstance(depots, tuple) else depots}
        return await chat_with(
            source or planner(), tools=world.tools, variables=variables, **settings
        )

    return plan


def paths(turn):
    return sorted(each.path for each in turn.events if each.type == "step_end")


async def test_calls_overlap_and_each_has_its_own_path(plan, world):
    world.gates = dict.fromkeys(["Hull", "a", "b"], asyncio.Barrier(3).wait)
    turn = await (await plan()).send("go")
    assert turn.reply == "all west|A,B,|with the west"
    assert paths(turn) == [
        "parallel#0/route/suggest#0",
        "parallel#0/sky/forecast#0",
        "parallel#0/stock/0/free_bikes#0",
        "parallel#0/stock/1/free_bikes#0",
    ]
    (summary,) = events(turn, "flow_parallel")
    assert (summary["outcome"], summary["completedCount"]) == ("success", 4)


async def test_a_call_waits_only_for_its_needs_and_a_list_keeps_its_order(plan, world):
    suggested = asyncio.Event()

    async def note():
        suggested.set()

    world.gates = {"a": suggested.wait, "west": note}
    assert (await (await plan()).send("go")).reply == "all west|A,B,|with the west"


@pytest.mark.parametrize(("keys", "most"), [("MAX_CONCURRENCY: 3\n", 3), ("", 10)])
async def test_one_bound_holds_for_all_the_calls_of_a_step(plan, world, keys, most):
    running, peak, full = 0, 0, asyncio.Event()

    async def count():
        nonlocal running, peak
        running += 1
        peak = max(peak, running)
        if running == most:
            full.set()
        await full.wait()
        await asyncio.sleep(0)
        running -= 1

    depots = [f"d{n}" for n in range(14)]
    world.gates = dict.fromkeys([*depots, "Hull", "west"], count)
    await (await plan(planner(keys=keys + SUCCESS), depots)).send("go")
    assert (peak, len(world.calls)) == (most, 16)


@pytest.mark.parametrize(
    ("down", "keys", "reply"),
    [
        ({"b"}, PARTIAL + FAILURE, "some west|A,error,|with the west ||"),
        ({"Hull"}, PARTIAL + FAILURE, "some |A,B,| error||not_started"),
        ({"Hull", "a", "b"}, PARTIAL + FAILURE, "none error||not_started"),
        ({"b"}, FAILURE, "none ||"),
        ({"b"}, "", "Handled error."),
        ({"Hull", "a", "b"}, PARTIAL, "Handled error."),
    ],
)
async def test_the_step_routes_once_by_how_many_failed(plan, world, down, keys, reply):
    world.down = down
    handler = (
        'ON_ERROR:\n  tool_error:\n    RESPOND: "Handled {{error.code}}."\n    THEN: COMPLETE\n'
    )
    turn = await (await plan(planner(keys=SUCCESS + keys, more=handler))).send("go")
    assert turn.reply == reply
    assert ("west" in world.calls) == ("Hull" not in down)


async def test_a_failure_that_nothing_handles_fails_the_request(plan, world):
    world.down = {"b"}
    turn = await (await plan(planner(keys=SUCCESS))).send("go")
    assert [request.status for request in turn.requests] == ["failed"]
    assert "all" not in turn.reply


@pytest.mark.parametrize(
    ("depots", "reply", "calls"),
    [
        ([], "all ||", 0),
        (["d"] * 100, f"all |{'D,' * 100}|", 100),
        (["d"] * 101, "none |limit|", 0),
        ("a", "none |validation_error|", 0),
    ],
    ids=["empty", "at the limit", "past the limit", "no list"],
)
async def test_the_list_of_for_each(plan, world, depots, reply, calls):
    turn = await (await plan(planner(STOCK), depots)).send("go")
    assert (turn.reply, len(world.calls)) == (reply, calls)


async def test_a_false_when_skips_its_call_and_leaves_null(plan, world):
    turn = await (await plan(planner(STOCK + '  WHEN: depot != "a"\n'))).send("go")
    assert (turn.reply, world.calls) == ("all |,B,|", ["b"])


async def test_an_interrupted_step_repeats_only_the_unfinished_calls(load, world, disk):
    world.gates = {"b": asyncio.Event().wait}
    project = await load(planner(), tools=world.tools, store=disk)
    chat, ended = project.conversation(variables={"depots": ["a", "b"]}), 0
    with pytest.raises(Interrupted) as stopped:
        async for event in chat.stream("go"):
            ended += event.type == "step_end"
            if event.type == "step_end" and ended == 3:
                await project.aclose()
    world.gates, world.calls = {}, []
    turn = await (await load(tools=world.tools, store=disk)).resume(stopped.value.run_id)
    assert (turn.reply, world.calls) == ("all west|A,B,|with the west", ["b"])


async def test_each_call_has_its_own_timeout_and_retries(plan, world):
    async def fail_once():
        world.down ^= {"a"}

    world.gates = {"Hull": asyncio.Event().wait, "a": fail_once}
    tools = TOOLS.replace("  free_bikes", "    timeout: 20ms\n  free_bikes")
    source = planner(SKY + STOCK, PARTIAL, "ON_ERROR:\n  tool_error:\n    RETRY: 1\n", tools)
    turn = await (await plan(source)).send("go")
    assert turn.reply == "some |A,B,| timeout||"
    assert (world.calls.count("a"), world.calls.count("b")) == (2, 1)


async def test_a_constraint_stops_its_call_and_then_the_step(plan, world):
    rule = """
        CONSTRAINTS:
          - REQUIRE depot != "b" BEFORE calling free_bikes
            ON_FAIL: "That depot is shut."
        """
    turn = await (await plan(planner(more=rule), ["b", "a", "b"])).send("go")
    assert (turn.reply, sorted(world.calls)) == ("That depot is shut.", ["Hull", "a", "west"])
    assert [request.status for request in turn.requests] == ["refused"]


async def test_a_value_that_a_constraint_collects_is_asked_once_and_then_used(chat_with, world):
    more = """
        GATHER:
          town:
            prompt: "Which town?"
            options: [York, Hull]
        CONSTRAINTS:
          - REQUIRE town != "Hull" BEFORE calling forecast
            ON_FAIL:
              RESPOND: "Hull has no forecast."
              COLLECT: town
        """
    calls = "- CALL: forecast(town) AS sky\n- CALL: forecast(town) AS again\n" + ROUTE
    chat = await chat_with(planner(calls, more=more), tools=world.tools, variables={"town": "Hull"})
    turn = await chat.send("go")
    assert (lines(turn), len(turn.questions)) == (["Hull has no forecast.", "Which town?"], 1)
    assert (await chat.send("York")).reply == "all west||with the west"
    assert world.calls == ["York", "York", "west"]


async def test_a_guardrail_judges_each_result_at_a_path_of_that_call(plan):
    rail = """
        GUARDRAILS:
          shut:
            kind: tool_output
            llm_check: "Is it about depot B?"
            action: block
            message: "One result is held back."
        """

    def judge(prompt):
        return {"violation": '"B"' in prompt.messages[-1].text, "score": 1}

    turn = await (await plan(planner(STOCK, more=rail), model=ScriptedModel(judge))).send("go")
    assert lines(turn) == ["One result is held back.", "some |A,blocked,| ||"]
    assert "parallel#0/stock/1/guardrail#0" in paths(turn)


async def test_follow_ups_and_later_sets_run_in_the_order_listed(plan, world):
    second_ended = asyncio.Event()

    async def note():
        second_ended.set()

    world.gates = {"a": second_ended.wait, "b": note}
    follow_up = '    on_result:\n      SET: seen = "{{seen}}{{result.free}}"\n  suggest'
    keys = 'SET: count = stock.length\nRESPOND: "{{seen}} {{count}}"\n'
    source = planner(STOCK, keys, tools=TOOLS.replace("  suggest", follow_up))
    assert (await (await plan(source)).send("go")).reply == "AB 2"


async def test_a_tool_that_is_bound_with_side_effects_is_not_called(load, world):
    @step(side_effects=True)
    def forecast(town: str):
        world.calls.append(town)

    forecast.__name__ = "forecast"
    project = await load(planner(SKY), tools=[forecast, *world.tools[1:]])
    assert any("PARALLEL will not call it" in warning for warning in project.warnings)
    assert ((await project.conversation().send("go")).reply, world.calls) == ("none blocked||", [])


def findings(source):
    found = compile_sources({"a.abl": source}).diagnostics
    return [(each.code, each.message) for each in found]


@pytest.mark.parametrize(
    "declared",
    [
        'type: http\n    endpoint: "https://sky.example"\n    method: GET',
        'type: http\n    endpoint: "https://sky.example"\n    method: POST\n    effect: read_only',
    ],
)
async def test_an_http_tool_that_only_reads_is_accepted(load, world, declared):
    source = planner(SKY, tools=TOOLS.replace("effect: read_only", declared, 1))
    assert (findings(source), list((await load(source, tools=world.tools[1:])).warnings)) == (
        [],
        [],
    )


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (planner(tools=TOOLS.replace("effect: read_only", "timeout: 1s", 1)), "read-only"),
        (planner(tools=TOOLS.replace("only", "only\n    confirm: always", 1)), "customer's yes"),
        (planner('- CALL: forecast("Hull")\n'), "no variable for its result"),
        (planner(SKY + SKY), "also stores"),
        (planner(SKY + SKY.replace("sky", "sky.more")), "also stores"),
        (planner(ROUTE), "has `AS: sky`"),
        (planner(SKY + "  AFTER: route\n" + ROUTE), "wait for each other"),
        (planner(SKY + "  AFTER: sky\n"), "wait for each other"),
        (planner(SKY + "  FOREACH: x IN xs\n"), "unknown key `FOREACH`"),
        (planner("- DELEGATE: Other\n"), "one tool call"),
        (planner(""), "lists no call"),
        (planner(keys='CALL: forecast("York")\n'), "both CALL and PARALLEL"),
        (planner(keys="PARALLEL:\n" + indent(SKY, "  ")), "has one PARALLEL"),
        (planner().replace("REASONING: false", "REASONING: true"), "reasons"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_what_cannot_run_at_once_is_an_error(source, words):
    assert any(code == "FF_INVALID_PARALLEL" and words in text for code, text in findings(source))


def test_reading_a_sibling_without_waiting_for_it_is_a_warning():
    assert findings(planner()) == []
    unordered = planner(SKY + ROUTE.replace("  AFTER: [sky]\n", ""))
    assert [code for code, _ in findings(unordered)] == ["FF_PARALLEL_ORDER"]


async def test_keys_may_stand_under_the_call(plan):
    calls = "- CALL: free_bikes\n    FOR_EACH: depot IN depots\n    AS: stock\n"
    calls += '- CALL: forecast("Hull")\n    AFTER: stock\n    AS: sky\nMAX_CONCURRENCY: 1\n'
    assert (await (await plan(planner(calls + SUCCESS, ""))).send("go")).reply == "all west|A,B,|"


@pytest.mark.parametrize(("down", "reply"), [((), "Known."), (("Hull",), "Which sky?")])
async def test_only_a_call_that_succeeded_counts_as_a_tools_word(plan, world, down, reply):
    world.down = set(down)
    field = 'sky:\n          prompt: "Which sky?"\n          satisfied_by: [authoritative_tool]'
    source = planner(SKY, "ON_SUCCESS:\n  THEN: ask\nON_FAILURE:\n  THEN: ask\n") + (
        f"  ask:\n    REASONING: false\n    GATHER:\n      - {field}\n    THEN: done\n"
        '  done:\n    REASONING: false\n    RESPOND: "Known."\n'
    )
    turn = await (await plan(source)).send("go")
    assert (turn.reply, len(events(turn, "tool_failed"))) == (reply, len(down))
