"""Stock lines and short answers follow the customer's language."""

import re
import shutil
import tomllib
import unicodedata
from contextlib import AsyncExitStack
from importlib.resources import files
from pathlib import Path

import pytest

from fanfold import FanfoldError, Project
from fanfold.abl import compile_template
from fanfold.conversation.locales import WORD_LISTS
from fanfold.conversation.messages import LINES, built_in
from fanfold.project.check import check_paths

pytestmark = pytest.mark.filterwarnings("ignore:.*approve values unseen")

ROOT = Path(__file__).parents[2]
SHIPPED = files("fanfold.conversation.locales")
PAY = """AGENT: Pay
GOAL: "Pay the bill"
TOOLS:
  charge(amount: number) -> object
    description: "Charge the card"
    confirm: always
FLOW:
  pay:
    REASONING: false
    CALL: charge(amount: 40)
    RESPOND: "Paid."
    THEN: COMPLETE
"""
ASKS = {
    "en": "Shall I go ahead with this: Charge the card (amount: 40)?",
    "es": "¿Sigo adelante con esto: Charge the card (amount: 40)?",
    "de": "Soll ich das ausführen: Charge the card (amount: 40)?",
    "fr": "Dois-je effectuer ceci\u00a0: Charge the card (amount: 40)\u00a0?",
}
DECLINED = {
    "es": "De acuerdo, no lo haré.",
    "de": "In Ordnung, ich führe das nicht aus.",
    "fr": "D'accord, je ne le ferai pas.",
}


def write(source=PAY, **locales):
    Path("pay.agent.abl").write_text(source, encoding="utf-8")
    Path("locales").mkdir(exist_ok=True)
    for name, text in locales.items():
        Path("locales", name if "." in name else f"{name}.toml").write_bytes(text.encode())


@pytest.fixture
def paid():
    return []


@pytest.fixture
async def chat_in(paid):
    def charge(amount):
        paid.append(amount)
        return {}

    async with AsyncExitStack() as stack:

        async def chat_in(context, source=PAY, **locales):
            write(source, **locales)
            project = Project.load(".", tools={"charge": charge}, store="memory://")
            return (await stack.enter_async_context(project)).conversation("c", context=context)

        yield chat_in


@pytest.mark.parametrize(
    ("context", "agent", "language"),
    [
        ({}, "", "en"),
        ({"language": "es"}, "", "es"),
        ({"language": "FR-ca"}, "", "fr"),
        ({"locale": "de_AT.UTF-8"}, "", "de"),
        ({"language": "es", "locale": "de-DE"}, "", "es"),
        ({"language": "ja"}, "", "en"),
        ({"language": "../es"}, "", "en"),
        ({"language": ["es"]}, "", "en"),
        ({}, "de", "de"),
        ({"language": "ja"}, "de", "de"),
        ({"language": "en-GB"}, "de", "en"),
    ],
)
async def test_the_customers_language_chooses_the_lines(chat_in, context, agent, language):
    chat = await chat_in(context, PAY + (agent and f'LANGUAGE: "{agent}"\n'))
    assert (await chat.send("Pay")).reply == ASKS[language]


async def test_a_flow_can_change_the_language(chat_in):
    step = '  first:\n    REASONING: false\n    ON_INPUT:\n      - ELSE:\n        SET_INTERACTION_LANGUAGE: "de"\n        THEN: pay\n'  # noqa: E501
    chat = await chat_in({"language": "es"}, PAY.replace("FLOW:\n", f"FLOW:\n{step}"))
    replies = [(await chat.send("Pay")).reply for _ in range(2)]
    assert ASKS["de"] in replies


@pytest.mark.parametrize(
    ("language", "answer"),
    [
        *(("es", each) for each in ("Sí", "si", "¡SÍ, por favor!", "vale, gracias", "yes")),
        *(("de", each) for each in ("Ja", "ja bitte", "Ja, gerne.", "natürlich", "ok danke")),
        *(("fr", each) for each in ("oui merci", "D’accord", "Bien sur !", "oui, s'il vous plaît")),
        ("fr", unicodedata.normalize("NFD", "bien sûr")),
    ],
)
async def test_a_yes_approves(chat_in, paid, language, answer):
    chat = await chat_in({"language": language})
    await chat.send("Pay")
    assert ((await chat.send(answer)).reply, paid) == ("Paid.", [40])


