import asyncio
import json
from types import SimpleNamespace

import pytest
from aiohttp import web

from fanfold.cli.app import invoke
from fanfold.project.check import check_paths
from fanfold.testing import ScriptedModel, tool_call
from tests.agents.support import context, events, lines, replies, talker, turns_of
from tests.agents.test_fields import form
from tests.tools.servers import serve, status  # noqa: F401

LOOKUP = ["semantics:", "  lookup: depots"]
DEPOTS = {"values": ["Harbour", "Old Town", "Station"], "fuzzy_match": True}
OWN = "LOOKUP_TABLES:\n  depots:\n    values: [Harbour, Old Town, Station]\n    fuzzy_match: true\n"
FLOW = form(depot=LOOKUP)
NO_FLOW = (
    FLOW.partition("FLOW:")[0] + 'COMPLETE:\n  - WHEN: depot IS SET\n    RESPOND: "={{depot}}"\n'
)
ASKED, OFFER = "Which depot?", 'Did you mean "Harbour" for depot?'


def refused(value):
    return f'"{value}" is not a valid value for depot.\n\n{ASKED}'


@pytest.fixture
def with_table(chat_with):
    def with_table(table, *sources, **settings):
        return chat_with(*(sources or [FLOW]), lookup_tables={"depots": table}, **settings)

    return with_table


ROUTER = """
    AGENT: Desk
    GOAL: "Route"
    HANDOFF:
      - TO: Form
        RETURN: true
    FLOW:
      only:
        REASONING: false
        DO:
          - HANDOFF: Form
"""


@pytest.mark.parametrize(
    "sources", [[FLOW], [NO_FLOW], [ROUTER, FLOW]], ids=["flow", "no flow", "child"]
)
@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        (["harbour"], ["=Harbour"]),
        (["It's OLD  TOWN, thanks"], ["=Old Town"]),
        (["Station."], ["=Station"]),
        (["Moon"], [refused("Moon")]),
        (["Harbor", "yes"], [OFFER, "=Harbour"]),
        (["Harbor", "Yes, Harbour"], [OFFER, "=Harbour"]),
        (["Harbor", "no", "station"], [OFFER, ASKED, "=Station"]),
        (["Harbor", "no, Station"], [OFFER, "=Station"]),
        (["Harbor", "no Station"], [OFFER, "=Station"]),
        (["Harbor", "no, Moon"], [OFFER, refused("Moon")]),
        (["Harbor", "maybe", "Moon", "yes but wait", "ok"], [*[OFFER] * 4, "=Harbour"]),
        (["Harbor", "Harbour"], [OFFER, "=Harbour"]),
        (["Harbor", "Station"], [OFFER, "=Station"]),
        (["leave it at the harbour", "yes"], [OFFER, "=Harbour"]),
    ],
)
async def test_a_value_is_respelled_offered_or_refused(with_table, sources, messages, expected):
    chat = await with_table(DEPOTS, *sources)
    assert await replies(chat, "hi", *messages) == [ASKED, *expected]


async def test_each_outcome_is_traced_and_an_offer_outlasts_a_restart(load, disk):
    turns = []
    for message in ("hi", "Moon", "Harbor", "no", "Harbor", "yes"):
        project = await load(FLOW + OWN, store=disk)
        turns.append(await project.conversation("c").send(message))
    traced = [e.type for turn in turns for e in turn.events if e.type.startswith("lookup_")]
    assert traced == [
        "lookup_validation_failed",
        "lookup_fuzzy_confirmation_requested",
        "lookup_fuzzy_rejected",
        "lookup_fuzzy_confirmation_requested",
        "lookup_fuzzy_accepted",
    ]
    (offer,) = events(turns[2], "lookup_fuzzy_confirmation_requested")
    assert (offer["suggested"], offer["score"]) == ("Harbour", 0.857143)
    assert [action.label for action in turns[2].actions] == ["Harbour"]
    assert turns[-1].reply == "=Harbour"


async def test_the_threshold_is_higher_in_an_agent_than_in_the_project(chat_with, with_table):
    assert (await replies(await chat_with(FLOW + OWN), "hi", "Old Townee"))[-1].startswith('"Old')
    assert (await replies(await with_table(DEPOTS), "hi", "Old Townee"))[-1].startswith("Did")


