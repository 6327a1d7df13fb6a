from datetime import UTC, datetime

import pytest

from fanfold.abl import compile_template
from fanfold.abl.program import Env, clear_path, get_path, set_path
from tests.abl.compiling import agent, condition, template, value

DATA = {
    "n": 3,
    "text": "12",
    "blank": "",
    "matches": 2,
    "order": {"total": 1234.5, "tags": ["gift", "rush"]},
    "bikes": [{"id": 1, "name": "Tern"}, {"id": 2, "name": "Kona"}],
    "input": "  YES please ",
}

VALUES = {
    "1 + 2 * 3 - 4 / 8": 6.5,
    "(1 + 2) * -n": -9,
    "-7 % 3": -1,
    "6 / 2": 3,
    "text * 2": 24,
    "text + 1": "121",
    '"a" + unset.name': "a",
    "[1] + [2]": [1, 2],
    'n > 2 ? "many" : n > 0 ? "few" : "none"': "many",
    "order.tags[1]": "rush",
    'order["total"]': 1234.5,
    "bikes[0].name.length": 4,
    "bikes[9].name": None,
    "order.missing.deeper": None,
    '{a: n, "b c": [true, null, undefined]}': {"a": 3, "b c": [True, None, None]},
    "n // the count": 3,
    r'"a\"b\n\d"': 'a"b\n\\d',
    '"{{order.tags}}"': ["gift", "rush"],
    '["n is {{n}}"]': ["n is 3"],
    "{{n}}": 3,
    "pending": "pending",
    "n": 3,
    "ADD(text, 1) + SUB(5, 2) + MUL(2, 2) + ABS(-1)": 21,
    "[MIN(1, text), MAX(1, text), DIV(1, 4), DIV(1, 0)]": [1, 12, 0.25, None],
    "[ROUND(2.5), ROUND(1.005, 2), ROUND(-2.5), ROUND(1250, -2)]": [3, 1.01, -2, 1300],
    '[UPPER("é"), LOWER("A"), TRIM(" a "), UPPER(unset)]': ["É", "a", "a", ""],
    '[SUBSTRING("bicycle", 2), SUBSTRING("bicycle", 0, 2)]': ["cycle", "bi"],
    'JOIN(SPLIT(REPLACE("a-b-c", "-", ","), ","), "/")': "a/b/c",
    '[PAD_START(7, 3, "0"), PAD_END("a", 2), REPEAT("ab", 2)]': ["007", "a ", "abab"],
    'LENGTH(REPEAT("ab", 999999999))': 100_000,
    r'REGEX_REPLACE("a1 b2", "(\w)(\d)", "$2$1")': "1a 2b",
    'REGEX_REPLACE("a", "(", "b")': "a",
    r'[REGEX_EXTRACT("no 42", "no (\d+)", 1), REGEX_EXTRACT("x", "\d")]': ["42", None],
    '[MASK("12345678", "last4"), MASK("12345678", "first4", "x")]': ["****5678", "1234xxxx"],
    'MASK("12345678", "2*1")': "12*****8",
    'FORMAT_CURRENCY(order.total, "USD")': "$1,234.50",
    'FORMAT_CURRENCY(order.total, "EUR", "de-DE")': "1.234,50\xa0€",
    'FORMAT_DATE("2026-03-01T23:30:05Z", "DD/MM/YYYY HH:mm:ss")': "01/03/2026 23:30:05",
    'FORMAT_DATE("2026-03-01T23:30:00+00:00", "DD HH", "Asia/Tokyo")': "02 08",
    'FORMAT_DATE("2026-03-01", "DD", "America/Lima")': "01",
    "[ORDINAL(1), ORDINAL(12), ORDINAL(23)]": ["1st", "12th", "23rd"],
    "[IS_ARRAY(bikes), IS_NUMBER(text), IS_STRING(text)]": [True, False, True],
    '[TO_NUMBER(text), TO_NUMBER("x"), TO_STRING(2.0), LENGTH(n)]': [12, None, "2", 0],
    '[ARRAY_FIND(bikes, "id", "2").name, ARRAY_FIND(bikes, "id", 9)]': ["Kona", None],
    'ARRAY_FIND_INDEX(bikes, "id", 9)': -1,
    "[OBJECT_KEYS(order), OBJECT_VALUES(n)]": [["total", "tags"], []],
    "OBJECT_MERGE({a: 1, b: 1}, unset, {b: 2})": {"a": 1, "b": 2},
    '[COALESCE(unset, blank, 1), FIRST_NON_EMPTY(unset, " ", 0), IF(n, 1, 2)]': ["", 0, 1],
    '[abl.upper("a"), size(order), bikes.size(), int("2.9"), double(text), string(n)]': [
        *("A", 2, 2, 2, 12, "3")
    ],
    '[abl.word_count("a b  c"), abl.sentence_count("It is 1.5 km. Go!")]': [3, 2],
    'abl.redact_pii("write to a@b.org")': "write to [REDACTED_EMAIL]",
    '[MATCH_RESULT("5550101", "555-0100", "phone"), MATCH_SCORE(unset, "a")]': ["retry", -1],
}

