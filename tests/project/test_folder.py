import json
import subprocess
import sys
from textwrap import dedent

import pytest

from fanfold.engine.errors import FanfoldError, SettingsError
from fanfold.project.check import check_paths
from fanfold.project.folder import load_folder
from fanfold.testing import ScriptedModel
from tests.tools import servers
from tests.tools.running import call
from tests.tools.servers import status

serve = servers.serve

DESK = """\
SUPERVISOR: Desk
GOAL: "Route each request"
HANDOFF:
  - TO: Orders
    WHEN: "the customer asks about an order"
    RETURN: true
"""
ORDERS = """\
AGENT: Orders
GOAL: "Find orders"
TOOLS:
  find_order(order_id: string) -> object
    description: "Find an order"
"""
ESCALATING = """\
ESCALATE:
  routing:
    connection: front_desk
"""
FIND = "def find_order(order_id): return 'from tools.py'"
EXAMPLES = (json.dumps({"text": "where is it?", "intents": ["Orders"]}) + "\n") * 5


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.delenv("FANFOLD_MODEL", raising=False)

    def write(changes=(), name="shop"):
        files = {"agents/desk.agent.abl": DESK, "agents/orders.agent.abl": ORDERS}
        files |= {"tools.py": FIND, "examples.jsonl": EXAMPLES, **dict(changes)}
        (tmp_path / name).mkdir(exist_ok=True)
        for file, text in files.items():
            if text is not None:
                path = tmp_path / name / file
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(dedent(text), encoding="utf-8")
        return tmp_path / name

    return write


async def find(folder):
    called = await call(folder.tools["Orders"]["find_order"], {"order_id": "7"})
    return called.failure or called.result


def test_a_sound_project_has_no_diagnostics_and_loads(project):
    path = project()
    assert check_paths([path]).diagnostics == ()
    folder = load_folder(path)
    assert (folder.entry, len(folder.examples), folder.warnings) == ("Desk", 5, ())


@pytest.mark.parametrize(
    ("file", "text", "code", "line", "words"),
    [
        ("fanfold.toml", "\nmodle = 'x'", "FF_SETTINGS", 2, "`model`"),
        ("fanfold.toml", "\nentry = 'Dsek'", "FF_NO_ENTRY", 2, "`Desk`"),
        ("fanfold.toml", "\ndetector = 'model'", "FF_INEFFECTIVE_SETTING", 2, "--model"),
        (
            "fanfold.toml",
            "\n[tools.find_ordr]\nendpoint = 'http://a.example'\nmethod = 'GET'",
            "FF_INEFFECTIVE_SETTING",
            2,
            "`find_order`",
        ),
        ("tools.py", "import os\nreturn 1", "FF_TOOLS_FILE", 2, "outside function"),
        ("examples.jsonl", EXAMPLES + "{", "FF_EXAMPLES", 6, "not JSON"),
        (
            "examples.jsonl",
            EXAMPLES + EXAMPLES.replace("Orders", "Ordres"),
            "FF_UNKNOWN_EXAMPLE_INTENT",
            6,
            "`Orders`",
        ),
    ],
)
def test_check_points_at_a_fault_in_any_file(project, file, text, code, line, words):
    path = project({file: text})
    report = check_paths([path])
    (found,) = report.diagnostics
    assert (found.code, found.file, found.line) == (code, str(path / file), line)
    assert words in report.render(found)


def test_few_examples_are_noted_only_for_the_local_detector(project):
    (note,) = check_paths([project({"examples.jsonl": None})]).diagnostics
    assert (note.severity, note.code) == ("note", "FF_FEW_EXAMPLES")
    assert "Orders has 0" in note.message
    with_model = project({"examples.jsonl": None, "fanfold.toml": "model = 'openai/x'"})
    assert check_paths([with_model]).diagnostics == ()


def test_files_named_together_are_one_project_and_a_lone_one_stands_alone(project):
    agents = project({"agents/other.abl": 'AGENT: Other\nGOAL: "Help"'}) / "agents"
    desk = agents / "desk.agent.abl"
    assert check_paths([desk, desk]).errors == ()
    assert check_paths([desk, agents / "orders.agent.abl"]).errors == ()
    (error,) = check_paths([desk, agents / "other.abl"]).errors
    assert error.code == "INVALID_HANDOFF_TARGET"


