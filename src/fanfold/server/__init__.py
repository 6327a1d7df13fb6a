"""The HTTP API and the console. Nothing here is public but the routes."""