TRUE = [
    *("n == 3", 'n == "3"', 'true == "true"', "[1, {a: 2}] == [1, {a: 2}]", "unset == null"),
    *('unset != ""', "blank IS SET", "unset is not set", "has(order.total)", "text is_number"),
    *('text > "9"', '"2026-01-02" > "2026-01-01"', "bikes > 1", "true > 0", "matches == 2"),
    *('"gift" IN order.tags', '"x" NOT IN order.tags', '"x" not_in order', 'order contains "tags"'),
    *(r'text matches "^\d+$"', 'text startsWith "1"', 'text.endsWith("2")', "n || unset"),
    *("unset IMPLIES 1 / 0", "NOT unset IS SET", "!blank && n", "n > 1 and n < 5", "always", "*"),
    *('input == "yes please"', 'input.contains("Yes")', 'input IN ["Yes Please"]', '"n > 2"'),
    *('abl.contains_url("see https://a.org")', 'abl.contains_pii("4111 1111 1111 1111")'),
    *('abl.not_matches_pattern(text, "x")', 'MATCHES("smith jon", "John Smith", "name")'),
]
FALSE = [
    *("1 == true", "blank == null", "unset != null", "unset <= 5", "unset >= 0", '"a" == "A"'),
    *('unset contains "a"', 'n matches "3"', 'text matches "("', "[]", "{}", "0", "false"),
    *('input matches "yes"', 'input contains " or "', "NOT n == 5", 'TO_STRING("false")'),
    *('MATCHES("Mark Lee", "Mary Lee", "name")', 'MATCHES("a@exampel.com", "a@example.com")'),
]


@pytest.mark.parametrize(("source", "expected"), VALUES.items())
def test_value(source, expected):
    errors = []
    found = value(source).evaluate(Env(DATA, on_error=lambda *error: errors.append(error)))
    assert (repr(found), errors) == (repr(expected), [])


@pytest.mark.parametrize("source", TRUE + FALSE)
def test_condition(source):
    found = condition(source)
    assert (found.kind, found.outcome(Env(DATA))) == ("expression", source in TRUE)


@pytest.mark.parametrize(
    "source", ["1 / 0", "unset + 1", "n - blank", "nope(n)", "ABS()", "1e308 * 10", "n.trim()"]
)
def test_a_fault_gives_null_or_false_and_is_reported(source):
    errors = []
    env = Env(DATA, on_error=lambda source, message: errors.append(source))
    assert (value(source).evaluate(env), condition(source).holds(env)) == (None, False)
    assert errors == [source, source]


