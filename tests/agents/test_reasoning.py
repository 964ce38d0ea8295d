"""Think and analyze steps, and a model's own thinking."""

from support import Hold, call, say
from support.agents import details, only
from support.providers.wire import text_of

THOUGHT = {"title": "Guess", "reasoning": "Surely shipped.", "action": "Look", "confidence": 0.4}
ANALYSIS = {"title": "I was wrong", "result": "Not shipped.", "next_action": "correct", "confidence": 1}


def test_steps_appear_live_with_all_their_fields(serve, model):
    hold = Hold()
    model.script(call("think", **THOUGHT), call("analyze", **ANALYSIS), say("Not yet.", hold=hold))
    server = serve("reasoning = true")
    turn = server.send("Go", wait=False, step_mode=True)
    hold.wait()
    cards = details(server, server.turn(turn["id"]), "reasoning")
    assert [(card["name"], card["note"], card["output"]) for card in cards] == [
        ("Guess", "think", THOUGHT),
        ("I was wrong", "analyze", ANALYSIS),
    ]


def test_confidence_is_from_0_to_1(serve, model):
    model.script(call("think", title="Sure", confidence=90), "Done.")
    server = serve("reasoning = true")
    assert "`confidence`" in only(server, server.send("Go"), "reasoning")["error"]


def test_reasoning_and_state_are_off_unless_asked_for(serve, model):
    model.script("Done.")
    serve(uses=[]).send("Go")
    assert "tools" not in model.requests[0].body


def test_a_models_own_thinking_streams_as_reasoning(serve, model, provider):
    hold = Hold()
    model.script(say("Four.", reasoning="Two and two.", hold=hold), "Yes.")
    server = serve()
    events = server.events(conversation="c1")
    turn = server.send("2+2?", wait=False)
    first = events.until(lambda event: event.name == "delta")[-1].data
    assert (first["kind"], first["text"]) == ("reasoning", "Two")

    hold.release()
    turn = server.wait_for_turn(turn["id"])
    assert (only(server, turn, "reasoning")["output"], turn["final_text"]) == ("Two and two.", "Four.")
    server.send("Sure?")
    assert text_of(model.requests[1].messages[-2]["content"]) == "Four."
