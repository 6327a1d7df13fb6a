"""How one agent runs: its flow or its model, its tools, and its rules."""

from fanfold.conversation.agents.answers import accepts
from fanfold.conversation.agents.guarding import guard_handoff, guard_output, screen_input
from fanfold.conversation.agents.lifecycle import (
    handle_error,
    run_agent,
    start_agent,
    try_complete,
)
from fanfold.conversation.agents.model import converse, history_messages
from fanfold.conversation.agents.prompts import system_prompt

__all__ = [
    "accepts",
    "converse",
    "guard_handoff",
    "guard_output",
    "handle_error",
    "history_messages",
    "run_agent",
    "screen_input",
    "start_agent",
    "system_prompt",
    "try_complete",
]
