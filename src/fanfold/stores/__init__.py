"""Where runs and conversations are kept: one module per database."""
