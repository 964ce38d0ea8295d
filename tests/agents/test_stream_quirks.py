"""Model servers as they really stream, and seeded damage to their streams.

For a longer search: FUZZ_ROUNDS=2000 FUZZ_SEED=7 pytest tests/agents/test_stream_quirks.py -k damaged --timeout=0
"""

import copy
import json
import os
import random

import pytest

from support import Call, Reply, call, say
from support.agents import column, only, steps
from support.model import anthropic, openai

ROUNDS, SEED = int(os.environ.get("FUZZ_ROUNDS", "40")), os.environ.get("FUZZ_SEED", "1")
HUGE = [-1, 2**31, 2**32, 2**63 - 1, 2**64 - 1, 2**64, 1e308]
WRONG = [None, True, 0, 0.5, "", "0", "{", "\0", "é🙂" * 200, [], [None], [[]], {}, {"type": {}}]


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def fragment(arguments, name=None, **fields):
    return delta(tool_calls=[{**fields, "function": {"arguments": arguments, **({"name": name} if name else {})}}])


def stream(*chunks, finish="stop"):
    return Reply(chunks=[*chunks, delta(finish), "[DONE]"])


START, ONE, TWO = '{"id":', '"1"}', '"2"}'
TWO_CALLS = {
    "no index": [
        fragment(START, "lookup", id="a"),
        fragment(ONE),
        fragment(START, "lookup", id="b"),
        fragment(TWO),
    ],
    "all index 0": [
        fragment(START, "lookup", id="a", index=0),
        fragment(ONE, index=0),
        fragment(START, "lookup", id="b", index=0),
        fragment(TWO, index=0),
    ],
    "interleaved by id": [
        fragment(START, "lookup", id="a", index=0),
        fragment(START, "lookup", id="b", index=0),
        fragment(ONE, id="a", index=0),
        fragment(TWO, id="b", index=0),
    ],
    "interleaved by index": [
        fragment(START, "lookup", id="a", index=0),
        fragment(START, "lookup", id="b", index=1),
        fragment(ONE, index=0),
        fragment(TWO, index=1),
    ],
    "name repeated": [
        fragment(START, "lookup", id="a", index=0),
        fragment(ONE, "lookup", id="a", index=0),
        fragment(START, "lookup", id="b", index=1),
        fragment(TWO, "lookup", id="b", index=1),
    ],
    "no ids": [fragment(START + ONE, "lookup", index=0), fragment(START + TWO, "lookup", index=1)],
    "no ids and no index": [fragment(START + ONE, "lookup"), fragment(START + TWO, "lookup")],
    "one id for both": [
        fragment(START + ONE, "lookup", id="a", index=0),
        fragment(START + TWO, "lookup", id="a", index=1),
    ],
    "arguments as objects": [fragment({"id": "1"}, "lookup", id="a"), fragment({"id": "2"}, "lookup", id="b")],
}


@pytest.mark.parametrize("chunks", TWO_CALLS.values(), ids=TWO_CALLS)
def test_fragments_join_the_right_call_and_each_result_has_its_calls_id(serve, model, tools, chunks):
    model.script(stream(*chunks, finish="tool_calls"), "Done.")
    assert serve().send("Go")["error_count"] == 0

    assert sorted(body["id"] for _, body in tools.runs) == ["1", "2"]
    asked, *results = model.requests[1].messages[2:]
    ids = column(asked["tool_calls"], "id")
    assert all(ids) and len(set(ids)) == 2
    assert column(results, "tool_call_id") == ids
    assert [json.loads(result["content"])["lookup"]["id"] for result in results] == ["1", "2"]


def test_tools_run_although_the_finish_reason_is_stop(serve, model, tools):
    model.script(Reply(calls=[Call("lookup", {"id": "1"})], finish_reason="stop"), "Done.")
    assert serve().send("Go")["final_text"] == "Done."
    assert len(tools.runs) == 1


def test_a_providers_extra_field_goes_back_unchanged_even_after_a_restart(serve, model):
    extra = {"extra_content": {"google": {"thought_signature": "CvcQAdHtim/pKv+Z=="}}}
    model.script(Reply(calls=[Call("lookup", {"id": "1"}, extra=extra)]), "Done.", "Again.")
    server = serve()
    server.send("Go")
    server.restart().send("More")
    for request in model.requests[1:]:
        assert request.messages[2]["tool_calls"][0]["extra_content"] == extra["extra_content"]


def test_signed_thinking_goes_back_with_the_call_it_led_to(serve, model):
    model.script(Reply(reasoning="I should look.", calls=[Call("lookup", {"id": "1"})]), "Done.")
    serve(on="anthropic:claude-sonnet-4-5").send("Go")
    block = model.requests[1].messages[1]["content"][0]
    assert block == {"type": "thinking", "thinking": "I should look.", "signature": "scripted-signature"}


@pytest.mark.parametrize("choices", [{"choices": []}, {"choices": None}, {}], ids=["empty", "null", "absent"])
def test_usage_after_the_finish_reason_is_recorded(serve, model, choices):
    usage = {**choices, "usage": {"prompt_tokens": 11, "completion_tokens": 3}}
    model.script(Reply(chunks=[delta(content="Hi"), delta("stop"), usage, "[DONE]"]))
    turn = serve().send("Go")
    assert (turn["status"], turn["input_tokens"], turn["output_tokens"]) == ("ok", 11, 3)


