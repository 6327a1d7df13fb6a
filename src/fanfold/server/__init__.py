"""The HTTP API, the console and the chat window. Nothing here is public but the routes."""
