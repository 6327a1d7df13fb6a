"""Programs are written against these, so a name or a parameter may be added but never lost."""

import importlib
import inspect
import subprocess
import sys

import pytest

import fanfold

NAMES = {
    "fanfold": """
        AgentNode AgentOutputError AgentTrace BranchAgent BranchError Conversation ConversationBusy
        Event Failure FanfoldError File InMemoryStateStore ParallelGroup Pipeline PipelineContext
        PipelineFailure PipelineWaiting Project RetryPolicy RunResult SQLiteStateStore StateStore
        ToolContext Tracer Turn
        agent aresume arun ask astream branch configure parallel pipeline resume run step
    """,
    "fanfold.testing": """
        ScriptedEndpoint ScriptedModel cut_off delayed http_error mock_agent mock_pipeline tool_call
    """,
    "fanfold.models": "Message Model OutputSchema Prompt Reply ToolCall ToolSpec",
    "fanfold.providers": "BaseProvider LLMResponse LiteLLMProvider",
    "fanfold.telemetry": "Span TraceEvent Tracer",
}
METHODS = {
    fanfold.Project: {
        "load": "path tools connections settings",
        "conversation": "self id user_id channel context variables",
        "agent": "self name",
        "resume": "self run_id",
        "forget": "self user_id conversation",
        "label": "self conversation text intents run",
        "unlabel": "self id",
        "labels": "self",
        "aclose": "self",
    },
    fanfold.Conversation: {
        "start": "self",
        "send": "self text message_id reply_to context attachments",
        "stream": "self text message_id reply_to context attachments",
        "human": "self text resolve message_id author",
    },
}


@pytest.mark.parametrize("name", NAMES)
def test_a_module_exports_exactly_its_public_names(name):
    module = importlib.import_module(name)
    assert sorted(module.__all__) == sorted(NAMES[name].split())
    assert all(getattr(module, exported) for exported in module.__all__)


@pytest.mark.parametrize("owner", METHODS)
def test_a_class_has_exactly_its_public_methods(owner):
    public = (name for name in vars(owner) if not name.startswith("_"))
    found = {name: " ".join(inspect.signature(getattr(owner, name)).parameters) for name in public}
    assert found == METHODS[owner]


def test_run_keeps_every_other_keyword_free_for_inputs():
    parameters = set(inspect.signature(fanfold.run).parameters)
    assert parameters == {"target", "timeout", "tags", "run_id", "inputs"}


def test_importing_loads_no_sdk_encoder_or_server():
    heavy = "anthropic openai onnxruntime numpy fastapi uvicorn temporalio asyncpg mcp a2a litellm"
    program = "import sys; from fanfold import Project, agent, run; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert set(heavy.split()) & set(loaded) == set()
