"""A token that a login gives is used as it is, and is never stored or shown so."""

import re
from inspect import Parameter, Signature
from pathlib import Path

import pytest
from aiohttp import web

from fanfold import PipelineFailure, agent, resume, run, step
from fanfold.engine.errors import ChangedRun
from fanfold.testing import ScriptedModel, tool_call
from tests.store_bytes import readable
from tests.tools.servers import serve  # noqa: F401

TOKEN = "eyJhbGciOiJIUzI1NiJ9.zebra+1234="
BANK = """
AGENT: Bank
GOAL: "Tell the balance"
TOOLS:
  login() -> object
    confirm: never
  balance(pass: string) -> object
    confirm: never
"""
FLOW = """FLOW:
  enter:
    REASONING: false
    CALL: login AS auth
    THEN: ask
  ask:
    REASONING: false
    RESPOND: "Ready?"
    ON_INPUT:
      - ELSE:
        THEN: tell
  tell:
    REASONING: false
    CALL: balance
      WITH:
        pass: COALESCE(given_token, auth.{key})
    RESPOND: "Done."
    THEN: COMPLETE
"""


def stored():
    files = [file for file in Path().rglob("*.db*") if file.is_file()]
    assert files
    return readable(files)


def as_shown(prompt):
    return re.search(r'"(eyJ.*?)"', "".join(each.text for each in prompt.messages))[1]


@pytest.fixture
def bank(load, disk, serve, tmp_path):  # noqa: F811
    async def open_bank(source, result, **settings):
        async def answer(request):
            if request.path.endswith("balance"):
                sent.append(request.headers["Authorization"])
            return web.json_response(result if request.path.endswith("login") else {})

        server = await serve(answer, answer)
        (tmp_path / "project" / "fanfold.toml").write_text(
            "".join(
                f'[tools.{name}]\nendpoint = "{server.url}/{name}"\nmethod = "GET"\n'
                for name in ("login", "balance")
            )
            + 'headers = { Authorization = "Bearer {{pass}}" }'
        )
        return await load(source, store=disk, **settings)

    open_bank.sent = sent = []
    return open_bank


@pytest.mark.parametrize("key", ["access_token", "accessToken", "token", "pass", None])
async def test_a_flow_uses_it_after_a_restart(bank, key):
    source, turns = BANK + FLOW.format(key=key or "none"), []
    for variables in (None if key else {"given_token": TOKEN}, None):
        project = await bank(source, {key: TOKEN} if key else {})
        turns.append(await project.conversation("c", variables=variables).send("Yes"))
    assert (turns[1].reply, bank.sent) == ("Done.", [f"Bearer {TOKEN}"])
    assert "zebra" not in str([turn.to_dict() for turn in turns])
    assert b"zebra" not in stored()


async def test_a_model_passes_it_on_in_that_turn_and_in_a_later_one(bank):
    def use(prompt):
        return tool_call("balance", **{"pass": as_shown(prompt)})

    model = ScriptedModel([tool_call("login"), use, "Done.", use, "Done."])
    for _ in range(2):
        project = await bank(BANK, {"access_token": TOKEN}, model=model)
        assert (await project.conversation("c").send("Balance?")).reply == "Done."
    assert bank.sent == [f"Bearer {TOKEN}"] * 2
    assert b"zebra" not in stored()


async def test_another_kind_of_token_is_data(load):
    def login():
        return {"token": "QUEUE-20481", "next_page_token": "abcdefgh12"}

    def balance(**_):
        return {}

    said = "{{auth.token}} {{auth.next_page_token}}"
    source = BANK + FLOW.format(key="token").replace("Ready?", said)
    project = await load(source, tools=[login, balance])
    assert (await project.conversation().send("Hi")).reply == "QUEUE-20481 abcdefgh12"


def test_an_agent_of_a_pipeline_passes_it_on_too():
    used = []

    def login() -> dict:
        return {"access_token": TOKEN}

    def balance(token: str) -> int:
        used.append(token)
        return 5

    script = [tool_call("login"), lambda p: tool_call("balance", token=as_shown(p)), "It is 5."]

    @agent(ScriptedModel(script), tools=[login, balance])
    def teller(question: str) -> str:
        """Tell the balance."""

    assert (run(teller, question="?").output, used) == ("It is 5.", [TOKEN])
    assert b"zebra" not in stored()


