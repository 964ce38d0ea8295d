"""Teams: plan, assign, inspect, answer, and each way that can go wrong."""

import json

import pytest

from support import Hold, call, fail, say
from support.agents import cancel, column, decide, details, only, steps
from support.team import plan

ONE_PASS = {"mentalist": 1, "orchestrator": 3, "finder": 1, "scorer": 1, "inspector": 4, "response_generator": 1}


def sent_back(feedback):
    return json.dumps({"approved": False, "feedback": feedback})


def assign(task, **fields):
    return json.dumps({"assignments": [{"task": task, **fields}]})


def progress(turn):
    return [(task["status"], task.get("attempts", 0)) for task in turn["plan"]]


def test_each_role_is_a_model_call_and_a_card_and_is_billed_once(serve_team, team):
    server = serve_team()
    turn = server.send("Get leads")

    assert (turn["status"], turn["final_text"]) == ("ok", "From the response_generator.")
    assert team.counts() == ONE_PASS
    assert (turn["llm_calls"], turn["input_tokens"]) == (11, 1100)
    assert turn["cost_usd"] == pytest.approx(11 * 0.00045)
    assert sum(part["cost_usd"] or 0 for part in turn["stats"]["by_agent"]) == pytest.approx(turn["cost_usd"])
    for kind, role in [("plan", "mentalist"), ("agent", "orchestrator"), ("review", "inspector")]:
        card = details(server, turn, kind, role)[0]
        assert (card["input"]["goal"], card["cost_usd"]) == ("Get leads", pytest.approx(0.00045))
        assert card["output"] and card["thought"] and card["task"]
    assert "From the finder." in team.calls["scorer"][0][1]["content"]
    assert "From the scorer." in team.calls["response_generator"][0][1]["content"]


def test_the_plan_updates_live_and_a_members_steps_nest_under_it(serve_team, team):
    hold = Hold()
    team.first["finder"] = [call("lookup", id="1"), say("Found some", hold=hold)]
    server = serve_team()
    turn = server.send("Go", wait=False)
    hold.wait()
    assert server.turn(turn["id"])["plan"] == [
        {"task": "Find", "worker": "finder", "expected_outcome": "A list", "status": "running", "attempts": 1},
        {"task": "Score", "worker": "scorer", "expected_outcome": "Ranks", "status": "pending", "depends_on": [1]},
    ]

    hold.release()
    turn = server.wait_for_turn(turn["id"])
    assert progress(turn) == [("done", 1), ("done", 1)]
    parents = {span["id"]: span["parent_id"] for span in turn["spans"]}
    assert parents[steps(turn, "tool")[0]["parent_id"]] == steps(turn, "agent", "finder")[0]["id"]


def test_independent_tasks_run_at_once_and_stop_together(serve_team, team):
    holds = Hold(), Hold()
    team.first.update(
        mentalist=[plan(in_parallel=True)], finder=[say("A b", hold=holds[0])], scorer=[say("A b", hold=holds[1])]
    )
    server = serve_team()
    turn = server.send("Go", wait=False)
    for hold in holds:
        hold.wait()
    turn = cancel(server, turn)
    assert set(column(turn["spans"], "status")) == {"ok", "cancelled"}
    assert "running" not in column(turn["plan"], "status")


def test_comments_are_merged_and_the_task_is_retried_with_them(serve_team, team):
    team.first["inspector"] = [sent_back("Add contacts."), sent_back("Drop the banks.")]
    server = serve_team()
    turn = server.send("Go")
    assert progress(turn) == [("done", 2), ("done", 1)]
    combiner = only(server, turn, "review", "feedback_combiner")
    assert sorted(combiner["input"]["comments"]) == ["Add contacts.", "Drop the banks."]
    assert "Feedback on the last attempt: Do both." in team.calls["finder"][1][1]["content"]


def test_retries_are_bounded(serve_team, team):
    team.first["inspector"] = [sent_back("No.")] * 100
    turn = serve_team("max_attempts = 2").send("Go")
    assert (turn["status"], progress(turn)) == ("ok", [("failed", 2), ("failed", 2)])


def test_a_failed_member_does_not_fail_the_team_and_its_task_can_be_reassigned(serve_team, team):
    team.first.update(finder=[fail(400, "No credit")], orchestrator=[assign(1), assign(1, worker="scorer")])
    server = serve_team()
    turn = server.send("Go")
    assert (turn["status"], progress(turn)) == ("ok", [("done", 2), ("done", 1)])
    assert turn["error_count"] > 0
    assert turn["plan"][0]["worker"] == "scorer"
    assert "No credit" in only(server, turn, "agent", "finder")["error"]
    assert "No credit" in team.calls["orchestrator"][1][1]["content"]