@pytest.mark.parametrize(
    ("table", "answer", "reply"),
    [
        ({"values": ["Harbour"]}, "Harbor", refused("Harbor")),
        ({"values": ["Harbour"], "case_sensitive": True}, "harbour", refused("harbour")),
        (DEPOTS | {"case_sensitive": True}, "harbour", OFFER),
        ({"map": {"Harbour": "H1"}}, "harbour", "=Harbour"),
        ({"values": ["Caf\u00e9"]}, "CAFE\u0301", "=Caf\u00e9"),
        (DEPOTS, "{{session}}", refused("{{session}}")),
        (DEPOTS, "x" * 900, refused("x" * 60 + "…")),
    ],
)
async def test_the_keys_of_a_table(with_table, table, answer, reply):
    assert (await replies(await with_table(table), "hi", answer))[-1] == reply


async def test_a_table_may_be_written_as_a_map_on_one_line(chat_with):
    chat = await chat_with(FLOW + "LOOKUP_TABLES:\n  depots: {Harbour: H1, Station: S1}\n")
    assert await replies(chat, "hi", "H1", "station") == [ASKED, refused("H1"), "=Station"]


async def test_each_item_of_a_list_is_looked_up(with_table):
    chat = await with_table(DEPOTS, form(depot=["list: true", *LOOKUP]))
    assert (await replies(chat, "hi", "station, Moon", "station, Harbor", "yes"))[1:] == [
        refused("Moon"),
        'Did you mean "Station, Harbour" for depot?',
        '=["Station", "Harbour"]',
    ]


async def test_the_lookup_follows_the_type_check(with_table):
    chat = await with_table({"values": [7, 12]}, form(depot=["type: integer", *LOOKUP]))
    said = await replies(chat, "hi", "Moon", "8", "twelve")
    assert said[1:] == [f"I need a number.\n\n{ASKED}", refused("8"), "=12"]


async def test_a_sensitive_value_gets_no_offer_and_is_not_quoted(with_table):
    chat = await with_table(DEPOTS, form(depot=["sensitive: true", *LOOKUP]))
    await chat.send("hi")
    turn = await chat.send("Harbor")
    assert lines(turn) == ["That is not a valid value for depot.", ASKED]
    assert "Harbo" not in json.dumps([event.data for event in turn.events])


async def test_misses_count_towards_max_retries(with_table):
    handler = 'ON_ERROR:\n  validation_error:\n    RESPOND: "I give up."\n    THEN: COMPLETE\n'
    chat = await with_table(DEPOTS, form(depot=["max_retries: 2", *LOOKUP]) + handler)
    assert (await replies(chat, "hi", "Moon", "Mars"))[-1].startswith("I give up.")


async def test_a_correction_is_looked_up_too(with_table):
    chat = await with_table(DEPOTS, form(depot=LOOKUP, note=[]))
    said = await replies(chat, "hi", "station", "change the depot to Harbor", "yes", "none")
    assert said[2:] == [OFFER, "Which note?", "=Harbour|none"]


async def test_in_a_flow_the_offer_is_the_same_with_a_model(with_table):
    chat = await with_table(DEPOTS, model=ScriptedModel(lambda _: {"depot": "Harbor"}))
    assert await replies(chat, "hi", "the one at the Harbor", "yes") == [ASKED, OFFER, "=Harbour"]


@pytest.mark.parametrize(
    ("worded", "reply"), [("Harbour, then?", "Harbour, then?"), ("Noted.", f"Noted.\n\n{OFFER}")]
)
async def test_outside_a_flow_the_model_words_the_offer(with_table, worded, reply):
    model = talker("Where to?", "Where else?", worded)
    chat = await with_table(DEPOTS, NO_FLOW, model=model)
    assert (await replies(chat, "hi", "Moon", "Harbor", "yes"))[2:] == [reply, "=Harbour"]
    told = [context(prompt) for prompt in turns_of(model)]
    assert ("is not a valid value for depot" in told[1], OFFER in told[2]) == (True, True)


