"""The limits in docs/operating.md, and the large things that are within them."""

import gzip
import json
import resource
import select
from contextlib import ExitStack

import pytest

from support import wait_until
from support.operating import child, connect, metrics, otlp_request, raw_request, read_until, root, statuses, turn_ids

MIB = 1 << 20
JSON = {"Content-Type": "application/json"}


@pytest.fixture(autouse=True)
def many_sockets():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))


@pytest.mark.parametrize(
    ("path", "mebibytes"),
    [("/api/v1/spans", 64), ("/v1/traces", 64), ("/api/v1/conversations/c1/messages", 64), ("/api/v1/import", 256)],
)
def test_a_body_that_is_declared_too_large_is_refused_unread(server, path, mebibytes):
    headers = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {mebibytes * MIB + 1}"
    with raw_request(server, f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n") as connection:
        answer = read_until(connection, b"}")
    assert answer.startswith(b"HTTP/1.1 413") and f"{mebibytes} MiB".encode() in answer


def test_the_body_limit_holds_after_gunzip_and_without_a_length(server):
    small = gzip.compress(b" " * MIB) * 65
    for path in ("/api/v1/spans", "/v1/traces"):
        assert server.http.post(path, content=small, headers={**JSON, "Content-Encoding": "gzip"}).status_code == 413
    assert server.http.post("/api/v1/spans", content=iter([b" " * MIB] * 64 + [b" "])).status_code == 413
    server.post("/api/v1/spans", gzip.compress(json.dumps({"spans": [root()]}).encode()))
    assert turn_ids(server) == ["t1"]


def test_an_oversized_payload_or_id_is_rejected_alone(server):
    spans = [root(), child("huge", images=[{"mime_type": "image/png", "data": "A" * (48 * MIB + 4)}])]
    receipt = server.post_spans(*spans, child("i" * 257), child("i" * 256))
    assert (receipt["accepted"], receipt["rejected"]) == (2, 2)
    assert "48 MiB" in receipt["problems"][0] and "256 bytes" in receipt["problems"][1]
    assert set(statuses(server.turn("t1"))) == {"root", "i" * 256}


def test_deep_nesting_is_flattened_or_rejected_alone(server):
    def nested(depth):
        return "[" * depth + "]" * depth

    spans = [f'{{"turn_id": "t1", "id": "{depth}", "input": {nested(depth)}}}' for depth in (100, 126, 127, 100_000)]
    receipt = server.post("/api/v1/spans", f'{{"spans": [{",".join(spans)}]}}'.encode())
    assert (receipt["accepted"], receipt["rejected"]) == (2, 2)
    assert server.span("t1", "100")["input"] == json.loads(nested(100))
    assert server.span("t1", "126")["input"] == json.loads("[" * 100 + f'"{nested(26)}"' + "]" * 100)


def test_a_turn_of_ten_thousand_spans_is_ordinary_however_deep(start_server, database):
    server, usage = start_server(), {"input_tokens": 3}
    chain = [child(f"s{n}", parent_id=f"s{n - 1}" if n else "root") for n in range(5_000)]
    server.post_spans(root(), *chain)
    server.post_spans(*(child(f"m{n}", kind="llm", usage=usage) for n in range(4_999)))
    turn = server.turn("t1")
    assert (len(turn["spans"]), turn["llm_calls"], turn["input_tokens"]) == (10_000, 4_999, 3 * 4_999)


def test_a_turn_stops_growing_at_its_limit(server):
    receipt = server.post_spans(root(), *({"turn_id": "t1", "id": str(n), "parent_id": "root"} for n in range(100_000)))
    assert (receipt["accepted"], receipt["rejected"]) == (100_000, 1) and "100000 spans" in receipt["problems"][0]
    assert server.post_spans(child("0"), root("t2"))["accepted"] == 2


def test_subscribers_beyond_the_limit_are_refused_until_one_leaves(server):
    with ExitStack() as stack:
        for _ in range(2_000):
            reader = stack.enter_context(raw_request(server, "GET /api/v1/events HTTP/1.1\r\nHost: localhost\r\n\r\n"))
            read_until(reader, b": connected")
        response = server.http.get("/api/v1/events")
        assert (response.status_code, response.headers["retry-after"]) == (503, "1")
        assert "2,000" in response.json()["error"]
        reader.close()
        wait_until(lambda: metrics(server)["subscribers"] == 1_999, "the reader to be noticed gone")
        server.events()


def test_a_full_queue_answers_503_and_stores_exactly_what_it_acknowledges(server):
    def post(turn_id):
        body = json.dumps({"spans": [root(turn_id)]})
        head = f"POST /api/v1/spans HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
        return stack.enter_context(raw_request(server, f"{head}\r\n\r\n{body}"))

    with ExitStack() as stack, connect(server) as db:
        db.execute("BEGIN IMMEDIATE")  # Holds the writer up.
        senders, answered = {}, select.poll()
        while metrics(server)["queue_depth"] < 1_024:
            senders.update((f"t{n}", post(f"t{n}")) for n in range(len(senders), len(senders) + 50))
        senders["last"] = post("last")
        answered.register(senders["last"], select.POLLIN)
        assert answered.poll(20_000)
        db.execute("ROLLBACK")
        answers = {turn_id: read_until(sender, b"}") for turn_id, sender in senders.items()}

    assert answers["last"].startswith(b"HTTP/1.1 503") and b"retry-after: 1" in answers["last"]
    acknowledged = sum(answer.startswith(b"HTTP/1.1 200") for answer in answers.values())
    assert acknowledged >= 1_024 and server.get("/api/v1/stats")["turns"] == acknowledged


def test_a_full_queue_tells_an_otlp_exporter_to_retry(server):
    body, export = json.dumps({"spans": [root()]}), otlp_request("ab" * 16, {})
    filler = f"POST /api/v1/spans HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}"

    def is_full():
        for _ in range(100):
            stack.enter_context(raw_request(server, filler))
        return metrics(server)["queue_depth"] == 1_024

    with ExitStack() as stack, connect(server) as db:
        db.execute("BEGIN IMMEDIATE")  # Holds the writer up.
        wait_until(is_full, "the queue to fill")
        refused = server.http.post("/v1/traces", json=export)
        db.execute("ROLLBACK")

    assert (refused.status_code, refused.headers.get("retry-after")) == (503, "1")
    assert "more than it can store" in refused.json()["message"]
    wait_until(lambda: metrics(server)["queue_depth"] == 0, "the queue to empty")
    assert "ab" * 16 not in turn_ids(server)
    assert server.post("/v1/traces", export) == {}
    assert "ab" * 16 in turn_ids(server)
