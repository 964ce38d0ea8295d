"""Breakpoints, which the server keeps for all conversations."""

from support import call
from support.agents import decide, only

PATH = "/api/v1/breakpoints/lookup"


def test_a_breakpoint_pauses_its_tool_everywhere_until_it_is_removed(serve, model, tools):
    model.respond(lambda request: "Done." if request.messages[-1]["role"] == "tool" else call("lookup", id="1"))
    server = serve()
    server.http.put(PATH).raise_for_status()
    assert server.restart().get("/api/v1/agents")["breakpoints"] == ["lookup"]
    first, second = server.send("Go"), server.send("Go", "c2")
    assert (first["status"], second["status"], tools.runs) == ("paused", "paused", [])

    server.http.delete(PATH).raise_for_status()
    assert server.send("Go", "c3")["status"] == "ok"
    decide(server, only(server, first, "tool"), "reject")
    assert len(tools.runs) == 1
