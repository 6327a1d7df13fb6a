from pathlib import Path

import pytest

from fanfold.abl import compile_files
from fanfold.abl.program import Complete, Env, Goto, Resume
from tests.abl.compiling import agent, assigned, codes, compiled, step

RENTAL = Path(__file__).with_name("rental.abl")
QUOTE = "TOOLS:\n  quote(bike: string, days?: number, extras?: object) -> object"


@pytest.fixture(scope="module")
def rental():
    result = compile_files([RENTAL])
    assert [found for found in result.diagnostics if found.severity != "note"] == []
    return result.program.agents


@pytest.fixture(scope="module")
def desk(rental):
    return rental["Rental_Desk"]


def test_identity(rental, desk):
    assert desk.goal.source == "Rent out bikes at the Café Vélo\n\nBe brief, and kind."
    assert desk.persona.source == "Cheerful.\n\n# Not a comment.\n  Knows the town."
    assert [one.source for one in desk.limitations] == ["Never quote a price: look it up"]
    assert desk.messages["come-again"].source == "See you soon"
    assert [(p.name, p.instructions.source) for p in desk.profiles] == [("terse", "One line only.")]
    workshop = rental["Workshop"]
    assert (workshop.goal.source, workshop.supervisor) == ("Repair bikes", False)
    assert workshop.persona.source == "Expertise: gears, brakes"


def test_settings_keep_apart_what_is_not_written(desk):
    assert (desk.execution.max_tokens, desk.execution.tool_timeout) == (500, 2.5)
    written = {
        key: value for key, value in vars(desk.execution.pipeline).items() if value is not None
    }
    assert written == {
        "mode": "sequential",
        "confidence_threshold": 0.9,
        "keyword_veto": True,
        "veto_keywords": ("stolen", "flat tyre"),
    }
    multi = desk.multi_intent
    assert (multi.enabled, multi.strategy, multi.queue_max_age) == (None, "graph", 90)


def test_tools(desk):
    quote, unlock = desk.tools.values()
    assert [(p.name, p.type.kind, p.required, p.default) for p in quote.parameters] == [
        ("bike", "string", True, None),
        ("days", "integer", False, 1),
        ("extras", "array", False, None),
    ]
    assert [(f.name, f.required) for f in quote.returns.fields] == [
        ("price", True),
        ("note", False),
    ]
    assert (quote.binding.method, quote.binding.retry.retries, quote.timeout) == ("GET", 2, 5)
    assert quote.binding.headers == {"X-Key": "{{config.BIKE_KEY}}"}
    assert assigned(quote.on_result, result={"price": 9}) == {"last_price": 9}
    assert unlock.needs_confirmation
    customer = unlock.parameters[1]
    assert (customer.hidden, customer.value.evaluate(Env({"session": {"userId": 7}}))) == (True, 7)


def test_fields_and_memory(desk):
    size, days = desk.flow.steps["choose"].gather
    assert (size.prompt.source, size.type) == ("Which size?", "enum")
    assert (size.options, size.synonyms) == (
        ("small", "extra large"),
        {"extra large": ("xl", "huge")},
    )
    assert (days.required, days.type, days.prompt.source) == (False, "integer", "days")
    regex = desk.fields["card"].validation.regex
    assert [regex.search(text) for text in ("1234", "1234\n", "12")] == [True, False, False]
    assert desk.sensitive == {"card"}
    assert desk.memory.session["visits"].initial.evaluate(Env({})) == 0
    assert desk.memory.session["paid"].readonly
    assert desk.memory.persistent["user.favourite"].access == "read"


def test_flow(desk):
    choose, price = desk.flow.steps.values()
    assert (desk.flow.entry, choose.respond_before_gather) == ("choose", True)
    assert assigned(price.actions) == {"paid": False}
    assert assigned(price.sets_after_call, q={"price": 4}) == {"total": 8}
    assert (list(price.call.arguments), price.call.store_as) == (["bike", "days"], "q")
    assert (price.transform.into, price.transform.descending) == ("cheap", True)
    large, otherwise = price.on_success.branches
    assert (large.body.then.reason.source, large.body.then.priority) == ("A large rental", "high")
    delegate, complete = otherwise.body.actions
    assert (otherwise.condition, delegate.returns, type(complete)) == (None, True, Complete)
    assert price.on_fail.body.then.step == "choose"
    (hours,) = desk.flow.digressions
    assert (hours.keywords, type(hours.actions[-1])) == (("opening hours",), Resume)


