"""Credentials reach tools and models, and nothing else."""

import json

import pytest

from support import Hold, call, say
from support.operating import (
    PAYING_AGENT,
    approve,
    child,
    otlp_request,
    payments,
    root,
    stored_text,
    turn_ids,
    wait_until_found,
)

SECRET = "Zq81mXv0Lr52Tt9aBc34De56"
KEY = f"sk-{SECRET}"
CREDENTIALS = {
    "key in prose": f"my key is {KEY}, thanks",
    "parameter": {"api_key": SECRET},
    "camel case parameter": {"clientSecret": SECRET},
    "nested": {"a": [{"b": {"password": SECRET}}]},
    "JSON in a string": json.dumps({"body": json.dumps({"access_token": SECRET})}),
    "Python dict in a string": repr({"password": SECRET}),
    "header": {"headers": {"Authorization": f"Basic {SECRET}", "X-Api-Key": SECRET, "Cookie": f"id={SECRET}"}},
    "header as a pair": {"headers": [["x-api-key", SECRET]]},
    "header as name and value": {"headers": [{"name": "X-Api-Key", "value": SECRET}]},
    "header in a command": f"curl -H 'Authorization: Bearer {SECRET}' -H 'X-Api-Key: {SECRET}'",
    "token header in text": f"GET /orders\nX-Auth-Token: {SECRET}\n",
    "cookie header in text": f"GET /orders\nCookie: session={SECRET}\n",
    "URL query": f"https://shop.example/orders?page=2&token={SECRET}&api_key={SECRET}",
    "URL password": f"postgres://shop:{SECRET}@db.example/shop",
    "environment": f"GITHUB_TOKEN={SECRET} ./deploy",
    "URL password with an at sign": f"postgres://shop:p@{SECRET}@db.example/shop",
    "apostrophe": "it sent " + json.dumps({"password": f"ab'{SECRET}"}),
    "cookies by name": {"cookies": {"sid": SECRET}},
    "token in a JSON string": json.dumps({"token": SECRET}),
    "service token": {"slack_bot_token": SECRET},
    "object key": {"usage_by_key": {KEY: 3}},
}


def served_text(server):
    """All that the API and the exports give out."""
    paths = [f"/api/v1/export?format={name}" for name in ("jsonl", "csv", "otlp")]
    paths += ["/api/v1/turns", "/api/v1/insights", "/metrics"]
    for turn_id in turn_ids(server):
        turn = f"/api/v1/turns/{turn_id}"
        paths += [turn, f"{turn}/audit", f"{turn}/test"]
        paths += [f"{turn}/spans/{span['id']}" for span in server.turn(turn_id)["spans"]]
    return "\n".join(server.http.get(path).text for path in paths)


def streamed_text(stream):
    """The events, and their deltas joined."""
    deltas = "".join(event.data["text"] for event in stream.seen if event.name == "delta")
    return deltas + "".join(event.text for event in stream.seen)


def until_ok(stream):
    stream.until(lambda event: event.name == "turn" and event.data["status"] == "ok")


def test_a_credential_is_masked_wherever_it_sits(server):
    server.post_spans(root(), *(child(str(at), input=value) for at, value in enumerate(CREDENTIALS.values())))
    stored = {name: json.dumps(server.span("t1", str(at))["input"]) for at, name in enumerate(CREDENTIALS)}
    assert {name: text for name, text in stored.items() if SECRET in text or "[redacted]" not in text} == {}


def test_no_storage_search_stream_export_or_log_has_a_credential(start_server, database):
    server = start_server()
    stream = server.events()
    texts = {field: f"landmark {KEY}" for field in ("name", "input", "output", "error", "thought", "task")}
    server.post("/v1/traces", otlp_request("a" * 32, {"http.request.header.authorization": SECRET, "url.full": KEY}))
    server.post_spans(root(**texts, attributes={"api_key": SECRET}), child("big", output=f"{'x ' * 9000} {KEY}"))
    server.http.post("/api/v1/spans", json={"spans": [root(status=KEY)]})
    server.http.post(f"/api/v1/turns/{KEY}/spans/root/decision", json={"decision": KEY})
    stream.until(lambda event: event.name == "turn" and event.data["id"] == "t1")

    assert wait_until_found(server, "landmark") == ["t1"]
    assert turn_ids(server, q=SECRET) == []
    for text in (stored_text(server), served_text(server), streamed_text(stream), server.log):
        assert "[redacted]" in text and SECRET.lower() not in text.lower()