def test_a_pipeline_keeps_one_in_its_inputs_and_results_for_a_resume():
    used = []

    @step
    def login(refresh_token: str) -> dict:
        return {"access_token": TOKEN}

    @step(retry=1)
    def fetch(login: dict, refresh_token: str) -> int:
        used.append((login["access_token"], refresh_token))
        return 1 // (len(used) - 1)

    with pytest.raises(PipelineFailure):
        run(login >> fetch, run_id="r", refresh_token="old-zebra")
    assert resume(login >> fetch, "r").output == 1
    assert (used, b"zebra" in stored()) == ([(TOKEN, "old-zebra")] * 2, False)


def test_one_that_a_pipeline_ends_with_is_returned_each_time_and_never_stored():
    @step
    def login(user: str) -> dict:
        return {"access_token": TOKEN}

    outputs = [run(login, run_id="r", user="ada").output for _ in range(2)]
    assert (outputs, b"zebra" in stored()) == ([{"access_token": TOKEN}] * 2, False)


@pytest.mark.parametrize(
    ("name", "value", "is_stored"),
    [
        ("token", "ghp_zebra1234", False),
        ("github_token", "ghp_zebra1234", False),
        ("secret", "zebra-2231-x", False),
        ("database_url", "postgresql://app:zebra@db/shop", False),
        ("page_token", "zebra1234", True),
        ("token", "zebracrossing", True),
        ("sell_token", "0xA0b8zebra", True),
    ],
)
def test_a_pipelines_input_is_a_credential_by_its_name_and_its_looks(name, value, is_stored):
    @step
    def measure(settings: dict) -> int:
        return len(settings[name])

    assert run(measure, settings={name: value}).output == len(value)
    assert (b"zebra" in stored()) == is_stored


CARDS = """
AGENT: Till
GOAL: "Charge"
TOOLS:
  login(account: string) -> object
    confirm: never
  charge(card: string) -> object
    side_effects: true
    confirm: never
"""


@pytest.fixture
def till(chat_with):
    async def open_till(script, source=CARDS, lost=False, **options):
        def login(account):
            return {"access_token": f"token-of-{account}"}

        def charge(card):
            charged.append(card)
            if lost:
                raise ConnectionResetError

        model = ScriptedModel([*script, "Done."])
        await (await chat_with(source, model=model, tools=[login, charge], **options)).send("Pay")
        return charged

    charged = []
    return open_till


async def test_a_rule_judges_the_token_itself(till):
    rule = "CONSTRAINTS:\n  - REQUIRE card != frozen_token BEFORE calling charge\n"
    script = [tool_call("charge", card="tok_visa_4242")]
    assert await till(script, CARDS + rule, variables={"frozen_token": "tok_visa_4242"}) == []


@pytest.mark.parametrize("from_logins", [True, False])
async def test_two_tokens_make_two_calls(till, from_logins):
    cards = ["token-of-own", "token-of-work"]
    logins = [[tool_call("login", account="own"), tool_call("login", account="work")]]
    script = [*logins * from_logins, [tool_call("charge", card=each) for each in cards]]
    variables = {} if from_logins else {"own_token": cards[0], "work_token": cards[1]}
    assert sorted(await till(script, variables=variables)) == cards


async def test_a_new_login_does_not_make_a_call_in_doubt_a_new_one(till):
    script = [
        call
        for account in ("first", "second")
        for call in (
            tool_call("login", account=account),
            tool_call("charge", card=f"token-of-{account}"),
        )
    ]
    assert await till(script, lost=True) == ["token-of-first"]


