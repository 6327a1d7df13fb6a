"""Runs, steps, fan-out, retry, limits and events. Nothing here knows what an agent is."""
