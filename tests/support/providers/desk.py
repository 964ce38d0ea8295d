"""One server that many tests share. Each writes its own configuration, which applies to the next turn."""

import json
import uuid
from collections.abc import Sequence
from typing import Any

from ..agents import ToolServer
from ..server import Server
from .wire import ANSWER

QUESTION = "Where is order 123?"
FOLLOW_UP = "And order 124?"
INSTRUCTIONS = "You work at a help desk."

# A current model on each API.
MODELS = {
    "chat": "openai:gpt-5.4-mini",
    "responses": "openai:gpt-6.2-sol",
    "anthropic": "anthropic:claude-sonnet-5-5",
    "gemini": "gemini:gemini-3.5-flash",
}
OLDER_CLAUDE = "anthropic:claude-haiku-4-5"
# Other makers' models behind Chat Completions.
COMPATIBLE = {
    "deepseek": "openai:deepseek-v4-pro",
    "google": "openai:gemini-3.5-flash",
    "mistral": "openai:magistral-medium-latest",
    "openrouter": "openai:anthropic/claude-sonnet-5",
}


class Desk:
    """A new conversation with the agent `desk`, which may use the HTTP tools `lookup` and, with approval, `refund`."""

    def __init__(self, server: Server, tools: ToolServer) -> None:
        self.server = server
        self.conversation = uuid.uuid4().hex
        self._tables = tools.table("lookup") + tools.table("refund", "approve = true")

    def use(
        self, model: str, settings: str = "", *, uses: Sequence[str] = ("lookup",), instructions: str = INSTRUCTIONS
    ) -> None:
        """`settings` go into the agent's table, and may be followed by further tables."""
        agent = f'[agents.desk]\nmodel = "{model}"\ninstructions = "{instructions}"\ntools = {json.dumps(list(uses))}'
        self.configure(f"{agent}\n{settings}\n{self._tables}")

    def configure(self, config: str) -> None:
        # After a broken file the server would go on with an earlier test's.
        error = self.error_in(config)
        assert error is None, error

    def error_in(self, config: str) -> str | None:
        """Writes the file, and returns what the server finds wrong with it."""
        self.server.config_path.write_text(config)
        return self.server.get("/api/v1/agents")["config_error"]

    def send(self, text: str = QUESTION, **fields: Any) -> Any:
        return self.server.send(text, self.conversation, **fields)


def assert_answered(turn: Any, answer: str = ANSWER) -> None:
    __tracebackhide__ = True
    assert turn["status"] == "ok", f"the turn is {turn['status']}: {turn['error']}"
    assert turn["final_text"] == answer, f"the answer is {turn['final_text']!r}"
