"""Cards, lists and tables reach the host as data, under the rules that hold for text."""

import json
from textwrap import dedent, indent

import pytest

from fanfold.abl import compile_sources
from fanfold.testing import ScriptedModel, tool_call
from tests.agents.support import events, lines, talker

BIKES = [
    {"name": "City", "price": 12, "sku": "c1", "owner": "al@example.com"},
    {"name": "Tandem", "price": 30.5, "sku": "t2", "owner": "Bo"},
]
VARIABLES = {"bikes": BIKES, "sizes": ["S", 2], "name": "outer", "shop": "Quay", "stock": {"n": 2}}
NAMES = 'LIST:\n  items:\n    from: bikes\n    template:\n      title: "{{name}}"\n'
LISTED = {"list": {"items": [{"title": "City"}, {"title": "Tandem"}]}}
OWNERS = 'TABLE:\n  columns: [{key: owner, header: Owner}]\n  rows: "{{bikes}}"\n'


def block(key, text):
    return f"{key}:\n{indent(dedent(text), '  ')}\n"


def shop(formats, *, respond='RESPOND: "Here."\n', then="THEN: COMPLETE", more="", name="Shop"):
    step = f"REASONING: false\n{respond}{block('FORMATS', formats)}{dedent(then)}"
    return f'AGENT: {name}\nGOAL: "Rent"\n{dedent(more)}\n{block("FLOW", block("show", step))}'


def rail(action, check="abl.contains_pii(response)"):
    keys = f'kind: output\ncheck: {check}\naction: {action}\nmessage: "Held back."'
    return block("GUARDRAILS", block("private", keys))


@pytest.fixture
def shown(chat_with):
    async def shown(*sources, **settings):
        return await (await chat_with(*sources, variables=VARIABLES, **settings)).send("go")

    return shown


def formats(turn):
    return [each["formats"] for each in turn.rich_content]


@pytest.mark.parametrize(
    ("written", "data"),
    [
        (NAMES, LISTED["list"]),
        (NAMES.replace("from: bikes", 'FROM: "{{bikes}}"'), LISTED["list"]),
        ('LIST:\n  items: "{{bikes}}"', {"items": BIKES}),
        ("LIST:\n  items:\n    from: bikes", {"items": BIKES}),
        ('LIST:\n  items: "{{unset}}"', {"items": []}),
        (
            """
            LIST:
              title: At {{shop}}
              items:
                from: sizes
                template: {title: "{{value}}", subtitle: "{{name}}"}
            """,
            {"title": "At Quay", "items": [{"title": t, "subtitle": "outer"} for t in "S2"]},
        ),
        (
            """
            CHART:
              type: bar
              data:
                from: bikes
                template:
                  label: "{{name}}"
                  value: "{{price}}"
            """,
            {"type": "bar", "data": [{"label": b["name"], "value": b["price"]} for b in BIKES]},
        ),
        (
            """
            TABLE:
              columns:
                - key: from
                  header: From
              rows:
                - from: Hull
                  when: 9
                  items: 007
                - {from: "{{shop}}", when: "9", items: true}
              maxVisibleRows: 5
            """,
            {
                "columns": [{"key": "from", "header": "From"}],
                "rows": [
                    {"from": "Hull", "when": 9, "items": "007"},
                    {"from": "Quay", "when": "9", "items": True},
                ],
                "maxVisibleRows": 5,
            },
        ),
        ('CAROUSEL:\n  - title: "{{shop}}"', {"cards": [{"title": "Quay"}]}),
        (
            'CAROUSEL:\n  when: stock.n > 1\n  from: bikes\n  template:\n    title: "{{name}}"',
            {"cards": LISTED["list"]["items"]},
        ),
        ("QUICK_REPLIES:\n  - id: yes\n    label: Go on", [{"id": "yes", "label": "Go on"}]),
        ('QUICK_REPLIES: ["One, two", Three]', ["One, two", "Three"]),
        ('KPI:\n  label: Free\n  value: "{{stock.n}}"', {"label": "Free", "value": 2}),
        ('KPI: "{{stock}}"', {"n": 2}),
        ("PROGRESS:\n  value: 1.5\n  max: 3", {"value": 1.5, "max": 3}),
        ('FILE: |\n  {"url": "https://a.example/{{shop}}"}', {"url": "https://a.example/Quay"}),
        ("MARKDOWN: |\n  **{{stock.n}}**\n  left", "**2**\nleft"),
        ('SLACK: |\n  {"text": "{{shop}}"}', '{"text": "Quay"}'),
    ],
    ids=lambda value: "-".join(value.split()[:4]) if isinstance(value, str) else "",
)
async def test_a_format_is_filled_and_keeps_its_shape(shown, written, data):
    assert not compile_sources({"a.abl": shop(written)}).diagnostics
    turn = await shown(shop(written))
    expected = {written.split(":")[0].strip().lower(): data}
    assert [each["formats"] for each in events(turn, "rich_content")] == [expected]
    assert turn.rich_content == [{"text": "Here.", "after": "", "formats": expected}]


