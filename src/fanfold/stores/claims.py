"""Who may execute a run: the one decision that every store makes alike."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from fanfold.engine.errors import ConversationBusy, Fenced, RunBusy, SettingsError
from fanfold.engine.journal import ENDED, Behind, Claim, RunInfo, RunSpec, RunStatus


@dataclass(frozen=True, slots=True)
class StoredRun:
    """A run's row. The status in `info` is `interrupted` if its owner is gone.

    `steps` is how many records it had when it was last claimed.
    """

    seq: int
    info: RunInfo
    token: int
    resumes: int
    steps: int


def decide(
    spec: RunSpec,
    own: StoredRun | None,
    open_turn: RunInfo | None,
    *,
    reopen: Collection[RunStatus],
    token: int | None,
    now: float,
) -> Claim | RunInfo | Behind:
    """Answer `Journal.claim`. A granted claim has yet to be stored and given its history.

    `own` is the run of this id, and `open_turn` any other unfinished turn of the conversation.
    """
    if own is not None:
        check_same_run(spec, own.info.spec)
        if own.info.status in ENDED and own.info.status not in reopen:
            return own.info
        idle = own.info.status == "waiting" and not own.info.is_due(now)
        if idle and token is None and "waiting" not in reopen:
            return own.info
    if open_turn is not None:
        if open_turn.status == "interrupted" or open_turn.is_due(now):
            return Behind(open_turn)
        raise ConversationBusy(spec.conversation or "")
    if own is None:
        return Claim(spec, 1 if token is None else token, now)
    return _take_over(spec, own, token)


def sensitive_owner(spec: RunSpec) -> tuple[str, str]:
    """Return the scope and owner that a run's sensitive values are kept under."""
    return ("run", spec.id) if spec.conversation is None else ("conversation", spec.conversation)


def check_same_run(spec: RunSpec, stored: RunSpec) -> None:
    if spec.project and stored.project not in ("", spec.project):
        raise SettingsError(f"the run id {spec.id!r} is taken by another project; choose another")
    if (spec.kind, spec.conversation) != (stored.kind, stored.conversation):
        other = "a pipeline" if stored.kind == "pipeline" else "a turn of another conversation"
        raise SettingsError(f"the run id {spec.id!r} is taken by {other}; choose another")


def _take_over(spec: RunSpec, own: StoredRun, token: int | None) -> Claim:
    run = own.info
    if token is None and run.status == "running":
        raise RunBusy(spec.id)
    if token is not None and token <= own.token:
        raise Fenced(spec.id)
    previous: RunStatus = "interrupted" if run.status == "running" else run.status
    given = run.spec.input if spec.kind == "turn" else spec.input  # a turn ends as it began
    return Claim(
        replace(run.spec, name=spec.name, input=given, origin=spec.origin or run.spec.origin),
        own.token + 1 if token is None else token,
        run.started,
        previous,
        own.resumes + (previous == "interrupted"),
    )
