"""How one agent takes its turn: its flow or its model, its tools, and the requests it routes."""
