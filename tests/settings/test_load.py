import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fanfold.engine.errors import SettingsError
from fanfold.settings import Settings, load_settings

FILE = """\
entry = "Café"
model = "openai/from-file"

[runtime]
timeout = 12.5
on_busy = "wait"

[pipeline]
enabled = true
shortCircuit = { confidenceThreshold = 0.9 }

[multi_intent]
strategy = "graph"

[models.fast]
model = "openai/small"
headers = { x-team = "support" }

[limits]
nesting = 8

[tools.find]
endpoint = "https://api.example.com/{id}"
method = "get"
timeout = "2s"

[config]
PAGE = 20
"""


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in ("FANFOLD_MODEL", "FANFOLD_STORE", "FANFOLD_TEMPORAL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def load(tmp_path):
    def load(text, **overrides):
        (tmp_path / "fanfold.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_settings(tmp_path, overrides)

    return load


def test_no_file_gives_the_defaults(tmp_path):
    assert load_settings(tmp_path) == Settings()


def test_a_file_is_read(load):
    found = load(FILE)
    assert (found.entry, found.runtime.timeout, found.limits.nesting) == ("Café", 12.5, 8)
    assert found.runtime.delegate_timeout == 12.5
    assert found.pipeline.short_circuit.confidence_threshold == 0.9
    assert found.models["fast"].headers == {"x-team": "support"}
    assert (found.tools["find"].method, found.tools["find"].timeout) == ("GET", 2)
    assert (found.config, found.warnings) == ({"PAGE": "20"}, ())


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + FILE.replace("\n", "\r\n"),
        FILE.replace(" = ", "\t=\t"),
        FILE.replace("shortCircuit", "short_circuit").replace("eThreshold", "e_threshold"),
        FILE.replace("[runtime]", "[Runtime]").replace('"wait"', '"WAIT"'),
    ],
)
def test_a_file_as_people_save_it_reads_the_same(load, text):
    assert load(text) == load(FILE)


def test_a_flag_beats_the_environment_which_beats_the_file(load, monkeypatch):
    monkeypatch.setenv("FANFOLD_MODEL", "from-environment")
    monkeypatch.setenv("FANFOLD_TEMPORAL", "127.0.0.1:7233")
    assert load(FILE, model=None).model == "from-environment"
    model = object()
    found = load(FILE, model=model, runtime={"timeout": 1}, pipeline={"short_circuit": {}})
    assert (found.model, found.pipeline.model) == (model, model)
    assert (found.runtime.timeout, found.runtime.on_busy) == (1, "wait")
    assert found.pipeline.short_circuit.confidence_threshold == 0.9
    assert found.cluster.temporal == "127.0.0.1:7233"


def test_names_that_differ_in_case_stay_apart(load):
    found = load("[config]\napi_url = 'a'", config={"API_URL": "b"})
    assert found.config == {"api_url": "a", "API_URL": "b"}


