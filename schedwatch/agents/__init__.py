"""The commands as MCP tools."""
