"""The ways in which a plan can serve its requests."""

from dataclasses import dataclass

from fanfold.conversation.state.thread import StrategyName


@dataclass(frozen=True, slots=True)
class Strategy:
    """How a plan runs its tasks.

    Under a `concurrent` strategy the tasks are the branches of a fan-out. One that `uses_needs`
    orders them by what each needs, and with `applies_returns` a delegate's RETURNS are written.
    """

    name: StrategyName
    description: str
    concurrent: bool = False
    uses_needs: bool = False
    applies_returns: bool = True


STRATEGIES: dict[StrategyName, Strategy] = {
    strategy.name: strategy
    for strategy in (
        Strategy("parallel", "to run them side by side", concurrent=True, applies_returns=False),
        Strategy(
            "graph",
            "to run each as soon as those that it needs have ended",
            concurrent=True,
            uses_needs=True,
        ),
        Strategy("sequential", "to run them one after another"),
        Strategy("primary_queue", "to run the likeliest and queue the rest"),
        Strategy("disambiguate", "to let the customer choose from a menu"),
        Strategy("guess", "to ask the customer what was meant"),
        Strategy("model", "to leave the choice to the model"),
        Strategy("single", "to run only one"),
        Strategy("none", "to run nothing"),
    )
}


def fans_out(name: StrategyName) -> bool:
    return STRATEGIES[name].concurrent
