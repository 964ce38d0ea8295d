"""Triggers that fire on a schedule."""

import json
from datetime import datetime

from support import wait_until
from support.agents import only

AGENT = '[agents.helper]\nmodel = "openai:gpt-4o"\n'


def scheduled(cron, name="report"):
    return f'[triggers.{name}]\nschedule = "{cron}"\nagent = "helper"\nprompt = "Write the report."\n'


def times_fired(model):
    payloads = [request.messages[-1]["content"].partition("Event report: ")[2] for request in model.requests]
    return [datetime.fromisoformat(json.loads(payload)["scheduled_at"]) for payload in payloads]


def wait_for_more(model, turns):
    enough = len(model.requests) + turns
    wait_until(lambda: len(model.requests) >= enough, f"{turns} more scheduled turns")


def test_a_schedule_that_is_added_fires_with_no_restart(start_server, model):
    model.respond(lambda _: "Reported.")
    server = start_server(AGENT)
    server.config_path.write_text(AGENT + scheduled("* * * * * *"))
    turn = server.wait_for_turn(wait_until(server.turns, "a scheduled turn")[-1]["id"])
    assert (turn["status"], turn["trigger"], turn["final_text"]) == ("ok", "report", "Reported.")
    assert only(server, turn, "trigger")["input"]["scheduled_at"].endswith("Z")
    assert server.get("/api/v1/agents")["triggers"][0]["schedule"] == "* * * * * *"


def test_each_time_fires_once_among_replicas_and_on_after_one_is_gone(start_server, model, postgres_url):
    model.respond(lambda _: "Reported.")
    one, _ = (start_server(AGENT + scheduled("* * * * * *"), database=postgres_url) for _ in range(2))
    wait_for_more(model, 3)
    one.stop()
    wait_for_more(model, 2)
    times = times_fired(model)
    assert len(set(times)) == len(times)


def test_the_usual_forms_are_taken_and_each_can_be_fired_by_hand(start_server, model):
    forms = ["0 9 * * MON-FRI", "*/15 3 1 * *", "@yearly", "0 0 29 2 *", "30 8 * * 7"]
    model.respond(lambda _: "Reported.")
    server = start_server(AGENT + "".join(scheduled(cron, f"t{number}") for number, cron in enumerate(forms)))
    assert [trigger["schedule"] for trigger in server.get("/api/v1/agents")["triggers"]] == forms
    [turn] = server.post("/api/v1/triggers", {"type": "t2"}, wait=True)["turns"]
    assert turn["final_text"] == "Reported."
