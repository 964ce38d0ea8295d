"""The HTTP side of the stand-in. Each API's module checks and reads a request, and writes a `Reply` in its format."""

import json
import re
import socket
import struct
import threading
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from ..waiting import TIMEOUT
from . import anthropic, chat, gemini, responses
from .wire import ANSWER, LOOKUP, Answer, Refused, Reply, Request, Reset, Stream, Whole

KEYS = {"OPENAI_API_KEY": "openai-key", "ANTHROPIC_API_KEY": "anthropic-key", "GEMINI_API_KEY": "gemini-key"}
FORMATS = {"chat": chat, "responses": responses, "anthropic": anthropic, "gemini": gemini}
# /gateway stands for an address of the user's own.
ROUTES = {
    "chat": r"((/gateway)?/v1|/openai/deployments/[^/]+)/chat/completions",
    "responses": r"(/gateway)?/v1/responses",
    "anthropic": r"(/gateway)?/v1/messages",
    "gemini": r"(/gateway)?/(v1|v1beta)/models/[^/:]+:(streamGenerateContent|generateContent)",
}


def look_up_then_answer(request: Request) -> Reply:
    if "lookup" in request.tools and not request.results:
        return Reply(calls=[LOOKUP])
    return Reply(ANSWER)


class StandIn(ThreadingHTTPServer):
    """Answers from `script(...)` in order, then from `respond(function)`: by default, `look_up_then_answer`.

    `requests` are those that it accepted. `refusals` says why it turned the others down; they use up no reply.
    """

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._lock = threading.Lock()
        self.reset()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def env(self) -> dict[str, str]:
        """Points the three built-in providers here."""
        return {
            **KEYS,
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "ANTHROPIC_BASE_URL": self.url,
            "GOOGLE_GEMINI_BASE_URL": self.url,
        }

    def reset(self) -> None:
        """Forgets the script and all that came."""
        self.requests: list[Request] = []
        self.refusals: list[str] = []
        self._replies: deque[Reply | Answer] = deque()
        self._function: Callable[[Request], Reply | Answer] = look_up_then_answer
        # For each API, the signatures and ids that it has given out. No API knows another's.
        self._issued: dict[str, dict[str, Any]] = defaultdict(dict)

    def script(self, *replies: Reply | Answer) -> None:
        self._replies.extend(replies)

    def respond(self, function: Callable[[Request], Reply | Answer]) -> None:
        self._function = function

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def answer(self, target: str, headers: dict[str, str], body: Any) -> Answer:
        url = urlsplit(target)
        path = unquote(url.path)
        api = next((name for name, pattern in ROUTES.items() if re.fullmatch(pattern, path)), None)
        if api is None:
            # An earlier test's tracer may still be sending to the server that last had this port.
            if path not in ("/api/v1/spans", "/v1/traces"):
                self.refusals.append(f"No route {target}")
            return Whole({"error": {"message": f"No route {target}"}}, 404)
        with self._lock:
            request = Request(api, path, dict(parse_qsl(url.query)), headers, body, len(self.requests) + 1)
            try:
                self._accept(request)
            except Refused as refusal:
                self.refusals.append(str(refusal))
                return Whole(FORMATS[api].error(refusal), refusal.status)
            reply = self._replies.popleft() if self._replies else self._function(request)
            if not isinstance(reply, Reply):
                return reply
            answer = FORMATS[api].write(request, reply, self._issued[api])
        if reply.hold:
            answer.hold_before(reply.text, reply.hold)
        return answer

    def _accept(self, request: Request) -> None:
        try:
            FORMATS[request.api].read(request, self._issued[request.api])
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise Refused(f"The request is malformed: {error!r}") from error
        self.requests.append(request)


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True
    server: StandIn

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer = self.server.answer(self.path, headers, body)
        with suppress(ConnectionError):
            if isinstance(answer, Reset):
                self._reset()
            elif isinstance(answer, Stream):
                self._stream(answer)
            else:
                self._send_json(answer)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _reset(self) -> None:
        # Closing a socket that lingers for no time sends a TCP reset.
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.rfile.close()
        self.connection.close()

    def _stream(self, stream: Stream) -> None:
        self._send_head(200, {"Content-Type": "text/event-stream"})
        for index, frame in enumerate(stream.frames()):
            if hold := stream.holds.get(index):
                hold.reached.set()
                hold.released.wait(2 * TIMEOUT)
            self.wfile.write(frame)

    def _send_json(self, whole: Whole) -> None:
        self._send_head(whole.status, {"Content-Type": "application/json", **whole.headers})
        self.wfile.write(json.dumps(whole.body).encode())

    def _send_head(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
