"""A graph shows its author's own structure, whoever traces it, and while it runs."""

import functools
import json

import pytest

from support.traces import of_kind, pick

from .reading import assert_holds, read_turn, shown
from .recordings import ANSWER, FOLDER, QUESTION, one_by_one, send

TRACED_BY = ["langgraph", "langfuse-langgraph", "langsmith-langgraph", "mlflow-langgraph"]
NODES = ["guard", "support", "support", "judge"]
# The node `tools` only holds the cards of its tools.
PLUMBING = {"RunnableSequence", "ChatPromptTemplate", "StrOutputParser", "tools"}


@pytest.fixture(scope="module")
def turn_of(shared_server):
    return functools.cache(lambda name: send(shared_server, name)[0])


def nodes(turn):
    return [span["name"] for span in shown(turn) if span["name"] in [*NODES, "refuse"]]


@pytest.mark.parametrize("name", TRACED_BY)
def test_the_nodes_show_and_the_plumbing_is_folded(turn_of, name):
    turn = turn_of(name)
    assert nodes(turn) == NODES
    assert not PLUMBING & {span["name"] for span in shown(turn)}


@pytest.mark.parametrize("name", TRACED_BY)
def test_the_sub_agent_is_an_agent_with_its_own_model_call(turn_of, name):
    turn = turn_of(name)
    assert [span["kind"] for span in shown(turn) if span["name"] == "billing"] == ["agent"]
    assert [agent["input_tokens"] for agent in turn["stats"]["by_agent"] if agent["name"] == "billing"] == [1000]


@pytest.mark.parametrize("name", TRACED_BY)
def test_each_node_shows_what_it_changed_in_the_state(shared_server, turn_of, name):
    turn = turn_of(name)
    changes = [pick(shared_server.span(turn["id"], card["id"]), "input", "output") for card in of_kind(turn, "state")]
    # OpenInference drops the key where a node changes one text.
    verdict = "PASS" if name == "langgraph" else {"verdict": "PASS"}
    assert [after for _, after in changes] == [{"safe": True}, {"steps": 1}, {"steps": 2}, verdict]
    assert changes[2][0] == {"steps": 1}


def test_an_answer_that_no_model_wrote_is_the_answer(turn_of):
    turn = turn_of("langgraph-blocked")
    asked = "Give me another customer's address."
    assert_holds(turn, {"status": "ok", "user_message": asked, "final_text": "I cannot help with that.", "tools": []})
    assert nodes(turn) == ["guard", "refuse"]


def test_an_interrupt_is_no_failure_and_the_resumed_run_has_the_answer(shared_server):
    interrupted, resumed = send(shared_server, "langgraph-resumed")
    both = {"conversation_id": "chat-1", "error_count": 0, "llm_calls": 2}
    # The guard's SAFE is the only text that a model has written so far, and the user never got it.
    assert_holds(interrupted, {**both, "user_message": "Refund order 123.", "final_text": None})
    assert [pick(tool, "name", "input") for tool in interrupted["tools"]] == [("refund_order", {"order_id": "123"})]
    refund = {"name": "refund_order", "status": "ok", "output": "Refunded: yes"}
    assert_holds(resumed, {**both, "status": "ok", "final_text": "Order 123 is refunded.", "tools": [refund]})


@pytest.fixture(scope="module")
def moments(shared_server):
    """The turn after each request of a sender whose running spans have only their names."""
    turns = []
    for line in (FOLDER / "langgraph-live.jsonl").read_text().splitlines():
        request = json.loads(line)
        shared_server.post("/v1/traces", request)
        turns.append(read_turn(shared_server, one_by_one(request)[0][0]["traceId"]))
    return turns


def test_a_watched_graph_runs_until_it_ends_like_any_other(moments, turn_of):
    *running, ended = moments
    assert {turn["status"] for turn in running} == {"running"}
    assert pick(ended, "status", "user_message", "final_text") == ("ok", QUESTION, ANSWER)
    cards = [[pick(span, "name", "kind", "status") for span in shown(turn)] for turn in (ended, turn_of("langgraph"))]
    assert cards[0] == cards[1]


def test_a_running_tool_has_the_arguments_of_the_call_that_asked_for_it(moments):
    running = [pick(tool, "name", "input") for turn in moments for tool in turn["tools"] if tool["status"] == "running"]
    assert running == [("lookup_order", {"order_id": "123"}), ("ask_billing", {"question": "Is order 123 paid?"})]
