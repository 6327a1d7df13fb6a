"""The Python front door: agents and steps, composed with `>>` and `|`."""
