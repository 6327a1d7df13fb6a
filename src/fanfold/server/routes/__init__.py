"""The routes: they parse, call the service, and render."""
