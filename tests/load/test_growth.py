"""The shortcuts that keep work linear give the same results as the long way. benchmarks/limits.py times them."""

import random

import pytest

from support import Call, Reply, wait_until
from support.agents import steps
from support.generated import prose
from support.operating import child, connect, root, turn_ids, wait_until_found
from support.traces import at, native, pick, usage

TOTALS = ("status", "error_count", "llm_calls", "api_calls", "iterations", "input_tokens", "output_tokens", "agents")
CALLS_AT_ONCE = 32


def chunk_rows(server):
    with connect(server) as db:
        return [db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in ("chunks", "chunk_uses")]


@pytest.mark.parametrize(("first", "second"), ["ab", "ba"])
def test_a_shared_payload_stays_until_its_last_turn_is_deleted(database, server, first, second):
    text = prose(random.Random(1), 600_000)
    server.post_spans(root("a"), child("read", "a", output=text))
    alone, _ = chunk_rows(server)
    server.post_spans(root("b"), child("read", "b", output=text))
    assert chunk_rows(server)[0] < 1.1 * alone

    assert server.http.delete(f"/api/v1/turns/{first}").json() == {"deleted_turns": 1}
    assert server.restart().span(second, "read")["output"] == text
    assert server.http.delete(f"/api/v1/turns/{second}").json() == {"deleted_turns": 1}
    wait_until(lambda: chunk_rows(server) == [0, 0], "the chunks to be deleted")


def test_a_payload_that_grew_from_a_deleted_one_stays_whole(database, server):
    chance = random.Random(1)
    history = [prose(chance, 5_000) for _ in range(120)]
    for turn, length in [("a", 80), ("b", 100), ("c", 120)]:
        server.post_spans(root(turn), child("read", turn, input=history[:length]))
    for turn in "ac":
        assert server.http.delete(f"/api/v1/turns/{turn}").is_success
    assert server.restart().span("b", "read")["input"] == history[:100]


CHANGES = {
    "under an agent": lambda n: {"parent_id": "other"},
    "into a chain": lambda n: {"parent_id": f"s{n - 1}" if n else "other"},
    "into pairs": lambda n: {"parent_id": f"s{n - 1}" if n % 2 else "root"},
    "kind": lambda n: {"kind": "agent"} if n % 4 else {},
    "status": lambda n: {"status": "ok"} if n % 2 else {},
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_totals_after_changing_many_spans_are_those_of_a_turn_that_was_sent_so(server, change):
    def spans(turn, change):
        yield native(turn, "root", "agent", 0, 400)
        yield native(turn, "first", "agent", 0, 400, usage=usage(7, 7))
        yield native(turn, "other", "agent", 0, 400, usage=usage(11, 11))
        for n in range(300):
            call = {"parent_id": "first", "model": "gpt-4o", "usage": usage(n, 1), "status": "ok" if n % 3 else "error"}
            yield {**native(turn, f"s{n}", "llm", n, n + 1, **call), **change(n)}

    server.post_spans(*spans("changed", lambda n: {}), *spans("direct", change))
    before = server.turn("changed")
    server.post_spans(*spans("changed", change))

    changed, direct = server.turn("changed"), server.turn("direct")
    assert pick(changed, *TOTALS) == pick(direct, *TOTALS) != pick(before, *TOTALS)
    assert changed["cost_usd"] == pytest.approx(direct["cost_usd"])
    assert pick(server.restart().turn("changed"), *TOTALS) == pick(direct, *TOTALS)


@pytest.mark.parametrize("size", [100, 300_000])
def test_a_rename_keeps_the_payload_and_its_previews(database, server, size):
    chance = random.Random(1)
    payload = {"input": {"query": f"zebra {prose(chance, size)}"}, "output": prose(chance, size)}
    server.post_spans(
        root(), child("a", name="old", started_at=at(0), ended_at=at(1), attributes={"shelf": 4}, **payload)
    )
    before = server.span("t1", "a")

    for name in ("newer", "newest"):
        server.post_spans(child("a", name=name))
        after = server.span("t1", "a")
        assert after == {**before, "name": name, "revision": after["revision"]}
        server.restart()
    [listed] = steps(server.turn("t1"), "tool")
    assert pick(listed, "input_preview", "output_preview") == pick(before, "input_preview", "output_preview")
    assert wait_until_found(server, "zebra") == turn_ids(server, tool="newest") == ["t1"]

    server.post_spans(child("a", output="Replaced"))
    assert pick(server.span("t1", "a"), "input", "output") == (payload["input"], "Replaced")


def test_a_large_turn_that_keeps_changing_is_found_by_its_newest_word(server):
    server.post_spans(root(status="running"), *(child(f"s{n}") for n in range(5_000)))
    for word in ("aardvark", "buffalo", "capybara"):
        server.post_spans(child(word, output=f"Saw one {word}"))
        assert wait_until_found(server, word) == ["t1"]


def test_tool_calls_beyond_the_cap_wait_their_turn_and_all_are_answered_in_order(serve, model, tools):
    server = serve()
    hold, ids = tools.hold("lookup"), [str(number) for number in range(100)]
    model.script(Reply(calls=[Call("lookup", {"id": id}, id=f"call{id}") for id in ids]), "Done.")
    turn_id = server.send("Go", wait=False)["id"]

    wait_until(lambda: len(tools.runs) >= CALLS_AT_ONCE, "the first calls to start")
    # Time for any further call to arrive.
    with pytest.raises(AssertionError):
        wait_until(lambda: len(tools.runs) > CALLS_AT_ONCE, timeout=1)
    hold.release()

    turn = server.wait_for_turn(turn_id)
    assert [span["status"] for span in (turn, *steps(turn, "tool"))] == ["ok"] * 101
    assert sorted(body["id"] for _, body in tools.runs) == sorted(ids)
    results = [message for message in model.requests[1].messages if message["role"] == "tool"]
    assert [result["tool_call_id"] for result in results] == [f"call{id}" for id in ids]


def test_stopping_a_turn_never_starts_the_tool_calls_that_wait(serve, model, tools):
    server = serve()
    tools.hold("lookup")
    model.script(Reply(calls=[Call("lookup", {"id": str(number)}) for number in range(50)]), "Hello.")
    turn_id = server.send("Go", wait=False)["id"]
    wait_until(lambda: len(tools.runs) >= CALLS_AT_ONCE, "the first calls to start")

    server.post(f"/api/v1/turns/{turn_id}/cancel")
    assert {span["status"] for span in steps(server.wait_for_turn(turn_id), "tool")} == {"cancelled"}
    assert server.send("Hi")["status"] == "ok" and len(tools.runs) == CALLS_AT_ONCE
