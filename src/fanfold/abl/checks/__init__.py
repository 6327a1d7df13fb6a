"""Checks that need a whole agent, or several."""
