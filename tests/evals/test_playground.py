"""An edited call sent again, and one prompt over many turns."""

import json

from support import Hold, call, fail, say, wait_until
from support.agents import act, column, only, refusal, replay, steps
from support.traces import pick

from .suite import JUDGE, asked, by_case, finished, is_for_judge, ruling, send_outside_turn


def test_a_replay_takes_edited_tools_and_settings(serve, model, tools):
    model.respond(lambda _: "Hello")
    server = serve("settings = { temperature = 0.2, max_output_tokens = 50 }")
    [step] = steps(server.send("Go"), "llm")
    original = model.requests[0].body
    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    weather = {"name": "weather", "description": "Today's weather.", "parameters": schema}

    model.script(call("weather", city="Oslo"))
    both = replay(server, step, tools=[weather, original["tools"][0]])
    assert column(model.requests[1].body["tools"], "function") == [weather, original["tools"][0]["function"]]
    assert {**model.requests[1].body, "tools": original["tools"]} == original
    assert both["replay"]["output"]["tool_calls"][0]["function"]["name"] == "weather"

    replay(server, step, tools=[], settings={"temperature": 0.9, "extra": {"seed": 7}})
    sent = model.requests[2].body
    assert pick(sent, "tools", "temperature", "seed", "max_tokens", "max_completion_tokens") == (
        None,
        0.9,
        7,
        None,
        None,
    )

    replay(server, step, model="anthropic:claude-sonnet-4-5", tools=[weather], settings={"max_output_tokens": 9})
    assert (model.requests[3].body["tools"][0]["input_schema"], model.requests[3].body["max_tokens"]) == (schema, 9)

    assert "needs a `name`" in refusal(act(server, step, "replay", tools=[{"description": "None"}]), 400)
    assert (len(model.requests), tools.runs, len(server.turns())) == (4, [], 1)


def test_a_setting_that_does_not_exist_is_refused(server, model):
    turn = server.turn(send_outside_turn(server, 1, "Hi"))
    assert "top_p" in refusal(act(server, steps(turn, "llm")[0], "replay", settings={"top_p": 0.5}), 400)
    trial = {"label": "try", "turn_ids": [turn["id"]], "settings": {"top_p": 0.5}}
    assert "top_p" in refusal(server.http.post("/api/v1/evals", json=trial), 400)


def test_one_prompt_runs_over_turns_of_any_sender_and_no_tool_runs(database, serve, model, tools):
    def answer(request):
        if is_for_judge(request):
            return ruling(json.loads(asked(request))["instructions"] == ["Be warm."])
        return f"Found: {asked(request)}" if request.messages[-1]["role"] == "tool" else call("lookup", id="7")

    model.respond(answer)
    tools.answers["lookup"] = "On the shelf"
    server = serve()
    own, outside = server.send("Where is it?")["id"], send_outside_turn(server, 1, "Where is order 7?")
    trial = {"turn_ids": [own, outside, own], "repeat": 4, "judge": ["It is warm."], "judge_model": JUDGE}
    assert by_case(server.post("/api/v1/evals", {**trial, "label": "before"}), "runs") == {own: 0, outside: 0}
    assert by_case(finished(server, "before"), "passed") == {own: 0, outside: 0}

    model.requests.clear()
    edit = {"instructions": "Be warm.", "model": "openai:gpt-4.1", "settings": {"temperature": 0.7}}
    server.post("/api/v1/evals", {**trial, **edit, "label": "after", "baseline": "before"})
    run = finished(server, "after")
    assert pick(run, "note", "passed", "change") == ("Be warm.", 8, "better")
    sent = [request.body for request in model.requests if not is_for_judge(request)]
    assert {(it["messages"][0]["content"], it["model"], it["temperature"]) for it in sent} == {
        ("Be warm.", "gpt-4.1", 0.7)
    }
    for original, result in [(own, "On the shelf"), (outside, "In the van")]:
        turn = server.turn(by_case(run, "turn_ids")[original][0])
        assert pick(turn, "forked_from", "test_run", "final_text") == (original, "after", f"Found: {result}")
    assert len(tools.runs) == 1
    assert set(column(server.turns(), "id")) == {own, outside}
    assert column(server.turns(conversation="c1", tests=True), "id") == [own]


def test_a_call_that_the_turn_never_made_does_not_run_or_wait(serve, model, tools):
    model.script("Hello")
    server = serve()
    turn = server.send("Hi")
    model.script(call("refund", id="9"), "It did not work.")
    server.post("/api/v1/evals", {"label": "bold", "turn_ids": [turn["id"]], "instructions": "Refund all."})
    [turn_id] = finished(server, "bold")["cases"][0]["turn_ids"]
    assert only(server, server.turn(turn_id), "tool")["status"] == "error"
    assert tools.runs == []


def test_a_turn_that_cannot_be_tried_is_an_error_and_the_others_go_on(server, model):
    model.respond(lambda request: fail(400, "Too long") if asked(request) == "Fails" else "Hello")
    good, failing = send_outside_turn(server, 1, "Works"), send_outside_turn(server, 2, "Fails")
    server.post_spans({"turn_id": "bare", "id": "root", "kind": "agent", "status": "ok"})
    server.post("/api/v1/evals", {"label": "mixed", "turn_ids": ["bare", "missing", failing, good]})
    attempts = {name: attempt for name, [attempt] in by_case(finished(server, "mixed"), "attempts").items()}
    assert column(attempts.values(), "outcome") == ["error", "error", "error", "passed"]
    assert "Too long" in attempts[failing]["error"]
    assert "no model call" in attempts["bare"]["error"] and "missing" in attempts["missing"]["error"]


def test_a_bad_request_stores_no_run(server):
    for change, status, cause in [
        ({"label": ""}, 400, "label"),
        ({"label": ".."}, 400, "label"),
        ({"turn_ids": []}, 400, "at least one turn"),
        ({"repeat": 0}, 400, "repeat"),
        ({"repeat": 2001}, 400, "2,000"),
        ({"model": "nobody:model"}, 400, "nobody"),
        ({"judge": ["It is warm."]}, 400, "judge_model"),
        ({"baseline": "nightly"}, 404, "nightly"),
        ({"prompt": "Be warm."}, 400, "prompt"),
    ]:
        answer = server.http.post("/api/v1/evals", json={"label": "try", "turn_ids": ["t1"], **change})
        assert cause in refusal(answer, status)
    assert server.get("/api/v1/evals") == {"runs": []}


def test_deleting_a_run_stops_it_and_leaves_no_turn(server, model):
    hold = Hold(0)
    model.respond(lambda _: say("Hello", hold=hold))
    original = send_outside_turn(server, 1, "Hi")
    server.post("/api/v1/evals", {"label": "long", "turn_ids": [original], "repeat": 50})
    wait_until(lambda: len(model.requests) == 4)
    assert server.http.delete("/api/v1/evals/long").is_success
    hold.release()
    wait_until(lambda: not server.turns(run="long"), "its turns to go")
    assert (len(model.requests), column(server.turns(), "id")) == (4, [original])


def test_deleting_a_run_that_a_crash_cut_short_leaves_no_turn(server, model):
    hold = Hold(0)
    model.script(say("Hello", hold=hold))
    server.post("/api/v1/evals", {"label": "cut", "turn_ids": [send_outside_turn(server, 1, "Hi")]})
    hold.wait()
    [turn] = wait_until(lambda: server.turns(run="cut"))
    server.restart(kill=True)
    server.wait_for_turn(turn["id"])
    assert server.http.delete("/api/v1/evals/cut").json() == {"deleted_turns": 1}
    assert server.turns(run="cut") == []
