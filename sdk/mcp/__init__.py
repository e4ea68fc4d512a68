"""`signoff mcp`: the gate in front of an MCP server."""
