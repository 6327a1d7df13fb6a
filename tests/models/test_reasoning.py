"""Reasoning that a server leaves in the text reaches no reply, however a stream is cut up."""

from dataclasses import replace

import pytest

from fanfold.models import Message
from tests.models.support import HELLO, delta, events, model_at, said, serving


def stream(text, size, reason="stop"):
    pieces = [delta({"content": text[at : at + size]}) for at in range(0, len(text), size)]
    return events(*pieces, delta({}, reason))


async def read(text, name="groq/small", prompt=HELLO, reason="stop"):
    """The answer, which is the same whole and as each of several streams."""
    sizes, answers = (1, 2, 5, 1000), set()
    streams = [stream(text, size, reason) for size in sizes]
    async with serving(said({"content": text}, reason), *streams) as server:
        answers.add((await model_at(server.url, name).complete(prompt)).text)
        for _ in sizes:
            heard = []
            reply = await model_at(server.url, name).complete(prompt, heard.append)
            answers |= {reply.text, "".join(heard)}
    [answer] = answers
    return answer


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("<think>\nsecret\n</think>\n\nNone today.", "None today."),
        ("\n <think>a</think><think>b</think> Yes", "Yes"),
        ("Well. <think>secret</think>No.", "Well. No."),
        ("[THINK]secret[/THINK]Non.", "Non."),
        ("<thought>secret</thought>\nNo.", "No."),
        ("<|channel|>analysis<|message|>secret<|end|><|channel|>final<|message|>No.", "No."),
        ("<think>it never stops", ""),
    ],
)
async def test_it_is_taken_out(text, answer):
    assert await read(text) == answer


@pytest.mark.parametrize(
    "text",
    [
        "  1 < 2, and [THIS] is <thin",
        "It writes `<think>` and then `</think>`.",
        "A lone <think> is only a word.",
        "<result><reasoning>Because.</reasoning></result>",
        " \n",
    ],
)
async def test_other_text_stays_as_it_is(text):
    assert await read(text) == text


async def test_tags_stay_that_the_author_asked_for_or_the_model_was_given():
    asked = replace(HELLO, system="Explain in <reasoning> tags.")
    assert await read("<reasoning>a</reasoning>b", prompt=asked) == "<reasoning>a</reasoning>b"
    given = replace(HELLO, messages=[Message("user", "Quote: a <think>b</think>")])
    assert await read("<think>x</think>a <think>b</think>", prompt=given) == "a <think>b</think>"


@pytest.mark.parametrize(
    ("text", "reason", "answer"),
    [("secret\n</think>\n\nNo.", "stop", "No."), ("No.", "stop", "No."), ("sec", "length", "")],
)
async def test_a_model_whose_template_opens_the_reasoning_is_held_back(text, reason, answer):
    assert await read(text, "ollama/deepseek-r1", reason=reason) == answer


async def test_whether_a_model_does_so_is_learned_from_its_replies():
    async def heard_second(name, first):
        heard = []
        async with serving(said({"content": first}), stream("ab" + first, 1)) as server:
            model = model_at(server.url, name)
            await model.complete(HELLO)
            await model.complete(HELLO, heard.append)
        return heard

    assert await heard_second("openai/mine", "secret</think>No") == ["No"]
    assert await heard_second("ollama/deepseek-r1", "c") == ["a", "b", "c"]


async def test_a_hosted_model_may_speak_of_the_closing_tag():
    assert await read("R1 ends with </think> here.", "gpt-4.1") == "R1 ends with </think> here."
