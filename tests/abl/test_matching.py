import pytest

from fanfold.abl.program import Env
from tests.abl.compiling import compiled, value


def result(said, stored, kind='"name"'):
    return value(f"MATCH_RESULT(said, stored, {kind})").evaluate(
        Env({"said": said, "stored": stored})
    )


@pytest.mark.parametrize(
    ("said", "stored", "expected"),
    [
        ("Sara Braun", "Sarah Brown", "match"),
        ("Brown Sarah", "Sarah Brown", "match"),
        ("Sarah Brown", "Brown, Sarah", "match"),
        ("Kristopher Clarke", "Christopher Clark", "match"),
        ("Steven Green", "Stephen Greene", "match"),
        ("Bryan Andersen", "Brian Anderson", "match"),
        ("jose muller", "José Müller", "match"),
        ("Dr Ida OBrien", "Ida O'Brien", "match"),
        ("Ida Lind", "Ida May Lind", "match"),
        ("Иван Петров", "иван петров", "match"),
        ("Paul Robertson", "Paul Robinson", "retry"),
        ("Ida Peters", "Ida Petersen", "retry"),
        ("Ida Hill", "Ida Hall", "retry"),
        ("Иван Петрова", "Иван Петров", "retry"),
        ("Lind", "Ida Lind", "retry"),
        ("Ida Eva Una Lind", "Ida Lind", "retry"),
        ("Carl Diaz", "Cara Diaz", "mismatch"),
        ("Tim Diaz", "Tom Diaz", "mismatch"),
        ("Dina Diaz", "Tina Diaz", "mismatch"),
        ("Jane Diaz", "Joan Diaz", "mismatch"),
        ("Paula Diaz", "Paul Diaz", "mismatch"),
        ("Danielle Diaz", "Daniel Diaz", "mismatch"),
        ("Ida Jones", "Ida Lind", "mismatch"),
        ("", "Ida Lind", "missing"),
        ("Ida Lind" + " " * 600 + "x", "Ida Lind", "missing"),
    ],
)
@pytest.mark.parametrize("kind", ['"name"', '"Name"', '"auto"'])
def test_a_name_matches_by_its_sound(said, stored, expected, kind):
    assert result(said, stored, kind) == expected


def test_other_text_matches_by_its_spelling():
    assert result("blue bicycles", "blue bicycle", '"text"') == "match"


def calling(argument, parameter="frame: string"):
    return compiled(
        f"TOOLS:\n  mend({parameter}) -> object\n"
        "FLOW:\n  start:\n    REASONING: false\n    GATHER: [serial]\n"
        f"    CALL: mend(frame: {argument})\n    THEN: COMPLETE\n"
    ).diagnostics


@pytest.mark.parametrize("argument", ["frame", '"{{frame}}"', "seriall"])
def test_a_required_argument_that_nothing_sets_is_a_warning(argument):
    (found,) = calling(argument)
    assert (found.code, found.line) == ("FF_UNSET_ARGUMENT", 9)


@pytest.mark.parametrize("argument", ["serial", '"frame"', "session.frame", "bike.frame", "input"])
def test_an_argument_that_may_have_a_value_is_no_warning(argument):
    assert calling(argument) == ()


def test_an_optional_argument_may_be_unset():
    assert calling("frame", "frame: string = null") == ()