def test_rules_and_lifecycle(desk):
    (rule,) = desk.constraints
    assert (rule.condition.source, rule.when.source) == ('size != "WHEN BEFORE"', "paid == true")
    assert (rule.before_tool, rule.on_fail.collect) == ("unlock", ("size",))
    assert rule.on_fail.on_exhausted.target.priority == "medium"
    assert [one.name for one in desk.guardrails] == ["no_links", "short"]
    retried, default = desk.on_error
    assert (retried.retries, retried.retry_delay, retried.then.step) == (2, 0.5, "choose")
    assert default.then.agent == "Workshop"
    assert desk.hooks.before_turn.replies[0].respond.text.source == "Time for a break."
    welcome = desk.on_start.respond
    assert (welcome.text.source, welcome.formats["markdown"].source) == ("Welcome.", "**Welcome.**")
    assert [(one.id, one.label.source) for one in welcome.buttons] == [("hire", "Hire -> now")]
    assert desk.action_handlers[0].body.then.step == "choose"
    assert not desk.complete[0].terminal


def test_routes(desk):
    handoff, delegate = desk.routes
    assert (handoff.passes, handoff.history.mode, handoff.history.count) == (("size",), "last_n", 3)
    assert (handoff.on_return.action, handoff.on_return.map) == ("resume_intent", {"cost": "total"})
    assert (delegate.input, delegate.returns_schema, delegate.timeout) == (
        {"frame": "size"},
        True,
        90,
    )
    assert delegate.on_failure.message.source == "The workshop is closed."
    assert [(one.name, one.description) for one in desk.intents] == [
        ("repair", "Something is broken"),
        ("hire", ""),
    ]
    assert (desk.lexical_fallback, desk.nlu_categories) == (
        "never",
        {"repair": ("broken", "flat tyre")},
    )
    escalation = desk.escalation
    assert escalation.triggers[0].priority == "critical"
    assert escalation.routing[0].metadata == {"size": "{{size}}"}
    assert escalation.on_human_complete[0].when.holds(Env({"decision": "done: yes"}))


@pytest.mark.parametrize(
    "gather",
    [
        "GATHER: frame: required, size: optional",
        "GATHER: [frame, size: optional]",
        "GATHER:\n  - frame\n  - size: optional",
        "GATHER:\n- frame:\n    PROMPT: Which?\n- size\n  required: false",
        "GATHER:\n  frame:\n  size:\n    ACTIVATION: optional",
        "GATHER:\n  FIELDS:\n    - frame: required\n    - size: optional\n  STRATEGY: llm",
    ],
)
def test_every_form_of_gather_in_a_step(gather):
    assert [(f.name, f.required) for f in step(gather).gather] == [("frame", True), ("size", False)]


def test_a_field_may_be_named_like_a_keyword():
    fields = step("GATHER:\n  - name: required\n  - prompt\n  - type: optional").gather
    assert [field.name for field in fields] == ["name", "prompt", "type"]


def test_a_lone_mark_does_not_override_the_declared_field():
    top = "GATHER:\n  size:\n    required: false\n    strategy: pattern"
    assert not step("GATHER:\n  - size: required", top).gather[0].required
    block = "GATHER:\n  STRATEGY: llm\n  FIELDS:\n    - size: required\n      type: number\n    - b"
    found = [(field.required, field.strategy) for field in step(block, top).gather]
    assert found == [(True, "pattern"), (True, "llm")]


@pytest.mark.parametrize(
    "call",
    [
        "CALL: quote(id, days = 2, extras: {lock: true}) AS q",
        "CALL: quote(id, 2)\n  WITH:\n    extras:\n      lock: true\n  AS: q",
        'CALL: quote\nWITH: {bike: "{{id}}", days: 2, extras: {lock: true}}\nAS: q',
        "CALL: quote(\n  id, 2,\n  {lock: true}) AS q",
    ],
)
def test_every_form_of_call(call):
    found = step(call, QUOTE, allow=["FF_UNSET_ARGUMENT"]).call
    arguments = {key: value.evaluate(Env({"id": 7})) for key, value in found.arguments.items()}
    assert (arguments, found.store_as) == ({"bike": 7, "days": 2, "extras": {"lock": True}}, "q")


@pytest.mark.parametrize(
    "sets",
    [
        'SET: a = "x: y"\nSET: b.c = [1, 2]',
        'SET:\n  a: "x: y"\n  b.c = [1,\n    2]',
        'SET:\n  - a = "x: y"\n  - b.c:\n      - 1\n      - 2',
        'SET: a = "x: y", b.c = [1, 2]',
        "DO:\n  - SET:\n      a: |\n        x: y\n  - SET: b.c = [1, 2]",
    ],
)
def test_every_form_of_set(sets):
    assert assigned(step(sets).actions) == {"a": "x: y", "b.c": [1, 2]}


