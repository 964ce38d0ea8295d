"""The OpenAPI description, against the router's source and the server's real answers."""

import fnmatch
import json
import re

from jsonschema import Draft202012Validator

from support import call
from support.process import ROOT
from support.traces import FIXTURES, expected_turns, native, of_kind, otlp_request, otlp_span

SPEC = json.loads((ROOT / "src/api/openapi.json").read_text())
OPERATIONS = {
    operation["operationId"]: (method, path, operation)
    for path, item in SPEC["paths"].items()
    for method, operation in item.items()
    if method != "parameters"
}
CONFIG = """
[agents.helper]
model = "openai:gpt-4o-mini"
tools = ["refund"]

[tools.refund]
description = "Refund an order"
command = ["cat"]
approve = true
"""


def closed(node, is_part=False):
    """Makes a field that the description lacks an error. Clients should allow for new fields; this test must not."""
    if isinstance(node, list):
        return [closed(item, is_part) for item in node]
    if not isinstance(node, dict):
        return node
    copy = {key: closed(value, key == "allOf") for key, value in node.items()}
    return {**copy, "unevaluatedProperties": False} if "$ref" in node and not is_part else copy


COMPONENTS = closed(SPEC["components"])


def validate(value, schema):
    whole = {**closed(schema), "components": COMPONENTS}
    Draft202012Validator({**whole, "unevaluatedProperties": False} if "properties" in schema else whole).validate(value)


def resolved(node):
    _, _, section, name = node.get("$ref", "///").split("/")
    return SPEC["components"][section][name] if name else node


class Api:
    """Calls operations by their ids, and checks each request and answer against the description."""

    def __init__(self, server):
        self.server, self.succeeded = server, set()

    def __call__(self, name, body=None, expect=200, **values):
        method, path, operation = OPERATIONS[name]
        query = {key: value for key, value in values.items() if f"{{{key}}}" not in path}
        assert query.keys() <= {resolved(parameter)["name"] for parameter in operation.get("parameters", [])}
        if isinstance(body, dict):
            validate(body, operation["requestBody"]["content"]["application/json"]["schema"])
        content = {"content" if isinstance(body, bytes) else "json": body}
        response = self.server.http.request(method, path.format(**values), params=query, **content)
        assert response.status_code == expect, response.text

        described = resolved(operation["responses"].get(str(expect), operation["responses"]["default"])).get("content")
        if response.is_success:
            self.succeeded.add(name)
        if not described:
            assert not response.content
            return None
        media_type = response.headers["Content-Type"].partition(";")[0]
        (schema,) = (it.get("schema") for pattern, it in described.items() if fnmatch.fnmatch(media_type, pattern))
        if schema:
            validate(response.json(), schema)
            return response.json()


def test_the_description_has_exactly_the_routers_routes():
    source = (ROOT / "src/api/mod.rs").read_text()
    routes = re.findall(r'\.route\(\s*"([^"]+)",(.*?)(?=\.route\(|\.merge\()', source, re.DOTALL)
    served = {
        (method, path) for path, rest in routes for method in re.findall(r"\b(get|post|put|patch|delete)\(", rest)
    }
    assert {(method, path) for method, path, _ in OPERATIONS.values()} == served


def test_the_description_has_every_filter():
    source = (ROOT / "crates/trace/src/filter.rs").read_text()
    # A field that serde skips cannot be given in a query.
    fields = re.findall(r"(?<!#\[serde\(skip\)\]\n)^    pub (\w+): Option", source, re.MULTILINE)
    assert {resolved(parameter)["name"] for parameter in OPERATIONS["listTurns"][2]["parameters"]} == set(fields)


def test_the_server_serves_the_description(server):
    assert server.get("/api/v1/openapi.json") == SPEC


def test_real_answers_fit_their_schemas(start_server, model):
    api = Api(start_server(CONFIG))
    model.script(call("refund", order_id="1"), "Refunded.", "It failed.", "Again.")
    turn = api("send", {"text": "Refund order 1"}, id="c", wait=True)
    api("send", {"text": "Hello?"}, expect=409, id="c")
    tool = {"id": turn["id"], "span": of_kind(turn, "tool")[0]["id"]}
    api("decide", {"decision": "approve", "input": {"order_id": "2"}}, wait=True, **tool)
    api("awaitDecision", **tool)
    api("span", **tool)
    fork = api("fork", {"output": "failed"}, wait=True, **tool)
    api("compare", id=turn["id"], other=fork["id"])
    api("replay", {}, id=turn["id"], span=of_kind(turn, "llm")[0]["id"])
    for name in ["audit", "saveTest"]:
        api(name, id=turn["id"])
    api("conversationStats", id="c")

    image = {"mime_type": "image/png", "data": "iVBORw0KGgo="}
    api("sendSpans", {"spans": [native("t", "root", "tool", images=[image])], "heartbeats": ["t"]})
    api("image", id="t", span="root", index=0)
    api("span", id="t", span="root")
    api("sendTraces", otlp_request(otlp_span(1, traceId="x")))
    api("sendTraces", b"{", expect=415)
    api("sendLogs", {})
    for name in expected_turns():
        api("import", (FIXTURES / "formats" / name).read_bytes())
    for listed in api("listTurns", limit=1000)["turns"]:
        api("turn", id=listed["id"])
    api("listTurns", q="refund", limit=1)
    for format in ["jsonl", "csv", "otlp"]:
        api("export", format=format)
    for name in ["health", "metrics", "describe", "counts", "insights", "importProgress"]:
        api(name)
    api("setBreakpoint", expect=204, tool="refund")
    assert api("roster")["breakpoints"] == ["refund"]
    api("removeBreakpoint", expect=204, tool="refund")
    api("deleteConversation", id="c")
    api("turn", expect=404, id=turn["id"])

    api.server = start_server()
    events = api.server.events(conversation="demo")
    running = api("send", {"text": "Help me with order #123"}, id="demo")
    for event in events.until(lambda event: event.name == "delta"):
        validate(event.data, {"$ref": f"#/components/schemas/{event.name.title()}"})
    api("cancel", id=running["id"])
    assert api("fire", {"type": "order.shipped", "payload": {}})["turns"]
    assert OPERATIONS.keys() - api.succeeded == {"events", "signIn"}
