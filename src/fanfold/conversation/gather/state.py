"""What gathering keeps between turns."""

from typing import Any

from pydantic import BaseModel


class GatherState(BaseModel):
    """`asked` names the fields that the next message answers, and `failures` counts the values
    that a field's rule has rejected in a row. `inferred` values await the customer's yes, and a
    `declined` field is not inferred again.
    """

    asked: list[str] = []
    failures: dict[str, int] = {}
    inferred: dict[str, Any] = {}
    declined: list[str] = []
