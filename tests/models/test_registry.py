"""From a name to a model, or to a message that says what is missing."""

import os
import subprocess
import sys

import pytest

from fanfold.engine.errors import SettingsError
from fanfold.engine.outcomes import StepFailed
from fanfold.models.registry import ModelConfig, Models
from fanfold.testing import ScriptedEndpoint, ScriptedModel
from tests.models.support import HELLO, call, model_at, said, serving


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    for name in list(os.environ):
        if name.startswith(
            ("GEMINI", "GOOGLE", "GROQ", "MISTRAL", "OPENROUTER", "AZURE", "OLLAMA")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setitem(sys.modules, "litellm", None)


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        ("gpt-4o", "OPENAI_API_KEY"),
        ("o3-mini", "OPENAI_API_KEY"),
        ("OpenAI/gpt-4o", "OPENAI_API_KEY"),
        ("claude-sonnet-4-6", "ANTHROPIC_API_KEY"),
        ("gemini/gemini-3-pro", "GEMINI_API_KEY"),
        ("openrouter/meta/llama", "OPENROUTER_API_KEY"),
        ("groq/llama", "GROQ_API_KEY"),
        ("mistral/small", "MISTRAL_API_KEY"),
    ],
)
def test_a_missing_key_is_named(name, variable, monkeypatch):
    models = Models()
    with pytest.raises(SettingsError, match=f"set {variable}$"):
        models.check(name)
    monkeypatch.setenv(variable, "k")
    models.check(name)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (ModelConfig("bedrock/nova"), r"\.\[litellm\].. in your clone"),
        (ModelConfig("opnai/gpt-4o"), "Did you mean openai/gpt-4o"),
        (ModelConfig("openai/"), "lacks a name"),
        (ModelConfig("azure/mine"), "set AZURE_OPENAI_ENDPOINT"),
        (ModelConfig("openai/x", "localhost:8080"), "base_url of fast is not an address"),
        (ModelConfig("openai/x", "http://127.0.0.1:port"), "not an address"),
        (ModelConfig("openai/x", "http://127.0.0.1", "UNSET_KEY"), "set UNSET_KEY"),
        (ModelConfig("ollama/x", headers={"x": "a\nb"}), "one line"),
    ],
)
async def test_wrong_settings_are_explained_by_check_and_end_a_call_at_once(config, message):
    models = Models({"fast": config})
    with pytest.raises(SettingsError, match=message):
        models.check("fast")
    with pytest.raises(StepFailed, match=message) as failed:
        await call(models.get("fast"))
    assert failed.value.failure.attempts == 1


async def test_a_key_given_in_code_beats_the_variable(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "from-the-variable")
    async with serving(said({"content": "ok"})) as server:
        await model_at(server.url, api_key="from-the-code").complete(HELLO)
    assert server.requests[0].headers["authorization"] == "Bearer from-the-code"


def test_an_azure_address_is_not_enough_without_its_key(monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "http://127.0.0.1/")
    with pytest.raises(SettingsError, match="set AZURE_OPENAI_API_KEY"):
        Models().check("azure/mine")


def test_a_model_object_passes_through_and_a_name_is_cached():
    models, scripted = Models(), ScriptedModel("ok")
    assert models.get(scripted) is scripted
    assert models.get("gpt-4o") is models.get("gpt-4o")


async def test_a_changed_address_is_followed_and_closing_is_not_final(monkeypatch):
    models = Models()
    for text in ("first", "second"):
        with ScriptedEndpoint(text) as endpoint:
            monkeypatch.setenv("OLLAMA_HOST", endpoint.url.split("/")[2])
            await models.get("ollama/x").complete(HELLO)
            await models.aclose()
            assert (await models.get("ollama/x").complete(HELLO)).text == text


def test_naming_a_model_loads_no_client():
    program = (
        "import sys, fanfold.models.calls, fanfold.models.registry as r;"
        "from fanfold.testing import ScriptedModel;"
        "m = r.Models(); m.check('ollama/x'); m.get('claude-x');"
        "print({'aiohttp', 'anthropic', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
