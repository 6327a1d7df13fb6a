"""What gathering keeps between turns."""

from typing import Any

from pydantic import BaseModel, Field


class GatherState(BaseModel):
    """`asked` names the fields that the next message answers, and `failures` counts the values
    that a field's rule has rejected in a row. `inferred` values await the customer's yes, and a
    `declined` field is not inferred again.
    """

    asked: list[str] = Field(default_factory=list)
    failures: dict[str, int] = Field(default_factory=dict)
    inferred: dict[str, Any] = Field(default_factory=dict)
    declined: list[str] = Field(default_factory=list)
