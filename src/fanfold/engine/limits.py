"""The sizes past which input is refused."""

from dataclasses import dataclass

MB = 1024 * 1024


@dataclass(frozen=True, slots=True)
class Limits:
    """The keys of `[limits]`."""

    message_chars: int = 32_000
    file_bytes: int = MB
    request_bytes: int = MB
    model_reply_bytes: int = 4 * MB
    tool_result_bytes: int = MB
    step_result_bytes: int = 256 * MB
    attachment_bytes: int = 20 * MB
    nesting: int = 64
    map_items: int = 100_000
    model_calls_per_turn: int = 100