async def test_a_model_cannot_accept_the_offer_itself(with_table):
    writes = [tool_call("record_fields", depot=value) for value in ("Harbor", "Harbour")]
    source = NO_FLOW + "EXECUTION:\n  inline_gather: true\n"
    chat = await with_table(DEPOTS, source, model=ScriptedModel([*writes, "Harbour?", "Good."]))
    assert await replies(chat, "to Harbor", "yes") == ["Harbour?", "=Harbour"]


def routing(depot):
    call = tool_call("handoff_to_Form", request="send it", depot=depot)
    return ScriptedModel(lambda prompt: {} if prompt.output else call)


SUPERVISOR = 'SUPERVISOR: Desk\nGOAL: "Route"\nHANDOFF:\n  - TO: Form\n    PASS: [depot]\n'


@pytest.mark.parametrize(
    ("depot", "reply"), [("harbour", "=Harbour"), ("Harbor", OFFER), ("Moon", ASKED)]
)
@pytest.mark.parametrize("later", [False, True])
async def test_a_value_that_a_route_brings_is_looked_up(with_table, depot, reply, later):
    first = "FLOW:\n  first:\n    REASONING: false\n    THEN: ask\n"
    source = FLOW.replace("FLOW:\n", first) if later else FLOW
    chat = await with_table(DEPOTS, SUPERVISOR, source, model=routing(depot))
    assert lines(await chat.send(f"send it to {depot}"))[-1] == reply


OWN_FIELD = NO_FLOW[NO_FLOW.index("GATHER:") : NO_FLOW.index("COMPLETE")]


@pytest.mark.parametrize(("depot", "reply"), [("harbour", "=Harbour"), ("Moon", ASKED)])
async def test_a_routing_call_cannot_get_round_a_supervisors_table(with_table, depot, reply):
    chat = await with_table(DEPOTS, SUPERVISOR + OWN_FIELD, form(depot=[]), model=routing(depot))
    assert await replies(chat, f"send it to {depot}") == [reply]


async def test_a_request_waits_for_its_supervisors_offer(with_table):
    sent = {"category": "send", "confidence": 0.99, "summary": "send it"}
    model = ScriptedModel(
        lambda prompt: {"intents": [sent]} if prompt.output.name == "intents" else {}
    )
    desk = SUPERVISOR + '    WHEN: intent.category == "send"\nINTENTS:\n  send: "Send a bike"\n'
    chat = await with_table(
        DEPOTS, desk + OWN_FIELD, form(depot=[]), model=model, pipeline={"enabled": True}
    )
    said = await replies(chat, "send it", "Moon", "Harbor", "no", "Harbor", "yes")
    assert said == [ASKED, refused("Moon"), OFFER, ASKED, OFFER, "=Harbour"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("depots.csv", "id,name\n1,Harbour\n2,Gare de l'Est\n"),
        ("data/Depots.CSV", '\ufeffOur depots\r\n\r\nID; Name \r\n1;"Harbour "\r\n;\r\n'),
        ("depots.csv", "name\tid\nHarbour\t1\n"),
        ("depots.json", '[{"name": "Harbour"}, {"name": 12}]'),
        ("data/depots.json", '\ufeff["Harbour"]'),
    ],
)
async def test_a_collection_is_a_file_of_the_project(with_table, tmp_path, name, text):
    file = tmp_path / "project" / name
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(text.encode())
    table = {"source": "mongodb", "table_name": "depots", "field": "name", "fuzzy_match": True}
    said = await replies(await with_table(table), "hi", "name", "Harbor", "yes")
    assert said[1:] == [refused("name"), OFFER, "=Harbour"]


COLLECTION = '[lookup_tables.depots]\nsource = "collection"\ntable_name = "depots"\nfield = "name"'
ERROR = "FF_LOOKUP_TABLE"


