"""What a request would take in memory decides whether it is stored, told to retry, or refused."""

import gzip
import json
import select
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from support import wait_until
from support.generated import heavy_text
from support.operating import child, raw_request, read_until, root, turn_ids
from support.traces import detail, otlp_request, otlp_span, pick

MIB = 1 << 20
JSON = {"Content-Type": "application/json"}
RUN = {"threadId": "c", "runId": "r"}
NOTHING = {"turns": 0, "spans": 0}


def with_small_objects(document, megabytes=40):
    """The document as JSON, with a long list in place of the string "OBJECTS"."""
    objects = "[" + '{"a":1},' * (megabytes * 125_000) + "{}]"
    return json.dumps(document).replace('"OBJECTS"', objects).encode()


def ag_ui_run(*events):
    return [{"type": "RUN_STARTED", **RUN}, *events, {"type": "RUN_FINISHED", **RUN}]


def start_upload(server, path, length):
    return raw_request(server, f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n")


def peak_memory(server):
    return int(Path(f"/proc/{server.process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024


def unread_bytes(server):
    """In the kernel's queues, at both ends of the server's connections."""
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    ours = [row for row in rows if any(end.endswith(f":{server.port:04X}") for end in row[1:3])]
    return sum(int(queue, 16) for row in ours for queue in row[4].split(":"))


@pytest.mark.parametrize(
    ("path", "document"),
    [
        ("/api/v1/spans", {"spans": [root(output="OBJECTS")]}),
        ("/api/v1/import", ag_ui_run({"type": "STATE_SNAPSHOT", "snapshot": {"rows": "OBJECTS"}})),
        ("/api/v1/triggers", {"type": "order", "payload": "OBJECTS"}),
    ],
    ids=["span", "file", "event"],
)
def test_what_could_never_fit_in_memory_gets_413_and_is_not_stored(server, path, document):
    response = server.http.post(path, content=with_small_objects(document))
    assert response.status_code == 413 and "MiB" in response.json()["error"]
    assert server.get("/api/v1/stats") == NOTHING and peak_memory(server) < 512 * MIB
    assert server.post_spans(root())["accepted"] == 1


def test_json_inside_an_otlp_attribute_is_bounded_too(server):
    span = otlp_span(1, {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.result": "ARRAYS"})
    body = json.dumps(otlp_request(span)).replace("ARRAYS", "[" + "[1]," * 6_000_000 + "[]]")
    assert server.http.post("/v1/traces", content=body, headers=JSON).status_code in (200, 413)
    assert peak_memory(server) < 736 * MIB


def test_slow_imports_hold_up_large_requests_but_not_small_ones(server):
    large = json.dumps({"spans": [root("large")]}).encode() + b" " * 20 * MIB

    with ExitStack() as unfinished:
        for size in (256 * MIB, 256 * MIB, 150 * MIB):
            unfinished.enter_context(start_upload(server, "/api/v1/import", size)).sendall(bytes(size - 1))
        wait_until(lambda: unread_bytes(server) == 0, "the server to read the uploads")
        refused = server.http.post("/api/v1/spans", content=large)
        assert refused.status_code == 503 and "retry-after" in refused.headers
        server.post_spans(root("small", output="Some words. " * 10_000))
        assert turn_ids(server) == ["small"] and server.span("small", "root")["output"].startswith("Some words.")

    wait_until(lambda: server.http.post("/api/v1/spans", content=large).is_success, "the room to be free again")
    assert sorted(turn_ids(server)) == ["large", "small"]


def test_a_body_that_trickles_gets_408_and_one_that_is_only_slow_is_stored(server):
    body, piece = json.dumps({"spans": [root()]}).encode(), b" " * 8192
    with ExitStack() as stack:
        slow = stack.enter_context(start_upload(server, "/api/v1/spans", 100 * len(piece) + len(body)))
        trickling = []
        for path, length, start in [
            ("/api/v1/spans", MIB, b""),
            ("/api/v1/import", MIB, b""),
            ("/api/v1/import", 300 * MIB, b'{"agent_steps":2,"spans":['),
        ]:
            trickling.append(stack.enter_context(start_upload(server, path, length)))
            trickling[-1].sendall(start)

        for second in range(100):
            answered = select.select(trickling, [], [], 0)[0]
            if len(answered) == len(trickling) and second > 31:
                break
            assert second < 45, "a body of a byte a second is still being read"
            slow.sendall(piece)
            for connection in set(trickling) - set(answered):
                connection.sendall(b" ")
            time.sleep(1)  # The passing of time is what is tested.

        assert all(read_until(connection, b"}").startswith(b"HTTP/1.1 408") for connection in trickling)
        slow.sendall(piece * (100 - second) + body)
        assert read_until(slow, b"}").startswith(b"HTTP/1.1 200")
    assert turn_ids(server) == ["t1"]


def test_copy_patches_stop_growing_a_state_and_other_patches_go_on(server):
    rows = [f"Row {number} {heavy_text(1)}" for number in range(4)]
    copies = [{"op": "copy", "from": "/rows", "path": f"/copy{number}"} for number in range(100)]
    events = ag_ui_run(
        {"type": "STATE_SNAPSHOT", "snapshot": {"rows": rows}},
        {"type": "STATE_DELTA", "delta": [*copies, {"op": "add", "path": "/last", "value": True}]},
    )
    summary = server.post("/api/v1/import", events)
    state = detail(server, server.turn(summary["turn_ids"][0]), "state")["output"]
    assert pick(state, "rows", "copy0", "last") == (rows, rows, True)
    assert "copy99" not in state


def test_a_state_that_is_copied_into_itself_does_not_double_without_end(server):
    doubling = [{"op": "copy", "from": "/a", "path": "/a/-"}] * 22
    events = ag_ui_run({"type": "STATE_SNAPSHOT", "snapshot": {"a": [1]}}, {"type": "STATE_DELTA", "delta": doubling})
    assert pick(server.post("/api/v1/import", events), "turns", "skipped") == (1, 0)
    assert peak_memory(server) < 512 * MIB


# At 5 MiB for each call, these are three parts.
TURNS, CALLS = 2, 30


def result(call):
    return f"Call {call} {heavy_text(5)}"


def native_body():
    calls = [child(f"{n:016x}", f"{t:032x}", output=result(n)) for n in range(2, CALLS + 2) for t in (1, 2)]
    return {"spans": [*calls, *(root(f"{t:032x}") for t in (1, 2))]}


def otlp_body():
    def span(turn, number):
        call = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.result": result(number)}
        return otlp_span(number, call if number > 1 else {}, parent=int(number > 1), traceId=f"{turn:032x}")

    return otlp_request(*(span(turn, number) for number in range(CALLS + 1, 0, -1) for turn in (1, 2)))


@pytest.mark.parametrize(
    ("path", "make", "pack"),
    [("/api/v1/spans", native_body, bytes), ("/api/v1/import", native_body, gzip.compress)]
    + [(path, otlp_body, bytes) for path in ("/v1/traces", "/api/v1/import")],
    ids=["native", "native file", "otlp", "otlp file"],
)
def test_a_body_of_several_parts_arrives_whole(server, path, make, pack):
    response = server.http.post(path, content=pack(json.dumps(make()).encode()), headers=JSON)
    spans = TURNS * (CALLS + 1)
    assert response.status_code == 200, response.text
    if path == "/api/v1/import":
        assert pick(response.json(), "turns", "spans", "skipped", "problems") == (TURNS, spans, 0, [])
    else:
        assert response.json() in ({}, {"accepted": spans, "rejected": 0, "problems": []})

    assert server.get("/api/v1/stats") == {"turns": TURNS, "spans": spans}
    for turn in server.turns():
        assert pick(turn, "status", "project") == ("ok", "shop" if make is otlp_body else None)
        for call in (2, CALLS // 2, CALLS + 1):
            assert server.span(turn["id"], f"{call:016x}")["output"] == result(call)
