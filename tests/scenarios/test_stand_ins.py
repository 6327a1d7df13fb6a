import re
from textwrap import dedent, indent

import pytest

from fanfold.testing import ScriptedModel, tool_call
from tests.scenarios.recording import calling

ECHO = "def look(value=None):\n    return {'echo': f'<{value}>', 'value': value}"
THINKER = 'AGENT: Thinker\nGOAL: "Answer"\nTOOLS:\n  look(value: string) -> object\n'


def asking(declaration):
    field = 'GATHER:\n  value:\n    prompt: "Which?"\n    sensitive: true\n'
    field += indent(declaration, "    ")
    tool = "look(value: any) -> object"
    return calling("look(value)", "Noted {{value}}.", tool=tool, gather="value", more=field)


@pytest.mark.parametrize(
    ("declaration", "said", "secrets", "shape"),
    [
        ('validate: "^[0-9]{4}$"', "4821", ["4821"], r"\d{4}"),
        (
            'extraction_pattern: "AC-[0-3]{5}[XY]"',
            "it is AC-31203X, ok",
            ["31203"],
            r"AC-[0-3]{5}[XY]",
        ),
        ("type: string", "Rumpel Stilzchen", ["rumpel", "stilzchen"], r"\w{6} \w{9}"),
        ("type: number", "73519", ["73519"], r"\d{5}"),
        ("type: email", "Jo.Doe@post.example", ["jo.doe", "post.ex"], "customer1@example.com"),
        ("type: phone", "(415) 555-2671", ["2671"], r"\+1\d{10}"),
        ("type: date", "I was born on 3 March 1985", ["march", "03-03"], r"198\d-\d\d-\d\d"),
        ("options: [asthma, gout, mumps]", "gout", ["value: gout", "say: gout"], "asthma|mumps"),
    ],
)
def test_a_sensitive_value_has_one_stand_in_that_fits_its_field(
    studio, declaration, said, secrets, shape
):
    studio.write(asking(declaration), tools=ECHO)
    studio.talk("hi", said)
    recorded = studio.passing(exact=False)
    (call,) = recorded.data["turns"][1]["expect"]["calls"]["look"]
    assert re.fullmatch(shape, str(call["value"]))
    assert recorded.data["tools"]["look"]["result"] == {"echo": f"<{call['value']}>", **call}
    assert [each for each in secrets if each in (recorded.text + recorded.told).lower()] == []


def test_a_number_in_words_is_hidden_too(studio):
    studio.write(asking("type: number") + "# seven hundred\n", tools=ECHO)
    studio.talk("hi", "it is seven hundred")
    recorded = studio.passing(exact=False)
    assert recorded.said[0] == "hi"
    assert not re.search(r"seven|hundred|\b700\b", recorded.text + recorded.told)


def test_a_masked_reply_shows_the_end_of_the_stand_in(studio):
    studio.write(asking('validate: "^[0-9]{8}$"\nsensitive_display: mask'), tools=ECHO)
    studio.talk("hi", "90817263")
    recorded = studio.passing(exact=False)
    assert recorded.data["turns"][1]["expect"]["reply"] == f"Noted ****{recorded.said[1][-4:]}."
    assert "7263" not in recorded.text + recorded.told


def test_credentials_and_personal_data_are_replaced_wherever_they_stand(studio):
    tools = """
        def look(value: str):
            return {
                "customer": {"name": "Ingrid Halvorsen", "address": {"street": "12 Fjordveien"}},
                "item": {"name": "Blue kettle"},
                "link": "https://shop.example/?to=ingrid%40post.example",
                "ingrid@post.example": [4111111111111111, "NO93 8601 1117 9470"],
                "access_token": "issued-0123456789",
                "dateOfBirth": "1971-05-17",
            }
    """
    studio.write(THINKER, tools=tools)
    answers = [tool_call("look", value="+442079460958"), "Ingrid, your card ending 1111 is fine."]
    context = {"token": "hosts-own-token", "password": "abc12", "last_name": "Halvorsen"}
    studio.talk(
        "I am ingrid@post.example, cust-55120, on 020 7946 0958, with 4111-1111-1111-1111",
        host={"user_id": "cust-55120", "context": context},
        model=ScriptedModel(answers),
    )
    recorded = studio.passing()
    private = "ingrid halvorsen fjordveien post.example 1111 8601 0123456789 7946 55120 hosts-own"
    shown = recorded.text.lower()
    assert [each for each in [*private.split(), "abc12", "1971-05-17"] if each in shown] == []
    result, data = recorded.data["tools"]["look"]["result"], recorded.data
    first, last = result["customer"]["name"].split()
    card = str(result["customer1@example.com"][0])
    assert data["turns"][0]["expect"]["reply"] == f"{first}, your card ending {card[-4:]} is fine."
    assert (last, result["item"]) == (data["context"]["last_name"], {"name": "Blue kettle"})
    assert data["user_id"] in recorded.said[0]
    assert data["model"]["Thinker"][0]["calls"][0]["arguments"]["value"][-4:] in recorded.said[0]


