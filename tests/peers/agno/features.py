"""An AgentOS with an agent and a team for each of Agno's pauses, extra models and failures. Usage: features.py PORT

Every model call uses 100 tokens in and 10 out. GET /ledger has the calls that were made and the tools that ran.
"""

import json
import os
import sys
import uuid
from dataclasses import dataclass

import uvicorn
from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.exceptions import ModelProviderError
from agno.guardrails import PromptInjectionGuardrail
from agno.memory import MemoryManager
from agno.metrics import MessageMetrics
from agno.models.base import Model
from agno.models.response import ModelResponse
from agno.os import AgentOS
from agno.session import SessionSummaryManager
from agno.team import Team
from agno.tools import tool
from agno.tools.user_control_flow import UserControlFlowTools
from agno.tools.user_feedback import UserFeedbackTools
from agno.workflow import Parallel, Step, Workflow
from agno.workflow.types import HumanReview, StepOutput
from pydantic import BaseModel

LEDGER = {"models": [], "tools": []}
QUESTION = {"question": "Which carrier?", "header": "Carrier", "options": [{"label": "Post"}, {"label": "Courier"}]}
FIELD = {"field_name": "city", "field_type": "str", "field_description": "Where to"}
ARGUMENTS = {
    "ship": {"order_id": "123"},
    "locate": {"order_id": "123"},
    "ask_user": {"questions": [QUESTION]},
    "get_user_input": {"user_input_fields": [FIELD]},
}
FIXED = {
    "parser": '{"text": "Parsed."}',
    "summary": '{"summary": "A greeting.", "topics": []}',
    "followup": '{"suggestions": ["More?"]}',
}


@dataclass
class Scripted(Model):
    """Delegates if it can, calls the tools that the message names, and then repeats their results."""

    provider: str = "Scripted"
    failures: int = 0

    def invoke(self, messages, tools=None, **_):
        last = max(at for at, message in enumerate(messages) if message.role == "user")
        asked = str(messages[last].content)
        results = [str(message.content) for message in messages[last:] if message.role == "tool"]
        offered = [tool["function"]["name"] for tool in tools or []]
        calls = [(name, ARGUMENTS[name]) for name in offered if name in ARGUMENTS and name in asked.split()]
        if not calls and "delegate_task_to_member" in offered:
            calls = [("delegate_task_to_member", {"member_id": "member", "task": asked})]
        if LEDGER["models"].count("failed") < self.failures:
            LEDGER["models"].append("failed")
            raise ModelProviderError("The model is overloaded.", status_code=503)
        LEDGER["models"].append(self.id)
        usage = MessageMetrics(input_tokens=100, output_tokens=10, total_tokens=110)
        reply = ModelResponse(role="assistant", response_usage=usage)
        if calls and not results:
            functions = [{"name": name, "arguments": json.dumps(arguments)} for name, arguments in calls]
            reply.tool_calls = [{"id": uuid.uuid4().hex, "type": "function", "function": it} for it in functions]
        else:
            reply.content = FIXED.get(self.id) or " ".join(results) or "Hello."
        return reply

    async def ainvoke(self, **request):
        return self.invoke(**request)

    def invoke_stream(self, **request):
        yield self.invoke(**request)

    async def ainvoke_stream(self, **request):
        yield self.invoke(**request)

    def _parse_provider_response(self, response, **_):
        return response

    def _parse_provider_response_delta(self, response):
        return response


class Parsed(BaseModel):
    text: str


@tool(requires_user_input=True, user_input_fields=["address"])
def ship(order_id: str, address: str | None) -> str:
    """Ship an order."""
    LEDGER["tools"].append(["ship", order_id, address])
    return f"Shipped {order_id} to {address}."


@tool(external_execution=True)
def locate(order_id: str) -> str:
    """Find a parcel."""
    LEDGER["tools"].append(["locate", order_id])
    return "The agent's own server ran this."


FEATURES = {
    "pauses": lambda: {"tools": [ship, locate, UserFeedbackTools(), UserControlFlowTools()]},
    "parser": lambda: {"parser_model": Scripted("parser"), "output_schema": Parsed},
    "output": lambda: {"output_model": Scripted("output")},
    "memory": lambda: {"memory_manager": MemoryManager(model=Scripted("memory")), "update_memory_on_run": True},
    "summary": lambda: {"session_summary_manager": SessionSummaryManager(model=Scripted("summary"))},
    "followup": lambda: {"followups": True, "followup_model": Scripted("followup")},
    "same-model": lambda: {"update_memory_on_run": True},
    "guardrail": lambda: {"pre_hooks": [PromptInjectionGuardrail()]},
    "retry": lambda: {"model": Scripted("main", failures=1), "retries": 1, "delay_between_retries": 0},
    "hopeless": lambda: {"model": Scripted("main", failures=99), "retries": 1, "delay_between_retries": 0},
    "fallback": lambda: {"model": Scripted("broken", failures=99), "fallback_models": [Scripted("spare")]},
}


def agent(id, **options):
    return Agent(id=id, name=id, telemetry=False, **{"model": Scripted("main"), **options})


def team(id, member, **options):
    return Team(id=id, name=id, members=[member], telemetry=False, **{"model": Scripted("lead"), **options})


def succeed(step_input):
    return StepOutput(content="Done.")


def report_failure(step_input):
    return StepOutput(success=False, error="No stock.")


def crash(step_input):
    raise RuntimeError("No stock.")


def pack(executor, **options):
    return Step(name="pack", executor=executor, max_retries=0, **options)


STEPS = {
    "confirmation": lambda: pack(succeed, human_review=HumanReview(requires_confirmation=True)),
    "review": lambda: pack(succeed, human_review=HumanReview(requires_output_review=True)),
    "pause-on-error": lambda: pack(crash, human_review=HumanReview(on_error="pause")),
    "raises": lambda: pack(crash),
    "skipped": lambda: pack(crash, skip_on_failure=True),
    "reports": lambda: pack(report_failure),
    "parallel": lambda: Parallel(pack(crash), Step(name="label", executor=succeed), name="both"),
}


def workflow(name, db):
    """One of STEPS, and then the step `send`."""
    steps = [STEPS[name](), Step(name="send", executor=succeed)]
    return Workflow(id=name, name=name, steps=steps, db=db, telemetry=False)


def build_app():
    """For each feature: the agent NAME, the team NAME, and the teams member-NAME and quiet-NAME, whose member has it.

    A quiet team keeps its members' events to itself.
    """
    db = InMemoryDb()
    agents, teams = [], []
    for name, options in FEATURES.items():
        agents.append(agent(name, db=db, **options()))
        teams.append(team(name, agent("member"), db=db, **options()))
        teams.append(team(f"member-{name}", agent("member", db=db, **options()), db=db))
        teams.append(team(f"quiet-{name}", agent("member", db=db, **options()), db=db, stream_member_events=False))
    teams.append(team("nested", team("member", agent("member")), db=db))
    teams.append(team("quiet-nested", team("member", agent("member")), db=db, stream_member_events=False))
    workflows = [workflow(name, db) for name in STEPS]
    app = AgentOS(id="features", agents=agents, teams=teams, workflows=workflows, db=db, telemetry=False).get_app()
    app.get("/ledger")(lambda: LEDGER)
    app.delete("/ledger")(lambda: LEDGER.update(models=[], tools=[]))
    return app


if __name__ == "__main__":
    os.environ["AGNO_TELEMETRY"] = "false"
    uvicorn.run(build_app(), host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
