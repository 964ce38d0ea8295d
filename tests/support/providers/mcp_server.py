"""An MCP server that speaks one version of the protocol, where the official SDK's speaks them all.

`mcp_server.py VERSION TOOLS` speaks stdio. TOOLS is a JSON file with each tool's name and the result that it returns.
A tool's description is its name, which shows what an alias stands for.
"""

import json
import sys
from pathlib import Path
from typing import Any

# The older protocol begins with a handshake. The newer has none, and each request states its version.
OLDER, NEWER = "2025-11-25", "2026-07-28"
METHOD_NOT_FOUND, INVALID_PARAMS = -32601, -32602


def answer(version: str, tools: dict[str, Any], request: Any) -> dict[str, Any]:
    method, params = request["method"], request.get("params") or {}
    head = {"jsonrpc": "2.0", "id": request["id"]}
    result = _result(version, tools, method, params)
    if result is None:
        return {**head, "error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}}
    if version == OLDER:
        return {**head, "result": result}
    if params.get("_meta", {}).get("io.modelcontextprotocol/protocolVersion") != NEWER:
        return {**head, "error": {"code": INVALID_PARAMS, "message": "The request does not state its version"}}
    return {**head, "result": {**result, "resultType": "complete", "ttlMs": 0, "cacheScope": "private"}}


def _result(version: str, tools: dict[str, Any], method: str, params: Any) -> dict[str, Any] | None:
    capabilities = {"tools": {}}
    if method == "initialize" and version == OLDER:
        return {"protocolVersion": OLDER, "capabilities": capabilities, "serverInfo": {"name": "shop", "version": "1"}}
    if method == "ping" and version == OLDER:
        return {}
    if method == "server/discover" and version == NEWER:
        return {"supportedVersions": [NEWER], "capabilities": capabilities}
    if method == "tools/list":
        return {"tools": [{"name": name, "description": name, "inputSchema": {"type": "object"}} for name in tools]}
    if method == "tools/call":
        return tools.get(params["name"], {**text("No such tool"), "isError": True})
    return None


def text(words: str) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": words}]}


def command(version: str, tools: dict[str, Any], directory: Path) -> list[str]:
    """The command that serves these tools over stdio."""
    path = directory / "tools.json"
    path.write_text(json.dumps(tools))
    return [sys.executable, __file__, version, str(path)]


def main(version: str, path: str) -> None:
    tools = json.loads(Path(path).read_text())
    for line in sys.stdin:
        message = json.loads(line)
        if "id" in message:
            print(json.dumps(answer(version, tools, message)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