def test_time_and_ids_come_from_the_environment():
    env = Env({}, now=lambda: datetime(2026, 5, 4, tzinfo=UTC), unique_id=lambda size: "z" * size)
    found = value("[NOW(), UNIQUE_ID(), UNIQUE_ID(2)]").evaluate(env)
    assert found == ["2026-05-04T00:00:00.000Z", "zzzzzz", "zz"]


def test_a_declared_word_is_null_while_it_is_unset():
    desk = agent("ON_START:\n  SET: x = size\nGATHER:\n  size:\n    type: string")
    assert desk.on_start.actions[0].value.evaluate(Env({})) is None


def test_a_value_that_keeps_doubling_stops():
    doubled, text = value("x + x"), "ab"
    for _ in range(40):
        text = doubled.evaluate(Env({"x": text})) or text
    assert len(text) <= 4_000_000


@pytest.mark.parametrize(
    ("source", "kind", "prose"),
    [
        ('"interested in repairs"', "prose", "interested in repairs"),
        ('"needs a follow-up"', "prose", "needs a follow-up"),
        ("the customer's bike is late", "prose", "the customer's bike is late"),
        ("\"tier in ['gold']\"", "expression", None),
        ('"tier == "gold""', "expression", None),
        ('"id IS SET"', "expression", None),
        ('n > 1 AND "the customer is upset"', "mixed", "the customer is upset"),
    ],
)
def test_conditions_are_told_from_prose(source, kind, prose):
    found = condition(source)
    assert (found.kind, found.prose) == (kind, prose)


def test_a_condition_knows_what_it_reads():
    found = condition('intent.category IN ["a", "b"] AND intent.category != "c" AND user.id')
    assert found.categories == ("a", "b")
    assert found.paths == ("intent.category", "user.id")
    assert (found.reads_intent, found.reads_input, found.always) == (True, False, False)


@pytest.mark.parametrize(
    ("source", "undecided", "enables", "wanting"),
    [
        ("x > 1", True, False, ("x",)),
        ("x IS SET AND n == 3", False, False, ("x",)),
        ("x IS SET AND n == 4", False, False, ()),
        ("x == 1 OR n == 3", False, False, ("x",)),
        ('x != "off"', True, False, ("x",)),
        ("x != true", True, True, ()),
        ("x IS NOT SET", False, True, ()),
    ],
)
def test_what_an_unset_value_does_to_a_condition(source, undecided, enables, wanting):
    found, env = condition(source), Env(DATA)
    assert (found.undecided(env), found.enables(env), found.wanting(env)) == (
        *(undecided, enables, wanting),
    )


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("{{n}}, {{ n / 1.5 }}, {{n > 1}}, {{unset}}.", "3, 2, true, ."),
        ("{{order.tags}}", '["gift", "rush"]'),
        ("{{#if n}}a{{#if blank}}b{{else}}c{{/if}}{{/if}}", "ac"),
        ("{{#each bikes}}{{name}}{{this.id}}{{n}} {{/each}}", "Tern13 Kona23 "),
        ('{{bikes[0].name | upper | pad_end(6, ".")}}', "TERN.."),
        ("a{{1 / 0}}b", "ab"),
        ("{{risky}}", "<b>{{n}}</b>"),
        ('{"n": {{n}}} {{ ? }} {{', '{"n": 3} {{ ? }} {{'),
    ],
)
def test_template(source, expected):
    assert template(source).render(Env(DATA | {"risky": "<b>{{n}}</b>"})) == expected


def test_a_malformed_built_in_line_is_refused():
    with pytest.raises(ValueError, match="#if"):
        compile_template("{{#if a}}")


def test_writing_a_path_leaves_shared_objects_alone():
    shared = {"name": "Ada", "age": 36}
    variables = {"user": shared}
    set_path(variables, "user.home.city", "Oslo")
    clear_path(variables, "user.age")
    assert variables == {"user": {"name": "Ada", "home": {"city": "Oslo"}}}
    assert get_path(variables, "user.home.city") == "Oslo"
    assert shared == {"name": "Ada", "age": 36}