@pytest.mark.parametrize(
    "flow",
    [
        "FLOW:\n  entry_point: b\n  a:\n    REASONING: false\n  b:\n    REASONING: false",
        "FLOW:\n  steps: [b, a]\na:\n  REASONING: false\nb:\n  REASONING: false",
        "FLOW:\n  steps:\n  - b\na:\n  REASONING: false\nVERSION: 2\nb:\n  REASONING: false",
        "FLOW:\n  steps:\n    b:\n      REASONING: false\n    a:\n      REASONING: false",
    ],
)
def test_every_layout_of_a_flow(flow):
    found = agent(flow).flow
    assert (found.entry, sorted(found.steps)) == ("b", ["a", "b"])


def test_a_step_named_complete_wins_over_the_keyword():
    flow = "FLOW:\n  a:\n    REASONING: false\n    THEN: {}\n  complete:\n    REASONING: false"
    targets = [agent(flow.format(name)).flow.steps["a"].then for name in ("complete", "Complete")]
    assert [type(target) for target in targets] == [Goto, Complete]


def test_on_fail_belongs_to_the_nearer_of_check_and_call():
    found = step("CHECK: input\nON_FAIL: next\nCALL: quote\nON_FAILURE: COMPLETE", QUOTE)
    assert (type(found.on_check_fail.body.then), type(found.on_fail.body.then)) == (Goto, Complete)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ('"No."', ("No.", False, "NoneType")),
        ("Block bookings are closed", ("Block bookings are closed", False, "NoneType")),
        ('RESPOND "No."', ("No.", False, "NoneType")),
        ("BLOCK", (None, True, "NoneType")),
        ("ESCALATE Too large", (None, False, "Escalate")),
        ("HANDOFF Workshop", (None, False, "Handoff")),
    ],
)
def test_every_inline_form_of_a_failed_constraint(written, expected):
    found = agent(f"CONSTRAINTS:\n  - LIMIT: input\n    ON_FAIL: {written}").constraints[0].on_fail
    assert (
        found.respond and found.respond.text.source,
        found.block,
        type(found.target).__name__,
    ) == expected


def test_rare_types_and_a_signature_over_several_lines():
    tools = """
        TOOLS:
          find(
            tags: array<string>,
            size: enum<[S, "M", 3]>,
            near: nullable<Place>
          ) -> union<[string, number]>
            description: "Find bikes"
    """
    tool = agent(tools).tools["find"]
    tags, size, near = (parameter.type for parameter in tool.parameters)
    assert (tags.items.kind, size.values) == ("string", ("S", "M", 3))
    assert (near.name, near.nullable) == ("Place", True)
    assert (len(tool.returns.variants), tool.description) == (2, "Find bikes")


def test_repeated_sections_merge_and_a_scalar_keeps_its_last_value():
    desk = agent('GOAL: "Second"\nINTENTS:\n  a\nLIMITATIONS: [x]\nINTENTS:\n  b\nLIMITATIONS: [y]')
    assert desk.goal.source == "Second"
    assert (len(desk.intents), len(desk.limitations)) == (2, 2)


def test_sandbox_code_is_refused_unless_the_project_binds_the_tool():
    tools = "TOOLS:\n  fee() -> number\n    type: sandbox\n    code: |\n      return 1 # one"
    assert "tools.py" in compiled(tools).program.agents["Desk"].tools["fee"].binding.advice
    assert (codes(tools), codes(tools, bound_tools=["fee"])) == (["FF_SANDBOX_REFUSED"], [])


def test_with_no_tools_section_the_calls_declare_the_tool():
    desk = agent("ON_START:\n  CALL: find(a: 1)\n  CALL: find(order.b)", ["FF_UNDECLARED_TOOL"])
    assert [parameter.name for parameter in desk.tools["find"].parameters] == ["a", "b"]


def test_a_parameters_block_describes_the_fields_of_objects_and_their_lists():
    tools = """
        TOOLS:
          order(who: object, lines: object[], shop: string) -> object
            parameters:
              who:
                description: "The buyer"
                name: string
              lines:
                description: string
                count: integer
              shop:
                default: north
                default_source: config
    """
    who, lines, shop = agent(tools).tools["order"].parameters
    assert (who.description, [field.name for field in who.type.fields]) == ("The buyer", ["name"])
    assert [field.name for field in lines.type.items.fields] == ["description", "count"]
    assert (shop.hidden, shop.value.evaluate(Env({}))) == (True, "north")


@pytest.mark.parametrize(
    ("written", "expected"),
    [("2026-01-01", "2026-01-01"), ("two words", "two words"), ("-2", -2), ('["a"]', ["a"])],
)
def test_a_parameters_default_is_a_constant(written, expected):
    tools = f"TOOLS:\n  f(x: string)\n    params:\n      x:\n        default: {written}"
    assert agent(tools).tools["f"].parameters[0].default == expected