@pytest.mark.parametrize("names", ["reasoning", "reasoning_content", "reasoning reasoning_content"])
def test_thinking_is_apart_from_the_answer_and_counts_as_the_first_token(serve, model, names):
    thinking = delta(**dict.fromkeys(names.split(), "Let me see."))
    model.script(stream(thinking, delta(content="Four.")), stream(thinking))
    server = serve()
    turn = server.send("2+2?")
    assert (only(server, turn, "reasoning")["output"], turn["final_text"]) == ("Let me see.", "Four.")
    assert steps(server.send("Only think"), "llm")[0]["ttft_ms"] > 0


def test_comments_crlf_and_a_character_split_across_packets_are_read(serve, model):
    event = f"data: {json.dumps(delta(content='订单'), ensure_ascii=False)}\r\n\r\n".encode()
    middle = event.index("订".encode()) + 1
    model.script(Reply(chunks=[b": processing\r\n\r\n", event[:middle], event[middle:], delta("stop")]))
    turn = serve().send("Go")
    assert (turn["status"], turn["final_text"]) == ("ok", "订单")


def test_a_server_that_ignores_the_request_to_stream_is_understood(serve, model):
    whole = {"choices": [{"message": {"role": "assistant", "content": "All at once."}, "finish_reason": "stop"}]}
    model.script(Reply(chunks=[json.dumps(whole).encode()], headers={"Content-Type": "application/json"}))
    assert serve().send("Go")["final_text"] == "All at once."


def test_a_reply_without_usage_has_unknown_tokens_and_cost(serve, model):
    model.script(stream(delta(content="Hi")))
    turn = serve().send("Go")
    assert (turn["status"], turn["input_tokens"], turn["cost_usd"]) == ("ok", None, None)


def test_a_call_with_no_arguments_gets_an_empty_object(serve, model, tools, provider):
    model.script(Reply(calls=[Call("ping", "")]), call("ping"), "Done.")
    serve(f'[tools.ping]\nhttp = "{tools.url}/ping"', uses=["ping"]).send("Go")
    assert tools.runs == [("ping", {}), ("ping", {})]


def test_a_reply_that_hits_its_token_limit_is_marked(serve, model, provider):
    model.script(say("It was a dark", finish_reason="length" if provider == "openai" else "max_tokens"))
    assert steps(serve().send("Go"), "llm")[0]["note"] == "stopped at its token limit"


def test_an_ending_with_an_error_fails_the_turn(serve, model):
    model.script(say("Half an ans", finish_reason="error"))
    assert "ended it with an error" in serve().send("Go")["error"]


def places(value):
    """Each container and key within a JSON value."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def frame(event):
    return f"data: {event if event == '[DONE]' else json.dumps(event)}\n\n".encode()


def damage(events, chance):
    events = copy.deepcopy(events)
    for kind in chance.choices(("cut", "drop", "repeat", "move", "type", "type", "number"), k=chance.choice((1, 2, 8))):
        at, to = chance.randrange(len(events)), chance.randrange(len(events))
        numbers = [(parent, key) for parent, key in places(events) if isinstance(parent[key], int)]
        if kind == "cut":
            last = frame(events[at])
            return [*map(frame, events[:at]), last[: chance.randrange(len(last))]]
        if kind == "drop":
            del events[at]
        elif kind == "repeat":
            events.insert(to, copy.deepcopy(events[at]))
        elif kind == "move":
            events.insert(to, events.pop(at))
        else:
            parent, key = chance.choice(numbers if kind == "number" and numbers else list(places(events)))
            parent[key] = copy.deepcopy(chance.choice(HUGE if kind == "number" else WRONG))
    return list(map(frame, events))


def test_every_turn_ends_however_its_stream_is_damaged(serve, model, provider):
    reply = Reply("Let me look.", [Call("lookup", {"id": "1"}), Call("track", {"id": "2"})], "I should look.")
    request = {"model": "gpt-4o", "stream_options": {"include_usage": True}}
    valid = [event for event, _ in {"openai": openai, "anthropic": anthropic}[provider].stream(reply, request, 1)]
    server, chance, outcomes = serve(), random.Random(SEED), set()
    model.respond(lambda _: "Done.")
    for number in range(ROUNDS):
        chunks = damage(valid, chance)
        model.script(Reply(chunks=chunks))
        # Turns share a conversation in threes, so what was read is also sent back as history.
        turn = server.wait_for_turn(server.send("Go", f"c{number // 3}", wait=False)["id"])
        assert turn["status"] in ("ok", "error"), chunks
        assert not {"running", "paused"} & set(column(turn["spans"], "status")), chunks
        assert "panicked" not in server.log and " ERROR " not in server.log, chunks
        outcomes.add(turn["status"])

    assert outcomes == {"ok", "error"}
    assert server.get("/api/v1/insights")["total"]["turns"] == ROUNDS
    assert server.send("Go", "c0")["final_text"] == "Done."
