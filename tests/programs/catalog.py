"""The programs of tests/peers, and what the scripted model says to them."""

import sys
from dataclasses import dataclass, replace

from support import Call
from support.process import ROOT
from support.providers import Reply

PEERS = ROOT / "tests/peers"
INSTRUCTIONS = "You work at a help desk."
QUESTION, ANSWER = "Please refund order 123.", "Order 123 had shipped, and 20 € are on their way back."
FOLLOW_UP, FAREWELL = "Thank you!", "You are welcome."


@dataclass(frozen=True)
class Program:
    file: str
    api: str
    model: str
    # Of the same API, for a fork.
    other_model: str
    flags: tuple[str, ...] = ()

    @property
    def command(self) -> list[str]:
        runtime = "node" if self.file.endswith(".mjs") else sys.executable
        return [runtime, str(PEERS / self.file), "--model", self.model, *self.flags]

    @property
    def thinks(self) -> bool:
        """Whether its model's replies have signed thinking, which must come back."""
        return self.api != "chat"

    def using(self, *flags: str) -> "Program":
        return replace(self, flags=(*self.flags, *flags))


CHAT = ("chat", "gpt-5.4-mini", "gpt-4.1")
RESPONSES = ("responses", "gpt-5.4", "gpt-5.4-mini")
# This Claude binds its thinking to all that came before, and this Gemini gives its calls no ids.
CLAUDE = ("anthropic", "claude-sonnet-5-5", "claude-opus-5-5")
GEMINI = ("gemini", "gemini-2.5-flash", "gemini-2.5-pro")

UNSTREAMED = {
    "openai-chat": Program("programs/openai_chat.py", *CHAT),
    "openai-responses": Program("programs/openai_responses.py", *RESPONSES),
    "openai-chained": Program("programs/openai_responses.py", *RESPONSES, ("--chained",)),
    "anthropic": Program("programs/anthropic_messages.py", *CLAUDE),
    "gemini": Program("programs/google_genai.py", *GEMINI),
    "langgraph": Program("programs/langgraph_agent.py", *CHAT),
    "agents": Program("programs/openai_agents.py", *RESPONSES),
    "vercel-openai": Program("vercel/agent.mjs", *RESPONSES),
    "vercel-anthropic": Program("vercel/agent.mjs", *CLAUDE),
}
STREAMED = {f"{name}-stream": program.using("--stream") for name, program in UNSTREAMED.items()}
PROGRAMS = UNSTREAMED | STREAMED
ONE_FOR_EACH_API = ["openai-chat-stream", "vercel-openai", "vercel-anthropic-stream", "gemini"]


def lookup(order: str) -> Call:
    return Call("lookup_order", {"order_id": order})


def refund(order: str, amount: int) -> Call:
    return Call("refund_order", {"order_id": order, "amount": amount})


def calls(*made: Call) -> Reply:
    return Reply(calls=made)


REFUND_TURN = (calls(lookup("123")), calls(refund("123", 20)), Reply(ANSWER))
REFUND_RUNS = [["lookup_order", "123"], ["refund_order", "123", 20]]
