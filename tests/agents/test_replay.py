"""Sending one model call again."""

import json

from support import call, fail, say
from support.agents import act, refusal, replay, steps


def test_the_same_request_is_sent_and_nothing_is_run_or_stored(serve, model, tools, provider):
    model.script(call("lookup", id="1"), "Original.", call("lookup", id="2"))
    server = serve()
    turn = server.send("Go")
    both = replay(server, steps(turn, "llm")[1])

    assert model.requests[2].body == model.requests[1].body
    assert both["original"]["output"]["content"] == "Original."
    assert both["replay"]["output"]["tool_calls"][0]["function"] == {"name": "lookup", "arguments": '{"id": "2"}'}
    assert (len(tools.runs), len(server.turns()), server.turn(turn["id"])) == (1, 1, turn)


def test_messages_and_the_model_can_be_changed(serve, model):
    model.script("Original.", say("Changed.", input_tokens=1_000_000, output_tokens=0))
    server = serve()
    messages = [{"role": "user", "content": "Other"}]
    both = replay(server, steps(server.send("Go"), "llm")[0], messages=messages, model="openai:gpt-4o-mini")
    assert model.requests[1].messages == messages
    assert [both[side]["model"] for side in ("original", "replay")] == ["gpt-4o", "gpt-4o-mini"]
    assert (both["replay"]["output"]["content"], both["replay"]["cost_usd"]) == ("Changed.", 0.15)


def test_a_call_in_an_outside_trace_is_replayed(model, server):
    def messages(role, text):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.input.messages": messages("user", "Hi"),
        "gen_ai.output.messages": messages("assistant", "Original."),
    }
    span = {
        "traceId": "ab" * 16,
        "spanId": "cd" * 8,
        "name": "chat",
        "startTimeUnixNano": "1700000000000000000",
        "endTimeUnixNano": "1700000001000000000",
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
    }
    server.post("/v1/traces", {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
    model.script("Replayed.")
    both = replay(server, steps(server.turn(span["traceId"]), "llm")[0])
    assert (model.requests[0].body["model"], model.requests[0].messages) == (
        "gpt-4o",
        [{"role": "user", "content": "Hi"}],
    )
    assert [both[side]["output"]["content"] for side in ("original", "replay")] == ["Original.", "Replayed."]


def test_a_replay_that_cannot_be_made_says_why(serve, model):
    model.script("Original.", fail(401))
    server = serve()
    turn = server.send("Go")
    assert "only a model call" in refusal(act(server, steps(turn, "message")[0], "replay"), 400)
    assert "OPENAI_API_KEY" in refusal(act(server, steps(turn, "llm")[0], "replay"), 502)

    bare = {"turn_id": "outside", "id": "a", "kind": "llm", "status": "ok"}
    server.post_spans(bare)
    assert "give `messages`" in refusal(act(server, bare, "replay"), 400)
    assert "give `model`" in refusal(act(server, bare, "replay", messages=["Hi"]), 400)
