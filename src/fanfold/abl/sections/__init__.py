"""One reader for each section of an agent."""