def test_what_guardrails_hid_stays_hidden(studio):
    rails = """
        GUARDRAILS:
          no_cards:
            kind: input
            check: abl.contains_pii(input)
            action: block
          no_codename:
            kind: input
            check: input CONTAINS "bluebird"
            action: block
          no_tickets:
            kind: output
            check: output CONTAINS "TKT"
            action: redact
    """
    studio.write(THINKER + dedent(rails), tools=ECHO)
    long = "bluebird " + " ".join(f"zebra{n}" for n in range(80))
    said = "Zanzibar card 5500 0000 0000 0004", "tell me of bluebird", long, "hello"
    studio.talk(*said, model=ScriptedModel("It is TKT-99812 today"))
    recorded = studio.passing(exact=False)
    shown = (recorded.text + recorded.told).lower()
    assert [
        each for each in ("zanzibar", "5500", "bluebird", "zebra", "99812") if each in shown
    ] == []
    assert recorded.data["turns"][0]["expect"]["requests"][0]["status"] == "refused"
    assert recorded.said[1:] == ["hello"]
    assert "Each of turns 2, 3 is left out: it takes another course" in recorded.told


def left_in(recorded, private):
    return [each for each in private.split() if each in (recorded.text + recorded.told).lower()]


def test_a_masked_reply_of_a_changed_project_shows_the_end_of_the_stand_in(studio):
    studio.write(asking('validate: "^[0-9]{8}$"\nsensitive_display: mask'), tools=ECHO)
    studio.talk("hi", "90817263")
    studio.edit("agents/0.agent.abl", "Noted", "Got")
    recorded = studio.record()
    assert (recorded.status, left_in(recorded, "7263")) == (1, [])
    studio.edit("agents/0.agent.abl", "Got", "Noted")
    assert studio.play(recorded)[0] == 0


def test_the_words_of_a_sensitive_value_are_replaced_on_their_own(studio):
    tools = "def look(value):\n    return {'filed': ', '.join(value.split()[::-1])}"
    studio.write(asking("type: string"), tools=tools)
    studio.talk("hi", "Rumpel Stilzchen")
    recorded = studio.passing()
    first, last = recorded.said[1].split()
    assert recorded.data["tools"]["look"]["result"] == {"filed": f"{last}, {first}"}


def test_a_stand_in_tells_nothing_of_the_real_digits(studio):
    studio.write(asking('validate: "^[0-9]{8}$"'), tools=ECHO)
    made = set()
    for real in ("22222222", "55555555", "88888888", "99999999"):
        studio.talk("hi", real, id=real[0])
        made.add(studio.record(id=real[0]).said[1])
    assert len(made) == 1


def test_a_short_credential_is_replaced_wherever_it_was_copied(studio, monkeypatch):
    monkeypatch.setenv("FANFOLD_SECRET_KEY", "a" * 32)
    studio.write(THINKER, tools=ECHO)
    studio.talk(
        "My codes are zq7x1 and wv5",
        host={
            "context": {"token": "zq7x1", "note": "use zq7x1"},
            "variables": {"credential": "wv5"},
        },
        model=ScriptedModel([tool_call("look", value="zq7x1"), "Used zq7x1."]),
    )
    assert left_in(studio.passing(), "zq7x1 wv5") == []
    monkeypatch.setenv("FANFOLD_SECRET_KEY", "b" * 32)
    assert "# A stored credential cannot be decrypted" in studio.record().text


def test_private_data_is_found_in_addresses_lists_and_json_text(studio):
    tools = """
        def look(value: str):
            return {
                "body": '{"first_name": "Ingrid", "password": "hunter2x"}',
                "link": "https://bob:pw778899@intranet/a?token=tk55667788&page=12345",
                "sent": "Basic Ym9iOnB3Nzc4ODk5",
                "plan": "Basic subscription",
                "login": {"pwd": "opensesame", "clientsecret": "shhh77"},
                "billing": {"name": "Gudrun Berg"},
                "guest_names": ["Olaf", "Sven"],
            }
    """
    studio.write(THINKER, tools=tools)
    studio.talk("hi", model=ScriptedModel([tool_call("look", value="a"), "Hello, Olaf."]))
    recorded = studio.passing()
    private = "ingrid hunter2x pw778899 tk55667788 ym9i opensesame shhh77 gudrun olaf sven"
    assert left_in(recorded, private) == []
    assert left_in(recorded, "page=12345 subscription") == ["page=12345", "subscription"]
