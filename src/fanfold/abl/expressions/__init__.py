"""One expression language, shared by conditions, values and templates."""
