"""Keys, and projects that hold one of everything."""

import base64
import copy
import sys
import threading
import uuid
from contextlib import suppress
from functools import cached_property
from typing import Any

import httpx

from finding.turns import wait_for_index
from support import Reply, Server, call, say
from support.agents import PNG, decide, fork, steps
from support.model.server import Request
from support.traces import Json, at, native, usage

TOKEN, INGEST_TOKEN = "full-0123456789abcdef", "ingest-0123456789abcdef"
TOKENS = {"AGENT_STEPS_TOKEN": TOKEN, "AGENT_STEPS_INGEST_TOKEN": INGEST_TOKEN}
OWN_PROJECT = "agent-steps"
MODEL = "openai:gpt-4o-mini"
CONFIG = f"""
[agents.helper]
model = "{MODEL}"
instructions = "You help."
tools = ["pay"]
state = true

[tools.pay]
description = "Pay"
command = ['{sys.executable}', "-S", "-c", "print('paid')"]
approve = true

[triggers.greet]
event = "signed.up"
agent = "helper"
"""
# Making a transport is most of the cost of making a client.
TRANSPORT = httpx.HTTPTransport()


def answer(request: Request) -> Reply:
    """Repeats the last message, and calls `pay` if that starts with "Pay"."""
    last = request.messages[-1]
    text = str(last["content"])
    return call("pay", to=text) if last["role"] == "user" and text.startswith("Pay") else say(f"About {text}")


def new_id() -> str:
    """It is a valid trace id too."""
    return uuid.uuid4().hex


