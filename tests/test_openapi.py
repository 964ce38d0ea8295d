"""The OpenAPI description, against the router's source and the server's real answers."""

import fnmatch
import json
import re

from jsonschema import Draft202012Validator

from support import call, wait_until
from support.traces import FIXTURES, expected_turns, native, of_kind, otlp_request, otlp_span

CONFIG = """
[agents.helper]
model = "openai:gpt-4o-mini"
instructions = "Be brief."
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


class Api:
    """Calls operations by their ids, and checks each request and answer against the description."""

    def __init__(self, server):
        self.server, self.succeeded = server, set()
        self.description = server.get("/api/v1/openapi.json")
        self.components = closed(self.description["components"])
        self.operations = {
            operation["operationId"]: (method, path, operation)
            for path, item in self.description["paths"].items()
            for method, operation in item.items()
        }

    def validate(self, value, schema):
        Draft202012Validator({**closed(schema), "components": self.components}).validate(value)

    def __call__(self, name, /, body=None, expect=200, **values):
        method, path, operation = self.operations[name]
        query = {key: value for key, value in values.items() if f"{{{key}}}" not in path}
        assert query.keys() <= {parameter["name"] for parameter in operation.get("parameters", [])}
        if isinstance(body, dict):
            self.validate(body, operation["requestBody"]["content"]["application/json"]["schema"])
        content = {"content" if isinstance(body, bytes) else "json": body}
        response = self.server.http.request(method, path.format(**values), params=query, **content)
        assert response.status_code == expect, response.text

        described = operation["responses"].get(str(expect), operation["responses"]["default"]).get("content")
        if not response.is_error:
            self.succeeded.add(name)
        if not described:
            assert not response.content
            return None
        media_type = response.headers["Content-Type"].partition(";")[0]
        (schema,) = (it.get("schema") for pattern, it in described.items() if fnmatch.fnmatch(media_type, pattern))
        if schema:
            self.validate(response.json(), schema)
            return response.json()


def test_every_reference_leads_to_a_schema(server):
    description = server.get("/api/v1/openapi.json")
    named = set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(description)))
    assert named and named <= description["components"]["schemas"].keys()


def test_only_the_parts_of_a_path_are_required_parameters(server):
    for _, path, operation in Api(server).operations.values():
        required = {parameter["name"] for parameter in operation.get("parameters", []) if parameter.get("required")}
        assert required == set(re.findall(r"\{(\w+)\}", path)), path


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
    api("editState", {"scope": "user", "values": {"plan": "gold"}, "user_id": "u"}, id="c")
    api("readState", id="c", user_id="u")
    api("readPrompt", version=api("turn", id=turn["id"])["prompt"])
    api("saveTests", id=turn["id"])
    note = api("addScore", {"name": "note", "comment": "Slow.", "span_id": tool["span"]}, id=turn["id"])
    api("removeScore", expect=204, id=turn["id"], score=note["id"])
    for name, value in [("helpful", 1), ("tone", "warm")]:
        api("addScore", {"name": name, "value": value, "author": "u"}, id=turn["id"])

    model.respond(lambda request: "Done." if request.body.get("tools") else '{"reason": "It is.", "pass": true}')
    trial = {"turn_ids": [turn["id"]], "judge": ["It is polite."], "judge_model": "openai:gpt-4o-mini"}
    for label, baseline in [("first", None), ("second", "first")]:
        api("tryPrompt", {**trial, "label": label, "baseline": baseline, "instructions": f"Be {label}."})
        wait_until(lambda label=label: api("readRun", label=label)["cases"][0]["passed"], "the run to end")
    api("readRun", label="first", baseline="second")
    api("listRuns")
    api("deleteRun", label="second")

    image = {"mime_type": "image/png", "data": "iVBORw0KGgo="}
    api("sendSpans", {"spans": [native("t", "root", "tool", images=[image])], "heartbeats": ["t"]})
    api("image", id="t", span="root", index=0)
    api("span", id="t", span="root")
    api("sendTraces", otlp_request(otlp_span(1, traceId="x")))
    api("sendTraces", b"{", expect=415)
    api("sendLogs", {})
    api("sendMetrics", {})
    for name in expected_turns():
        api("import", (FIXTURES / "formats" / name).read_bytes())
    for listed in api("listTurns", limit=1000)["turns"]:
        api("turn", id=listed["id"])
    api("listTurns", q="refund", limit=1)
    for format in ["jsonl", "csv", "otlp", "html", "markdown"]:
        api("export", format=format)
    for name in ["health", "metrics", "describe", "counts", "insights", "importProgress"]:
        api(name)
    api("insights", group_by="prompt")
    for name in ["signInForm", "signOut"]:
        api(name, expect=303)
    api("setBreakpoint", expect=204, tool="refund")
    assert api("roster")["breakpoints"] == ["refund"]
    api("listBreakpoints")
    api("removeBreakpoint", expect=204, tool="refund")
    api("deleteConversation", id="c")
    api("deleteTurn", id="t")
    api("sendSpans", {"spans": [native("theirs", "root", "tool", user_id="u")]})
    api("deleteUser", id="u")
    api("turn", expect=404, id=turn["id"])

    api.server = start_server()
    events = api.server.events(conversation="demo")
    running = api("send", {"text": "Help me with order #123"}, id="demo")
    for event in events.until(lambda event: event.name == "delta"):
        api.validate(event.data, {"$ref": f"#/components/schemas/{event.name.title()}"})
    api("cancel", id=running["id"])
    assert api("fire", {"type": "order.shipped", "payload": {}})["turns"]
    api.server = start_server(env={"AGENT_STEPS_TOKEN": "a-long-enough-token"})
    api.server.http.headers["Authorization"] = "Bearer a-long-enough-token"
    api("createKey", {"name": "ci", "role": "send"})
    api("revokeKey", expect=204, name="ci")
    assert api("listKeys")["keys"][0]["revoked_at"]
    assert api.operations.keys() - api.succeeded == {"events", "signIn"}
