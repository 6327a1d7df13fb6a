from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fanfold.cli import output
from fanfold.cli.options import AsJson, ProjectFilter, StoreUrl

if TYPE_CHECKING:
    from fanfold.engine.journal import RunInfo
    from fanfold.engine.store import Store
    from fanfold.engine.usage import Usage

_SHOWN = 30


def runs(
    conversation: Annotated[
        str | None, typer.Option(metavar="ID", help="Only this conversation's turns.")
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=10**9, help=f"Default: {_SHOWN}, or all with --json."),
    ] = None,
    project: ProjectFilter = None,
    store: StoreUrl = None,
    as_json: AsJson = False,
) -> None:
    """List the stored runs, newest first.

    \b
    Example:
      fanfold runs --limit 5
    """
    from fanfold.cli.stores import ask_store

    most = limit or (None if as_json else _SHOWN)

    async def read(opened: "Store") -> "tuple[list[RunInfo], dict[str, Usage]]":
        listed = await opened.runs(conversation=conversation, limit=most and most + 1)
        return listed, await opened.usage([run.spec.id for run in listed])

    found, used = ask_store(store, read, project)
    with output.json_lines(as_json) as emit:
        if emit is not None:
            for run in found[:most]:
                emit(_as_data(run) | {"cost_usd": used[run.spec.id].cost_usd})
        elif not found:
            output.note("No runs are stored. `fanfold chat` and `fanfold run` make them.")
        else:
            output.say(_table(found[:most], used))
            if any(run.status == "waiting" and run.spec.kind == "pipeline" for run in found[:most]):
                output.note("`fanfold trace RUN` shows the questions of a run that is waiting.")
            if len(found) > len(found[:most]):
                output.note("There are older runs; raise --limit to see them.")


def _as_data(run: "RunInfo") -> dict[str, Any]:
    return {
        "run": run.spec.id,
        "name": run.spec.name,
        "conversation": run.spec.conversation,
        "status": run.status,
        "failed": run.has_failures,
        "started": datetime.fromtimestamp(run.started, UTC).isoformat(timespec="milliseconds"),
    }


def _table(found: "list[RunInfo]", used: "dict[str, Usage]") -> str:
    """Plain columns, so that no id is ever cut short."""
    rows = [("RUN", "NAME", "STATUS", "STARTED", "COST", "CONVERSATION")]
    for run in found:
        status = "with failures" if run.has_failures and run.status == "completed" else run.status
        started = f"{datetime.fromtimestamp(run.started):%Y-%m-%d %H:%M:%S}"
        name = output.one_line(run.spec.name)
        usage = used[run.spec.id]
        cost = (output.dollars(usage.cost_usd) or "unknown") if usage.model_calls else "-"
        rows.append((run.spec.id, name, status, started, cost, run.spec.conversation or ""))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
