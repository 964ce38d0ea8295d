"""Small inputs that each show one thing that is easy to misread."""

import json
from contextlib import closing

import pytest

from support import wait_until
from support.providers import StandIn, Stream
from support.traces import FIXTURES, pick

from .reading import assert_holds, read_turn

FOLDER = FIXTURES / "senders/cases"
CASES = json.loads((FOLDER / "expected.json").read_text())


def send(server, name):
    route = "/v1/logs" if ".logs." in name else "/v1/traces"
    content_type = "application/x-protobuf" if name.endswith(".pb") else "application/json"
    response = server.http.post(
        route if name.startswith("sent/") else "/api/v1/import",
        content=(FOLDER / name).read_bytes(),
        headers={"Content-Type": content_type},
    )
    assert response.status_code == 200, response.text
    return response


def turn_ids(server):
    return [turn["id"] for turn in reversed(server.turns(limit=200))]


@pytest.mark.parametrize("name", CASES)
def test_a_case_that_arrives_twice_is_read_once_and_exactly(shared_server, name):
    case, earlier = CASES[name], turn_ids(shared_server)
    responses = [send(shared_server, file) for file in case.get("files", [name]) * 2]
    added = [turn_id for turn_id in turn_ids(shared_server) if turn_id not in earlier]
    if case.get("or_notice") and not added:
        assert responses[0].json()["partialSuccess"]["errorMessage"]
        return
    assert len(added) == len(case["turns"])
    for turn_id, wanted in zip(added, case["turns"], strict=True):
        assert_holds(read_turn(shared_server, turn_id), wanted)


def test_a_tool_whose_child_failed_too_is_one_failure_in_insights(server):
    send(server, "sent/failed-tool.pb")
    december = {"from": "2026-12-01T00:00:00Z", "to": "2027-01-01T00:00:00Z"}
    (tool,) = wait_until(lambda: server.get("/api/v1/insights", **december)["tools"], "the tool to be counted")
    assert pick(tool["sum"], "name", "errors") == ("get_weather", 1)


class BrokenOff(Stream):
    def frames(self):
        yield from super().frames()
        yield b'error: {"code": 400, "message": "the prompt does not fit"}\n\ndata: [DONE]\n\n'


def test_a_reply_that_an_error_line_breaks_off_fails_and_keeps_its_text(start_server):
    with closing(StandIn()) as provider:
        provider.script(BrokenOff([{"choices": [{"index": 0, "delta": {"content": "The chain needs"}}]}]))
        turn = start_server(env=provider.env, args=["--model", "openai:local"]).send("Hello")
    assert pick(turn, "status", "final_text") == ("error", "The chain needs")
    assert "the prompt does not fit" in turn["error"]
