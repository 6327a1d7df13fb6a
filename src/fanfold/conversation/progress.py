"""Where an agent stands in its own work. Stored with its thread, so every field has a default."""

from pydantic import BaseModel


class Progress(BaseModel):
    resting_triggers: list[int] = []
    """Escalation triggers whose transfer failed. Each rests until it has been false."""
