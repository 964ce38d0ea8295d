"""A library's front desk: a plain tool-calling loop, on Python's standard library alone."""

import json
import os
import sys
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

Json = dict[str, Any]

BASE_URL = os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1")
API_KEY = os.environ.get("OPENAI_API_KEY", "")
# agent-steps answers for the model `demo` itself, so that this runs with no key.
MODEL = "gpt-4o-mini" if API_KEY else "demo"
INSTRUCTIONS = "You work at a library's front desk. Use your tools, and answer briefly."
MOST_MODEL_CALLS = 10

SHELVES = {"Dracula": "A3", "Emma": "B1", "Frankenstein": "A4"}
LOANS = Path(__file__).with_name("loans.txt")


def find_book(title: str) -> Json:
    """Say which shelf a book is on."""
    return {"title": title, "shelf": SHELVES[title]}


def lend_book(title: str, days: int) -> Json:
    """Lend a book for some days."""
    shelf = SHELVES[title]
    with LOANS.open("a", encoding="utf-8") as loans:
        loans.write(f"{title}, {days} days\n")
    return {"lent": title, "days": days, "shelf": shelf}


def describe(function: Callable[..., Json], **types: str) -> Json:
    properties = {name: {"type": kind} for name, kind in types.items()}
    parameters = {"type": "object", "properties": properties, "required": list(types)}
    definition = {"name": function.__name__, "description": function.__doc__, "parameters": parameters}
    return {"type": "function", "function": definition}


FUNCTIONS: dict[str, Callable[..., Json]] = {"find_book": find_book, "lend_book": lend_book}
TOOLS = [describe(find_book, title="string"), describe(lend_book, title="string", days="integer")]


def ask_model(messages: list[Json]) -> Json:
    body = json.dumps({"model": MODEL, "messages": messages, "tools": TOOLS}).encode()
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {API_KEY}"}
    request = urllib.request.Request(f"{BASE_URL.rstrip('/')}/chat/completions", body, headers)
    try:
        with urllib.request.urlopen(request) as response:
            reply = json.load(response)
    except urllib.error.HTTPError as error:
        sys.exit(f"The model call failed with status {error.code}: {error.read().decode()}")
    except urllib.error.URLError as error:
        sys.exit(f"The model cannot be reached: {error.reason}")
    if "error" in reply:
        sys.exit(f"The model call failed: {reply['error']['message']}")
    message: Json = reply["choices"][0]["message"]
    return message


def run_tool(name: str, arguments: str) -> Json:
    """A mistake goes back to the model, which can then correct it."""
    try:
        return FUNCTIONS[name](**json.loads(arguments))
    except KeyError as unknown:
        return {"error": f"There is no {unknown}. The books are: {', '.join(SHELVES)}."}
    except (TypeError, ValueError) as error:
        return {"error": f"The arguments are wrong: {error}"}


def answer(conversation: list[Json]) -> str:
    messages = [{"role": "system", "content": INSTRUCTIONS}, *conversation]
    for _ in range(MOST_MODEL_CALLS):
        reply = ask_model(messages)
        if not reply.get("tool_calls"):
            return reply["content"] or ""
        messages.append(reply)
        for call in reply["tool_calls"]:
            result = run_tool(call["function"]["name"], call["function"]["arguments"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
    sys.exit(f"There was no answer after {MOST_MODEL_CALLS} model calls.")


def read_conversation() -> list[Json]:
    # A `command` agent is given the whole conversation in a file, with the new message last.
    if path := os.environ.get("AGENT_STEPS_MESSAGES"):
        conversation: list[Json] = json.loads(Path(path).read_text(encoding="utf-8"))
        return conversation
    text = " ".join(sys.argv[1:])
    if not text:
        text = input("You: ") if sys.stdin.isatty() else sys.stdin.read()
    return [{"role": "user", "content": text}]


if __name__ == "__main__":
    if not API_KEY and "OPENAI_BASE_URL" not in os.environ:
        sys.exit("Set OPENAI_API_KEY, or use the demo model: agent-steps run -- python3 agent.py")
    print(answer(read_conversation()))