def bearer(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"}


def holding(server: Server, key: str) -> Server:
    """The same server, for someone who has this key."""
    view = copy.copy(server)
    view.env = {"AGENT_STEPS_TOKEN": key}
    view.http = httpx.Client(base_url=server.url, headers=bearer(key), transport=TRANSPORT, timeout=60, trust_env=False)
    return view


def key_of(holder: Server) -> str:
    return holder.env["AGENT_STEPS_TOKEN"]


def new_key(server: Server, role: str, project: str | None = None, name: str | None = None) -> Server:
    asked = {"name": name or f"key-{new_id()[:12]}", "role": role, "project": project}
    return holding(server, server.post("/api/v1/keys", asked)["key"])


def status_of(holder: Server, path: str = "/api/v1/turns") -> int:
    return holder.http.get(path).status_code


class Project:
    """`names` has what a request may call its data by, and `secret` is a word that only its data holds."""

    def __init__(self, server: Server, name: str | None = None) -> None:
        self.server = server
        self.name = name or f"project-{new_id()[:12]}"
        self.secret = f"zeppelin{new_id()[:8]}"
        ids = ("turn", "second", "paused", "fork", "score", "conversation", "private", "user", "run", "label", "prompt")
        self.names = {**{it: new_id() for it in ids}, "project": self.name, "secret": self.secret}
        self._closed = threading.Event()

    @cached_property
    def full(self) -> Server:
        return new_key(self.server, "full", self.name)

    @cached_property
    def read(self) -> Server:
        return new_key(self.server, "read", self.name)

    @cached_property
    def send(self) -> Server:
        return new_key(self.server, "send", self.name)

    def close(self) -> None:
        self._closed.set()

    def share_ids_with(self, other: "Project") -> None:
        self.names |= {it: other.names[it] for it in ("conversation", "user", "prompt")}

    def spans(self, turn: str, start: float = 0, **labels: Any) -> list[Json]:
        """A finished turn with the secret in each of its labels and texts."""
        secret = self.secret
        labels = {
            **dict.fromkeys(("environment", "release", "agent", "name"), secret),
            "conversation_id": self.names["conversation"],
            "user_id": self.names["user"],
            "prompt": self.names["prompt"],
            "tags": [secret],
            "metadata": {secret: secret, "plan": secret},
            **labels,
        }
        question = f"Where is the {secret} parcel?"
        said = [("system", f"You sell {secret}."), ("user", secret), ("assistant", "Yes?"), ("user", question)]
        asked = {"messages": [{"role": role, "content": content} for role, content in said]}
        reply = {"role": "assistant", "content": f"The {secret} is lost."}
        call = {"model": "gpt-4o-mini", "usage": usage(100, 20), "provider_ids": [f"reply-{turn}"]}
        image = {"mime_type": "image/png", "data": base64.b64encode(PNG + secret.encode()).decode()}
        found = {"name": secret, "input": {"item": secret}, "output": {"error": secret}, "images": [image]}
        return [
            native(turn, "root", "agent", start, start + 9, input=question, output=reply["content"], **labels),
            native(turn, "llm", "llm", start + 1, start + 2, input=asked, output=reply, **call),
            native(turn, "tool", "tool", start + 3, start + 4, **found),
            native(turn, "failed", "tool", start + 5, start + 6, status="error", error=f"No {secret} left"),
        ]

    def hold(self, turn: str) -> None:
        """A turn whose calls `waiting` and `decided` are paused, for as long as the project is open."""
        call = {"turn_id": turn, "parent_id": "root", "kind": "tool", "name": self.secret, "status": "paused"}
        self.full.post_spans(
            {"turn_id": turn, "id": "root", "kind": "agent", "status": "running", "input": self.secret},
            *({**call, "id": id, "input": {"to": self.secret}} for id in ("waiting", "decided")),
        )

        def beat() -> None:
            while not self._closed.wait(1):
                with suppress(httpx.HTTPError):
                    self.full.http.post("/api/v1/spans", json={"spans": [], "heartbeats": [turn]})

        threading.Thread(target=beat, daemon=True).start()

    def store_run(self, run: str, label: str, turn: str) -> None:
        record = {"id": run, "label": label, "started_at": at(0), "repeat": 1, "cases": [[self.secret, 1]]}
        self.full.post("/cli/runs", record)
        attempt = {"case": self.secret, "number": 1, "outcome": "passed", "turn_id": turn}
        self.full.post(f"/cli/runs/{run}/attempts", attempt)

    def fill(self) -> None:
        names, full = self.names, self.full
        second = self.spans(names["second"], 20, conversation_id=names["private"], prompt=f"{names['prompt']}-2")
        full.post_spans(*self.spans(names["turn"]), *second)
        self.hold(names["paused"])
        rejection = {"decision": "reject", "reason": self.secret}
        full.post(f"/api/v1/turns/{names['paused']}/spans/decided/decision", rejection)
        names["score"] = full.post(f"/api/v1/turns/{names['turn']}/scores", {"name": self.secret, "value": 1})["id"]
        self.store_run(names["run"], names["label"], names["second"])
        for within in ({}, {"conversation": names["conversation"]}):
            full.http.put(f"/api/v1/breakpoints/{self.secret}", params=within).raise_for_status()
        wait_for_index(full)

    def add_fork(self) -> None:
        self.names["fork"] = fork(self.full, {"turn_id": self.names["turn"], "id": "llm"}, model=MODEL)["id"]

    def contents(self) -> list[Any]:
        return [
            self.server.http.get("/api/v1/export", params={"project": self.name}).text,
            self.full.get("/api/v1/evals"),
            self.full.get("/api/v1/breakpoints"),
        ]


class OwnProject(Project):
    """That of the server's own agents. Tests share it, and each has its own user and conversations there."""

    def __init__(self, server: Server) -> None:
        super().__init__(server, OWN_PROJECT)
        self.names |= {"llm": new_id(), "waiting": new_id()}

    def fill(self) -> None:
        names, full = self.names, self.full
        edit = {"scope": "user", "values": {"likes": self.secret}, "agent": "helper", "user_id": names["user"]}
        turn = full.send(self.secret, names["conversation"], user_id=names["user"])
        full.post(f"/api/v1/conversations/{names['conversation']}/state", edit)
        paused = full.send(f"Pay {self.secret}", names["private"], user_id=f"{names['user']}-2")
        names |= {"turn": turn["id"], "llm": steps(turn, "llm")[0]["id"]}
        names |= {"paused": paused["id"], "waiting": steps(paused, "tool")[0]["id"]}
        wait_for_index(full)

    def approve(self, holder: Server) -> Any:
        return decide(holder, {"turn_id": self.names["paused"], "id": self.names["waiting"]})

    def contents(self) -> list[Any]:
        user = self.names["user"]
        return [
            self.server.http.get("/api/v1/export", params={"project": self.name, "user": user}).text,
            self.server.http.get(f"/api/v1/turns/{self.names['paused']}").text,
            self.server.get("/api/v1/conversations/none/state", agent="helper", user_id=user),
        ]
