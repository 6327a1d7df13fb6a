"""GATHER: reading fields out of messages, checking them, and asking for the rest.

A thread's state holds this package's own, so its modules name `Activation` in annotations only.
"""

from fanfold.conversation.gather.asking import (
    ask_for,
    briefing,
    correction_notice,
    expect,
    fits,
    prompt_for,
)
from fanfold.conversation.gather.extraction import extract, infer, record_fields
from fanfold.conversation.gather.fields import awaited, clear_fields, end_gathering, missing
from fanfold.conversation.gather.results import Extraction, Rejection
from fanfold.conversation.gather.schema import GATHER_TOOL, gather_tool

__all__ = [
    "GATHER_TOOL",
    "Extraction",
    "Rejection",
    "ask_for",
    "awaited",
    "briefing",
    "clear_fields",
    "correction_notice",
    "end_gathering",
    "expect",
    "extract",
    "fits",
    "gather_tool",
    "infer",
    "missing",
    "prompt_for",
    "record_fields",
]
