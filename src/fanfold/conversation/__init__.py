"""A conversation turn: detect, plan, execute, merge, and the agents that do the work."""
