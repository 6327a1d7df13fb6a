"""Examples that are learned from stored conversations, for `fanfold learn`."""