@pytest.mark.parametrize("field", ["user_id", "project", "environment", "agent", "model"])
def test_a_credential_in_a_label_is_masked(server, field):
    # Gateways often name the caller by its API key.
    server.post_spans(root(**{field: KEY}))
    assert SECRET not in served_text(server)


def test_token_counts_and_ordinary_words_are_untouched(server):
    plain = {"max_tokens": 100, "input_tokens": "12", "tokenizer": "cl100k", "note": "the bearer of a secret"}
    server.post_spans(root(kind="llm", input=plain, attributes=plain, usage={"input_tokens": 7, "output_tokens": 3}))
    span = server.span("t1", "root")
    assert (span["input"], span["attributes"], server.turn("t1")["input_tokens"]) == (plain, plain, 7)


def test_configured_patterns_and_the_servers_own_secrets_are_masked(start_server):
    server = start_server(r"redact = ['\b\d{16}\b']", env={"SHOP_API_KEY": "plain-looking-words"})
    server.post_spans(root(input={"text": "card 4111111111111111", "card": 4111111111111111, "count": 16}))
    server.post_spans(root(output="it was plain-looking-words"))
    span = server.span("t1", "root")
    assert span["input"] == {"text": "card [redacted]", "card": "[redacted]", "count": 16}
    assert span["output"] == "it was [redacted]"


def test_a_key_that_a_model_streams_in_pieces_never_reaches_a_reader(start_server, model):
    hold = Hold(after=2)
    pieces = ["Your key is ", f"sk-{SECRET[:8]}", SECRET[8:], " and no other."]
    chunks = [{"choices": [{"index": 0, "delta": {"content": piece}}]} for piece in pieces]
    chunks += [{"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}, "[DONE]"]
    model.script(say("", chunks=chunks, hold=hold))
    server = start_server(PAYING_AGENT)
    stream = server.events()
    server.send("Hi", wait=False)
    stream.until(lambda event: event.name == "delta")
    hold.release()
    until_ok(stream)
    assert SECRET[:8] not in streamed_text(stream)
    assert server.turns()[0]["final_text"] == "Your key is sk-[redacted] and no other."


def test_a_run_paused_across_a_restart_gives_the_real_secret_to_tool_and_model_alone(start_server, model, database):
    model.script(call("pay", api_key=SECRET), "Paid.")
    server = start_server(PAYING_AGENT, args=["--debug", "2"])
    turn = server.send(f"Pay with {KEY}")
    assert turn["status"] == "paused"
    assert SECRET not in served_text(server)

    stream = server.restart(kill=True).events()
    assert approve(server, turn["id"])["status"] == "ok"
    until_ok(stream)
    assert payments(server) == [{"api_key": SECRET}]
    assert all(f"Pay with {KEY}" in json.dumps(request.messages) for request in model.requests)
    for text in (stored_text(server), served_text(server), streamed_text(stream), server.log):
        assert "[redacted]" in text and SECRET.lower() not in text.lower()


def test_a_paused_run_keeps_its_secret_only_sealed(start_server, model):
    model.script(call("pay", api_key=SECRET))
    server = start_server(PAYING_AGENT)
    turn = server.send("Pay")
    assert turn["status"] == "paused" and SECRET.lower() not in stored_text(server)
    assert server.post(f"/api/v1/turns/{turn['id']}/cancel")["status"] == "cancelled"
    assert SECRET.lower() not in stored_text(server)


def test_a_masked_user_is_found_by_the_real_id_and_attribute_names_are_masked(start_server):
    server = start_server("redact = ['\\w+@example.com']")
    server.post_spans(root("t1", user_id="one@example.com", attributes={"one@example.com": 1}))
    server.post_spans(root("t2", user_id="two@example.com"))
    assert turn_ids(server, user="one@example.com") == ["t1"]
    assert server.get("/api/v1/insights", user="one@example.com")["total"]["turns"] == 1
    assert "example.com" not in served_text(server)


def test_a_user_is_found_in_turns_from_before_and_after_a_pattern_masks_them(server):
    server.post_spans(root("before", user_id="one@example.com"))
    server.config = "redact = ['\\w+@example.com']"
    server.restart().post_spans(root("after", user_id="one@example.com"))
    assert turn_ids(server, user="one@example.com") == ["after", "before"]
