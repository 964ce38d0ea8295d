"""The strict stand-in for the providers, with the bytes that crossed the wire in view."""

import gzip
import json
import select
import threading
import zlib
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from typing import Any

import zstandard

from support import Hold
from support.providers import StandIn, Stream, Whole


def brotli(data: bytes) -> bytes:
    """One stored block and the end mark, which is valid Brotli for up to 64 kB."""
    return ((len(data) - 1) << 4 | 1 << 20).to_bytes(3, "little") + data + b"\x03"


COMPRESS = {"gzip": gzip.compress, "deflate": zlib.compress, "br": brotli, "zstd": zstandard.compress}
DECOMPRESS = {
    "gzip": gzip.decompress,
    "deflate": zlib.decompress,
    "br": lambda data: data[3:-1],
    "zstd": lambda data: zstandard.ZstdDecompressor().decompressobj().decompress(data),
}


@dataclass
class Raw:
    """An answer as it is sent. It waits at each `Hold` among its chunks; at a first one, before the headers."""

    chunks: list[bytes | Hold]
    status: int = 200
    headers: list[tuple[str, str]] = field(default_factory=lambda: [("Content-Type", "application/json")])
    is_chunked: bool = False
    # Drops the connection, with the body unfinished.
    is_cut: bool = False

    @property
    def body(self) -> bytes:
        return b"".join(chunk for chunk in self.chunks if isinstance(chunk, bytes))


@dataclass
class Exchange:
    method: str
    target: str
    headers: dict[str, str]
    body: bytes
    answer: Raw | None = None
    hung_up: threading.Event = field(default_factory=threading.Event)


class Upstream(StandIn):
    """Answers from `raw(...)` first, whatever was asked. `rewrite` may change each of the stand-in's own answers."""

    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__()
        self.RequestHandlerClass = _Handler

    def reset(self) -> None:
        super().reset()
        self.exchanges: list[Exchange] = []
        self.rewrite: Callable[[Raw], None] = lambda _: None
        self._raw: deque[Raw] = deque()

    def raw(self, *answers: Raw) -> None:
        self._raw.extend(answers)

    def rewrite_next(self, change: Callable[[Raw], None]) -> None:
        def once(answer: Raw) -> None:
            self.rewrite = lambda _: None
            change(answer)

        self.rewrite = once

    def rewrite_chunks(self, change: Callable[[bytes], bytes]) -> None:
        def each(answer: Raw) -> None:
            answer.chunks = [change(chunk) if isinstance(chunk, bytes) else chunk for chunk in answer.chunks]

        self.rewrite = each

    def hold_next(self, before: bytes = b"") -> Hold:
        """Stops the next answer before the first chunk with these bytes in it; by default, before its headers."""
        hold = Hold()

        def insert(answer: Raw) -> None:
            answer.chunks.insert(next(at for at, chunk in enumerate(answer.chunks) if before in chunk), hold)

        self.rewrite_next(insert)
        return hold

    def reply_to(self, exchange: Exchange) -> Raw:
        if self._raw:
            return self._raw.popleft()
        decompress = DECOMPRESS.get(exchange.headers.get("content-encoding", ""), bytes)
        answer = as_raw(self.answer(exchange.target, exchange.headers, json.loads(decompress(exchange.body) or "{}")))
        self.rewrite(answer)
        return answer


def as_raw(answer: Any) -> Raw:
    if isinstance(answer, Whole):
        headers = [("Content-Type", "application/json"), *answer.headers.items()]
        return Raw([json.dumps(answer.body, indent=1).encode()], answer.status, headers)
    assert isinstance(answer, Stream)
    return Raw(list(answer.frames()), headers=[("Content-Type", "text/event-stream")], is_chunked=True)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Upstream

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self) -> None:
        headers = {name.lower(): ", ".join(self.headers.get_all(name, [])) for name in self.headers}
        exchange = Exchange(self.command, self.path, headers, self._read_body())
        self.server.exchanges.append(exchange)
        exchange.answer = self.server.reply_to(exchange)
        try:
            self._send(exchange.answer)
        except ConnectionError:
            exchange.hung_up.set()
            raise

    do_GET = do_PUT = do_DELETE = do_POST

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _read_body(self) -> bytes:
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _send(self, answer: Raw) -> None:
        if isinstance(answer.chunks[0], Hold):
            self._wait(answer.chunks[0])
        self.send_response_only(answer.status)
        length = ("Transfer-Encoding", "chunked") if answer.is_chunked else ("Content-Length", str(len(answer.body)))
        for name, value in [*answer.headers, length]:
            self.send_header(name, value)
        self.end_headers()
        for chunk in answer.chunks:
            if isinstance(chunk, Hold):
                self._wait(chunk)
            elif chunk:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk) if answer.is_chunked else chunk)
        if answer.is_cut:
            self.close_connection = True
        elif answer.is_chunked:
            self.wfile.write(b"0\r\n\r\n")

    def _wait(self, hold: Hold) -> None:
        hold.reached.set()
        while not hold.released.wait(0.02):
            # A client that waits for its answer sends nothing, so this can only be the connection's end.
            if select.select([self.connection], [], [], 0)[0]:
                raise ConnectionError
