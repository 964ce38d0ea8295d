"""What past releases stored, and the scripted model, tools and remote agent that their runs talk to.

The scripts answer from the request alone, so a run that one release began can be finished by another. Add to them
freely, but change no answer that a recording holds.
"""

import base64
import gzip
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .agents import PNG, Raw, ToolServer
from .model import Call, ModelServer, Reply, Request, call, fail, say
from .process import ROOT
from .server import Server
from .team import TeamModel, plan

RELEASES = ROOT / "tests/fixtures/releases"

# Made up, in forms that the server masks.
API_KEY = "sk-made-up-for-a-test-0123456789abcdef"
PASSWORD = "open-sesame"


def extra_content(signature: str) -> dict[str, Any]:
    return {"extra_content": {"google": {"thought_signature": f"{signature}/pKv+Z=="}}}


def set_state(scope: str, key: str, value: Any) -> Call:
    return Call("set_state", {"scope": scope, "key": key, "value": value})


# By how the user's message starts: the model's replies in that turn.
REPLIES: dict[str, list[Reply]] = {
    "Find order 101": [call("lookup", id="101"), say("Order 101 left Rotterdam.")],
    "Print a label": [call("label", id="102"), say("Label 102 is printed.")],
    "Refund order 103": [call("refund", id="103"), say("Order 103 is settled.")],
    "Break down": [fail(400, "The prompt is malformed.")],
    "Announce the shipment": [call("lookup", id="104"), say("Shipment 104 is announced.")],
    "Remember my plan": [
        call("think", title="Sort the notes", reasoning="Each has its scope.", confidence=0.5),
        Reply(
            calls=[
                set_state("bot", "motto", "onward"),
                set_state("user", "plan", "gold"),
                set_state("conversation", "basket", ["tea", 2.5]),
            ]
        ),
        say("Three notes are kept."),
    ],
    "Recall my plan": [say("The notes are recalled.")],
    "My key is": [say("The key is noted.")],
    "Refund order 201": [
        call("lookup", id="201"),
        call("refund", id="201", password=PASSWORD),
        say("Order 201 is refunded."),
    ],
    "Ponder order 301": [
        Reply(reasoning="A glance will do.", calls=[Call("lookup", {"id": "301"}, "toolu_glance")]),
        say("Order 301 is pondered.", reasoning="That settles it."),
    ],
    "Refund order 302": [
        Reply(reasoning="I should look first.", calls=[Call("lookup", {"id": "302"}, "toolu_look")]),
        Reply("One moment.", [Call("refund", {"id": "302"}, "toolu_refund")], "It qualifies: 退款 is due.\n"),
        say("Order 302 is refunded."),
    ],
    "Find order 999": [
        Reply(calls=[Call("lookup", {"id": "999"}, "call_failed", extra_content("first"))]),
        say("Order 999 is unreachable."),
    ],
    "Thank you": [say("You are welcome.")],
    "Refund order 401": [
        Reply(
            calls=[
                Call("lookup", {"id": "401"}, "call_beside"),
                Call("refund", {"id": "401"}, "call_paused", extra_content("second")),
            ]
        ),
        say("Order 401 is refunded."),
    ],
    "Track order 501": [call("lookup", id="501"), call("track", id="501"), say("Order 501 is tracked.")],
    "Step through order 502": [call("lookup", id="502"), say("Order 502 is checked.")],
    "Check order 503": [call("lookup", id="503"), call("lookup", id="504"), say("Orders 503 and 504 are checked.")],
    "Refund order 601": [call("refund", id="601"), say("Order 601 is refunded.")],
}
# The team's finder gets its task from the plan, and the plan has the refund if the user's message asks for one.
TEAM_REFUND = "Repay customer 702"
FINDER_LOOKS = [call("lookup", id="701"), say("Found customer 701.")]
FINDER_REFUNDS = [call("lookup", id="702"), call("refund", id="702"), say("Repaid customer 702.")]


def text_of(message: dict[str, Any]) -> str:
    """A message's text, in either provider's form."""
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "".join(block.get("text", "") for block in content)


def _place_in_turn(request: Request) -> tuple[str, int]:
    """What the user last said, and how often the model has replied since."""
    replies = 0
    for message in reversed(request.messages):
        if message["role"] == "user" and text_of(message):
            return text_of(message), replies
        replies += message["role"] == "assistant"
    raise AssertionError(f"the request has no message from the user: {request.messages}")


def _look_up(arguments: dict[str, Any]) -> Any:
    if arguments["id"] == "999":
        return Raw(b"The warehouse is offline.", 503)
    return {"id": arguments["id"], "status": "shipped", "weight": 1.5, "note": None}