@pytest.mark.parametrize(
    "shape",
    [
        lambda token: {"access": token, "refresh": f"r-{token}"},
        lambda token: {
            "access": {"access_token": token},
            "refresh": {"access_token": f"r-{token}"},
        },
        lambda token: {"access_token": token, "session": {"access_token": token}},
    ],
)
async def test_nor_does_it_whatever_the_login_calls_its_token(chat_with, shape):
    charged, tokens = [], ["token-of-monday", "token-of-tuesday"]

    def login(account):
        return shape(account)

    def charge(access_token):
        charged.append(access_token)
        raise ConnectionResetError

    script = [
        answer
        for each in tokens
        for answer in (
            tool_call("login", account=each),
            tool_call("charge", access_token=each),
            "Hm.",
        )
    ]
    source = CARDS.replace("card:", "access_token:")
    chat = await chat_with(source, model=ScriptedModel(script), tools=[login, charge])
    for _ in tokens:
        await chat.send("Pay")
    assert charged == tokens[:1]


@pytest.mark.parametrize("from_a_step", [True, False])
@pytest.mark.parametrize("kind", ["doubt", "error", "agent"])
def test_a_pipeline_shows_one_in_no_doubt_error_or_event(kind, from_a_step):
    @step
    def auth(user: str) -> dict:
        return {"access_token": TOKEN}

    @step(side_effects=True)
    def pay(auth: dict) -> int:
        raise (TimeoutError if kind == "doubt" else ValueError)(f"no luck with {auth}")

    @agent(ScriptedModel([f"It is {TOKEN}"]), retry=1)
    def tell(auth: dict) -> int:
        """Tell the balance."""

    last = tell if kind == "agent" else pay
    job, inputs = (auth >> last, {"user": "a"}) if from_a_step else (last, {"auth": auth.fn("a")})
    with pytest.raises(PipelineFailure):
        run(job, **inputs)
    assert b"zebra" not in stored()


def test_a_doubt_under_one_items_token_does_not_hold_back_another_item():
    paid = []

    @step(side_effects=True)
    def pay(account: dict) -> int:
        paid.append(account["access_token"])
        raise TimeoutError

    accounts = [{"access_token": f"token-of-{name}"} for name in ("ada", "bob")]
    run(pay.map(on_error="collect", max_concurrency=1), account=accounts)
    assert len(paid) == 2


@pytest.mark.parametrize("name", ["access_token", "api_key", "client_secret"])
def test_a_resume_with_a_fresh_one_goes_on_and_pays_once(name):
    paid, steps = [], {}

    def pay(credential):
        paid.append(credential)

    def receipt(credential):
        if credential != "zebra-of-friday":
            raise ValueError(f"{credential} has expired")

    for work in (pay, receipt):

        def body(work=work, **given):
            return work(given[name])

        parameters = [Parameter(each, Parameter.KEYWORD_ONLY) for each in (name, "amount")]
        body.__name__, body.__signature__ = work.__name__, Signature(parameters)
        steps[work] = step(side_effects=work is pay, retry=1)(body)
    job = steps[pay] >> steps[receipt]
    with pytest.raises(PipelineFailure):
        run(job, run_id="r", amount=40, **{name: "zebra-of-monday"})
    with pytest.raises(PipelineFailure):
        resume(job, "r", **{name: "zebra-of-tuesday"})
    with pytest.raises(ChangedRun, match="amount"):
        resume(job, "r", amount=41)
    resume(job, "r", **{name: "zebra-of-friday"})
    assert (paid, b"zebra" in stored()) == (["zebra-of-monday"], False)


def test_the_failed_items_of_a_finished_map_are_retried_under_a_fresh_key():
    paid = []

    @step(side_effects=True)
    def pay(order: int, bank: dict) -> int:
        if order > 1 and bank["api_key"] == "zebra-of-monday":
            raise PermissionError(f"{bank} has expired")
        paid.append(order)
        return order

    job = pay.map(on_error="collect")
    run(job, run_id="r", order=[1, 2], bank={"api_key": "zebra-of-monday"})
    again = resume(job, "r", retry_failed=True, bank={"api_key": "zebra-of-friday"})
    assert (again.output, paid, b"zebra" in stored()) == ([1, 2], [1, 2], False)


def test_the_keys_of_a_maps_items_are_in_no_input_doubt_or_error():
    @step(side_effects=True)
    def pay(account: dict) -> int:
        raise TimeoutError(str(account))

    accounts = [{"client_secret": f"zebra-of-{name}"} for name in ("ada", "bob")]
    assert len(run(pay.map(on_error="collect"), account=accounts).output) == 2
    assert b"zebra" not in stored()
