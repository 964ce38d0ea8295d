"""Every store that a release has written must still open whole. Never replace one to make this pass.

These stores hold the demo agents' runs. tests/upgrade covers configured agents, PostgreSQL, exports and saved tests.
"""

import gzip
import json
from contextlib import closing

import pytest

from support import Server
from support.operating import approve, turn_ids
from support.record_store import LARGE_PAYLOAD, STORES, TRACE_ID


@pytest.fixture(params=sorted(STORES.glob("*.db.gz")), ids=lambda path: path.name)
def server(request, tmp_path):
    with closing(Server(tmp_path)) as server:
        server.data_dir.mkdir()
        (server.data_dir / "agent-steps.db").write_bytes(gzip.decompress(request.param.read_bytes()))
        yield server.start()


def test_every_turn_and_span_reads_searches_and_exports(server):
    paused, finished, traced = (server.turn(turn_id) for turn_id in turn_ids(server))
    assert [turn["status"] for turn in (paused, finished, traced)] == ["paused", "ok", "ok"]
    assert (finished["user_message"], finished["llm_calls"]) == ("Help me with order #123", 2)
    assert "shipped" in finished["final_text"] and finished["cost_usd"] > 0

    spans = [server.span(turn["id"], span["id"]) for turn in (paused, finished, traced) for span in turn["spans"]]
    assert server.get("/api/v1/stats") == {"turns": 3, "spans": len(spans)}
    assert [span["input"] for span in spans if span["name"] == "lookupOrder"][-1] == {"orderId": "123"}
    assert spans[-1]["output"] == LARGE_PAYLOAD

    assert turn_ids(server, q="row4999") == turn_ids(server, tool="dump") == [TRACE_ID]
    assert server.get("/api/v1/insights")["total"]["turns"] == 3
    export = server.http.get("/api/v1/export").text
    assert sum(len(json.loads(line).get("spans", [])) for line in export.splitlines()) == len(spans)


def test_its_paused_run_goes_on(server):
    turn = approve(server, turn_ids(server, conversation="paused")[0])
    assert (turn["status"], turn["error_count"]) == ("ok", 0) and "refund" in turn["final_text"].lower()


def test_its_conversation_goes_on_with_its_history(server):
    turn = server.send("Can I still return it?", "finished")
    first_call = next(span for span in turn["spans"] if span["kind"] == "llm")
    assert turn["status"] == "ok"
    assert "Help me with order #123" in json.dumps(server.span(turn["id"], first_call["id"])["input"])