def test_check_runs_no_code_of_the_project_and_loads_nothing_heavy(project):
    path = project({"tools.py": "raise SystemExit(3)", "fanfold.toml": "entry = 'Desk'"})
    code = (
        f"import sys; from fanfold.project.check import check_paths; check_paths([{str(path)!r}]);"
        "print({'asyncio', 'aiohttp', 'pydantic', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_folder_with_no_agents_folder_works_and_hidden_files_are_skipped(tmp_path):
    (tmp_path / "Orders.ABL").write_text(ORDERS)
    (tmp_path / "._Orders.ABL").write_bytes(b"\0\5\26\7")
    assert load_folder(tmp_path).entry == "Orders"


def test_an_agent_in_yaml_is_not_passed_over(project):
    (found,) = check_paths([project({"agents/old.agent.yaml": "agent: Old"})]).diagnostics
    assert (found.file.endswith("old.agent.yaml"), found.severity) == (True, "error")


def test_a_missing_or_empty_folder_is_wrong_use(tmp_path):
    with pytest.raises(SettingsError, match="no such file or folder"):
        check_paths([tmp_path / "nowhere"])
    with pytest.raises(SettingsError, match="does not exist"):
        load_folder(tmp_path / "nowhere")
    with pytest.raises(SettingsError, match="fanfold new"):
        load_folder(tmp_path)
    assert [error.code for error in check_paths([tmp_path]).errors] == ["FF_NO_AGENTS"]


def test_the_entry_is_the_supervisor_even_if_a_specialist_routes_back(project):
    back = ORDERS + 'HANDOFF:\n  - TO: Desk\n    WHEN: "anything else"\n'
    idle = 'AGENT: Idle\nGOAL: "Help"'
    path = project({"agents/orders.agent.abl": back, "agents/idle.abl": idle})
    assert load_folder(path).entry == "Desk"


def test_two_possible_entries_need_a_choice(project):
    path = project({"agents/night.abl": DESK.replace("Desk", "Night")})
    with pytest.raises(SettingsError, match=r'Desk, Night.*entry = "Desk"'):
        load_folder(path)
    assert load_folder(path, {"entry": "Night"}).entry == "Night"


def test_abl_errors_come_as_one_error_that_shows_their_lines(project):
    with pytest.raises(FanfoldError) as raised:
        load_folder(project({"agents/desk.agent.abl": DESK.replace("Orders", "Ordres")}))
    assert not isinstance(raised.value, SettingsError)
    assert "desk.agent.abl:4" in str(raised.value)
    assert "- TO: Ordres" in str(raised.value)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"tools.py": "\nimport nowhere"}, "tools.py:2: ModuleNotFoundError: No module named"),
        ({"tools.py": "import json\njson.loads('x')"}, "tools.py:2: JSONDecodeError"),
        ({"tools.py": "import sys\nsys.exit(0)"}, "tools.py:2: it exits while being imported"),
        ({"tools.py": "import shop_db", "shop_db.py": "\n\ndef ("}, "shop_db.py:3: SyntaxError"),
        ({"tools.py": "find_order = 3"}, "`find_order` is of type int"),
    ],
)
def test_a_broken_tools_file_gives_one_line(project, files, message):
    with pytest.raises(FanfoldError) as raised:
        load_folder(project(files))
    assert message in str(raised.value)
    assert "\n" not in str(raised.value)


async def test_two_projects_in_one_process_keep_their_own_modules(project):
    tools = """
        from __future__ import annotations
        from dataclasses import dataclass
        from pydantic import BaseModel
        import shop_data

        class Order(BaseModel):
            shop: Shop

        @dataclass
        class Shop:
            name: str

        def find_order(order_id: str) -> Order:
            return Order(shop=Shop(shop_data.NAME))
    """
    folders = [
        load_folder(project({"tools.py": tools, "shop_data.py": f"NAME = {name!r}"}, name))
        for name in ("north", "south")
    ]
    assert [(await find(each))["shop"]["name"] for each in folders] == ["north", "south"]


async def test_a_tools_file_in_a_package_may_import_relatively(project):
    tools = "from .shop_names import NAME\ndef find_order(order_id): return NAME"
    files = {"__init__.py": "", "tools.py": tools, "shop_names.py": "NAME = 'packaged'"}
    assert await find(load_folder(project(files, "packaged_shop"))) == "packaged"


async def test_a_step_keeps_its_marks_and_an_agent_calls_the_projects_model(project):
    step = """
        from fanfold import step

        @step(side_effects=True)
        def find_order(order_id: str): ...
    """
    assert load_folder(project({"tools.py": step})).tools["Orders"]["find_order"].side_effects
    agent = """
        from fanfold import agent

        @agent(model="fast")
        def find_order(order_id: str) -> str:
            "Say where the order is."
    """
    models = {"fast": {"model": ScriptedModel(["in the van"])}}
    assert await find(load_folder(project({"tools.py": agent}), {"models": models})) == "in the van"


