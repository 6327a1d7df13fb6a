import json
from enum import StrEnum
from typing import Annotated, Any

import typer

from fanfold.cli import output
from fanfold.cli.options import AsJson, ProjectFilter, StoreUrl
from fanfold.engine.errors import SettingsError


class DoubtOutcome(StrEnum):
    DONE = "done"
    NOT_DONE = "not-done"


def doubts(
    conversation: Annotated[
        str | None, typer.Option(metavar="ID", help="Only this conversation's calls.")
    ] = None,
    run: Annotated[
        str | None, typer.Option("--run", metavar="RUN", help="Only this run's calls.")
    ] = None,
    project: ProjectFilter = None,
    store: StoreUrl = None,
    as_json: AsJson = False,
) -> None:
    """List the calls that may or may not have acted, oldest first.

    \b
    Example:
      fanfold doubts --json
    """
    from fanfold.cli.stores import ask_store
    from fanfold.engine.doubts import list_doubts

    found = ask_store(
        store, lambda opened: list_doubts(opened, conversation=conversation, run=run), project
    )
    with output.json_lines(as_json) as emit:
        if emit is not None:
            for call in found:
                emit(call)
        elif not found:
            output.note("No call is in doubt.")
        else:
            output.say("\n".join(map(_described, found)))
            output.note("Find out whether each acted, then: fanfold settle KEY done|not-done")


def settle(
    key: Annotated[str, typer.Argument(metavar="KEY", help="As `fanfold doubts` lists it.")],
    outcome: Annotated[
        DoubtOutcome, typer.Argument(metavar="done|not-done", help="Whether it acted.")
    ],
    result: Annotated[
        str | None, typer.Option(metavar="JSON", help="What a call that was done returned.")
    ] = None,
    project: ProjectFilter = None,
    store: StoreUrl = None,
    as_json: AsJson = False,
) -> None:
    """Say whether a call in doubt acted, so that the work can go on.

    \b
    Example:
      fanfold settle 3f9a1c0b7d2e4a68b5c1d0e9f8a7b6c5 done --result '{"receipt": "R-77"}'
    """
    from fanfold.cli.stores import ask_store
    from fanfold.engine import doubts

    try:
        value = None if result is None else json.loads(result)
    except (ValueError, RecursionError):
        raise SettingsError(f"--result takes JSON, got {result!r:.80}") from None
    done = outcome is DoubtOutcome.DONE
    call = ask_store(
        store, lambda opened: doubts.settle(opened, key, done=done, result=value), project
    )
    with output.json_lines(as_json) as emit:
        if emit is not None:
            emit(call)
            return
        output.say(f"Settled {output.one_line(call['tool'])} as {'done' if done else 'not done'}.")
        if call["conversation"] is None:
            output.note(f"To go on: fanfold resume {call['run']}")


def _described(call: dict[str, Any]) -> str:
    where = f"conversation {call['conversation']}, " if call["conversation"] else ""
    arguments = json.dumps(call["arguments"], ensure_ascii=False)
    return (
        f"{call['key']}  {output.one_line(call['tool'])} {arguments}\n"
        f"  {where}run {call['run']}, {call['started']}"
    )
