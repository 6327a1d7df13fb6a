"""`budget_usd`: from the pipeline that sets it to the run that keeps it."""

from fanfold.engine.budget import Budget
from fanfold.engine.errors import StepError
from fanfold.engine.run import Run
from fanfold.engine.threads import in_thread
from fanfold.models.budgeting import require_tariff
from fanfold.pipelines.chains import Chain
from fanfold.pipelines.errors import PipelineFailure
from fanfold.pipelines.flow import Host
from fanfold.pipelines.nodes import Node


def limit_of(node: Node) -> float | None:
    """The lowest that it, or a pipeline in it, has."""
    limits = (each.budget_usd for each in node._walk() if isinstance(each, Chain))
    return min((each for each in limits if each is not None), default=None)


def budget_for(node: Node, run: Run) -> Budget | None:
    return None if (limit := limit_of(node)) is None else Budget(limit, run.usage)


async def require_prices(node: Node, host: Host) -> None:
    """Raises `SettingsError` if it has a budget, and names a model with no known price."""
    if limit_of(node) is not None:
        models = [model for each in node._walk() for model in each._models(host)]
        await in_thread(lambda: list(map(require_tariff, models)))


def budget_spent(run: Run) -> PipelineFailure:
    assert run.budget is not None
    limit, spent = run.budget.limit, run.usage.cost_usd
    if spent is None:
        why = (
            f"its budget of ${limit:g} cannot be kept, since a call's cost is not known: its model "
            "has no price, or its server counted no tokens. To go on, resume with no budget_usd"
        )
    else:
        why = (
            f"${spent:.4g} of its budget of ${limit:g} is spent, which leaves too little for "
            "another call. Finished work is stored; raise budget_usd and resume"
        )
    return PipelineFailure(run.id, run.budget.refused_at or "", StepError(why, code="budget"))
