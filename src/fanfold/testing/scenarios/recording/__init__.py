"""A stored conversation, written as a scenario."""
