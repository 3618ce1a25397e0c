"""A proxy that governs the tools of any stdio MCP server."""
