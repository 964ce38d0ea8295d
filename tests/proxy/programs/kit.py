"""What the programs that tests write have at hand. They leave their tracks in the working directory."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from client import Chat, ToolCall, send


def message() -> str:
    return sys.stdin.read()


def chat(**options: Any) -> Chat:
    return Chat(**{"api": os.environ["TEST_API"], "stream": os.environ["TEST_STREAM"] == "True", **options})


def really(call: ToolCall) -> Any:
    """Runs a tool. Its result says how many have run, so a new result differs from a recorded one."""
    log = Path("ran.jsonl")
    with log.open("a") as file:
        print(json.dumps([call.name, call.arguments]), file=file)
    return {"order": call.arguments.get("id"), "run": len(log.read_text().splitlines())}


def wrapped(call: ToolCall, run: Callable[[ToolCall], Any] = really) -> Any:
    """Runs a tool as the packages' `tool` does."""
    started = report("start", name=call.name, input=call.arguments)
    if recorded := started.get("recorded"):
        return recorded["output"] if "output" in recorded else {"failed": recorded["error"]}
    try:
        output = run(call)
    except ValueError as error:
        report("end", id=started["id"], error=str(error))
        return {"failed": str(error)}
    report("end", id=started["id"], output=output)
    return output


def report(step: str, **body: Any) -> Any:
    url = f"{os.environ['AGENT_STEPS_PROXY']}/tools/{step}"
    with send(url, json.dumps(body).encode(), {"Content-Type": "application/json"}) as response:
        answer = response.read()
    assert response.status == (200 if step == "start" else 204), answer
    return json.loads(answer or "null")
