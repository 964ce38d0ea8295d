"""An MCP server on the official SDK. `shop.py` speaks stdio, and `shop.py PORT` streamable HTTP.

It appends what happens to `shop.log` in the working directory.
"""

import os
import sys
from pathlib import Path

import anyio
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("shop")


def note(event):
    with Path("shop.log").open("a") as log:
        print(event, file=log)


@server.tool()
def stock(sku: str) -> dict:
    """Count an item."""
    note("stock")
    if sku != "lamp":
        raise ToolError(f"No item {sku}")
    return {"sku": sku, "count": 3}


@server.tool()
def photo() -> Image:
    return Image(data=b"\x89PNG photo", format="png")


@server.tool()
async def hang() -> str:
    note("hanging")
    try:
        await anyio.sleep(100)
    finally:
        note("stopped")
    return "Too late."


@server.tool()
def crash() -> str:
    os._exit(3)


note("started")
if len(sys.argv) > 1:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
