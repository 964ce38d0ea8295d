"""A scripted model for a team of `finder` and `scorer`. Each role does the plain thing unless given other replies."""

import json
from collections import defaultdict
from typing import Any

from .model import Reply, Request

TEAM = """
[teams.crew]
model = "openai:gpt-4o"
members = ["finder", "scorer"]
inspectors = ["Has contacts.", "Is relevant."]
{settings}
[agents.finder]
model = "openai:gpt-4o"
instructions = "You are the finder"
tools = ["lookup", "refund"]
[agents.scorer]
model = "openai:gpt-4o"
instructions = "You are the scorer"
"""


def plan(*, in_parallel: bool = False) -> str:
    find = {"task": "Find", "worker": "finder", "expected_outcome": "A list"}
    score = {"task": "Score", "worker": "scorer", "expected_outcome": "Ranks", "depends_on": [] if in_parallel else [1]}
    return json.dumps({"thought": "Two steps.", "tasks": [find, score]})


class TeamModel:
    def __init__(self) -> None:
        # By role or member: replies that come before its usual ones, and the messages of each call.
        self.first: dict[str, list[Reply | str]] = defaultdict(list)
        self.calls: dict[str, list[Any]] = defaultdict(list)

    def __call__(self, request: Request) -> Reply | str:
        role = request.messages[0]["content"].split()[3]
        self.calls[role].append(request.messages)
        if self.first[role]:
            return self.first[role].pop(0)
        if role == "orchestrator":
            tasks = json.loads(request.messages[1]["content"])["tasks"]
            ready = [{"task": task["number"]} for task in tasks if task["ready"]]
            return json.dumps({"thought": "Next.", "assignments": ready})
        usual = {
            "mentalist": plan(),
            "inspector": '{"thought": "Fine.", "approved": true}',
            "feedback_combiner": '{"thought": "Merged.", "feedback": "Do both."}',
        }
        return usual.get(role, f"From the {role}.")

    def counts(self) -> dict[str, int]:
        return {role: len(calls) for role, calls in self.calls.items()}
