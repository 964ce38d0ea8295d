"""All that a release stored reads as that release served it."""

import json
import math

from support.agents import PNG, only
from support.operating import turn_ids, wait_until_found
from support.releases import API_KEY, PASSWORD, readable_paths

CONFIRMED_ELSEWHERE = "waits in the agent's own program"
# By the attribute of a span, the field of its `pause` that may stand for it.
MOVED_TO_PAUSE = {"editable": "editable", "parameters": "schema"}
FOUND_BY = {
    "Rotterdam": {"order", "fork"},
    "mislaid": {"fork"},
    "malformed": {"failed"},
    "wareho offline": {"failed-tool"},
    "onward": {"state"},
    "退款": {"paused-anthropic"},
    "Lisbon": {"paused-ag-ui"},
    "702": {"paused-team"},
    "701": {"team"},
    "crate1199": {"paused-native"},
    "support": {"paused-agno"},
}


def with_moves(old, new):
    """The old span, with each fact about its pause where the new span keeps it."""
    if not isinstance(new.get("pause"), dict):
        return old
    moved = {**old, "pause": dict(old.get("pause") or {})}
    if old.get("note") == CONFIRMED_ELSEWHERE and new.get("note") != CONFIRMED_ELSEWHERE:
        del moved["note"]
        moved["pause"]["answerable"] = False
    for attribute, field in MOVED_TO_PAUSE.items():
        if attribute in old.get("attributes", {}) and attribute not in new.get("attributes", {}):
            moved["attributes"] = dict(moved["attributes"])
            moved["pause"][field] = moved["attributes"].pop(attribute)
    return moved


def losses(old, new, where):
    """Each place where `new` lacks or changes something of `old`. It may have more fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in with_moves(old, new).items():
            if key not in new:
                yield f"{where}.{key} is gone"
            elif key == "slowest" and value and new[key]["duration_ms"] < value["duration_ms"]:
                continue  # A call's duration leaves out its wait for a person, where that is known.
            elif key != "revision":  # It only counts writes.
                yield from losses(value, new[key], f"{where}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (old_item, new_item) in enumerate(zip(old, new, strict=True)):
            yield from losses(old_item, new_item, f"{where}[{index}]")
    elif isinstance(old, float) and isinstance(new, float) and math.isclose(old, new, rel_tol=1e-12):
        return  # The last digit of a sum depends on the order in which its turns were stored.
    elif old != new:
        yield f"{where} was {old!r:.200} and is {new!r:.200}"


def all_losses(server, served):
    return [loss for path, old in served["answers"].items() for loss in losses(old, server.get(path), f"{path} ")]


def test_the_comparison_allows_additions_and_moves_but_no_loss():
    old = {"note": CONFIRMED_ELSEWHERE, "attributes": {"editable": False, "parameters": {"type": "object"}, "a": [1]}}
    pause = {"answerable": False, "editable": False, "schema": {"type": "object"}}
    new = {"note": None, "attributes": {"a": [1]}, "pause": pause, "role": None}
    assert list(losses(old, new, "span")) == []
    for change in ({"answerable": True}, {"editable": True}, {"schema": None}):
        assert len(list(losses(old, {**new, "pause": {**pause, **change}}, "span"))) == 1
    assert list(losses(old, {**new, "attributes": {}}, "span")) == ["span.attributes.a is gone"]


def test_every_turn_opens_whole_at_the_first_start_and_the_next(server, served, peers):
    assert all_losses(server, served) == []
    assert all_losses(server.restart(), served) == []
    assert (peers.model.requests, peers.shop.runs, peers.mailer.runs) == ([], [], [])


def test_an_image_is_still_served(server, ids):
    label = only(server, server.turn(ids["label"]), "tool")
    assert server.http.get(f"/api/v1/turns/{ids['label']}/spans/{label['id']}/images/0").content == PNG


def test_search_finds_each_turn(server, ids):
    for words, names in FOUND_BY.items():
        assert set(wait_until_found(server, words)) == {ids[name] for name in names}, words
    for turn in server.turns(limit=1000):
        assert turn_ids(server, q=turn["id"]) == [turn["id"]]
        if turn["user_message"]:
            assert turn["id"] in turn_ids(server, q=turn["user_message"])


def test_filters_and_insights_count_the_old_turns(server, served, ids):
    assert list(losses(served["insights"], server.get("/api/v1/insights", forks=True)["total"], "total")) == []
    assert set(turn_ids(server, status="paused")) == {ids[name] for name in ids if name.startswith("paused-")}
    assert set(turn_ids(server, model="claude-sonnet-4-5")) == {ids["thinking"], ids["paused-anthropic"]}
    assert set(turn_ids(server, agent="finder")) == {ids["team"], ids["paused-team"]}
    assert set(turn_ids(server, user="u1")) == {ids["state"], ids["state-read"]}
    assert turn_ids(server, tool="track") == [ids["paused-breakpoint"]]
    assert turn_ids(server, project="depot", environment="staging") == [ids["paused-native"]]


def test_the_secrets_that_a_paused_run_keeps_are_not_served(server):
    shown = json.dumps([server.get(path) for path in readable_paths(server)]) + server.http.get("/api/v1/export").text
    assert API_KEY not in shown and PASSWORD not in shown


def test_todays_export_of_it_imports_whole(server, served, ids, start_server):
    copy = start_server()
    copy.post("/api/v1/import", server.http.get("/api/v1/export").content)
    # An import ends a turn that was still waiting to start.
    turns = tuple(f"/api/v1/turns/{ids[name]}" for name in ids if name != "queued")
    answers = {path: old for path, old in served["answers"].items() if path.startswith(turns)}
    assert all_losses(copy, {"answers": answers}) == []
