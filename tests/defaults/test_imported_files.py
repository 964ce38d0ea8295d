"""Traces as shells, loggers and other runtimes save them."""

import json

import pytest

from support.operating import root, turn_ids, wait_until_found
from support.traces import FIXTURES, TRACE, assert_turns, expected_turns, nanos, native, pick, span_id

FORMATS = FIXTURES / "formats"
SPANS = [native("t1", "root", "handler", input="café"), native("t1", "a", "tool")]


def load(server, text, encoding="utf-8"):
    answer = server.post("/api/v1/import", text.encode(encoding))
    assert pick(answer, "skipped", "problems") == (0, [])


def assert_read_as_the_sample(server, name, change=str, encoding="utf-8"):
    load(server, change((FORMATS / name).read_text()), encoding)
    assert_turns(server, expected_turns()[name])


@pytest.mark.parametrize(
    "prefix",
    ["agent-1  | ", "INFO:agno.events:", "2026-03-01 12:00:00,123 [INFO] "],
    ids=["compose", "logging", "time"],
)
def test_a_log_with_a_prefix_on_each_line_is_read_whole(server, prefix):
    def prefixed(text):
        return "".join(prefix + line for line in text.splitlines(keepends=True))

    assert_read_as_the_sample(server, "agno/agent_tool.jsonl", prefixed)


def test_utf16_is_read(server):
    assert_read_as_the_sample(server, "agno/agent_tool.jsonl", lambda text: text.replace("\n", "\r\n"), "utf-16")


def test_an_event_with_several_data_lines_is_read(server):
    assert_read_as_the_sample(server, "agno/os_agent.sse", lambda text: text.replace(',"event":', ',\ndata: "event":'))


def test_a_printed_response_with_no_break_spaces_is_read(server):
    assert_read_as_the_sample(server, "aixplain/team_printed.txt", lambda text: text.replace(" ", "\xa0"))


@pytest.mark.parametrize("text", [json.dumps(SPANS), "\n".join(map(json.dumps, SPANS))], ids=["list", "lines"])
def test_bare_native_spans_are_read(server, text):
    load(server, text)
    assert pick(server.turn("t1"), "user_message", "span_count") == ("café", 2)


@pytest.mark.parametrize(
    ("status", "tokens"), [("OK", 1200), ("ok", 1200.0), ("ok", "1200")], ids=["status", "float", "text"]
)
def test_a_loosely_written_status_or_count_is_read(server, status, tokens):
    span = native("t1", "root", "llm", status=status, usage={"input_tokens": tokens, "output_tokens": 1})
    load(server, json.dumps({"spans": [span]}))
    assert pick(server.turn("t1"), "status", "input_tokens") == ("ok", 1200)


def test_what_show_printed_is_refused_with_a_pointer_to_export(server, cli):
    server.post_spans(*SPANS)
    result = cli("import", "-", "--data-dir", "copy", stdin=cli("show", "t1", "--json", "--url", server.url).stdout)
    assert result.returncode == 1 and "export" in result.stderr


def test_another_encoding_is_not_read_in_silence(cli, tmp_path):
    (tmp_path / "western.json").write_bytes(json.dumps({"spans": SPANS}, ensure_ascii=False).encode("cp1252"))
    result = cli("import", "western.json", "--data-dir", "copy")
    assert "western.json" in result.stderr and "UTF-8" in result.stderr


def test_a_search_finds_a_word_however_its_accents_are_composed(start_server, database):
    server = start_server()
    server.post_spans(root("composed", input="Z\xfcrich lake"), root("decomposed", input="Zu\u0308rich lake"))
    wait_until_found(server, "lake")
    for query in ("Z\xfcrich", "Zu\u0308rich"):
        assert sorted(turn_ids(server, q=query)) == ["composed", "decomposed"]


def test_the_botpress_runtimes_start_and_end_records_are_read(server):
    def start(number, name, parent, attrs):
        fields = {"parentSpanId": parent, "name": name, "kind": 0, "startNs": int(nanos(number)), "attrs": attrs}
        return record("start", number, resource={"service.name": "helpdesk"}, **fields)

    def end(number, at, attrs, code=1, msg=None):
        fields = {"endNs": int(nanos(at)), "status": {"code": code, "msg": msg}, "attrs": attrs}
        return record("end", number, events=[], links=[], **fields)

    def record(moment, number, **fields):
        return json.dumps({"t": moment, "traceId": TRACE, "spanId": span_id(number), **fields}) + "\n"

    handler, tool = {"conversationId": "c1", "userId": "u1"}, {"autonomous.tool.name": "lookupOrder"}
    records = [
        start(1, "handler.conversation", None, handler),
        start(2, "autonomous.tool", span_id(1), tool),
        record("beat", 2, ts=123456789),
        end(2, 3, tool, code=2, msg="No such order"),
        end(1, 5, handler),
    ]
    load(server, "".join(records))
    turn = server.turn(TRACE)
    assert pick(turn, "status", "conversation_id", "user_id", "duration_ms") == ("ok", "c1", "u1", 4000)
    found = server.span(TRACE, span_id(2))
    assert pick(found, "kind", "name", "status", "error") == ("tool", "lookupOrder", "error", "No such order")
