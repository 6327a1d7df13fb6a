import time
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fanfold.cli import output
from fanfold.cli.options import AsJson, ProjectPath, StoreUrl

if TYPE_CHECKING:
    from fanfold.project.learning.learner import Learned
    from fanfold.project.learning.proposals import Proposal

_NOT_IN_USE = (
    "no turn of this project goes by the local detector, so its examples change nothing yet; "
    'set detector = "cascade" in fanfold.toml, and the model is asked only when it is not sure'
)


def learn(
    path: ProjectPath,
    since: Annotated[
        str | None, typer.Option(metavar="AGE", help="Only the last 12h or 30d, say. Default: all.")
    ] = None,
    write: Annotated[bool, typer.Option("--write", help="Change examples.jsonl.")] = False,
    store: StoreUrl = None,
    as_json: AsJson = False,
) -> None:
    """Propose examples from stored conversations, with the score before and after.

    \b
    Example:
      fanfold learn desk --since 7d --write
    """
    from fanfold.cli.session import session
    from fanfold.cli.views.learned import print_learned
    from fanfold.project.folder import load_folder
    from fanfold.project.labelling import uses_detector
    from fanfold.project.learning import learner
    from fanfold.project.services import services_of
    from fanfold.settings.ages import age_in_seconds

    start = 0.0 if since is None else time.time() - age_in_seconds(since, "--since")
    with output.json_lines(as_json) as emit:
        folder = load_folder(path, {"store": store})
        services = services_of(folder)  # no `Project`, which would need the model's key
        with session(services.store.aclose) as opened:
            learned = opened.wait(learner.learn(folder, services, since=start, write=write))
        if emit is not None:
            emit(_as_data(learned))
        else:
            print_learned(learned)
    if not uses_detector(services):
        output.warn(_NOT_IN_USE)


def _as_data(learned: "Learned") -> dict[str, Any]:
    """A removed line's words are not repeated, since they may be an erased customer's."""
    return {
        "added": [_proposal(each) for each in learned.added],
        "left_out": [_proposal(each) | {"reason": each.reason} for each in learned.left_out],
        "removed": [{"line": e.case.line, "reason": why} for e, why in learned.removed.items()],
        "reached": [{"text": each.text, "intents": each.intents} for each in learned.reached],
        "before": learned.before and asdict(learned.before),
        "after": learned.after and asdict(learned.after),
        "elsewhere": learned.elsewhere,
        "no_room": learned.no_room,
        "written": learned.written,
    }


def _proposal(proposal: "Proposal") -> dict[str, Any]:
    keys = ("text", "intents", "conversation", "source")
    return {key: getattr(proposal.lesson, key) for key in keys} | {"count": proposal.count}