async def test_a_false_when_leaves_out_its_format(shown):
    hidden = "KPI:\n  when: stock.n > 5\n  value: 1\n"
    assert formats(await shown(shop(hidden + NAMES))) == [LISTED]


async def test_a_false_when_of_the_block_leaves_out_every_format(shown):
    turn = await shown(shop(f"when: stock.n > 5\nMARKDOWN: x\n{NAMES}"))
    assert (turn.reply, turn.rich_content, events(turn, "rich_content")) == ("Here.", [], [])


@pytest.mark.parametrize(
    ("value", "event"),
    [("text", "expression_error"), (["x" * 999] * 101, "rich_content_withheld")],
    ids=["no list", "too large"],
)
async def test_data_that_cannot_be_shown_is_traced_and_the_text_is_said(chat_with, value, event):
    chat = await chat_with(shop('LIST:\n  items: "{{found}}"'), variables={"found": value})
    turn = await chat.send("go")
    assert (turn.reply, turn.rich_content, len(events(turn, event))) == ("Here.", [], 1)


@pytest.mark.parametrize(
    "step",
    [
        block("FORMATS", NAMES),
        block("DO", "- " + indent(block("RICH_CONTENT", NAMES), "  ").lstrip()),
        block("ON_SUCCESS", block("FORMATS", NAMES)),
    ],
    ids=["step", "list", "branch"],
)
async def test_formats_need_no_respond(shown, step):
    flow = block("FLOW", block("show", f"REASONING: false\n{step}"))
    turn = await shown(f'AGENT: Shop\nGOAL: "Rent"\n{flow}')
    assert (turn.reply, formats(turn)) == ("", [LISTED])


async def test_a_template_and_a_carousel_beside_a_respond(shown):
    more = block("TEMPLATES", block("offer", f"{NAMES}DEFAULT: Two.\nMARKDOWN: '**Two**'"))
    step = 'DO:\n  - RESPOND: TEMPLATE(offer)\nRESPOND: "Or:"\nCAROUSEL:\n  - title: A'
    flow = block("FLOW", block("show", f"REASONING: false\n{step}"))
    turn = await shown(f'AGENT: Shop\nGOAL: "Rent"\n{more}{flow}')
    assert lines(turn) == [each["text"] for each in turn.rich_content] == ["Two.", "Or:"]
    assert formats(turn) == [
        LISTED | {"markdown": "**Two**"},
        {"carousel": {"cards": [{"title": "A"}]}},
    ]


async def test_a_rule_with_no_respond_adds_its_formats_to_the_models_answer(shown):
    rule = "COMPLETE:\n  - WHEN: shop IS SET\n" + indent(block("FORMATS", NAMES), "    ")
    turn = await shown(f'AGENT: Shop\nGOAL: "Rent"\n{rule}', model=talker("Two are free."))
    assert turn.rich_content == [{"text": "", "after": "Two are free.", "formats": LISTED}]


