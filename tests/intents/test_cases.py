from pathlib import Path

import pytest

from fanfold.intents.cases import CasesError, read_cases

EXPECTED = [("Café, où?", ("a", "b")), ("hello", ())]


def read(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_cases(name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "c.jsonl",
            '\ufeff{"text": "Café, où?", "intents": ["a", " b", "a"]}\r\n\r\n'
            '{"Text": "hello", "Intents": []}',
        ),
        ("c.csv", 'text,intents\n"Café, où?","a, b"\nhello,\n'),
        ("c.CSV", "\ufeffMy cases;\r\n;\r\nText ; Intents\r\nCafé, où?;a|b\r\n;\r\nhello\r\n"),
        ("c.tsv", "id\tintent 1\tintent 2\tmessage\n1\ta\tb\tCafé, où?\n2\t\t\thello\n"),
        ("c.csv", '"text","intents"\r"Café, où?","[""a"", ""b""]"\r"hello","[]"\r'),
    ],
)
def test_files_as_people_save_them_read_alike(name, content):
    assert [(case.text, case.intents) for case in read(name, content)] == EXPECTED


def test_a_case_knows_the_line_on_which_it_starts():
    cases = read("c.csv", 'title\ntext,intents\n"two\nlines",a\n\nnext,b\n')
    assert [case.line for case in cases] == [3, 6]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.jsonl", '\n{"text": "a", "intents": []}\n{"text": ', "line 3: not JSON"),
        ("c.jsonl", "[" * 100_000, "line 1: not JSON"),
        ("c.jsonl", "[]", "line 1: not a JSON object"),
        ("c.jsonl", '{"text": " ", "intents": []}', 'line 1: "text" must'),
        ("c.jsonl", '{"text": "a", "intent": "b"}', 'line 1: "intents" must'),
        ("c.jsonl", '{"text": "a", "intents": [1]}', 'line 1: "intents" must'),
        ("c.csv", b"text,intents\ncaf\xe9,a\n", "line 2: this is not UTF-8"),
        ("c.csv", "text,intents\nhi, there,a\n", "line 2: more cells than the header"),
        ("c.csv", 'text,intents\nok,a\n"open,a\nnext,b\n', "line 3: not valid CSV"),
        ("c.csv", "text,intents\n,a\n", "line 2: the text cell is empty"),
        ("c.csv", "hello,a\n", "no header row"),
    ],
)
def test_a_bad_line_is_named(name, content, message):
    with pytest.raises(CasesError, match=f"^{name}.*{message}"):
        read(name, content)


def test_a_missing_file_is_named():
    with pytest.raises(CasesError, match=r"absent\.csv: cannot be read"):
        read_cases("absent.csv")
