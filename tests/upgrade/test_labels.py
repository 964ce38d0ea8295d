"""Turns that a release stored gain what later versions derive, and are found by it."""

from support import wait_until
from support.operating import turn_ids


def wait_for_versions(server, ids):
    """Old turns are read again in the background, the oldest last."""
    wait_until(lambda: all(server.turn(ids[name])["prompt"] for name in ("order", "state")), "old turns' versions")


def test_an_old_turn_is_found_and_counted_by_its_prompt_version(server, ids):
    wait_for_versions(server, ids)
    listed = server.turns(limit=1000, forks=False)
    versions = {turn["prompt"] for turn in listed} - {None}
    having = {version: [turn["id"] for turn in listed if turn["prompt"] == version] for version in versions}
    assert {version: turn_ids(server, prompt=version, forks=False) for version in versions} == having
    groups = server.get("/api/v1/insights", group_by="prompt")["groups"]
    assert {it["name"]: it["turns"] for it in groups if it["name"]} == {it: len(having[it]) for it in versions}
    assert server.get(f"/api/v1/prompts/{server.turn(ids['order'])['prompt']}")["text"] == "Be brief."


def test_unchanged_instructions_are_one_version_before_and_after(server, ids):
    wait_for_versions(server, ids)
    assert server.send("Thank you", "new")["prompt"] == server.turn(ids["order"])["prompt"]
    with_state = server.send("Recall my plan", "state")["prompt"]
    assert [server.turn(ids[name])["prompt"] for name in ("state", "state-read")] == [with_state] * 2


def test_old_turns_are_found_by_failures_arguments_and_scores(server, ids):
    wait_for_versions(server, ids)
    assert turn_ids(server, tool="lookup", **{"input.id": "999"}) == [ids["failed-tool"]]
    assert turn_ids(server, failed_model="gpt-4o") == [ids["failed"]]
    problems = server.get("/api/v1/insights")["problems"]
    found = [turn_ids(server, forks=False, **dict(problem["filters"])) for problem in problems]
    assert sorted(found) == sorted([[ids["failed"]], [ids["failed-tool"]]])

    server.post(f"/api/v1/turns/{ids['order']}/scores", {"name": "helpful", "value": 0})
    assert turn_ids(server, **{"score.helpful": "0"}) == [ids["order"]]
