import pytest

from fanfold import File
from fanfold.engine.outcomes import StepFailed
from fanfold.models import Message, Prompt
from fanfold.models.calls import _input_tokens
from fanfold.testing import ScriptedEndpoint, http_error
from tests.files import pdf, png
from tests.models.support import call, model_at

IMAGE, PAPER = File(png()), File(pdf())
BOTH = Prompt("Be brief.", (Message("user", "Compare them", files=(IMAGE, PAPER)),))


def kinds(body):
    return [part["type"] for part in (body.get("messages") or body["input"])[-1]["content"]]


@pytest.mark.parametrize(
    ("name", "config", "parts"),
    [
        ("openai/gpt-4o", {"api": "chat"}, ["image_url", "file", "text"]),
        ("openai/gpt-4o", {"api": "responses"}, ["input_image", "input_file", "input_text"]),
        ("anthropic/claude-haiku-4-5", {}, ["image", "document", "text"]),
        ("gemini/gemini-2.5-flash", {}, ["image_url", "image_url", "text"]),
        ("mistral/mistral-small", {}, ["image_url", "document_url", "text"]),
        ("openrouter/anthropic/claude-haiku-4.5", {}, ["image_url", "file", "text"]),
        pytest.param(
            "hosted_vllm/small", {}, ["image_url", "file", "text"], marks=pytest.mark.litellm
        ),
    ],
)
async def test_each_provider_gets_files_in_its_own_form(name, config, parts):
    with ScriptedEndpoint("ok") as endpoint:
        url = endpoint.url.removesuffix("/v1") if name.startswith("anthropic") else endpoint.url
        await call(model_at(url, name, **config), BOTH)
    assert list(map(kinds, endpoint.requests)) == [parts]
    assert endpoint.prompts[0].messages == BOTH.messages


async def test_gemini_behind_a_gateway_gets_its_form_once_it_has_refused_the_other():
    with ScriptedEndpoint("ok") as endpoint:
        reply = await call(model_at(endpoint.url, "openai/gemini-2.5-flash"), BOTH)
    assert (reply.adjusted, endpoint.prompts[0].files) == (["sent PDFs as images"], [IMAGE, PAPER])


@pytest.mark.parametrize(
    ("name", "config", "refusal"),
    [
        ("ollama/gemma3", {}, "System role not supported"),
        ("openai/gpt-4o", {"api": "responses"}, "Unsupported parameter: 'temperature'"),
    ],
)
async def test_files_stay_in_a_request_that_is_adjusted(name, config, refusal):
    messages = (Message("user", "Mind this"), Message("user", "Look", files=(IMAGE,)))
    with ScriptedEndpoint([http_error(400, refusal), "ok"]) as endpoint:
        prompt = Prompt("Be brief.", messages, temperature=0.5)
        await call(model_at(endpoint.url, name, **config), prompt)
    assert [each.files for each in endpoint.prompts] == [[IMAGE], [IMAGE]]


async def test_a_model_that_cannot_see_fails_with_its_providers_words():
    refusal = http_error(400, "image input is not supported")
    with ScriptedEndpoint([refusal]) as endpoint, pytest.raises(StepFailed, match="image input"):
        await call(model_at(endpoint.url), BOTH)


@pytest.mark.parametrize(
    ("data", "tokens"),
    [(png(padding=1_000_000), 1600), (pdf(4), 12_000), (b"%PDF-1.7\ndamaged", 3000)],
    ids=["image", "pages", "damaged"],
)
def test_a_file_is_estimated_by_what_it_shows_and_not_by_its_size(data, tokens, caplog):
    prompt = Prompt(messages=(Message("user", files=(File(data),)),))
    assert (0 <= _input_tokens(prompt) - tokens < 50, caplog.text) == (True, "")
