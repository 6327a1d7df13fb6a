"""The rules that an agent works under: constraints, guardrails and sensitive values."""
