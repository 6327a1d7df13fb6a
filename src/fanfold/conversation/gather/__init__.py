"""GATHER: reading fields out of messages, checking them, and asking for the rest."""
