"""A library's front desk on the OpenAI Agents SDK (`pip install openai-agents`). It imports nothing of agent-steps."""

import os
import sys

from agents import Agent, Runner, function_tool, set_tracing_disabled

# agent-steps answers for the model `demo` itself, but the SDK does not start without some key.
MODEL = "gpt-4o-mini" if os.environ.get("OPENAI_API_KEY") else "demo"
if MODEL == "demo":
    if "OPENAI_BASE_URL" not in os.environ:
        sys.exit("Set OPENAI_API_KEY, or use the demo model: agent-steps run -- python3 library.py")
    os.environ["OPENAI_API_KEY"] = "unused"


@function_tool
def lend_book(title: str, days: int) -> str:
    """Lend a book for some days."""
    return f"Lent {title} for {days} days"


set_tracing_disabled(True)  # The SDK would upload its own traces to OpenAI.
agent = Agent(name="library", instructions="You work at a library's front desk.", model=MODEL, tools=[lend_book])
print(Runner.run_sync(agent, " ".join(sys.argv[1:]) or input("You: ")).final_output)
