"""A real AgentOS on 127.0.0.1, backed by the mock model. Usage: agent_os.py PORT [MODEL_PORT]

Agent `support`, team `helpdesk`, AG-UI at /agui (agent) and /team/agui (team).
Ready when GET /health answers 200. Set OS_SECURITY_KEY to require a bearer token.
"""

import json
import os
import sys

import uvicorn
from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.openai import OpenAIChat
from agno.os import AgentOS
from agno.os.interfaces.agui import AGUI
from agno.run import RunContext
from agno.team import Team
from agno.tools import tool

import mock_model


def lookup_order(order_id: str) -> str:
    """Look up an order."""
    if order_id == "999":
        raise RuntimeError("Order database is unavailable")
    return json.dumps({"order_id": order_id, "status": "shipped", "shipped": "yesterday"})


@tool(requires_confirmation=True)
def refund_order(order_id: str) -> str:
    """Refund an order."""
    return f"Refunded order {order_id}"


def watch_order(run_context: RunContext, order_id: str) -> str:
    """Add an order to the watch list."""
    run_context.session_state.setdefault("watched", []).append(order_id)
    return f"Watching order {order_id}"


def build_app(model_url):
    def model():
        return OpenAIChat(id="mock-model", base_url=model_url, api_key="unused", max_retries=0)

    common = {"db": InMemoryDb(), "telemetry": False}
    tools = [lookup_order, refund_order, watch_order]
    # Two instances: once an agent has worked in a team, Agno stops saving that instance's own sessions.
    support, member = (Agent(id="support", name="support", model=model(), tools=tools, **common) for _ in range(2))
    helpdesk = Team(id="helpdesk", name="helpdesk", model=model(), members=[member], **common)
    interfaces = [AGUI(agent=support), AGUI(team=helpdesk, prefix="/team")]
    return AgentOS(id="shop", agents=[support], teams=[helpdesk], interfaces=interfaces, **common).get_app()


if __name__ == "__main__":
    os.environ["AGNO_TELEMETRY"] = "false"
    os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1"
    model_url = mock_model.start(int(sys.argv[2]) if len(sys.argv) > 2 else 0)
    uvicorn.run(build_app(model_url), host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
