"""An agent that runs as a FLOW."""