async def test_top_level_content_and_buttons_join_each_of_the_models_replies(chat_with):
    more = block("RICH_CONTENT", NAMES) + 'ACTIONS:\n  - BUTTON: "Hours" -> hours\n'
    more += 'ACTION_HANDLERS:\n  hours:\n    RESPOND: "Nine to five."\n'
    source = f'AGENT: Shop\nGOAL: "Rent"\n{more}'
    chat = await chat_with(source, model=talker("Two are free."), variables=VARIABLES)
    turn = await chat.send("go")
    assert (turn.reply, formats(turn), turn.questions) == ("Two are free.", [LISTED], [])
    turn = await chat.send(reply_to=turn.actions[0].id)
    assert (turn.reply, turn.rich_content) == ("Nine to five.", [])


async def test_a_quick_reply_is_a_button_that_sends_its_id(chat_with):
    then = 'ON_INPUT:\n  - IF: input == "t2"\n    RESPOND: "A tandem."\n    THEN: COMPLETE'
    replies = 'QUICK_REPLIES:\n  from: bikes\n  template: {id: "{{sku}}", label: "{{name}}"}'
    chat = await chat_with(shop(replies, then=then), variables=VARIABLES)
    actions = (await chat.send("go")).actions
    assert [each.label for each in actions] == ["City", "Tandem"]
    assert (await chat.send("Tandem", reply_to=actions[1].id)).reply == "A tandem."


async def test_formats_above_a_gather_go_with_its_question(chat_with):
    then = (
        'GATHER:\n  - size:\n      prompt: "Which size?"\nON_SUCCESS:\n  RESPOND: "Size {{size}}."'
    )
    chat = await chat_with(shop("QUICK_REPLIES: [Small, Large]", respond="", then=then))
    turn = await chat.send("go")
    assert (turn.reply, [each.label for each in turn.actions]) == (
        "Which size?",
        ["Small", "Large"],
    )
    turn = await chat.send("Large", reply_to=turn.actions[1].id)
    assert (turn.reply, turn.actions) == ("Size Large.", [])


CARDS = """
CAROUSEL:
  from: bikes
  template:
    title: "{{name}}"
    subtitle: "{{price}} a day"
    buttons:
      - id: rent
        label: Rent
        value: "{{sku}}"
      - label: Details
        url: "https://shop.example/{{sku}}"
"""
RENTED = 'ON_ACTION:\n  rent:\n    RESPOND: "Rented {{input}}."\n    THEN: COMPLETE'


async def test_the_buttons_of_cards_share_a_handler_and_keep_their_own_values(chat_with):
    chat = await chat_with(shop(CARDS, then=RENTED), variables=VARIABLES)
    actions = (await chat.send("go")).actions
    assert [each.label for each in actions] == ["Rent: City", "Rent: Tandem"]
    assert (await chat.send(reply_to=actions[1].id)).reply == "Rented t2."


async def test_sensitive_values_are_masked_in_every_format(chat_with):
    more = "GATHER:\n  card:\n    type: number\n    sensitive: true\n    sensitive_display: mask"
    written = 'MARKDOWN: "**{{card}}**"\nKPI:\n  value: "{{card}}"\nQUICK_REPLIES: ["Use {{card}}"]'
    chat = await chat_with(shop(written, more=more), variables={"card": 41112222})
    turn = await chat.send("go")
    assert formats(turn)[0]["kpi"] == {"value": "****2222"}
    assert "41112222" not in json.dumps(turn.to_dict())


async def test_a_guardrail_redacts_inside_data_and_variants(shown):
    turn = await shown(shop(OWNERS + 'HTML: "<b>{{bikes[0].owner}}</b>"', more=rail("redact")))
    (shown,) = formats(turn)
    assert shown["table"]["rows"] == [BIKES[0] | {"owner": "[REDACTED_EMAIL]"}, BIKES[1]]
    assert shown["html"] == "<b>[REDACTED_EMAIL]</b>"
    assert "al@example.com" not in json.dumps(turn.to_dict())


@pytest.mark.parametrize(
    "source",
    [
        shop(OWNERS, more=rail("block")),
        shop('MARKDOWN: "{{bikes[0].owner}}"', more=rail("block")),
        shop(
            NAMES, respond='RESPOND: Hi\nVOICE:\n  ssml: "{{bikes[0].owner}}"\n', more=rail("block")
        ),
        shop(NAMES, respond='RESPOND: "{{bikes[0].owner}}"\n', more=rail("block")),
    ],
    ids=["data", "variant", "voice", "text"],
)
async def test_a_guardrail_that_blocks_a_part_blocks_the_response(shown, source):
    turn = await shown(source)
    assert (turn.reply, turn.rich_content, events(turn, "rich_content")) == ("Held back.", [], [])


