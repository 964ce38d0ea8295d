"""Images that come with a user's message."""

import base64

from support import call
from support.agents import PNG, decide, fork, only, refusal, replay, steps

IMAGE = {"mime_type": "image/png", "data": base64.b64encode(PNG).decode()}


def has_image(request):
    return IMAGE["data"] in str(request.messages)


def test_an_image_is_stored_and_goes_with_every_later_call(serve, model):
    model.script(call("refund", id="1"), "Refunded.", "Forked.", "Replayed.", "Bye.")
    server = serve()
    paused = server.send("This is broken", images=[IMAGE])
    turn = decide(server.restart(), only(server, paused, "tool"))
    assert server.http.get(f"/api/v1/turns/{turn['id']}/spans/root/images/0").content == PNG
    assert turn["user_message"] == "This is broken"

    fork(server, server.span(turn["id"], "root"), message="This is bent")
    replay(server, steps(turn, "llm")[0])
    server.send("Thanks")
    assert [has_image(request) for request in model.requests] == [True] * 5


def test_a_saved_test_sends_the_image_again(serve, model, cli, tmp_path):
    model.respond(lambda _: "A red dot.")
    server = serve()
    turn = server.send("", images=[IMAGE])
    (tmp_path / "case.toml").write_text(server.http.get(f"/api/v1/turns/{turn['id']}/test").text)
    result = cli("test", "--config", server.config_path, "case.toml", env=model.env)
    assert result.returncode == 0, result.stdout + result.stderr
    assert [has_image(request) for request in model.requests] == [True, True]


def test_a_teams_planner_and_members_see_it(serve_team, team):
    assert serve_team().send("Find this", images=[IMAGE])["status"] == "ok"
    assert all(IMAGE["data"] in str(team.calls[role]) for role in ("mentalist", "finder"))


def test_a_photo_of_several_megabytes_arrives_whole_in_this_turn_and_the_next(serve, model):
    photo = {**IMAGE, "data": base64.b64encode(PNG + bytes(range(256)) * 20_000).decode()}
    model.respond(lambda _: "Seen.")
    server = serve()
    turn = server.send("Look", images=[photo])
    server.send("And now?")
    assert [photo["data"] in str(request.messages) for request in model.requests] == [True, True]
    assert len(server.http.get(f"/api/v1/turns/{turn['id']}/spans/root/images/0").content) > 5_000_000


def test_what_no_model_would_take_is_refused_with_its_cause(serve):
    server = serve('[agents.script]\ncommand = ["cat"]')

    def send(*images, **fields):
        return server.http.post("/api/v1/conversations/c1/messages", json={"text": "Hi", "images": images, **fields})

    assert "at most 8 images" in refusal(send(*[IMAGE] * 9), 413)
    assert "20 MiB" in refusal(send({**IMAGE, "data": "AAAA" * (7 << 20)}), 413)
    assert "image/webp" in refusal(send({**IMAGE, "mime_type": "image/svg+xml"}), 400)
    for data in ("", f"data:image/png;base64,{IMAGE['data']}"):
        assert "base64" in refusal(send({**IMAGE, "data": data}), 400)
    assert "only text" in refusal(send(IMAGE, agent="script"), 400)
    assert server.turns() == []


def test_bytes_that_are_no_image_are_refused(serve):
    text = {**IMAGE, "data": base64.b64encode(b"Only some words").decode()}
    response = serve().http.post("/api/v1/conversations/c1/messages", json={"text": "Hi", "images": [text]})
    assert "image" in refusal(response, 400)


def test_an_image_under_another_types_name_is_sent_as_what_it_is(serve, model):
    model.script("Seen.")
    serve().send("Look", images=[{**IMAGE, "mime_type": "image/jpeg"}])
    assert f"data:image/png;base64,{IMAGE['data']}" in str(model.requests[0].messages)
