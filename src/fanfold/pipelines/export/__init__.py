"""The export of a run's items from the store, without the pipeline's code."""