async def test_an_unbound_tool_is_reported_at_once_and_fails_when_called(project):
    folder = load_folder(project({"tools.py": None}))
    (warning,) = folder.warnings
    assert "orders.agent.abl:4: tool `find_order` is not bound" in warning
    assert (await find(folder)).code == "unbound"


def test_a_mismatched_signature_is_reported_at_once(project):
    first, second = load_folder(project({"tools.py": "def find_order(number): ..."})).warnings
    assert "does not take `order_id`" in first
    assert "needs `number`, which is not declared" in second
    assert load_folder(project({"tools.py": "def find_order(**any): ..."})).warnings == ()


async def test_sandbox_code_is_refused_with_advice_unless_the_project_binds_it(project):
    sandbox = ORDERS + '    type: sandbox\n    runtime: python\n    code: "return 1"\n'
    files = {"agents/orders.agent.abl": sandbox}
    refused = load_folder(project(files | {"tools.py": None}, "refused"))
    assert "tools.py" in (await find(refused)).message
    assert await find(load_folder(project(files))) == "from tools.py"


async def test_the_nearest_binding_wins(project, serve):
    server = await serve(status(200, "inline"), status(200, "from settings"))
    inline = (
        f'{ORDERS}    type: http\n    endpoint: "{server.url}/a/{{order_id}}"\n    method: GET\n'
    )
    toml = f"[tools.find_order]\nendpoint = '{server.url}/b'\nmethod = 'GET'"
    files = {"agents/orders.agent.abl": inline, "tools.py": None}
    folders = [load_folder(project(files)), load_folder(project(files | {"tools.py": FIND}))]
    path = project(files | {"fanfold.toml": toml})
    folders += [load_folder(path), load_folder(path, tools={"find_order": lambda order_id: "host"})]
    answers = [await find(folder) for folder in folders]
    assert answers == ["inline", "from tools.py", "from settings", "host"]
    assert [seen.path for seen in server.seen] == ["/a/7", "/b?order_id=7"]
    for folder in folders:
        await folder.aclose()


async def test_every_key_of_an_inline_binding_takes_effect(project, serve, monkeypatch):
    server = await serve(status(503), status(503))
    inline = """\
    type: http
    endpoint: "{{config.BASE}}/orders"
    method: POST
    query_params:
      v: "2"
    body_template: |
      {"id": "{{order_id}}"}
    auth: api_key
    auth_config:
      header_name: X-Shop
    retry: 5
    retry_delay: 1
    rate_limit: 100
    circuit_breaker:
      threshold: 2
"""
    files = {"agents/orders.agent.abl": ORDERS + inline, "tools.py": None}
    folder = load_folder(project(files), {"config": {"BASE": server.url}})
    (warning,) = folder.warnings
    assert "set the environment variable FIND_ORDER_API_KEY" in warning
    monkeypatch.setenv("FIND_ORDER_API_KEY", "shop-key-123")
    assert (await find(folder)).code == "circuit_open"
    sent = [(seen.path, seen.headers["X-Shop"], json.loads(seen.body)) for seen in server.seen]
    assert sent == [("/orders?v=2", "shop-key-123", {"id": "7"})] * 2
    await folder.aclose()


async def test_a_connection_is_a_host_hook_a_webhook_or_a_function(project, serve):
    files = {"agents/orders.agent.abl": ORDERS + ESCALATING}
    (warning,) = load_folder(project(files)).warnings
    assert "connection `front_desk` is not bound" in warning
    path = project(files | {"tools.py": FIND + "\ndef front_desk(task): return task['id']"})
    server = await serve(status(200, "webhook"))

    async def hook(task):
        return "host"

    webhook = {"connections": {"front_desk": {"webhook": server.url}}}
    for folder, answer in [
        (load_folder(path), "t1"),
        (load_folder(path, webhook), "webhook"),
        (load_folder(path, webhook, connections={"front_desk": hook}), "host"),
    ]:
        assert await folder.connections["front_desk"]({"id": "t1"}) == answer
        await folder.aclose()


@pytest.mark.parametrize("name", ["care", "service-desk"])
def test_published_projects_check_clean(shared, name):
    report = check_paths([shared / "samples" / name])
    assert len(report.files) == 3
    assert [each for each in report.diagnostics if each.severity != "note"] == []
