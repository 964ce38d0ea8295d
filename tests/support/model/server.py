"""The HTTP side of the scripted model."""

import json
import select
import threading
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from . import anthropic, openai
from .script import Chunk, Hold, Reply, fail, say

FORMATS = {"/v1/chat/completions": openai, "/v1/messages": anthropic}


@dataclass
class Request:
    path: str
    # Names are in lower case.
    headers: dict[str, str]
    body: dict[str, Any]
    # The client hung up before the reply was complete.
    disconnected: bool = False

    @property
    def messages(self) -> Any:
        return self.body["messages"]


class ModelServer(ThreadingHTTPServer):
    """Answers from `script(...)` in order, then from `respond(function)`. With neither, it answers 400."""

    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.openai_url = f"{self.url}/v1"
        self.requests: list[Request] = []
        self.closed = False
        self._replies: deque[Reply | str] = deque()
        self._function: Callable[[Request], Reply | str] = lambda _: fail(400, "The scripted model has no reply left.")
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def env(self) -> dict[str, str]:
        """Points both providers here, in the form that their own SDKs take."""
        return {
            "OPENAI_BASE_URL": self.openai_url,
            "OPENAI_API_KEY": "test-openai-key",
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "test-anthropic-key",
        }

    def script(self, *replies: Reply | str) -> None:
        self._replies.extend(replies)

    def respond(self, function: Callable[[Request], Reply | str]) -> None:
        self._function = function

    def close(self) -> None:
        self.closed = True
        self.shutdown()
        self.server_close()

    def reply_to(self, request: Request) -> tuple[Reply, int]:
        with self._lock:
            self.requests.append(request)
            number = len(self.requests)
            scripted = self._replies.popleft() if self._replies else None
        reply = self._function(request) if scripted is None else scripted
        return say(reply) if isinstance(reply, str) else reply, number


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: ModelServer

    def do_POST(self) -> None:
        path = self.path.partition("?")[0]
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if path not in FORMATS:
            self._send_json(fail(404), {"error": {"message": f"No route {path}; there are {', '.join(FORMATS)}."}})
            return
        request = Request(path, {name.lower(): value for name, value in self.headers.items()}, body)
        try:
            self._answer(request, *self.server.reply_to(request))
        except ConnectionError:
            request.disconnected = True

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _answer(self, request: Request, reply: Reply, number: int) -> None:
        provider = FORMATS[request.path]
        streamed = reply.status == 200 and (request.body.get("stream") or reply.chunks is not None)
        if reply.hold and (reply.hold.after == 0 or not streamed):
            self._hold(reply.hold)
        if reply.status != 200:
            self._send_json(reply, provider.error(reply))
        elif not streamed:
            self._send_json(reply, provider.whole(reply, request.body, number))
        elif reply.chunks is None:
            self._stream(reply, provider.stream(reply, request.body, number), named=provider is anthropic)
        else:
            self._stream(reply, [(chunk, True) for chunk in reply.chunks], named=provider is anthropic)

    def _send_head(self, reply: Reply, headers: dict[str, str]) -> None:
        self.send_response(reply.status)
        for name, value in {**headers, "Connection": "close", **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def _send_json(self, reply: Reply, body: Any) -> None:
        data = json.dumps(body).encode()
        self._send_head(reply, {"Content-Type": "application/json", "Content-Length": str(len(data))})
        self.wfile.write(data if reply.cut_after is None else data[: len(data) // 2])

    def _stream(self, reply: Reply, chunks: Iterable[tuple[Chunk, bool]], named: bool) -> None:
        self._send_head(reply, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        pieces = 0
        for chunk, is_piece in chunks:
            if pieces == reply.cut_after:
                return
            if data := _frame(chunk, named):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            pieces += is_piece
            if is_piece and reply.hold and pieces == reply.hold.after:
                self._hold(reply.hold)
        if pieces != reply.cut_after:
            self.wfile.write(b"0\r\n\r\n")

    def _hold(self, hold: Hold) -> None:
        hold.reached.set()
        while not hold.released.wait(0.02):
            # The request is fully read, so a readable socket means that the client hung up.
            if self.server.closed or select.select([self.connection], [], [], 0)[0]:
                raise ConnectionAbortedError


def _frame(chunk: Chunk, named: bool) -> bytes:
    if isinstance(chunk, bytes):
        return chunk
    if isinstance(chunk, str):
        return f"data: {chunk}\n\n".encode()
    name = f"event: {chunk['type']}\n" if named else ""
    return f"{name}data: {json.dumps(chunk, ensure_ascii=False)}\n\n".encode()
