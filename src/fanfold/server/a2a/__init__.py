"""A2A at the server: the project offered as an agent, and callbacks from remote ones."""
