import asyncio
import re

import pytest

from fanfold import (
    BranchError,
    Failure,
    PipelineFailure,
    agent,
    arun,
    branch,
    parallel,
    pipeline,
    run,
    step,
)
from tests.pipelines.helpers import asked, broken, make

a, b, c = (make(name, "x") for name in "abc")


def plain(x): ...


def test_chains_are_flat_and_keep_the_left_settings():
    left = pipeline(a >> b, name="left", retry=5, timeout=9)
    joined = left >> pipeline(c >> a, retry=1)
    assert (left.nodes, joined.topological_order()) == ([a, b], [a, b, c, a])
    assert (joined.name, joined.resolve_timeout(c)) == ("left", 9)
    assert joined.resolve_retry(c).max_attempts == 5
    assert ((a >> b).name, (a >> b).resolve_timeout(a)) == ("a_b", 30)


def test_groups_are_flat_and_keep_the_left_cap():
    group = parallel(a, b, max_concurrency=2) | c
    assert (group.name, group.nodes, group.max_concurrency) == ("parallel[a,b,c]", [a, b, c], 2)
    assert (c | parallel(a, b, max_concurrency=2)).max_concurrency is None


@pytest.mark.parametrize(
    ("build", "error", "advice"),
    [
        (lambda: a >> b | c, TypeError, "a >> (b | c)"),
        (lambda: a | b >> c, TypeError, "(a | b) >> c"),
        (lambda: a | b | c >> a, TypeError, "(a | b | c) >> a"),
        (lambda: a | b >> c, TypeError, "parallel(a, b >> c)"),
        (lambda: a >> plain, TypeError, "decorate plain with @step"),
        (lambda: plain >> a, TypeError, "decorate plain with @step"),
        (lambda: a >> [b, c], TypeError, "parallel(a, b)"),
        (lambda: parallel([a, b]), TypeError, "parallel(*agents)"),
        (lambda: parallel(a), ValueError, "at least 2"),
        (lambda: a | a, ValueError, "named a"),
        (lambda: parallel(a >> c, b >> c), ValueError, "named c"),
        (lambda: parallel(a, b, on_error="skip"), ValueError, '"collect"'),
        (lambda: a.map(max_concurrency=-1), ValueError, "max_concurrency"),
        (lambda: make("none").map(), TypeError, "needs a parameter"),
        (lambda: branch(default=a), ValueError, "at least one route"),
        (lambda: branch(k=plain), TypeError, "branch(k=)"),
        (lambda: pipeline("a"), TypeError, "pipeline()"),
        (lambda: pipeline(a, retry=0), ValueError, "1 means no retry"),
        (lambda: pipeline(a, timeout=0), ValueError, "above 0"),
        (lambda: agent("m", fallback="gpt-4o")(plain), TypeError, "fallback"),
        (lambda: run(plain), TypeError, "run()"),
    ],
)
def test_a_mistake_fails_at_once_and_says_what_to_write(build, error, advice):
    with pytest.raises(error, match=re.escape(advice)):
        build()


def test_options_that_do_nothing_warn():
    with pytest.warns(UserWarning, match="never called"):
        flow = pipeline(a, on_error=print)
    with pytest.warns(UserWarning, match="does not apply to a pipeline"):
        run(flow, timeout=1, x=1)
    with pytest.warns(UserWarning, match="two gets no value for `y`"):
        assert run(make("two", "x", "y"), x=1).output == "two(1)"


def test_a_lone_parameter_takes_the_previous_output_and_an_agent_may_repeat():
    assert run(a >> b >> a, x="in").output == "a(b(a(in)))"


def test_a_name_means_the_latest_output_and_then_the_input():
    result = run(a >> a >> make("end", "a", "x"), x="in", a="hidden")
    assert result.output == 'end({"a": "a(a(in))", "x": "in"})'


def test_in_and_after_a_group_a_name_comes_first_and_then_the_previous_output():
    result = run(a >> (b | make("d", "other")) >> make("end", "all"), x="in")
    assert result.output == "end({'b': 'b(in)', 'd': 'd(a(in))'})"


async def test_members_overlap_and_are_merged_by_name():
    both_started = asyncio.Barrier(2)

    async def meet(prompt):
        await both_started.wait()
        return "found"

    news, posts = make("news", "query", script=meet), make("posts", "query", script=meet)
    flow = pipeline(parallel(news, posts) >> make("merge", "posts", "news"), timeout=20, retry=1)
    result = await arun(flow, query="q")
    assert result.output == 'merge({"posts": "found", "news": "found"})'


async def test_a_chain_in_a_group_does_not_wait_for_a_slow_sibling():
    second_ran = asyncio.Event()

    @step
    async def second(text: str) -> str:
        second_ran.set()
        return text.upper()

    @step(timeout=20, retry=1)
    async def slow(x: str) -> str:
        await second_ran.wait()
        return "slow"

    routed = make("kind", "x", script="k") >> branch(k=b)
    result = await arun(parallel(slow, a >> second, routed), x="in")
    assert result.output == {"slow": "slow", "second": "A(IN)", "branch[k]": "b(in)"}


def test_a_member_never_sees_a_sibling():
    result = run(parallel(a, make("d", "a"), max_concurrency=1), x=1, a="input")
    assert result.output == {"a": "a(1)", "d": "d(input)"}


async def test_started_siblings_finish_before_a_group_fails():
    failed = asyncio.Event()

    def fail(prompt):
        failed.set()
        raise ValueError("boom")

    async def late(prompt):
        await failed.wait()
        await asyncio.sleep(0.05)
        return "late"

    with pytest.raises(PipelineFailure) as caught:
        await arun(make("slow", script=late) | make("bad", script=fail, retry=1))
    assert (caught.value.node_name, caught.value.partial) == ("bad", {"slow": "late"})
    assert caught.value.failures == {"bad": caught.value.cause}


def test_a_collected_failure_is_a_value_in_its_place():
    group = parallel(a, make("bad", script=broken), on_error="collect")
    assert run(group, x=1).output == {
        "a": "a(1)",
        "bad": Failure("parallel#0/bad", "error", "ValueError", "boom", 3),
    }


async def test_cancelling_a_run_leaves_no_task():
    started = asyncio.Barrier(3)

    async def hang(prompt):
        await started.wait()
        await asyncio.Event().wait()

    before = asyncio.all_tasks()
    running = asyncio.create_task(arun(make("p", script=hang) | make("q", script=hang)))
    await started.wait()
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert asyncio.all_tasks() == before


@pytest.mark.parametrize(
    ("label", "returns", "output"),
    [
        ("billing", str, "billing(the ticket)"),
        (" Billing\n", str, "billing(the ticket)"),
        ('{"category": "tech"}', dict, "tech({'category': 'tech'})"),
        ('{"category": []}', dict, "other({'category': []})"),
        ("else", str, "other(else)"),
    ],
)
def test_a_branch_takes_one_route(label, returns, output):
    routes = branch(
        billing=make("billing", "ticket"), tech=make("tech", "why"), default=make("other", "why")
    )
    classify = make("classify", "ticket", script=label, returns=returns)
    assert run(classify >> routes, ticket="the ticket").output == output


def test_a_branch_with_no_route_raises_unwrapped():
    handler = make("handler", "x")
    with pytest.raises(BranchError) as caught:
        run(make("classify", script="KEY") >> branch(key=handler, Key=handler))
    assert (caught.value.branch_name, caught.value.key) == ("branch[key,Key]", "KEY")
    assert asked(handler) == []
