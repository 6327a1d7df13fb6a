"""The customers' side of the server: who they are, what they may spend, and what they see."""
