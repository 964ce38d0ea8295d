"""Two turns side by side."""

from support import call
from support.agents import column, fork, refusal, steps


def compare(server, left, right):
    return server.get(f"/api/v1/turns/{left['id']}/compare/{right['id']}")


def names(pair):
    return [step and step["name"] for step in pair["steps"]]


def sides(difference):
    return ["".join(column(pieces, "text")) for pieces in difference["sides"]]


def test_turns_that_did_the_same_do_not_diverge(serve, model):
    model.script(*[call("lookup", id="1"), "Done."] * 2)
    server = serve()
    result = compare(server, server.send("Go"), server.send("Go", "c2"))
    assert (result["first_divergence"], result["message"], result["answer"]) == (None, None, None)
    assert column(result["pairs"], "differences") == [[]] * 4


def test_a_fork_first_diverges_at_the_edited_result(serve, model, tools):
    tools.answers["lookup"] = "It is shipped"
    model.script(call("lookup", id="1"), "Good news.", "Bad news.")
    server = serve()
    turn = server.send("Go")
    result = compare(server, turn, fork(server, steps(turn, "tool")[0], output="It is lost"))

    pair = result["pairs"][result["first_divergence"]]
    [difference] = pair["differences"]
    assert (names(pair), difference["label"]) == (["lookup", "lookup"], "Result")
    assert sides(difference) == ["It is shipped", "It is lost"]
    assert sides(result["answer"]) == ["Good news.", "Bad news."]
    assert column(result["turns"], "input_tokens") == [200, 100]


def test_steps_stay_aligned_around_an_extra_call(serve, model):
    model.script(call("track", id="1"), "Done.", call("lookup", id="1"), call("track", id="2"), "Done.")
    server = serve()
    pairs = compare(server, server.send("Go"), server.send("Go", "c2"))["pairs"]
    assert [None, "lookup"] in map(names, pairs)
    [track] = [pair for pair in pairs if "track" in names(pair)]
    assert column(track["differences"], "label") == ["Arguments", "Result"]


def test_state_is_compared(serve, model):
    for value in (1, 2):
        model.script(call("set_state", scope="conversation", key="k", value=value), "Done.")
    server = serve("state = true")
    pair = compare(server, server.send("Go"), server.send("Go", "c2"))["pairs"][-1]
    assert column(pair["differences"], "label") == ["State after"]


def test_any_two_turns_that_exist_can_be_compared(serve, model):
    model.script("Done.")
    server = serve()
    turn = server.send("Go")
    server.post_spans({"turn_id": "outside", "id": "a", "kind": "tool", "name": "search", "status": "ok"})
    assert compare(server, turn, {"id": "outside"})["first_divergence"] == 0
    refusal(server.http.get(f"/api/v1/turns/{turn['id']}/compare/nothing"), 404)