@pytest.mark.parametrize(
    ("settings", "files", "expected"),
    [
        ("", {}, ("FF_UNKNOWN_LOOKUP_TABLE", "form.abl:4", "no lookup table `depots`")),
        ("[lookup_tables.depots]", {}, (ERROR, "fanfold.toml:1", "has no `values`")),
        (
            '[lookup_tables.depots]\nsource = "api"\nendpoint = "depots"',
            {},
            (ERROR, "fanfold.toml:1", "not a web address"),
        ),
        (
            '[lookup_tables.depots]\nvalues = ["a"]\ntimeout_ms = 9',
            {},
            ("FF_INEFFECTIVE_SETTING", "fanfold.toml:3", "has no effect"),
        ),
        (
            '[lookup_tables.depots]\nvalues = ["a"]',
            {"agents/form.abl": FLOW + OWN},
            (ERROR, "form.abl:19", "have a lookup table `depots` too"),
        ),
        (COLLECTION, {}, (ERROR, "fanfold.toml:1", "no CSV or JSON file")),
        (COLLECTION, {"depots.csv": "", "depots.json": ""}, (ERROR, "fanfold.toml:1", "could be")),
        (COLLECTION, {"depots.csv": "id,town\n1,a"}, (ERROR, "depots.csv:1", "no column `name`")),
        (COLLECTION, {"depots.csv": "name\n"}, (ERROR, "depots.csv:1", "no entries")),
        (COLLECTION, {"depots.csv": "id,name\n1,a\n2,b,c"}, (ERROR, "depots.csv:3", "not fit")),
        (COLLECTION, {"depots.csv": "name\nCaf\udce9"}, (ERROR, "depots.csv:2", "not UTF-8")),
        (COLLECTION, {"depots.json": '["a",\n]'}, (ERROR, "depots.json:", "not JSON")),
        (COLLECTION, {"depots.json": '[{"id": 1}]'}, (ERROR, "depots.json:1", "item 1 has no")),
        (
            f"{COLLECTION}\n[limits]\nfile_bytes = 2000",
            {"depots.csv": "name\n" + "a\n" * 1000},
            (ERROR, "fanfold.toml:1", "over the limit"),
        ),
    ],
)
def test_check_points_at_what_is_wrong_with_a_table(tmp_path, settings, files, expected):
    (tmp_path / "agents").mkdir()
    for name, text in {"fanfold.toml": settings, "agents/form.abl": FLOW, **files}.items():
        (tmp_path / name).write_bytes(text.encode(errors="surrogateescape"))
    found = check_paths([tmp_path]).diagnostics
    (found,) = [each for each in found if each.code != "AGENT_LOOKUP_TABLE_EXPERIMENTAL"]
    code, place, told = expected
    assert found.code == code
    assert place in f"{found.file}:{found.line}"
    assert told in found.message


def answer(**data):
    return web.json_response(data)


@pytest.fixture
def api(serve, with_table):  # noqa: F811
    async def api(*answers, source=FLOW, **keys):
        server = await serve(*answers)
        table = {"source": "api", "endpoint": f"{server.url}/depots", **keys}
        chat = await with_table(table, source)
        await chat.send("hi")
        return chat, server

    return api


@pytest.fixture
def wait(monkeypatch):
    """Move the clock of the cache and the breaker forward."""
    ahead = []
    clock = SimpleNamespace(monotonic=lambda: sum(ahead))
    for module in ("lookup", "limits"):
        monkeypatch.setattr(f"fanfold.tools.{module}.time", clock)
    return ahead.append


async def test_a_service_gets_the_value_as_text_and_gives_its_spelling(api):
    chat, server = await api(answer(found=True, matched_value="H1"), field="code")
    assert await replies(chat, "a&field=b #é/../x") == ["=H1"]
    (request,) = server.seen
    assert (request.method, request.path.partition("?")[0]) == ("GET", "/depots")
    assert list(request.query.items()) == [("value", "a&field=b #é/../x"), ("field", "code")]


async def test_a_value_that_a_service_does_not_respell_is_kept(api):
    chat, _ = await api(answer(found=False, matched_value="H1"), answer(found=True))
    assert await replies(chat, "Moon", "harbour") == [refused("Moon"), "=harbour"]


