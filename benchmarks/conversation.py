"""Disk taken by a conversation against one half as long. Each model call repeats the history: 2 is linear growth."""

import json
import random
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from harness import arguments, report, serve
from workload import Workload


def converse(binary: Path, workload: Workload, seed: int, messages: int) -> dict[str, int]:
    """A built-in agent, which stores a journal besides its spans, talks to a stand-in for an OpenAI server."""
    chance, prompt_sizes = random.Random(seed), []

    class Model(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            prompt_sizes.append(len(self.rfile.read(int(self.headers["Content-Length"]))))
            choice = {"index": 0, "delta": {"content": workload.prose(chance, 10)}, "finish_reason": "stop"}
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
            self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n".encode())

    with HTTPServer(("127.0.0.1", 0), Model) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        env = {"AGENT_STEPS_MODEL": "openai:stand-in", "OPENAI_BASE_URL": f"http://127.0.0.1:{model.server_port}/v1"}
        with serve(binary, **env) as server:
            for _ in range(messages):
                message = json.dumps({"text": workload.prose(chance, 3)})
                turn = json.loads(server.client.post("/api/v1/conversations/c/messages?wait=true", message))
                if turn["status"] != "ok":
                    raise SystemExit(f"a turn failed: {turn['error']}")
            disk = server.final_disk_bytes()
        model.shutdown()
    return {"user_messages": messages, "bytes_sent_to_model": sum(prompt_sizes), "disk_bytes": disk}


def main() -> None:
    options = arguments(__doc__, messages=200)
    workload, lengths = Workload(options.seed), (0, options.messages // 2, options.messages)
    empty, short, long = (converse(options.binary, workload, options.seed, length) for length in lengths)
    growth = {name: (long[name] - empty[name]) / max(short[name] - empty[name], 1) for name in long}
    report({"empty_store_bytes": empty["disk_bytes"], "short": short, "long": long, "long_to_short": growth})


if __name__ == "__main__":
    main()
