"""Options, checked when a pipeline is built."""

from fanfold.engine.retry import RetryPolicy
from fanfold.pipelines.nodes import OnError


def retry_policy(retry: int | RetryPolicy | None) -> RetryPolicy | None:
    if retry is None or isinstance(retry, RetryPolicy):
        return retry
    if not isinstance(retry, int):
        raise TypeError(f"retry must be a number of attempts or a RetryPolicy, got {retry!r}")
    return RetryPolicy(max_attempts=retry)


def seconds(timeout: float | None) -> float | None:
    if timeout is not None and not isinstance(timeout, int | float):
        raise TypeError(f"timeout must be a number of seconds, got {timeout!r}")
    if timeout is not None and not timeout > 0:
        raise ValueError(f"timeout must be above 0 seconds, got {timeout}")
    return timeout


def dollars(budget_usd: float | None) -> float | None:
    if isinstance(budget_usd, bool) or not isinstance(budget_usd, int | float | None):
        raise TypeError(f"budget_usd must be a number of dollars, got {budget_usd!r}")
    if budget_usd is not None and not budget_usd >= 0:
        raise ValueError(f"budget_usd must be 0 dollars or more, got {budget_usd}")
    return budget_usd


def cap(max_concurrency: int | None) -> int | None:
    if max_concurrency is None or (isinstance(max_concurrency, int) and max_concurrency >= 0):
        return max_concurrency
    raise ValueError(f"max_concurrency must be a whole number or None, got {max_concurrency!r}")


def error_policy(on_error: OnError) -> OnError:
    if on_error not in ("raise", "collect"):
        raise ValueError(f'on_error must be "raise" or "collect", got {on_error!r}')
    return on_error
