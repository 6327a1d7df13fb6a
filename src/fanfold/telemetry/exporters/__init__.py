"""The built-in trace exporters."""
