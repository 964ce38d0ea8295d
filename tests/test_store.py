"""What goes into the store comes out the same, on either database."""

import base64
import json
import random

import pytest

from support.operating import RELAY, child, connect, disk_use, root, stored_text, turn_ids, wait_until_found
from support.traces import TRACE, otlp_span, send_otlp


@pytest.fixture
def server(start_server, database):
    return start_server()


def test_numbers_keep_every_digit_strings_stay_strings_and_keys_keep_their_order(server):
    value = '{"z":9007199254740993,"y":123456789012345678901234567890,"x":0.10000000000000000001,"id":"007"}'
    stream = server.events()
    spans = f'{{"turn_id":"t1","id":"a","input":{value},"output":"123"}}'
    server.post("/api/v1/spans", f'{{"spans":[{spans}]}}'.encode())
    assert stream.next().data["input_preview"]["text"] == value
    server.restart()
    for path in ("/api/v1/turns/t1/spans/a", "/api/v1/export"):
        assert f'"input":{value}' in server.http.get(path).text
    assert server.span("t1", "a")["output"] == "123"


def test_a_whole_span_keeps_the_revision_of_the_commit_that_brought_it(server):
    texts = ["aardvark", "bandicoot", "capybara " * 2_000]
    for number, text in enumerate(texts, 1):
        send_otlp(server, otlp_span(number, {"input.value": text}, parent=number - 1))
        assert turn_ids(server, q=text.split()[0]) == [TRACE]
    server.restart()
    assert sorted(span["revision"] for span in server.get(f"/api/v1/turns/{TRACE}")["spans"]) == [1, 2, 3]


@pytest.mark.parametrize("shape", ["10 MB of base64", "a million nodes"])
def test_a_huge_payload_travels_as_a_preview_with_its_size_and_loads_whole(server, shape):
    value = base64.b64encode(random.Random(1).randbytes(7_500_000)).decode() if "base64" in shape else [0] * 10**6
    stream = server.events()
    server.post_spans(root(input="Fetch it"), child("big", output=value))
    event = stream.until(lambda event: event.data["id"] == "big")[-1]
    size = len(value if isinstance(value, str) else json.dumps(value, separators=(",", ":")))
    assert event.data["output_preview"]["bytes"] == size
    for text in (event.text, server.http.get("/api/v1/turns").text, server.http.get("/api/v1/turns/t1").text):
        assert len(text) < 10_000
    assert server.span("t1", "big")["output"] == value


def test_a_history_that_every_model_call_repeats_is_stored_about_once(server):
    noise, history, sent = random.Random(2), [], 0
    for number in range(60):
        history.append({"role": "user", "content": base64.b64encode(noise.randbytes(6_000)).decode()})
        server.post_spans(child("llm", f"t{number}", kind="llm", input=history, conversation_id="c1"))
        sent += len(json.dumps(history))
    assert server.span("t59", "llm")["input"] == history
    assert server.span("t30", "llm")["input"] == history[:31]

    once = len(json.dumps(history))
    assert sent > 30 * once
    with connect(server) as db:
        sizes = [db.execute(f"SELECT SUM(length(body)) FROM {table}").fetchone()[0] for table in ("spans", "chunks")]
    assert sum(sizes) < 2 * once
    if not server.database:
        server.stop()
        assert disk_use(server) < 5 * once


def test_pages_of_the_list_hold_each_turn_once_even_when_times_tie(server):
    server.post_spans(*(root(f"t{n}", started_at=f"2026-01-0{1 + n // 5}T00:00:00Z") for n in range(12)))
    seen, cursor = [], ""
    while cursor is not None:
        page = server.get("/api/v1/turns", limit=3, cursor=cursor)
        seen, cursor = seen + page["turns"], page["next_cursor"]
    assert sorted(turn["id"] for turn in seen) == sorted(f"t{n}" for n in range(12))
    assert [turn["started_at"] for turn in seen] == sorted((turn["started_at"] for turn in seen), reverse=True)


def test_filters_search_and_insights_agree_on_both_databases(server):
    server.post_spans(
        root("a", project="shop", conversation_id="c1", user_id="u1", input="Refund the Lamp", output="请申请退款吧"),
        child("llm", "a", kind="llm", model="small", agent="clerk", cost_usd=0.25),
        root("b", project="blog", status="error", input="Refund the desk", error="Timeout"),
        child("tool", "b", name="lookup", cost_usd=0.5),
    )
    assert wait_until_found(server, "refund") == ["b", "a"]
    only_a = {"q": "退款", "project": "shop", "conversation": "c1", "user": "u1", "model": "small", "agent": "clerk"}
    only_b = {"q": "refund timeout", "status": "error", "tool": "lookup"}
    for filters, expected in [(only_a, ["a"]), (only_b, ["b"]), ({"q": "lamp desk", "project": "' OR 1=1"}, [])]:
        assert {name: turn_ids(server, **{name: filters[name]}) for name in filters} == dict.fromkeys(filters, expected)
    insights = server.get("/api/v1/insights")
    assert (insights["total"]["turns"], insights["total"]["cost_usd"]) == (2, 0.75)


def test_deleting_a_conversation_leaves_no_trace_of_it_and_spares_shared_payloads(server):
    shared = random.Random(3).randbytes(20_000).hex()
    stream = server.events()
    server.post_spans(root("first"))
    stream.until(lambda event: event.name == "turn")
    for name in ("gone", "kept"):
        server.post_spans(root(name, conversation_id=name, input=f"{name}word"), child("a", name, output=shared))
    assert server.http.delete("/api/v1/conversations/gone").json() == {"deleted_turns": 1}

    assert turn_ids(server) == ["kept", "first"] and turn_ids(server, q="goneword") == []
    assert server.span("kept", "a")["output"] == shared
    assert "goneword" not in stored_text(server, without=RELAY)
    resumed = server.events({"Last-Event-ID": stream.last_id}).until(lambda event: "keptword" in event.text)
    assert "goneword" not in str(resumed)


def test_a_restart_keeps_every_conversation(server):
    turn = server.send("Help me with order #123")
    before = server.turn(turn["id"])
    assert before["status"] == "ok"
    assert server.restart(kill=True).turn(turn["id"]) == before