async def test_a_guardrail_on_data_can_call_for_a_person(shown):
    turn = await shown(shop(OWNERS, more=rail("escalate")))
    assert (turn.status, turn.rich_content) == ("escalated", [])


async def test_data_that_an_edit_would_put_out_of_shape_is_withheld(shown):
    turn = await shown(shop(OWNERS, more=rail("filter")))
    assert (turn.reply, turn.rich_content) == ("Here.", [])
    assert events(turn, "rich_content_withheld")[0]["formats"] == ["table"]


def specialist(name, formats):
    values = f"SET: bikes = {json.dumps(BIKES)}\n"
    return shop(
        f"MARKDOWN: '**{name}**'\n{formats}", respond=f"{values}RESPOND: {name}.\n", name=name
    )


def desk(more=""):
    routes = "".join(f'  - TO: {name}\n    PURPOSE: "{name}"\n' for name in ("Names", "Owners"))
    source = 'SUPERVISOR: Desk\nGOAL: "Serve"\nMULTI_INTENT:\n  strategy: parallel\n'
    source += f"DELEGATE:\n{routes}{more}"
    return source, specialist("Names", NAMES), specialist("Owners", OWNERS)


BOTH = [tool_call(f"delegate_to_{name}", request=name) for name in ("Names", "Owners")]


async def test_branches_show_their_content_under_their_supervisors_guardrails(shown):
    model = ScriptedModel([BOTH])
    turn = await shown(*desk(rail("block")), model=model, runtime={"merge": "join"})
    assert formats(turn) == [{"markdown": "**Names**"} | LISTED]
    assert lines(turn)[-1] == "Held back."


async def test_a_reworded_answer_keeps_its_data_and_loses_its_variants(shown):
    turn = await shown(*desk(), model=ScriptedModel([BOTH, "Both are here."]))
    assert [list(each) for each in formats(turn)] == [["list"], ["table"]]
    assert {(each["text"], each["after"]) for each in turn.rich_content} == {("", turn.reply)}


async def test_a_handoff_shows_its_content_and_a_flows_delegate_does_not(shown):
    steps = "REASONING: false\nDO:\n  - DELEGATE: Owners\n    RETURN: true\n  - HANDOFF: Names"
    routes = 'DELEGATE:\n  - TO: Owners\n    PURPOSE: "Owners"\nHANDOFF:\n  - TO: Names\n'
    source = f'AGENT: Desk\nGOAL: "Serve"\n{routes}{block("FLOW", block("go", steps))}'
    turn = await shown(source, *desk()[1:])
    assert formats(turn) == [{"markdown": "**Names**"} | LISTED]


@pytest.mark.parametrize(
    ("source", "code"),
    [
        (shop("CAROUSELL:\n  - title: A"), "FF_UNKNOWN_KEY"),
        (shop(NAMES.replace("template", "templat")), "FF_UNKNOWN_KEY"),
        (shop(NAMES.replace("    from: bikes\n", "")), "FF_MISSING_KEY"),
        (shop(NAMES + "  adaptive: true"), "FF_UNSUPPORTED"),
        (shop("QUICK_REPLIES:\n  when: true\n  from: bikes"), "FF_UNKNOWN_KEY"),
        (shop("IMAGE:\n  alt: A bike"), "FF_IGNORED_VALUE"),
        (shop("KPI: twelve"), "FF_IGNORED_VALUE"),
        (shop(NAMES, more=block("RICH_CONTENT", NAMES)), "FF_UNSUPPORTED"),
        (
            shop(
                NAMES,
                more="RETURN_HANDLERS:\n  back:\n    RESPOND: Back\n    FORMATS:\n      HTML: x",
            ),
            "FF_UNSUPPORTED",
        ),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_what_would_not_be_shown_is_diagnosed(source, code):
    assert [each.code for each in compile_sources({"a.abl": source}).diagnostics] == [code]
