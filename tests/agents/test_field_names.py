"""Names under which the runtime offers a value, and variables that have the same."""

import pytest

from fanfold.testing import ScriptedModel
from tests.abl.compiling import codes
from tests.agents.support import replies


@pytest.mark.parametrize("name", ["channel", "system", "env"])
async def test_it_is_asked_for(chat_with, name):
    chat = await chat_with(
        f"""
        AGENT: Desk
        GOAL: "Ask"
        GATHER:
          {name}:
            prompt: "Which?"
            options: [email, sms]
        COMPLETE:
          - WHEN: {name} IS SET
            RESPOND: "By {{{{{name}}}}}."
        """
    )
    assert await replies(chat, "hi", "sms") == ["Which?", "By sms."]


@pytest.mark.parametrize("name", ["session", "caller", "input", "turn_input"])
def test_one_that_the_runtime_always_fills_is_refused(name):
    assert "IMMUTABLE_SYSTEM_IDENTIFIER" in codes(f'GATHER:\n  {name}:\n    prompt: "Which?"')


@pytest.mark.parametrize("name", ["channel", "system", "env"])
async def test_a_session_variable_of_that_name_starts_unset(chat_with, name):
    source = f"""
        AGENT: Desk
        GOAL: "Tell"
        MEMORY:
          session: [{name}]
        COMPLETE:
          - WHEN: {name} IS NOT SET
            RESPOND: "Unset."
        """
    assert await replies(await chat_with(source, channel="sms"), "hi") == ["Unset."]


@pytest.mark.parametrize("test", ['{} == "voice"', '{} IN ["voice", "ivr"]'])
@pytest.mark.parametrize("path", ["channel", "channel.name", "system.channel"])
@pytest.mark.parametrize("channel", ["voice", "web"])
async def test_a_profile_holds_on_its_channel(chat_with, test, path, channel):
    source = 'AGENT: Desk\nGOAL: "Help"\nBEHAVIOR_PROFILE: spoken\nPRIORITY: 1\n'
    source += f'WHEN: {test.format(path)}\nINSTRUCTIONS: "Speak slowly"'
    model = ScriptedModel(lambda prompt: "slow" if "Speak slowly" in prompt.system else "plain")
    chat = await chat_with(source, channel=channel, model=model)
    assert await replies(chat, "hi") == ["slow" if channel == "voice" else "plain"]


async def test_the_channel_is_stored_and_passed_as_text(chat_with):
    def note(where):
        return {"heard": f"by {where}"}

    source = """
        AGENT: Desk
        GOAL: "Note"
        TOOLS:
          note(where: string) -> {heard: string}
            effect: read_only
        FLOW:
          first:
            REASONING: false
            SET: where = channel
            GATHER:
              - size:
                  prompt: "Size?"
                  options: [small, large]
            THEN: second
          second:
            REASONING: false
            CALL: note(where)
            RESPOND: "{{heard}}, {{channel}}"
            THEN: COMPLETE
        """
    chat = await chat_with(source, channel="sms", tools=[note])
    assert await replies(chat, "hi", "small") == ["Size?", "by sms, sms"]


@pytest.mark.parametrize(
    "path",
    [
        "caller.is_authenticated",
        "session.turn_count",
        "session.is_new",
        "channel.capabilities.interactive",
        "interaction.sentiment_label",
    ],
)
def test_a_name_that_only_the_vendor_supplies_is_pointed_out(path):
    assert codes(f"COMPLETE:\n  - WHEN: {path} == true") == ["FF_UNSUPPORTED"]
    assert codes(f"COMPLETE:\n  - WHEN: _metadata.{path.partition('.')[2]} == true") == []


@pytest.mark.parametrize(
    ("channel", "context", "reply"),
    [
        ("voice", {"channel": {"region": "us"}, "system": {"zone": 4}}, "true voice voice us4"),
        ("voice", {"channel": {"name": "web"}, "system": {"channel": "web"}}, "true voice voice"),
        ("voice", {"channel": "web"}, "true voice voice"),
        (None, {"channel": {"name": "voice"}}, "true voice voice"),
    ],
)
async def test_the_context_adds_to_the_channel(chat_with, channel, context, reply):
    text = "{{channel == 'voice'}} {{channel.name}} {{system.channel}} "
    text += "{{channel.region}}{{system.zone}}"
    source = 'AGENT: Desk\nGOAL: "Help"\nFLOW:\n  say:\n    REASONING: false\n'
    source += f'    SET: kept = channel\n    RESPOND: "{text}"\n    THEN: COMPLETE\n'
    assert await replies(await chat_with(source, channel=channel, context=context), "hi") == [reply]


@pytest.mark.parametrize(
    ("parameter", "path", "warned"),
    [
        ("channel", "channel", True),
        ("channel", "channel.name", True),
        ("input", "input", True),
        ("channel", "session.channel", False),
        ("medium", "channel", False),
    ],
)
def test_a_rule_on_a_parameter_of_such_a_name_is_pointed_out(parameter, path, warned):
    source = f"TOOLS:\n  send({parameter}: string) -> object\n    confirm: never\n"
    source += f'CONSTRAINTS:\n  - REQUIRE {path} != "voice" BEFORE calling send\n'
    assert ("FF_AMBIGUOUS_RULE_NAME" in codes(source)) == warned
