"""Stands in for a chat service's incoming webhook."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from support import wait_until
from support.traces import Json
from support.waiting import PAST_A_REST

PATH = "/services/T000/B000/only-the-server-knows-this"


class Webhook(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.taken: list[Json] = []
        self.refused: list[Json] = []
        self.is_down = False
        self.url = f"http://127.0.0.1:{self.server_port}{PATH}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def table(self, settings: str = "") -> str:
        return f'[alerts]\nwebhook = "{self.url}"\n{settings}\n'

    def saying(self, words: str) -> list[Json]:
        return [alert for alert in self.taken if words in alert["text"]]

    def wait_for(self, words: str) -> Json:
        return wait_until(lambda: self.saying(words), f"an alert that says {words!r}", PAST_A_REST)[0]

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Webhook

    def do_POST(self) -> None:
        alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_taken = not self.server.is_down and self.path == PATH and self.headers["Content-Type"] == "application/json"
        (self.server.taken if is_taken else self.server.refused).append(alert)
        body = b"ok" if is_taken else f"Cannot POST {self.path}".encode()
        self.send_response(200 if is_taken else 503)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