@pytest.mark.parametrize(
    ("language", "answer"),
    [
        *(("es", each) for each in ("No", "no, gracias", "claro que no", "olvídalo")),
        *(("de", each) for each in ("Nein danke", "natürlich nicht", "abbrechen")),
        *(("fr", each) for each in ("non merci", "pas d'accord", "bien sûr que non")),
    ],
)
async def test_a_no_declines(chat_in, paid, language, answer):
    chat = await chat_in({"language": language})
    await chat.send("Pay")
    assert ((await chat.send(answer)).reply, paid) == (DECLINED[language], [])


@pytest.mark.parametrize(
    ("language", "answer"),
    [
        *(("es", each) for each in ("y", "ya", "¿sí?", "si puedo", "sí, he cambiado de idea")),
        *(("es", each) for each in ("sí, pero mañana", "sí no", "vale 20", "¿y si")),
        *(("de", each) for each in ("ja, im Mai", "ja, also morgen", "ja aber nur 20", "ja?")),
        *(("fr", each) for each in ("oui, plus tard", "oui, plus 5", "oui\u00a0?", "oui si")),
        ("en", "oui"),
    ],
)
async def test_a_yes_with_words_that_cannot_be_read_approves_nothing(
    chat_in, paid, language, answer
):
    chat = await chat_in({"language": language})
    await chat.send("Pay")
    await chat.send(answer)
    assert paid == []


@pytest.mark.parametrize(
    ("context", "question", "labels"),
    [
        ({"language": "pt", "locale": "pt-BR"}, "Posso?", ["Sim", "Não"]),
        ({"language": "pt-PT"}, "Avanço?", ["Sim", "Não"]),
        ({"language": "es"}, ASKS["es"], ["Venga", "No"]),
        ({"language": "it"}, "Go on?", ["Yes", "No"]),
        ({"language": "ja"}, "Go on?", ["はい", "No"]),
    ],
)
async def test_a_projects_files_come_first_and_its_labels_can_be_typed(
    chat_in, paid, context, question, labels
):
    chat = await chat_in(
        context,
        pt='\ufeff[MESSAGES]\r\ntool_confirmation_request = "Avanço?"\r\n'
        'tool_confirmation_yes = "Sim"\r\n\r\n\tTool_Confirmation_No = "Não"\r\n',
        pt_BR='tool_confirmation_request = "Posso?"',
        ES='tool_confirmation_yes = "Venga"',
        ja='tool_confirmation_yes = "はい"',
        en='tool_confirmation_request = "Go on?"',
    )
    turn = await chat.send("Pay")
    assert (turn.reply, [each.label for each in turn.actions]) == (question, labels)
    assert ((await chat.send(labels[0].lower())).reply, paid) == ("Paid.", [40])


@pytest.mark.parametrize(
    ("message", "status"),
    [
        ("Quiero hablar con una persona, por favor", "escalated"),
        ("hablar con una persona", "escalated"),
        ("No quiero hablar con una persona", "active"),
    ],
)
async def test_a_customer_asks_for_a_person_in_their_language(message, status):
    async with Project.load(ROOT / "examples" / "support-desk", store="memory://") as project:
        turn = await project.conversation("c", context={"language": "es"}).send(message)
    assert turn.status == status


async def test_a_queued_request_is_offered_with_the_languages_buttons():
    settings = {"store": "memory://", "multi_intent": {"strategy": "primary_queue"}}
    shutil.copytree(ROOT / "examples" / "support-desk", "desk")
    for path in Path("desk").rglob("*.abl"):
        path.write_text(re.sub(r"(?i)(strategy: )\S+", r"\1primary_queue", path.read_text()))
    async with Project.load("desk", **settings) as project:
        chat = project.conversation("c", context={"language": "de"})
        offer = await chat.send("Where is order 1042, and what was I charged for order 1038?")
        turn = await chat.send("Ja, bitte")
    assert [each.label for each in offer.actions] == ["Ja", "Nein"]
    assert [each.status for each in turn.requests] == ["answered"]