def _mail(request: dict[str, Any]) -> Raw:
    """An AG-UI agent that drafts a letter at once, and asks before it sends one."""
    ids = {"threadId": request["threadId"], "runId": request["runId"]}
    finished = {"type": "RUN_FINISHED", **ids}
    events: list[dict[str, Any]]
    if "resume" in request:
        events = [
            {"type": "TOOL_CALL_RESULT", "messageId": "result", "toolCallId": "send-1", "content": "posted"},
            {"type": "TEXT_MESSAGE_CHUNK", "messageId": "sent", "delta": "The letter is sent."},
            finished,
        ]
    elif request["messages"][-1]["content"].startswith("Draft"):
        events = [
            {"type": "STATE_SNAPSHOT", "snapshot": {"drafts": 1}},
            {"type": "TEXT_MESSAGE_CHUNK", "messageId": "drafted", "delta": "The letter is drafted."},
            finished,
        ]
    else:
        interrupt = {"id": "ask-1", "reason": "tool_call", "toolCallId": "send-1", "message": "Send it?"}
        events = [
            {"type": "TOOL_CALL_START", "toolCallId": "send-1", "toolCallName": "send_letter"},
            {"type": "TOOL_CALL_ARGS", "toolCallId": "send-1", "delta": '{"to": "Lisbon"}'},
            {"type": "TOOL_CALL_END", "toolCallId": "send-1"},
            {**finished, "outcome": {"type": "interrupt", "interrupts": [interrupt]}},
        ]
    stream = "".join(f"data: {json.dumps(event)}\n\n" for event in [{"type": "RUN_STARTED", **ids}, *events])
    return Raw(stream.encode(), 200, "text/event-stream")


class Peers:
    """All that a release's `agent-steps.toml` points at. `env` says where each listens."""

    def __init__(self) -> None:
        self.model = ModelServer()
        self.shop = ToolServer()
        self.mailer = ToolServer()
        self.team = TeamModel()
        self.env = {**self.model.env, "SHOP_URL": self.shop.url, "MAILER_URL": self.mailer.url}

        self.model.respond(self._reply)
        self.mailer.answers["run"] = _mail
        self.shop.answers["lookup"] = _look_up
        self.shop.answers["label"] = {
            "result": {"printed": True},
            "state": {"conversation": {"labels": 1}},
            "direct_message": "Your label is below.",
            "images": [{"mime_type": "image/png", "data": base64.b64encode(PNG).decode()}],
        }

    def close(self) -> None:
        self.model.close()
        self.shop.close()
        self.mailer.close()

    def _reply(self, request: Request) -> Reply | str:
        said, replies = _place_in_turn(request)
        first = text_of(request.messages[0])
        if not first.startswith("You are the "):
            (script,) = (script for start, script in REPLIES.items() if said.startswith(start))
            return script[replies]

        usual = self.team(request)
        if first.startswith("You are the finder"):
            return (FINDER_REFUNDS if TEAM_REFUND in said else FINDER_LOOKS)[replies]
        if first.startswith("You are the mentalist") and TEAM_REFUND in said:
            return plan().replace("Find", TEAM_REFUND)
        return usual


@dataclass
class Recording:
    """A release's store or export. `source` is `sqlite`, `postgres` or `export`."""

    folder: Path
    source: str

    def __str__(self) -> str:
        return f"{self.folder.name}-{self.source}"

    @property
    def data_path(self) -> Path:
        names = {"sqlite": "sqlite.db.gz", "postgres": "postgres.sql.gz", "export": "export.jsonl.gz"}
        return self.folder / names[self.source]

    @property
    def served_path(self) -> Path:
        return self.folder / f"{self.source}.served.json.gz"

    def data(self) -> bytes:
        return gzip.decompress(self.data_path.read_bytes())

    def served(self) -> Any:
        """`turns` has each turn's id by its name, and `answers` has the JSON that the release served, by path."""
        return json.loads(gzip.decompress(self.served_path.read_bytes()))


def releases() -> list[Path]:
    return sorted(path.parent for path in RELEASES.glob("*/agent-steps.toml"))


def recordings() -> list[Recording]:
    return [Recording(folder, source) for folder in releases() for source in ("sqlite", "postgres", "export")]


def readable_paths(server: Server) -> Iterator[str]:
    """The routes that, between them, show all that the server holds."""
    yield "/api/v1/stats"
    yield "/api/v1/turns?limit=1000"
    turns = server.turns(limit=1000)
    for conversation in sorted({turn["conversation_id"] for turn in turns} - {None}):
        yield f"/api/v1/conversations/{conversation}/stats"
    for turn in turns:
        path = f"/api/v1/turns/{turn['id']}"
        yield path
        yield f"{path}/audit"
        for span in server.turn(turn["id"])["spans"]:
            yield f"{path}/spans/{span['id']}"
