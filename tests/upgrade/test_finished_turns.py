"""A turn that a release finished can be forked, saved as a test and followed by another."""

import json

import pytest

from support.agents import column, fork, only, steps
from support.releases import RELEASES, extra_content, releases, text_of
from support.traces import pick


def run_saved_tests(cli, release, folder, peers, tmp_path):
    """With the one edit that an upgrade from 0.1.0 takes: a model writes the `bot` scope only where that is chosen."""
    keeper = "[agents.keeper]\n"
    scopes = 'writable_scopes = ["bot", "user", "conversation"]\n'
    config = tmp_path / "upgraded.toml"
    config.write_text((release / "agent-steps.toml").read_text().replace(keeper, keeper + scopes))
    result = cli("test", "--config", config, folder, env=peers.env)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("✓") == len(list(folder.glob("*.toml")))
    assert peers.shop.runs == []


@pytest.mark.parametrize("release", releases(), ids=lambda folder: folder.name)
def test_the_tests_that_a_release_saved_pass(cli, release, peers, tmp_path):
    run_saved_tests(cli, release, release / "saved", peers, tmp_path)


def test_a_saved_test_whose_model_writes_the_bot_scope_names_the_setting_that_it_now_needs(cli, peers):
    release = RELEASES / "0.1.0"
    result = cli("test", "--config", release / "agent-steps.toml", release / "saved/state.toml", env=peers.env)
    assert (result.returncode, "writable_scopes" in result.stdout) == (1, True), result.stdout


@pytest.mark.parametrize("release", releases(), ids=lambda folder: folder.name)
def test_a_test_that_a_release_saved_gives_the_model_its_history_state_and_recordings(cli, release, peers):
    def messages(name):
        result = cli("test", "--config", release / "agent-steps.toml", release / f"saved/{name}.toml", env=peers.env)
        assert result.returncode == 0, result.stdout + result.stderr
        return peers.model.requests[-1].messages

    _, _, asked, failed, *rest = messages("thanks")
    assert asked["tool_calls"][0]["extra_content"] == extra_content("first")["extra_content"]
    assert "The warehouse is offline." in text_of(failed)
    assert [text_of(message) for message in rest] == ["Order 999 is unreachable.", "Thank you"]
    assert all(value in text_of(messages("state-read")[0]) for value in ("onward", "gold", "tea"))
    assert json.loads(text_of(messages("fork")[-1])) == {"status": "mislaid"}


def test_each_finished_turn_saves_as_a_test_that_passes(server, recording, ids, peers, cli, tmp_path):
    folder = tmp_path / "saved"
    folder.mkdir()
    for old in (recording.folder / "saved").glob("*.toml"):
        (folder / old.name).write_text(server.http.get(f"/api/v1/turns/{ids[old.stem]}/test").raise_for_status().text)
    run_saved_tests(cli, recording.folder, folder, peers, tmp_path)


def test_a_fork_from_a_tool_reuses_what_came_before(server, ids, peers):
    for name in ("order", "fork", "trigger", "label", "edited", "rejected", "failed-tool", "thinking", "two-lookups"):
        peers.model.requests.clear()
        original = server.turn(ids[name])
        turn = fork(server, steps(original, "tool")[-1], output={"status": "sunk"})
        assert pick(turn, "status", "forked_from", "final_text") == ("ok", ids[name], original["final_text"]), name
        (request,) = peers.model.requests
        assert "sunk" in json.dumps(request.messages[-1]), name
    assert peers.shop.runs == []


def test_a_fork_from_the_start_has_the_history_and_runs_it_all_again(server, ids, peers):
    turn = fork(server, only(server, server.turn(ids["thanks"]), "handler"), message="Find order 101")
    assert (turn["final_text"], peers.shop.runs) == ("Order 101 left Rotterdam.", [("lookup", {"id": "101"})])
    said = [text_of(message) for message in peers.model.requests[0].messages if message["role"] == "user"]
    assert said == ["Find order 999", "Find order 101"]


def test_a_fork_of_a_team_keeps_its_plan(server, ids, peers):
    turn = fork(server, only(server, server.turn(ids["team"]), "tool"), output={"status": "sunk"})
    assert pick(turn, "status", "final_text") == ("ok", "From the response_generator.")
    assert peers.team.counts() == {"finder": 1, "inspector": 2, "orchestrator": 2, "scorer": 1, "response_generator": 1}
    assert "sunk" in text_of(peers.team.calls["finder"][0][-1]) and peers.shop.runs == []


def test_a_forks_conversation_goes_on_with_the_edited_result(server, ids, peers):
    assert server.send("Thank you", server.turn(ids["fork"])["conversation_id"])["status"] == "ok"
    messages = peers.model.requests[0].messages
    assert column(messages, "role") == ["system", "user", "assistant", "tool", "assistant", "user"]
    assert json.loads(text_of(messages[3])) == {"status": "mislaid"}


def test_each_scope_of_state_reaches_as_far_as_it_did(server, peers):
    def seen(conversation, **fields):
        assert server.send("Recall my plan", conversation, **fields)["status"] == "ok"
        return json.loads(text_of(peers.model.requests[-1].messages[0]).rpartition("changes: ")[2])

    bot, user = {"motto": "onward"}, {"plan": "gold"}
    assert seen("state") == {"bot": bot, "user": user, "conversation": {"basket": ["tea", 2.5]}}
    assert seen("same-user", agent="keeper", user_id="u1") == {"bot": bot, "user": user, "conversation": {}}
    assert seen("other-user", agent="keeper", user_id="u3") == {"bot": bot, "user": {}, "conversation": {}}
