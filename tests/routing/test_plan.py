from typing import get_args

from hypothesis import given, settings
from hypothesis import strategies as st

from fanfold.conversation.routing.plan import Found, make_plan
from fanfold.conversation.routing.policy import Policy
from fanfold.conversation.routing.strategies import STRATEGIES
from fanfold.conversation.state.requests import Destination, TrackedRequest
from fanfold.conversation.state.thread import StrategyName

share = st.integers(0, 100).map(lambda hundredths: hundredths / 100)
routes = st.builds(
    Destination,
    kind=st.sampled_from(["handoff", "delegate"]),
    target=st.sampled_from("ABCD"),
    index=st.integers(0, 3),
    returns=st.sampled_from([True, True, True, False]),
)
asks = st.builds(
    TrackedRequest,
    text=st.sampled_from(["hello", "a cab"]),
    intent=st.sampled_from(["a", "b", "greeting", "unheard_of", None]),
    confidence=share | st.just(0.95),
    needs=st.just([]) | st.lists(st.integers(-1, 5), max_size=2),
    to=st.one_of(routes, routes, routes, st.none()),
    refusal=st.sampled_from([None, None, None, "its guard is false"]),
)
found = st.builds(
    Found,
    requests=st.lists(asks, max_size=6),
    source=st.sampled_from(["classifier", "fallback", "local", "calls", "flow"]),
    message=st.just("a cab"),
    relationship=st.sampled_from(["independent", "independent", "dependent", "ambiguous", None]),
)
policies = st.builds(
    Policy,
    enabled=st.sampled_from([True, True, True, False]),
    strategy=st.sampled_from(
        ["primary_queue", "sequential", "parallel", "disambiguate", "auto", "graph"]
    ),
    unknown_relationship=st.sampled_from(["parallel", "sequential", "disambiguate"]),
    max_intents=st.integers(1, 4),
    threshold=share,
    short_circuit=st.none() | share,
    guided=st.none() | share,
    decline=st.none() | share,
    veto_words=st.sampled_from([(), (), ("cab",)]),
    categories=st.just(frozenset("ab")),
    router=st.sampled_from([False, False, True]),
    no_fan_out=st.sampled_from([None, None, "it may not"]),
    can_defer=st.booleans(),
    has_tools=st.booleans(),
)


@settings(derandomize=True, max_examples=1500, deadline=None, database=None)
@given(found, policies)
def test_every_request_has_exactly_one_place_in_a_sound_plan(found, policy):
    plan = make_plan(found, policy)

    run = [index for task in plan.tasks for index in task.requests]
    placed = [*run, *plan.queued, *plan.menu, *plan.deferred, *(d.index for d in plan.dropped)]
    assert sorted(placed) == list(range(len(found.requests)))
    assert all(found.requests[index].to is not None for index in (*run, *plan.queued, *plan.menu))
    assert all(need < at for at, task in enumerate(plan.tasks) for need in task.needs)
    if plan.strategy in ("parallel", "graph"):
        assert policy.no_fan_out is None
        assert found.source != "flow"
        assert all(found.requests[index].to.returns for index in run)
    if plan.strategy == "parallel":
        assert plan.relationship == "independent"
    if plan.strategy == "model":
        assert policy.can_defer or found.source == "flow"


def test_every_strategy_name_has_a_row():
    assert set(STRATEGIES) == set(get_args(StrategyName))
