"""A resume keeps what a step gave before its code changed, and says so."""

import warnings

import pytest

from fanfold import PipelineFailure, resume, run, step
from tests.pipelines.helpers import make, python, write

PROGRAM = """
    import sys
    from fanfold import PipelineFailure, run, step

    @step
    def price(count: int, {parameter}) -> int:
        {body}

    @step(retry=1)
    def bill(price: list) -> int:
        assert sys.argv[1] == "mended"
        return sum(price)

    try:
        print(run(price.map() >> bill, run_id="r", count=[1, 2]).output)
    except PipelineFailure:
        print("failed")
"""
BODY = "return sum(count * rate for kind in {'a', 'b', 'c'} if kind in {'a', 'x', 'y'})"


def execute(state, parameter="rate=100", body=BODY):
    program = write("job.py", PROGRAM.format(parameter=parameter, body=body))
    return python("-W", "always", program, state)


@pytest.mark.parametrize(
    "change",
    [{"body": "return count * 7"}, {"body": BODY.replace("*", "+")}, {"parameter": "rate=7"}],
)
def test_a_changed_step_is_named_once_and_the_trace_has_it(change):
    assert execute("broken").stdout == "failed\n"
    resumed = execute("mended", **change)
    assert resumed.stdout == "300\n"
    assert resumed.stderr.count("the code of price has changed") == 1
    assert "The code of price changed" in python("-m", "fanfold", "trace", "r").stdout


def test_another_process_a_comment_and_other_line_numbers_are_no_change():
    execute("broken")
    resumed = execute("mended", body=f"# in cents\n\n        {BODY}")
    assert (resumed.stdout, resumed.stderr) == ("300\n", "")


def test_mending_the_step_that_failed_gives_no_warning():
    @step(retry=1)
    def bill(a: str) -> str:
        raise ValueError

    with pytest.raises(PipelineFailure):
        run(make("a") >> bill, run_id="r")

    @step(retry=1)
    def bill(a: str) -> str:
        return "paid"

    with warnings.catch_warnings(action="error"):
        assert resume(make("a") >> bill, "r").output == "paid"
