"""Language models: one protocol, and an adapter for each way of reaching them."""

from fanfold.models.protocol import Message, Model, OutputSchema, Prompt, Reply, ToolCall, ToolSpec

__all__ = ["Message", "Model", "OutputSchema", "Prompt", "Reply", "ToolCall", "ToolSpec"]