async def test_another_regions_file_serves_and_its_words_may_be_in_capitals(chat_in):
    file = 'no_words = ["hay\u0131r"]\ntool_confirmation_declined = "Tamam."'
    chat = await chat_in({"language": "tr"}, tr_TR=file)
    await chat.send("Pay")
    assert (await chat.send("HAYIR")).reply == "Tamam."


async def test_an_agents_messages_beat_every_file(chat_in):
    source = PAY + 'MESSAGES:\n  tool_confirmation_request: "Pay now?"\n'
    chat = await chat_in({"language": "es"}, source, es='tool_confirmation_request = "¿Pago?"')
    assert (await chat.send("Pay")).reply == "Pay now?"


@pytest.mark.parametrize(
    ("name", "text", "code", "line", "words"),
    [
        ("it", "\ngreeting = “Ciao”", "FF_LOCALE", 2, "quotation mark"),
        ("it", '\ngreeting = "{{#if x}}Ciao"', "FF_LOCALE", 2, "not a template"),
        ("it", "greeting = 3", "FF_LOCALE", 1, "not text"),
        ("it", 'greeting = "a"\n[messages]\ngreeting = "b"', "FF_LOCALE", 3, "twice"),
        ("it", 'tool_confirmation_yes = " "', "FF_LOCALE", 1, "blank"),
        ("it", 'yes_words = ["👍"]', "FF_LOCALE", 1, "list of words"),
        ("it", 'yes_words = ["Sì"]\nno_words = ["si"]', "FF_LOCALE", 1, "both yes and no"),
        ("de", '\nno_words = ["klar"]', "FF_LOCALE", 2, "both yes and no"),
        ("it", '[MESSAGES]\ngreting = "Ciao"', "FF_IGNORED_LOCALE", 2, "`greeting`"),
        ("it", 'request_failed = "{{abuot}}"', "FF_IGNORED_LOCALE", 1, "`about`"),
        ("it", 'request_failed = "{about}"', "FF_IGNORED_LOCALE", 1, "write {{about}}"),
        ("it", 'tool_confirmation_request = "Ok?"', "FF_IGNORED_LOCALE", 1, "{{details}}"),
        ("italian", "", "FF_IGNORED_LOCALE", 1, "es.toml"),
        ("it.json", "{}", "FF_IGNORED_LOCALE", 1, "es.toml"),
    ],
)
def test_a_mistake_in_a_file_is_reported_at_its_line(name, text, code, line, words):
    write(**{name: text})
    (found,) = [each for each in check_paths([Path()]).diagnostics if "LOCALE" in each.code]
    assert (found.code, found.line) == (code, line)
    assert words in f"{found.message} {found.help}"


async def test_a_project_with_two_files_for_a_language_does_not_load(chat_in):
    with pytest.raises(FanfoldError, match="another file is for `pt-br`"):
        await chat_in({}, **{"pt-BR": "", "pt_BR": ""})


@pytest.mark.parametrize("language", DECLINED)
def test_a_built_in_language_has_every_line_with_its_placeholders(language):
    source = SHIPPED / f"{language}.toml"
    entries = tomllib.loads(source.read_text("utf-8"))
    assert set(entries) == {*LINES, *WORD_LISTS}
    assert {key: set(compile_template(entries[key]).paths) for key in LINES} == {
        key: set(built_in(key).paths) for key in LINES
    }
    write()
    shutil.copy(source, "locales")
    assert [each for each in check_paths([Path()]).diagnostics if "LOCALE" in each.code] == []


async def test_the_manuals_file_works(chat_in, paid):
    page = (ROOT / "docs" / "languages.md").read_text(encoding="utf-8")
    chat = await chat_in({"language": "it"}, it=re.search(r"```toml\n(.*?)```", page, re.S)[1])
    assert (await chat.send("Pay")).reply == "Procedo? Charge the card (amount: 40)"
    assert ((await chat.send("Si, grazie")).reply, paid) == ("Paid.", [40])
