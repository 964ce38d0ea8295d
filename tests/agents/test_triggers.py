"""Turns that an event starts."""

from support import Hold, call, say
from support.agents import cancel, column, decide, only, refusal

TRIGGER = '[triggers.announce]\nevent = "order.shipped"\nagent = "helper"\nprompt = "Tell them."\n'


def fire(server, payload, *, wait=False, **fields):
    return server.post("/api/v1/triggers", {"type": "order.shipped", "payload": payload, **fields}, wait=wait)["turns"]


def test_an_event_starts_a_turn_for_each_of_its_triggers(serve, model):
    model.respond(lambda request: request.messages[-1]["content"])
    server = serve(TRIGGER + TRIGGER.replace("announce", "second"))
    first, second = fire(server, {"id": "7"}, wait=True)

    assert first["final_text"] == 'Tell them.\n\nEvent order.shipped: {"id":"7"}'
    assert first["conversation_id"] != second["conversation_id"]
    card = only(server, server.turn(first["id"]), "trigger")
    assert (card["name"], card["note"], card["input"]) == ("announce", "order.shipped", {"id": "7"})


def test_an_event_that_nothing_listens_for_names_the_nearest(serve):
    response = serve(TRIGGER).http.post("/api/v1/triggers", json={"type": "order.shiped"})
    assert "did you mean `order.shipped`" in refusal(response, 404)


def test_events_wait_their_turn_in_a_busy_conversation(serve, model, database):
    hold = Hold()
    model.script(say("The answer", hold=hold), "First.", "Second.")
    server = serve(TRIGGER)
    server.send("Question", wait=False)
    hold.wait()
    waiting = [fire(server, {"n": n, "conversation_id": "c1"})[0] for n in range(3)]
    assert cancel(server, waiting.pop(1))["status"] == "cancelled"
    assert len(model.requests) == 1

    hold.release()
    assert [server.wait_for_turn(turn["id"])["final_text"] for turn in waiting] == ["First.", "Second."]
    assert column(model.requests[2].messages[2::2], "content") == ["The answer", "First."]
    assert len(model.requests) == 3


def test_an_event_behind_a_pause_survives_a_restart(serve, model):
    model.script(call("refund", id="1"), "Refunded.", "Announced.")
    server = serve(TRIGGER)
    paused = only(server, server.send("Refund"), "tool")
    [waiting] = fire(server, {}, conversation_id="c1")

    assert decide(server.restart(kill=True), paused)["final_text"] == "Refunded."
    assert server.wait_for_turn(waiting["id"])["final_text"] == "Announced."
