"""A streaming OpenAI-compatible chat model with fixed answers. Usage: mock_model.py PORT"""

import itertools
import json
import re
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

IDS = itertools.count(1)


def say(text, usage=(150, 12), delay=0.02):
    return {"text": text, "usage": usage, "delay": delay}


def call(name, usage=(100, 20), **args):
    return {"calls": [(name, args)], "usage": usage}


def decide(request):
    """Choose the reply from the last user message and the tool results after it."""
    messages = request["messages"]
    last = max(i for i, m in enumerate(messages) if m["role"] == "user")
    asked = str(messages[last]["content"])
    results = [m["content"] for m in messages[last:] if m["role"] == "tool"]
    tools = {t["function"]["name"] for t in request.get("tools", [])}
    order = re.search(r"#(\d+)", asked)
    words = asked.lower()

    if "delegate_task_to_member" in tools:
        if results:
            return say(f"Support says: {results[-1]}", (400, 15))
        return call("delegate_task_to_member", (300, 30), member_id="support", task=asked)
    if "fail" in words:
        return {"status": 500}
    if "slow" in words:
        return say(" ".join(f"word{n}" for n in range(1, 101)), (150, 100), delay=0.2)
    if not order:
        return say("Hello! Which order can I help with?")
    n = order[1]
    if not results:
        name = "refund_order" if "refund" in words else "watch_order" if "watch" in words else "lookup_order"
        return call(name, order_id=n)
    if "refund" in words:
        return say(f"Order #{n} was refunded." if "Refunded" in results[-1] else f"I did not refund order #{n}.")
    if "watch" in words:
        return say(f"I am watching order #{n}.")
    if "shipped" in results[-1]:
        return say(f"I found order #{n}. It was shipped yesterday.")
    return say(f"Sorry, I could not look up order #{n}.")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = decide(request)
        self.send_response(reply.get("status", 200))
        self.send_header("Content-Type", "application/json" if "status" in reply else "text/event-stream")
        self.end_headers()
        if "status" in reply:
            self.wfile.write(b'{"error": {"message": "The model is overloaded.", "type": "server_error"}}')
            return
        try:
            for chunk in self.chunks(request["model"], reply):
                self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
            self.wfile.write(b"data: [DONE]\n\n")
        except ConnectionError:
            pass  # The run was cancelled.

    def chunks(self, model, reply):
        n = next(IDS)
        head = {"id": f"chatcmpl-{n}", "object": "chat.completion.chunk", "created": int(time.time()), "model": model}

        def chunk(finish=None, **delta):
            return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

        time.sleep(0.1)
        yield chunk(role="assistant")
        for word in re.findall(r"\s*\S+", reply.get("text", "")):
            yield chunk(content=word)
            time.sleep(reply["delay"])
        for i, (name, args) in enumerate(reply.get("calls", [])):
            function = {"name": name, "arguments": json.dumps(args)}
            yield chunk(tool_calls=[{"index": i, "id": f"call_{n}_{i}", "type": "function", "function": function}])
        yield chunk("tool_calls" if "calls" in reply else "stop")
        used, made = reply["usage"]
        yield {
            **head,
            "choices": [],
            "usage": {"prompt_tokens": used, "completion_tokens": made, "total_tokens": used + made},
        }

    def log_message(self, *args):
        pass


def start(port=0):
    """Serve in a background thread and return the base URL. Port 0 picks a free port."""
    server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1"


if __name__ == "__main__":
    print(start(int(sys.argv[1])), flush=True)
    threading.Event().wait()
