"""An MCP server on stdio, made with the official Python SDK."""

from datetime import date

from mcp.server.mcpserver import MCPServer

server = MCPServer("dates")


@server.tool()
def weekday(day: date) -> str:
    """Name the day of the week of a date."""
    return day.strftime("%A")


@server.tool()
def days_between(start: date, end: date) -> int:
    """Count the days from one date to another."""
    return (end - start).days


if __name__ == "__main__":
    server.run()
