"""Every stored model of a conversation, and nothing else."""
