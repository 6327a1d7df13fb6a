"""What a supervisor does: from a message to requests, a plan, its tasks and one reply."""
