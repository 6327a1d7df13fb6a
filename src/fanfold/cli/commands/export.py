from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from fanfold.cli import output
from fanfold.cli.options import StoreUrl

if TYPE_CHECKING:
    from fanfold.engine.store import Store


class Format(StrEnum):
    jsonl = "jsonl"
    csv = "csv"


def export(
    run_id: Annotated[str, typer.Argument(metavar="RUN", help="As `fanfold runs` lists it.")],
    step: Annotated[
        str | None, typer.Option(metavar="NAME", help="The map, if the run has several.")
    ] = None,
    format: Annotated[Format, typer.Option(help="JSON Lines, or CSV.")] = Format.jsonl,
    store: StoreUrl = None,
) -> None:
    """Write the items of a pipeline's run, a row an item.

    A row has index, input, output, error and cost_usd. In CSV, each field of a typed output is a
    column. A run with no map has one row.

    \b
    Example:
      fanfold export nightly-7 --format csv > invoices.csv
    """
    from fanfold.cli.spreadsheet import write_csv
    from fanfold.cli.stores import ask_store
    from fanfold.pipelines.export.rows import export_rows

    async def write(opened: "Store") -> None:
        rows = export_rows(opened.of(None), run_id, step)
        if format is Format.csv:
            return await write_csv(rows)
        with output.json_lines(True) as emit:
            assert emit is not None
            async for row in rows:
                emit(row)
        return None

    ask_store(store, write)
