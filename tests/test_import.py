"""Importing files of every format."""

import gzip
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import wait_until
from support.traces import FIXTURES, assert_turns, detail, expected_turns, native, of_kind, pick

FORMATS = FIXTURES / "formats"
EXPECTED = expected_turns()


def sample(name):
    return (FORMATS / name).read_bytes()


def load(server, content, **params):
    return server.post("/api/v1/import", content, **params)


def only_turn(server, name):
    return server.turn(load(server, sample(name))["turn_ids"][0])


@pytest.mark.parametrize("name", EXPECTED)
def test_a_file_is_read_and_importing_it_again_changes_nothing(server, name):
    first = load(server, sample(name))
    assert_turns(server, EXPECTED[name])
    assert first["new_spans"] > 0 and pick(first, "skipped", "problems") == (0, [])
    stored = server.get("/api/v1/stats"), [{**turn, "revision": 0} for turn in server.turns()]
    assert load(server, sample(name))["new_spans"] == 0
    assert (server.get("/api/v1/stats"), [{**turn, "revision": 0} for turn in server.turns()]) == stored


@pytest.mark.parametrize("name", ["agno/agent_tool.jsonl", "agno/os_agent.sse", "agno/audit_log.json"])
def test_a_cut_off_log_keeps_its_whole_events_and_the_full_log_completes_it(server, name):
    whole = sample(name)
    summary = load(server, whole[: whole.rindex(b"RunCompleted")])
    assert "cut off" in summary["problems"][0]
    turn = server.turn(summary["turn_ids"][0])
    assert turn["status"] == "incomplete"
    assert [pick(span, "name", "status") for span in of_kind(turn, "tool")] == [("lookup_order", "ok")]
    load(server, whole)
    assert_turns(server, EXPECTED[name])


@pytest.mark.parametrize("name", ["otlp/langgraph-openinference.pb", "otlp/vercel-ai.json", "ag-ui/agui_agent.sse"])
def test_a_cut_off_trace_keeps_its_whole_spans_and_says_so(server, name):
    whole = sample(name)
    summary = load(server, whole[: len(whole) * 4 // 5])
    assert summary["spans"] > 0 and "cut off" in summary["problems"][0]
    load(server, whole)
    assert_turns(server, EXPECTED[name])


@pytest.mark.parametrize("name", ["aixplain/team.json", "aixplain/team_pprint.txt", "aixplain/team_printed.txt"])
def test_a_cut_off_response_is_called_cut_off(server, name):
    whole = sample(name)
    assert "cut off" in server.http.post("/api/v1/import", content=whole[: len(whole) * 3 // 4]).text


def test_a_broken_line_is_named_and_the_lines_after_it_are_read(server):
    lines = sample("agno/agent_tool.jsonl").splitlines()
    summary = load(server, b"\n".join([*lines[:2], b'{"event": oops}', *lines[2:]]))
    assert pick(summary, "skipped", "problems") == (1, ["line 3 is not valid JSON"])
    assert_turns(server, EXPECTED["agno/agent_tool.jsonl"])


@pytest.mark.parametrize("content", [b"", b"name,age\nx,3\n", b'{"hello": 1}', b"[]", b"\x89PNG\r\n\x1a\n\x00\x00"])
def test_an_unknown_file_gets_the_list_of_formats(server, content):
    response = server.http.post("/api/v1/import", content=content)
    assert response.status_code == 400
    assert all(name in response.json()["error"] for name in ("OTLP", "Agno", "AG-UI", "aiXplain"))
    assert server.get("/api/v1/stats") == {"turns": 0, "spans": 0}


@pytest.mark.parametrize(
    "save",
    [gzip.compress, lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"), lambda data: b"My run\n\n" + data],
    ids=["gzip", "windows", "titled"],
)
def test_a_log_reads_the_same_however_it_was_saved(server, save):
    load(server, save(sample("agno/os_agent.sse")))
    assert_turns(server, EXPECTED["agno/os_agent.sse"])


@pytest.mark.parametrize("name", ["aixplain/team.json", "agno/agent_tool.jsonl"])
def test_nan_as_python_writes_it_is_read_as_null(server, name):
    content = re.sub(rb'"(runTime|tool_name)"', rb'"score": NaN, "limit": -Infinity, "\1"', sample(name))
    assert load(server, content)["problems"] == []
    assert_turns(server, EXPECTED[name])


def test_an_aixplain_team_keeps_its_plan_thoughts_tasks_and_stats(server):
    turn = only_turn(server, "aixplain/team.json")
    assert [pick(task, "task", "worker") for task in turn["plan"]] == [("Search for bakeries", "Researcher")]
    (worker,) = (span for span in of_kind(turn, "agent") if span["name"] == "Researcher")
    assert pick(server.span(turn["id"], worker["id"]), "thought", "task") == (
        "A web search will do.",
        "Search for bakeries",
    )
    stats = turn["stats"]
    parts = {part["name"]: pick(part, "api_calls", "credits", "runtime_ms") for part in stats["by_agent"]}
    assert parts["Researcher"] == (2, 0.5, 2500) and parts["mentalist"] == (1, 0.125, 1000)
    assert pick(stats, "session_id", "environment", "cost_usd") == ("bakeries", "dev", None)
    assert stats["finished_at"].startswith("2026-03-01T12:00:05") and stats["params"]["id"] == "team-1"
    assert {"agent:Researcher", "tool:web_search"} <= set(stats["assets_used"])


def test_two_aixplain_runs_of_one_session_are_two_turns(server):
    load(server, sample("aixplain/team.json"))
    load(server, sample("aixplain/failed.json"))
    assert len(server.turns(conversation="bakeries")) == 2


def test_botpress_plumbing_is_folded_and_its_cost_counts_once(server):
    turn = only_turn(server, "botpress/conversation.json")
    shown = {span["kind"] for span in turn["spans"] if not span.get("folded")}
    assert shown == {"handler", "iteration", "llm", "tool", "knowledge", "message", "state"} | (shown & {"agent"})
    assert [span["exit_reason"] for span in of_kind(turn, "iteration")] == ["continued", "message_sent"]
    assert turn["cost_usd"] == pytest.approx(sum(span["cost_usd"] for span in of_kind(turn, "llm")))


def test_agno_reasoning_and_state_become_cards(server):
    assert of_kind(only_turn(server, "agno/agent_reasoning.jsonl"), "reasoning")
    assert "123" in str(detail(server, only_turn(server, "ag-ui/agui_state.sse"), "state")["output"])


def test_a_file_can_be_put_under_a_project(server):
    load(server, json.dumps({"spans": [native("t", "root", "handler")]}).encode(), project="archive")
    assert server.turn("t")["project"] == "archive"


def test_a_long_import_reports_its_progress(server):
    spans = [{"turn_id": f"t{at // 10}", "id": f"s{at}", "kind": "tool", "status": "ok"} for at in range(20_000)]
    with ThreadPoolExecutor() as pool:
        imported = pool.submit(server.post, "/api/v1/import", {"spans": spans}, job="mine")
        progress = wait_until(lambda: (it := server.get("/api/v1/import", job="mine"))["total"] and it, "progress")
    assert 0 < progress["done"] <= progress["total"] == imported.result()["spans"] == 20_000
