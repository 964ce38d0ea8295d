"""A stand-in for the server that records requests and misbehaves on demand."""

import json
import queue
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

# For a program whose spans must all arrive. The package's own wait at exit may be too short on a busy machine.
PATIENT_EXIT = "import agent_steps._forwarder; agent_steps._forwarder.EXIT_TIMEOUT = 30\n"


def wait_until(condition: Callable[[], Any], timeout: float = 15) -> Any:
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)
    return result


@dataclass
class Request:
    path: str
    authorization: str | None
    body: bytes
    status: int


class Recorder:
    def __init__(self) -> None:
        self.requests: list[Request] = []
        # The statuses of the next answers; after them, `status`.
        self.statuses: list[int] = []
        self.status = 200
        self.hanging = False
        self.decisions: queue.Queue[Any] = queue.Queue()
        # The answers to /tools/start, which waits for one.
        self.starts: queue.Queue[Any] = queue.Queue()
        # It never listens, and keeps the port from being given to anyone else while the recorder is stopped.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind(("127.0.0.1", 0))
        self.port = self._reservation.getsockname()[1]
        self.start()
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self) -> None:
        self.stopped = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), _Handler)
        self._server.recorder = self
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self) -> None:
        self._server.shutdown()
        self._server.server_close()
        self.stopped.set()

    def release_port(self) -> None:
        self._reservation.close()

    def accepted(self, route: str) -> list[Request]:
        return [request for request in self.requests if route in request.path and request.status < 300]

    def otlp_spans(self) -> list[Any]:
        exports = [ExportTraceServiceRequest.FromString(request.body) for request in self.accepted("/v1/traces")]
        scopes = [scope for export in exports for resource in export.resource_spans for scope in resource.scope_spans]
        return [span for scope in scopes for span in scope.spans]

    def native_spans(self) -> list[Any]:
        return [span for request in self.accepted("/v1/spans") for span in json.loads(request.body)["spans"]]

    def heartbeats(self) -> list[list[str]]:
        bodies = [json.loads(request.body) for request in self.accepted("/v1/spans")]
        return [body["heartbeats"] for body in bodies if "heartbeats" in body]

    def logs(self) -> list[list[Any]]:
        return [[json.loads(line) for line in request.body.splitlines()] for request in self.accepted("/import")]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        recorder = self.server.recorder
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if recorder.hanging:
            recorder.stopped.wait()
            return
        status, answer = recorder.statuses.pop(0) if recorder.statuses else recorder.status, b"{}"
        if self.command == "GET" and status == 200:
            try:
                answer = json.dumps(recorder.decisions.get(timeout=0.05)).encode()
            except queue.Empty:
                status, answer = 204, b""
        elif self.path.endswith("/tools/start") and status == 200:
            answer = json.dumps(recorder.starts.get(timeout=15)).encode()
        recorder.requests.append(Request(self.path, self.headers["Authorization"], body, status))
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

    do_GET = do_POST

    def log_message(self, format: str, *args: Any) -> None:
        pass
