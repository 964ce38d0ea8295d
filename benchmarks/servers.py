"""The servers that side_by_side.py compares: how to install and start each, and how to ask it the same questions."""

import json
import os
import platform
import subprocess
import sys
from abc import ABC, abstractmethod
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from harness import Client

HOST = "127.0.0.1"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "agent-steps" / "peers"
SIDESEAT_VERSION = "1.0.13"
PHOENIX_VERSION = "20.26.1"


@dataclass
class Peer(ABC):
    name: str
    program: Path
    port: int

    health_path: ClassVar[str] = "/healthz"
    traces_path: ClassVar[str] = "/v1/traces"
    has_search: ClassVar[bool] = True

    @abstractmethod
    def arguments(self, data_dir: Path) -> list[str]: ...

    def variables(self, data_dir: Path) -> dict[str, str]:
        return {}

    @abstractmethod
    def span_count(self) -> int: ...

    @abstractmethod
    def newest(self, limit: int, word: str = "") -> list[str]:
        """The ids of the newest turns, or of the newest that have the word."""

    @abstractmethod
    def spans_of(self, turn_id: str) -> list[Any]: ...

    def is_searchable(self, turn_id: str, word: str) -> bool:
        """Whether a turn that is already counted can be found. With no index to build, it always can."""
        return True

    def _ask(self, path: str, body: object = None) -> Any:
        """Each question has a connection of its own."""
        with closing(Client(self.port)) as client:
            return json.loads(client.get(path) if body is None else client.post(path, json.dumps(body)))


class AgentSteps(Peer):
    def arguments(self, data_dir: Path) -> list[str]:
        return ["serve", "--port", str(self.port), "--data-dir", str(data_dir)]

    def span_count(self) -> int:
        return int(self._ask("/api/v1/stats")["spans"])

    def newest(self, limit: int, word: str = "") -> list[str]:
        search = f"&q={word}" if word else ""
        return [turn["id"] for turn in self._ask(f"/api/v1/turns?limit={limit}{search}")["turns"]]

    def spans_of(self, turn_id: str) -> list[Any]:
        return list(self._ask(f"/api/v1/turns/{turn_id}")["spans"])

    def is_searchable(self, turn_id: str, word: str) -> bool:
        page = self._ask(f"/api/v1/turns?limit=100&q={word}")
        # It warns while its index is behind. Older builds have no warnings.
        return not page.get("warnings") and any(turn["id"] == turn_id for turn in page["turns"])


class SideSeat(Peer):
    """Asked through the routes that its own pages use."""

    health_path = "/api/v1/health"
    traces_path = "/otel/default/v1/traces"
    has_search = False
    _API = "/api/v1/project/default/otel"

    def arguments(self, data_dir: Path) -> list[str]:
        return [
            *("--host", HOST, "--port", str(self.port), "--no-auth", "--no-update-check"),
            *("--pricing-sync-hours", "0", "--otel-grpc", "false", "--credentials-scan-env", "false"),
            *("--secrets-backend", "file", "--rate-limit-enabled", "false"),
        ]

    def variables(self, data_dir: Path) -> dict[str, str]:
        return {"SIDESEAT_DATA_DIR": str(data_dir)}

    def span_count(self) -> int:
        return int(self._ask(f"{self._API}/spans?limit=1")["meta"]["total_items"])

    def newest(self, limit: int, word: str = "") -> list[str]:
        page = self._ask(f"{self._API}/traces?limit={limit}&order_by=start_time:desc")
        return [trace["trace_id"] for trace in page["data"]]

    def spans_of(self, turn_id: str) -> list[Any]:
        return list(self._ask(f"{self._API}/traces/{turn_id}")["spans"])


