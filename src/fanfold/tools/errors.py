"""Why a tool cannot be called."""

from fanfold.engine.errors import StepError

SANDBOX_ADVICE = (
    "fanfold does not isolate code, so it does not run `sandbox` tools; "
    "move the code to a function of the same name in tools.py"
)


def bad_arguments(tool: str, why: str) -> StepError:
    """The caller's mistake. Its text goes back to a model, which may try again."""
    return StepError(f"bad arguments for {tool}: {why}", code="validation_error", permanent=True)


def misconfigured(why: str) -> StepError:
    return StepError(why, code="misconfigured", permanent=True)
