"""A folder of test files with an agent to run them, and turns to make tests of."""

import json
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

from support import ModelServer, Server, wait_until
from support.model.server import Request
from support.server import run_cli
from support.traces import otlp_request, otlp_span

AGENT = '[agents.helper]\nmodel = "openai:gpt-4o"\ninstructions = "Be brief."\n'
JUDGE = "openai:gpt-4o-mini"


class Suite:
    """Runs are stored in `data`, unless a flag names a server."""

    def __init__(self, directory: Path, model: ModelServer) -> None:
        self.directory = directory
        self.folder = directory / "cases"
        self.folder.mkdir()
        self.env = {**model.env, "AGENT_STEPS_DATA_DIR": str(directory / "data")}
        self.configure(AGENT)

    def configure(self, config: str) -> None:
        (self.directory / "agent-steps.toml").write_text(config)

    def add(self, name: str, expect: str = 'answer_contains = ["Right"]', top: str = "") -> None:
        """The test's message is its name."""
        (self.folder / f"{name}.toml").write_text(f'agent = "helper"\nmessage = "{name}"\n{top}\n[expect]\n{expect}\n')

    def run(self, *flags: str, exits: int = 0) -> CompletedProcess[str]:
        result = run_cli("test", *flags, "cases", cwd=self.directory, env=self.env)
        assert result.returncode == exits, result.stdout + result.stderr
        return result

    def json(self, *flags: str, exits: int = 0) -> Any:
        return json.loads(self.run("--json", *flags, exits=exits).stdout)


def by_case(run: Any, key: str) -> dict[str, Any]:
    return {case["name"]: case[key] for case in run["cases"]}


def asked(request: Request) -> str:
    return request.messages[-1]["content"]


def is_for_judge(request: Request) -> bool:
    return request.body["model"] == JUDGE.removeprefix("openai:")


def ruling(passes: bool, reason: str = "So it is.") -> str:
    return json.dumps({"reason": reason, "pass": passes})


def add_score(server: Server, turn_id: str, name: str, value: Any = None, **fields: Any) -> Any:
    return server.post(f"/api/v1/turns/{turn_id}/scores", {"name": name, "value": value, **fields})


def finished(server: Server, label: str) -> Any:
    def read() -> Any:
        run = server.get(f"/api/v1/evals/{label}")
        return run if run["finished"] else None

    return wait_until(read, f"the run {label} to finish")


def send_outside_turn(server: Server, number: int, question: str) -> str:
    """A trace in the GenAI convention: a model call, the tool `lookup` and a second call. Returns its id."""

    def message(role: str, **part: Any) -> Any:
        return {"role": role, "parts": [part]}

    def chat(sent: list[Any], reply: Any) -> Any:
        return {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "gpt-4o",
            "gen_ai.input.messages": json.dumps(sent),
            "gen_ai.output.messages": json.dumps([reply]),
        }

    opening = [message("system", type="text", content="Be brief."), message("user", type="text", content=question)]
    calling = message("assistant", type="tool_call", id="call_1", name="lookup", arguments={"id": "7"})
    result = message("tool", type="tool_call_response", id="call_1", response="In the van")
    tool = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "lookup",
        "gen_ai.tool.call.id": "call_1",
        "gen_ai.tool.call.arguments": '{"id": "7"}',
        "gen_ai.tool.call.result": "In the van",
    }
    steps = [
        {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "outside"},
        chat(opening, calling),
        tool,
        chat([*opening, calling, result], message("assistant", type="text", content="Order 7 is in the van.")),
    ]
    turn_id = f"{number:032x}"
    spans = [otlp_span(at, step, parent=int(at > 1), traceId=turn_id) for at, step in enumerate(steps, 1)]
    server.post("/v1/traces", otlp_request(*spans))
    return turn_id
