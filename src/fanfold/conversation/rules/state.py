"""What constraints and memory keep between turns."""

from typing import Any

from pydantic import BaseModel, Field


class RulesState(BaseModel):
    """`failures` counts by constraint, and `returns` by the step that constraints went back to.

    `synced` holds the persistent paths as they were last loaded or saved, and `granted` the paths
    that a parent lent, as they came. A variable that differs from them has been written since.
    """

    failures: dict[str, int] = Field(default_factory=dict)
    returns: dict[str, int] = Field(default_factory=dict)
    synced: dict[str, Any] = Field(default_factory=dict)
    granted: dict[str, Any] = Field(default_factory=dict)
