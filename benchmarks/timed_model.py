"""A model that streams Chat Completions from a process of its own. Each piece of text is the time that it was sent."""

import json
import multiprocessing
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

PIECES = 20
# Long enough for each piece to travel alone.
GAP_SECONDS = 0.002
# A stream with this header stops halfway, until as many as were promised have got there.
CROWD_HEADER = "X-Crowd"


class Model(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, crowd: int) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.halfway = threading.Barrier(crowd, timeout=120)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Model

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.reply_id = f"chatcmpl-{time.monotonic_ns()}"
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for number in range(PIECES):
            # Linux has one monotonic clock for all processes.
            self.send_event(choices=[{"index": 0, "delta": {"content": f"{time.monotonic()} "}}])
            time.sleep(GAP_SECONDS)
            if number == PIECES // 2 and CROWD_HEADER in self.headers:
                self.server.halfway.wait()
        self.send_event(choices=[{"index": 0, "delta": {}, "finish_reason": "stop"}])
        self.send_event(choices=[], usage={"prompt_tokens": 100, "completion_tokens": PIECES})
        self.send_chunk(b"data: [DONE]\n\n")
        self.send_chunk(b"")

    def send_event(self, **fields: Any) -> None:
        event = {"id": self.reply_id, "object": "chat.completion.chunk", "model": "gpt-4o", **fields}
        self.send_chunk(f"data: {json.dumps(event)}\n\n".encode())

    def send_chunk(self, data: bytes) -> None:
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextmanager
def timed_model(crowd: int) -> Iterator[str]:
    """Gives its address."""
    with Model(crowd) as model:
        process = multiprocessing.get_context("fork").Process(target=model.serve_forever)
        process.start()
        try:
            yield f"http://127.0.0.1:{model.server_port}"
        finally:
            process.kill()
            process.join()