class Phoenix(Peer):
    """Asked through the GraphQL fields that its own pages use, less annotations and costs, which favours it."""

    _DEFAULT_PROJECT = "UHJvamVjdDox"  # "Project:1" in base64

    def arguments(self, data_dir: Path) -> list[str]:
        return ["serve"]

    def variables(self, data_dir: Path) -> dict[str, str]:
        return {
            "PHOENIX_WORKING_DIR": str(data_dir),
            "PHOENIX_HOST": HOST,
            "PHOENIX_PORT": str(self.port),
            "PHOENIX_GRPC_PORT": str(self.port + 1),
            "PHOENIX_TELEMETRY_ENABLED": "false",
            "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        }

    def span_count(self) -> int:
        return int(self._project("recordCount")["recordCount"])

    def newest(self, limit: int, word: str = "") -> list[str]:
        condition = "parent_id is None" + (f" and '{word}' in input.value" if word else "")
        page = self._project(f"""
            spans(first: {limit}, sort: {{col: startTime, dir: desc}}, filterCondition: "{condition}") {{
                edges {{ node {{
                    name statusCode startTime latencyMs cumulativeTokenCountTotal
                    input {{ truncatedValue }} output {{ truncatedValue }} trace {{ traceId numSpans }}
                }} }}
            }}""")
        return [edge["node"]["trace"]["traceId"] for edge in page["spans"]["edges"]]

    def spans_of(self, turn_id: str) -> list[Any]:
        found = self._project(f"""
            trace(traceId: "{turn_id}") {{ spans(first: 1000) {{ edges {{ node {{
                spanId parentId name spanKind statusCode startTime endTime attributes
            }} }} }} }}""")
        return list(found["trace"]["spans"]["edges"])

    def _project(self, fields: str) -> Any:
        query = f'{{ node(id: "{self._DEFAULT_PROJECT}") {{ ... on Project {{ {fields} }} }} }}'
        answer = self._ask("/graphql", {"query": query})
        if "errors" in answer:
            raise SystemExit(f"Phoenix refused a query: {answer['errors']}")
        return answer["data"]["node"]


def prepare(choice: str, port: int) -> Peer:
    """From `sideseat`, `phoenix` or the path of an agent-steps binary. Installs a peer that is not in the cache."""
    if choice == "sideseat":
        return SideSeat(f"SideSeat {SIDESEAT_VERSION}", _install_sideseat(), port)
    if choice == "phoenix":
        return Phoenix(f"Phoenix {PHOENIX_VERSION}", _install_phoenix(), port)
    if not Path(choice).is_file():
        raise SystemExit(f"{choice} is not sideseat, phoenix or the path of an agent-steps binary")
    return AgentSteps(choice, Path(choice).resolve(), port)


def _install_sideseat() -> Path:
    folder = CACHE / f"sideseat-{SIDESEAT_VERSION}"
    install = ["npm", "install", "--prefix", str(folder), "--ignore-scripts", "--no-audit", "--no-fund"]
    _install_once(folder, [*install, f"sideseat@{SIDESEAT_VERSION}"])
    # Not its launcher, whose CPU and memory would be Node's.
    cpu = "arm64" if platform.machine() == "aarch64" else "x64"
    return folder / f"node_modules/@sideseat/platform-linux-{cpu}/sideseat"


def _install_phoenix() -> Path:
    folder = CACHE / f"phoenix-{PHOENIX_VERSION}"
    requirements = Path(__file__).with_name("phoenix-requirements.txt")
    create = [sys.executable, "-m", "venv", str(folder)]
    _install_once(folder, create, [str(folder / "bin/pip"), "install", "--quiet", "--no-deps", "-r", str(requirements)])
    return folder / "bin/phoenix"


def _install_once(folder: Path, *commands: list[str]) -> None:
    # Written last, so that an installation that was interrupted is done again.
    finished = folder / "installed"
    if finished.exists():
        return
    print(f"Installing into {folder}", file=sys.stderr)
    folder.mkdir(parents=True, exist_ok=True)
    for command in commands:
        if subprocess.run(command, stdout=sys.stderr).returncode != 0:
            raise SystemExit(f"this failed: {' '.join(command)}")
    finished.touch()