async def never(request):
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("failure", "error"),
    [
        (lambda: status(500), "server_error"),
        (lambda: status(404), "http_error"),
        (lambda: status(200, "found"), "http_error"),
        (lambda: answer(found="false"), "http_error"),
        (lambda: answer(found=True, matched_value=["a"]), "http_error"),
        (lambda: never, "timeout"),
    ],
)
async def test_a_failure_is_no_match(api, failure, error):
    chat, _ = await api(failure(), timeout_ms=1 if error == "timeout" else 60_000)
    turn = await chat.send("Harbour")
    assert turn.reply == refused("Harbour")
    assert events(turn, "lookup_validation_failed")[0]["error"] == error


async def test_an_answer_is_cached_for_five_seconds(api, wait):
    chat, _ = await api(answer(found=False), answer(found=True))
    said = await replies(chat, "Harbour", "Harbour")
    wait(6)
    assert [*said, *await replies(chat, "Harbour")] == [*[refused("Harbour")] * 2, "=Harbour"]


async def test_three_failures_stop_calls_for_thirty_seconds(api, wait):
    chat, server = await api(status(500), status(404), status(200, "?"), answer(found=True))
    assert await replies(chat, *["Harbour"] * 4) == [refused("Harbour")] * 4
    assert len(server.seen) == 3
    wait(31)
    assert await replies(chat, "Harbour") == ["=Harbour"]


async def test_no_secret_or_sensitive_value_is_traced(api, monkeypatch):
    monkeypatch.setenv("DEPOT_KEY", "sk-depot-key-1234")
    chat, server = await api(
        status(500, "cannot find Wharf%20Nine with sk-depot-key-1234"),
        answer(found=True, matched_value="Quay-77"),
        source=form(depot=["sensitive: true", *LOOKUP]),
        headers={"Authorization": "Bearer {{secrets.DEPOT_KEY}}"},
    )
    turns = [await chat.send("Wharf Nine") for _ in range(2)]
    traced = json.dumps([event.data for turn in turns for event in turn.events])
    assert [word for word in ("Wharf", "Quay", "sk-depot") if word in traced] == []
    assert server.seen[0].headers["Authorization"] == "Bearer sk-depot-key-1234"
    assert turns[1].status == "completed"


@pytest.mark.parametrize(
    ("first", "reply"),
    [(lambda: answer(found=True, matched_value="H1"), "=H1"), (lambda: status(500), "=")],
)
async def test_a_resumed_turn_gets_the_answer_that_it_had(serve, load, disk, first, reply):  # noqa: F811
    server, reached = await serve(first(), answer(found=True, matched_value="H2")), asyncio.Event()

    async def note():
        if not reached.is_set():
            reached.set()
            await asyncio.Event().wait()
        return {}

    source = form(depot=["required: false", 'extraction_pattern: "Harbour"', *LOOKUP])
    source = source.replace("    RESPOND:", "    CALL: note\n    RESPOND:")
    tables = {"depots": {"source": "api", "endpoint": server.url}}
    project = await load(source, tools=[note], store=disk, lookup_tables=tables)
    stream = project.conversation("c").stream("Harbour")
    run = (await anext(stream)).data["run"]
    await reached.wait()
    await project.aclose()
    await stream.aclose()

    project = await load(source, tools=[note], store=disk, lookup_tables=tables)
    assert ((await project.resume(run)).reply, len(server.seen)) == (reply, 1)


@pytest.mark.parametrize(
    ("mocks", "told"),
    [
        ("tools:\n  depots: {result: {found: true, matched_value: H1}}\n", "1 passed"),
        ("", "`depots` reaches outside"),
    ],
)
def test_a_scenario_mocks_a_service(tmp_path, capfd, mocks, told):
    turns = 'turns:\n- say: hi\n- say: Harbour\n  expect:\n    reply: "=H1"\n'
    (tmp_path / "form.abl").write_text(FLOW)
    (tmp_path / "one.yaml").write_text(mocks + turns)
    table = '[lookup_tables.depots]\nsource = "api"\nendpoint = "{{config.UNSET_ADDRESS}}"'
    (tmp_path / "fanfold.toml").write_text(table)
    invoke(["test", str(tmp_path), str(tmp_path / "one.yaml")])
    assert told in "".join(capfd.readouterr())
