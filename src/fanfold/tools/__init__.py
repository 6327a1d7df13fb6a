"""Tools: Python functions, HTTP endpoints and MCP servers behind one seam."""
