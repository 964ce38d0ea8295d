"""HTTP tools that count their runs, and ways to read and step in on a built-in agent's turn."""

import json
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import httpx

from .model import Hold
from .server import ENDED, Server
from .sse import Event
from .waiting import TIMEOUT

ORDER_SCHEMA = '{ type = "object", properties = { id = { type = "string" } }, required = ["id"] }'
PNG = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c489"
    "0000000d49444154789c63f8cfc0f01f00050001ff89993d1d0000000049454e44ae426082"
)


@dataclass
class Raw:
    body: bytes
    status: int = 200
    content_type: str = "text/plain"
    location: str | None = None


class ToolServer(ThreadingHTTPServer):
    """`POST /NAME` answers `answers[NAME]`, a function of the input or a value, and by default repeats its input."""

    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs: list[tuple[str, Any]] = []
        self.headers: dict[str, str] = {}
        self.answers: dict[str, Any] = {}
        self.holds: dict[str, Hold] = {}
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def hold(self, name: str) -> Hold:
        return self.holds.setdefault(name, Hold())

    def table(self, name: str, settings: str = "") -> str:
        return f'[tools.{name}]\nhttp = "{self.url}/{name}"\nparameters = {ORDER_SCHEMA}\n{settings}\n'

    def close(self) -> None:
        for hold in self.holds.values():
            hold.release()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: ToolServer

    def do_POST(self) -> None:
        name, body = self.path[1:], json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.runs.append((name, body))
        self.server.headers = {key.lower(): value for key, value in self.headers.items()}
        if hold := self.server.holds.get(name):
            hold.reached.set()
            hold.released.wait(2 * TIMEOUT)
        answer = self.server.answers.get(name, {name: body})
        answer = answer(body) if callable(answer) else answer
        raw = answer if isinstance(answer, Raw) else Raw(json.dumps(answer).encode(), 200, "application/json")
        with suppress(ConnectionError):
            self.send_response(raw.status)
            self.send_header("Content-Type", raw.content_type)
            self.send_header("Content-Length", str(len(raw.body)))
            if raw.location:
                self.send_header("Location", raw.location)
            self.end_headers()
            self.wfile.write(raw.body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def steps(turn: Mapping[str, Any], kind: str, name: str | None = None) -> list[Any]:
    return [span for span in turn["spans"] if span["kind"] == kind and name in (None, span["name"])]


def details(server: Server, turn: Mapping[str, Any], kind: str, name: str | None = None) -> list[Any]:
    return [server.span(turn["id"], span["id"]) for span in steps(turn, kind, name)]


def only(server: Server, turn: Mapping[str, Any], kind: str, name: str | None = None) -> Any:
    """The turn's one such span, in full."""
    [span] = details(server, turn, kind, name)
    return span


def column(rows: Iterable[Mapping[str, Any]], key: str) -> list[Any]:
    return [row.get(key) for row in rows]


def act(server: Server, span: Mapping[str, Any], action: str, *, wait: bool = True, **body: Any) -> httpx.Response:
    """Posts a `decision`, `fork` or `replay` for the span."""
    path = f"/api/v1/turns/{span['turn_id']}/spans/{span['id']}/{action}"
    return server.http.post(path, json=body, params={"wait": wait})


def decide(server: Server, span: Mapping[str, Any], decision: str = "approve", **body: Any) -> Any:
    return _accepted(act(server, span, "decision", decision=decision, **body))


def fork(server: Server, span: Mapping[str, Any], **change: Any) -> Any:
    return _accepted(act(server, span, "fork", **change))


def replay(server: Server, span: Mapping[str, Any], **change: Any) -> Any:
    return _accepted(act(server, span, "replay", **change))


def cancel(server: Server, turn: Mapping[str, Any]) -> Any:
    return server.post(f"/api/v1/turns/{turn['id']}/cancel")


def refusal(response: httpx.Response, status: int) -> str:
    assert response.status_code == status, response.text
    return response.json()["error"]


def ends_turn(event: Event) -> bool:
    return event.name == "turn" and event.data["status"] in ENDED


def _accepted(response: httpx.Response) -> Any:
    assert response.is_success, response.text
    return response.json()
