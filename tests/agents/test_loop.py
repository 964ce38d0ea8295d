"""The loop: context, a streamed model call, tools, and an answer."""

import json

from support import Call, Hold, Reply, call, say
from support.agents import column, details, only, steps


def test_a_tool_call_and_an_answer_are_two_iterations(serve, model, tools, provider):
    model.script(call("lookup", id="7"), say("It shipped.", input_tokens=150, output_tokens=5))
    server = serve()
    turn = server.send("Where is 7?")

    assert (turn["status"], turn["user_message"], turn["final_text"]) == ("ok", "Where is 7?", "It shipped.")
    assert column(turn["spans"], "kind") == ["handler", "iteration", "llm", "tool", "iteration", "llm", "message"]
    assert column(steps(turn, "iteration"), "exit_reason") == ["continued", "message_sent"]
    assert (turn["iterations"], turn["llm_calls"], turn["input_tokens"], turn["output_tokens"]) == (2, 2, 250, 25)
    assert all(span["ttft_ms"] > 0 for span in steps(turn, "llm"))
    assert only(server, turn, "tool")["output"] == {"lookup": {"id": "7"}}
    assert (len(model.requests), tools.runs) == (2, [("lookup", {"id": "7"})])


def test_openai_is_sent_its_own_format_and_the_span_shows_exactly_that(serve, model):
    model.script(Reply(calls=[Call("lookup", {"id": "7"}, id="c7")]), "Done.")
    server = serve()
    turn = server.send("Go")

    request = model.requests[1]
    assert request.headers["authorization"] == "Bearer test-openai-key"
    assert (request.body["model"], request.body["stream"]) == ("gpt-4o", True)
    assert column(request.messages, "role") == ["system", "user", "assistant", "tool"]
    assert request.messages[3] == {"role": "tool", "tool_call_id": "c7", "content": '{"lookup":{"id":"7"}}'}
    span = details(server, turn, "llm")[1]
    assert span["input"] == {"messages": request.messages, "tools": request.body["tools"]}
    assert span["output"] == {"role": "assistant", "content": "Done."}


def test_anthropic_is_sent_its_own_format(serve, model):
    model.script(Reply(calls=[Call("lookup", {"id": "7"}, id="a"), Call("nothing", id="b")]), "Done.")
    serve(on="anthropic:claude-sonnet-4-5").send("Go")

    request = model.requests[1]
    assert (request.headers["x-api-key"], request.body["system"][0]["text"]) == ("test-anthropic-key", "Be brief.")
    assert request.body["tools"][0]["input_schema"]["required"] == ["id"]
    _, asked, answered = request.messages
    assert asked["content"][0] == {"type": "tool_use", "id": "a", "name": "lookup", "input": {"id": "7"}}
    assert [(block["tool_use_id"], block["is_error"]) for block in answered["content"]] == [("a", False), ("b", True)]


def test_text_is_streamed_before_the_reply_ends(serve, model, provider):
    hold = Hold(after=2)
    model.script(say("One two three four", hold=hold))
    server = serve()
    events = server.events(conversation="c1")
    turn = server.send("Count", wait=False)

    events.until(lambda event: event.name == "delta" and "One" in event.data["text"])
    assert column(steps(server.turn(turn["id"]), "llm"), "status") == ["running"]
    hold.release()
    assert server.wait_for_turn(turn["id"])["final_text"] == "One two three four"


def test_calls_of_one_reply_run_at_once_and_are_answered_in_order(serve, model, tools):
    model.script(Reply(calls=[Call("lookup", {"id": "1"}, id="a"), Call("track", {"id": "2"}, id="b")]), "Done.")
    first, second = tools.hold("lookup"), tools.hold("track")
    server = serve()
    turn = server.send("Both", wait=False)
    first.wait()
    second.wait()
    second.release()
    first.release()

    assert server.wait_for_turn(turn["id"])["status"] == "ok"
    assert column(model.requests[1].messages[-2:], "tool_call_id") == ["a", "b"]


def test_text_beside_a_tool_call_is_a_message_but_not_the_answer(serve, model, provider):
    model.script(Reply(text="Let me look.", calls=[Call("lookup", {"id": "7"})]), "Found it.")
    server = serve()
    turn = server.send("Go")
    assert column(details(server, turn, "message"), "output") == ["Let me look.", "Found it."]
    assert turn["final_text"] == "Found it."


def test_history_belongs_to_its_conversation(serve, model):
    model.script(call("lookup", id="7"), "First.", "Elsewhere.", "Second.")
    server = serve()
    server.send("One")
    server.send("Other", "c2")
    server.send("Two")

    assert column(model.requests[2].messages, "content") == ["Be brief.", "Other"]
    assert model.requests[3].messages == [
        *model.requests[1].messages,
        {"role": "assistant", "content": "First."},
        {"role": "user", "content": "Two"},
    ]


def test_a_conversation_stays_with_its_agent(serve, model):
    model.respond(lambda request: request.messages[0]["content"])
    server = serve('[agents.other]\nmodel = "openai:gpt-4o"\ninstructions = "Be other."')
    assert server.send("Hi", agent="other")["final_text"] == "Be other."
    assert server.send("Again")["final_text"] == "Be other."
    assert server.send("Hi", "c2")["final_text"] == "Be brief."


def test_large_numbers_and_digit_strings_pass_through_unchanged(serve, model, tools, provider):
    arguments = {"id": "007", "count": 2**70 + 1}
    model.script(call("lookup", **arguments), "Done.")
    server = serve()
    turn = server.send("Go")
    assert tools.runs == [("lookup", arguments)]
    assert only(server, turn, "tool")["output"] == {"lookup": arguments}
    assert json.dumps(model.requests[1].body).count(str(2**70 + 1)) == 2