@pytest.mark.parametrize(
    ("text", "detector", "merge", "warned"),
    [
        ("", "local", "join", []),
        ("model = 'm'", "model", "model", []),
        ("model = 'm'\ndetector = 'cascade'\n[runtime]\nmerge = 'join'", "cascade", "join", []),
        ("[pipeline]\nmodel = 'm'", "model", "join", []),
        ("detector = 'model'\n[runtime]\nmerge = 'model'", "local", "join", [1, 3]),
        ("[pipeline]\nparentReturn.ignoreAmbiguous = true", "local", "join", [2]),
        ("[pipeline]\ntoolFilter.maxTools = 3", "local", "join", [2]),
        ("[pipeline]\nenabled = true\ntoolFilter.maxTools = 3", "local", "join", []),
    ],
)
def test_what_needs_a_model_steps_down_without_one(load, text, detector, merge, warned):
    found = load(text)
    assert (found.detector, found.runtime.merge) == (detector, merge)
    assert [warning.line for warning in found.warnings] == warned


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nmodle = 'x'", ":2: unknown key `modle`; did you mean `model`?"),
        ("[runtme]\ntimeout = 1", ":1: unknown key `runtme`; did you mean `runtime`?"),
        ("[runtime]\nmodel = 'x'", ":2: unknown key `runtime.model`; move `model` to the top"),
        ("on_busy = 'wait'", ":1: unknown key `on_busy`; move `on_busy` under [runtime]"),
        (
            "[pipeline]\ntimeout = 1\n# timeout\n[runtime]\ntimeout = 0",
            ":5: `runtime.timeout` must",
        ),
        ("[runtime]\ntimeout = nan", "must be a number of seconds above 0"),
        ("[runtime]\nprogressive = 'true'", 'must be true or false, not "true"'),
        ("[runtime]\nmax_model_calls = true", "must be a whole number"),
        ("[multi_intent]\nmax_intents = 11", ":2: `multi_intent.max_intents` must be from 1 to 10"),
        ("[multi_intent]\nstrategy = 'paralel'", "did you mean `parallel`?"),
        ("[limits]\nnesting = 0", "must be at least 1"),
        (
            "[pipeline]\nshortCircuit = {}\nshort_circuit = {}",
            ":3: `pipeline.short_circuit` is set",
        ),
        ("[models.fast]\nbase_url = 'http://a.example'", ":1: `models.fast` has no `model`"),
        ("[models.a]\nmodel = 'm'\nbase_url = 'a.example'", ":3: `models.a.base_url` is not a web"),
        ("[tools.a]\ntype = 'sandbox'", "move the code to a function of the same name in tools.py"),
        ("[tools.a]\nserver = 'x'", ":2: unknown MCP server `x`; add [mcp.x]"),
        ("[tools.a]\nserver = 'x'\ntimeout = 10", 'write "10s" or "10ms"'),
        ("[mcp.a]\nargs = []", "needs a `command` or a `url`"),
        ("entry = 'a'\nmodel = openai/x", ":2: not valid TOML"),
        ("entry =\u00a0'a'", ":1: not valid TOML: Invalid value; retype the no-break space"),
        ("entry = “a”", "retype the left double quotation mark"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("a = " + "1" * 5000, "not valid TOML"),
        ("\nentry = 'Café'".encode("cp1252"), ":2: the file is not UTF-8; save it as UTF-8"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_fault_names_its_file_line_and_fix(load, text, message):
    with pytest.raises(SettingsError, match=r"fanfold\.toml") as raised:
        load(text)
    assert message in str(raised.value)


def test_every_fault_is_told_at_once_with_its_source(load):
    with pytest.raises(SettingsError) as raised:
        load("entyr = 'a'\n[runtime]\ntimeout = -1", detektor="local")
    assert [problem.line for problem in raised.value.problems] == [1, 3, None]


def test_a_misplaced_credential_is_not_repeated(load):
    with pytest.raises(SettingsError) as raised:
        load("[models.a]\nmodel = 'm'\nheaders = 'Bearer sk-0123456789'\napi_key = 'sk-0123456789'")
    assert "sk-0123" not in str(raised.value)


KEYS = st.sampled_from(
    ["model", "runtime", "timeout", "tools", "type", "server", "mcp", "args", "config", "headers"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
)


@settings(derandomize=True, max_examples=120, deadline=None)
@given(st.dictionaries(KEYS, VALUES, max_size=3))
def test_any_data_gives_settings_or_a_settings_error(tmp_path_factory, data):
    try:
        outcome = load_settings(tmp_path_factory.getbasetemp(), data)
    except SettingsError as exc:
        outcome = exc
    assert isinstance(outcome, Settings) or outcome.problems


def test_reading_settings_loads_nothing_heavy():
    heavy = "{'asyncio', 'aiohttp', 'pydantic', 'fanfold.models'}"
    code = (
        f"import sys, fanfold.settings as s; s.load_settings(); print({heavy} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
