"""Reading a run's items back from the store, without the pipeline's code."""
