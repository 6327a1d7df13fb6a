"""Learning examples from stored conversations, for `fanfold learn`."""
