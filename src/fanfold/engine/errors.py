"""The exceptions, sorted by whose fault they are and by what they end."""

import math
from collections.abc import Sequence

IN_DOUBT = "in_doubt"
UNANSWERED = (IN_DOUBT, "timeout", "unstorable", "limit")
"""The codes of failures that never show whether a call has acted."""


class FanfoldError(Exception):
    """An error whose text is meant for the user: it says what happened and what to do."""

    @property
    def facts(self) -> dict[str, object]:
        """JSON data that is stored with a run that it ends, for a caller on another machine."""
        return {}


class SettingsError(FanfoldError, ValueError):
    """Wrong use or wrong settings. A command ends with exit status 2."""


class ConversationBusy(FanfoldError):
    """Another turn of this conversation is running, here or in another process."""

    def __init__(self, conversation: str) -> None:
        super().__init__(
            f"Fan-out already in progress for this session: conversation {conversation} is busy. "
            'Send the message again when its turn has ended, or set on_busy = "wait".'
        )
        self.conversation = conversation


class RunBusy(FanfoldError):
    """A living process is executing this run."""

    def __init__(self, run_id: str) -> None:
        super().__init__(f"run {run_id} is busy: it is being executed right now")
        self.run_id = run_id


class RunNotFound(FanfoldError, LookupError):
    """The store has no run of this id."""

    def __init__(self, run_id: str) -> None:
        super().__init__(f"no run {run_id!r} in this store; `fanfold runs` lists them")
        self.run_id = run_id


class DoubtNotFound(FanfoldError, LookupError):
    """The store has no call in doubt under this key."""

    def __init__(self, key: str) -> None:
        super().__init__(
            f"no call {key!r:.80} is in doubt; it may be settled already. "
            "`fanfold doubts` and GET /v1/doubts list them"
        )


class StepError(FanfoldError):
    """One attempt at a step failed, for a reason that the retry loop can act on.

    `code` sorts the failure (`rate_limit`, `auth_failure`, `network_error`, `timeout`, ...).
    A `permanent` error is not tried again. `retry_after` is the least wait, in seconds.
    `may_have_acted` says that the call may have reached its target, and gave no usable answer.
    """

    def __init__(
        self,
        message: str,
        *,
        code: str = "error",
        permanent: bool = False,
        retry_after: float | None = None,
        may_have_acted: bool = False,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.permanent = permanent
        self.retry_after = retry_after
        self.may_have_acted = may_have_acted or code in UNANSWERED


class StepTimeout(StepError, TimeoutError):
    """An attempt ran out of time."""

    def __init__(self, message: str, *, permanent: bool = False) -> None:
        super().__init__(message, code="timeout", permanent=permanent)


class LimitExceeded(StepError):
    """Something passed one of the `[limits]`."""

    def __init__(self, what: str, setting: str, limit: int) -> None:
        super().__init__(
            f"{what} is over the limit of {limit:,}; raise `{setting}` under [limits] to allow it",
            code="limit",
            permanent=True,
        )
        self.setting = setting


class RunAborted(FanfoldError):
    """The run cannot go on here. No step retries it, falls back on it or records it."""


class StoreError(RunAborted):
    """The store is locked, damaged, full, unreachable or from a newer release."""


class Unreachable(StoreError):
    """The store, or a service that runs depend on, does not answer. It may well come back."""


class Fenced(StoreError):
    """Another owner has taken this run over, or it was erased, so the write was refused."""

    def __init__(self, run_id: str) -> None:
        super().__init__(f"run {run_id} was taken over or erased; this process may not write to it")
        self.run_id = run_id


class ChangedRun(RunAborted):
    """A resumed run differs from the one that was stored."""


class Interrupted(RunAborted):
    """The run was stopped so that its process could end. It can be resumed."""

    def __init__(self, run_id: str) -> None:
        super().__init__(f"interrupted; finished work is stored: fanfold resume {run_id}")
        self.run_id = run_id


class Suspended(RunAborted):
    """A step waits for something from outside, until `due` at the latest. Its siblings finish,
    and unless it `stops_queue`, those that have yet to start do so too.
    """

    stops_queue = False

    def __init__(self, due: float = math.inf) -> None:
        super().__init__("the run is waiting for a result from outside")
        self.due = due
        self.outcomes: Sequence[object] = ()
        """Those of the fan-out that it has last come out of."""