def test_the_orchestrator_may_finish_early(serve_team, team):
    team.first["orchestrator"] = [assign(1), '{"assignments": []}']
    assert progress(serve_team().send("Go")) == [("done", 1), ("skipped", 0)]


@pytest.mark.parametrize("role", ["orchestrator", "inspector", "feedback_combiner"])
def test_the_team_answers_although_this_role_fails(serve_team, team, role):
    team.first["inspector"] = [sent_back("Add contacts.")]
    team.first[role] = [fail(400)] * 100
    turn = serve_team().send("Go")
    assert (turn["status"], turn["final_text"]) == ("ok", "From the response_generator.")
    assert turn["error_count"] > 0


@pytest.mark.parametrize("role", ["mentalist", "response_generator"])
def test_the_team_fails_with_this_role(serve_team, team, role):
    team.first[role] = [fail(400, "No credit")]
    turn = serve_team().send("Go")
    assert (turn["status"], turn["final_text"]) == ("error", None)
    assert f"The {role} failed" in turn["error"]


@pytest.mark.parametrize(
    ("role", "reply", "cause"),
    [
        ("mentalist", "Sure, I will plan.", "no JSON object"),
        ("mentalist", '{"tasks": [{"task": "x", "worker": "findr"}]}', "did you mean `finder`"),
        ("mentalist", '{"tasks": [{"task": "x", "worker": "finder", "depends_on": [1]}]}', "earlier tasks"),
        ("orchestrator", assign(0), "none of those tasks is ready"),
        ("inspector", '{"approved": "maybe"}', "expected a boolean"),
    ],
)
def test_an_unusable_reply_is_a_failed_step_that_is_retried(serve_team, team, role, reply, cause):
    team.first[role] = [reply]
    server = serve_team()
    turn = server.send("Go")
    [failed] = [server.span(turn["id"], span["id"]) for span in turn["spans"] if span["status"] == "error"]
    assert (failed["name"], failed["output"]) == (role, reply)
    assert cause in failed["error"]
    assert any(cause in messages[-1]["content"] for messages in team.calls[role])
    assert progress(turn) == [("done", 1), ("done", 1)]


def test_a_team_without_inspectors_reviews_nothing(serve_team, team):
    server = serve_team()
    server.config_path.write_text(server.config.replace('["Has contacts.", "Is relevant."]', "[]"))
    assert progress(server.send("Go")) == [("done", 1), ("done", 1)]
    assert "inspector" not in team.counts()


def test_the_next_plan_is_told_the_conversation_so_far(serve_team, team):
    server = serve_team()
    server.send("First")
    server.send("Second")
    earlier = json.loads(team.calls["mentalist"][1][1]["content"])["conversation"]
    assert column(earlier, "content") == ["First", "From the response_generator."]


def test_three_unusable_plans_fail_the_team(serve_team, team):
    team.first["mentalist"] = ["No."] * 100
    assert (serve_team().send("Go")["status"], team.counts()) == ("error", {"mentalist": 3})


def test_json_in_a_code_fence_is_read(serve_team, team):
    team.first["mentalist"] = [f"Here it is:\n```json\n{plan()}\n```"]
    assert serve_team().send("Go")["error_count"] == 0


def test_the_cost_limit_covers_the_whole_team(serve_team, team):
    team.first["finder"] = [say("Costly.", input_tokens=1_000_000)]
    turn = serve_team("max_cost_usd = 1").send("Go")
    assert "`max_cost_usd`" in turn["error"]
    assert team.counts() == {"mentalist": 1, "orchestrator": 1, "finder": 1}


def test_the_time_limit_covers_the_whole_team(serve_team, team):
    team.first["finder"] = [say("A b", hold=Hold())]
    turn = serve_team("max_seconds = 2").send("Go")
    assert "`max_seconds`" in turn["error"]
    assert "running" not in column([*turn["spans"], *turn["plan"]], "status")


def test_a_members_pause_survives_a_restart_and_nothing_runs_twice(serve_team, team, tools):
    team.first["finder"] = [call("lookup", id="1"), call("refund", id="1")]
    server = serve_team()
    paused = only(server, server.send("Go"), "tool", "refund")
    turn = decide(server.restart(kill=True), paused)
    assert (turn["status"], progress(turn)) == ("ok", [("done", 1), ("done", 1)])
    assert (team.counts(), len(tools.runs)) == ({**ONE_PASS, "finder": 3}, 2)
