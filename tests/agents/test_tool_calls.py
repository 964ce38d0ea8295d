"""What every tool call has in common, shown with HTTP tools: each failure is a card, and the model is told."""

import pytest

from support import Call, Reply, call
from support.agents import PNG, Raw, details, only
from support.process import free_port


def failure(server, model, asked):
    """The error on the card, having checked that the model got it and the turn recovered."""
    model.script(Reply(calls=[asked]), "Recovered.")
    turn = server.send("Go")
    card = only(server, turn, "tool")
    assert (turn["status"], turn["error_count"], card["status"]) == ("ok", 1, "error")
    assert model.requests[1].messages[-1]["content"] == f"Error: {card['error']}"
    return card["error"]


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        (Call("lokup", {"id": "1"}), "did you mean `lookup`"),
        (Call("lookup", '{"id": '), "not valid JSON"),
        (Call("lookup", "[1]"), "must be a JSON object"),
        (Call("lookup", {}), '"id" is a required property'),
        (Call("refund", {"id": 1}), '`id`: 1 is not of type "string"'),
    ],
    ids=["unknown", "broken", "list", "missing", "mistyped"],
)
def test_a_bad_call_never_reaches_the_tool(serve, model, tools, asked, cause):
    assert cause in failure(serve(), model, asked)
    assert tools.runs == []


def test_a_tool_of_another_agent_is_unknown(serve, model, tools):
    assert "no tool named `track`" in failure(serve(uses=["lookup"]), model, Call("track", {"id": "1"}))
    assert tools.runs == []


def test_an_http_error_is_reported_and_not_retried(serve, model, tools):
    tools.answers["lookup"] = Raw(b'{"error": "Database is down"}', 503)
    assert "HTTP 503: Database is down" in failure(serve(), model, Call("lookup", {"id": "1"}))
    assert len(tools.runs) == 1


def test_an_unreachable_endpoint_is_reported(serve, model):
    server = serve(f'[tools.gone]\nhttp = "http://127.0.0.1:{free_port()}/"', uses=["gone"])
    assert "refused" in failure(server, model, Call("gone"))


def test_a_slow_endpoint_times_out(serve, model, tools):
    tools.hold("slow")
    server = serve(tools.table("slow", "timeout_seconds = 0.2"), uses=["slow"])
    assert "`timeout_seconds`" in failure(server, model, Call("slow", {"id": "1"}))


def test_the_model_gets_the_start_of_a_long_output_and_the_card_all_of_it(serve, model, tools):
    tools.answers["lookup"] = Raw("é".encode() * 60_000)
    model.script(call("lookup", id="1"), "Done.")
    server = serve()
    assert only(server, server.send("Go"), "tool")["output"] == "é" * 60_000
    assert model.requests[1].messages[-1]["content"].startswith("é" * 50_000 + "\n[Truncated")


def test_an_image_is_served_to_the_user_and_only_mentioned_to_the_model(serve, model, tools):
    tools.answers["lookup"] = Raw(PNG, content_type="image/png")
    model.script(call("lookup", id="1"), "Done.")
    server = serve()
    card = only(server, server.send("Go"), "tool")
    image = server.http.get(f"/api/v1/turns/{card['turn_id']}/spans/{card['id']}/images/0")
    assert (card["image_count"], image.headers["content-type"], image.content) == (1, "image/png", PNG)
    assert model.requests[1].messages[-1]["content"] == "An image.\n[The user was shown 1 image.]"


def test_an_envelope_carries_images_and_a_direct_message(serve, model, tools):
    images = [{"mime_type": "image/png", "data": "AAAA"}] * 2
    tools.answers["lookup"] = {"result": {"ok": True}, "images": images, "direct_message": "One moment."}
    model.script(call("lookup", id="1"), "Done.")
    server = serve()
    turn = server.send("Go")
    card, message = only(server, turn, "tool"), details(server, turn, "message")[0]
    assert (card["output"], card["images"]) == ({"ok": True}, images)
    assert (message["output"], message["note"]) == ("One moment.", "direct")


@pytest.mark.parametrize("answer", [{"result": 5}, {"result": 5, "unit": "kg"}, {"result": 5, "state": "Ohio"}])
def test_an_object_that_only_resembles_an_envelope_is_the_result(serve, model, tools, answer):
    tools.answers["lookup"] = answer
    model.script(call("lookup", id="1"), "Done.")
    server = serve()
    assert only(server, server.send("Go"), "tool")["output"] == answer


def test_a_secret_in_a_tools_url_stays_out_of_its_error(serve, model):
    model.script(call("hook"), "Sorry.")
    table = f'[tools.hook]\nhttp = "http://127.0.0.1:{free_port()}/${{HOOK}}"'
    server = serve(table, uses=["hook"], env={"HOOK": "t0pz3cr3t"})
    assert "/${HOOK} failed" in only(server, server.send("Go"), "tool")["error"]
    assert "t0pz3cr3t" not in str(model.requests[1].messages)


@pytest.mark.parametrize("start", ["<svg ", "<svg\n", '<?xml version="1.0"?>\n<!DOCTYPE svg>\n<!-- A chart -->\n<svg '])
def test_an_svg_file_is_an_image_however_it_starts(serve, model, tools, start):
    model.script(call("lookup", id="1"), "Drawn.")
    tools.answers["lookup"] = Raw(f'{start}xmlns="http://www.w3.org/2000/svg"></svg>'.encode())
    server = serve()
    assert [image["mime_type"] for image in only(server, server.send("Go"), "tool")["images"]] == ["image/svg+xml"]
