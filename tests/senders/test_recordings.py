"""Each sender's recording shows what its program did."""

import functools
from contextlib import closing

import pytest

from support import Server

from .reading import assert_holds
from .recordings import ANSWER, QUESTION, send

PAID = "Order 123 is paid."
ORDER = {"order_id": "123"}
LOOKUP = {"name": "lookup_order", "status": "ok", "input": ORDER, "output": {**ORDER, "status": "shipped"}}
TRACK = {"name": "track_parcel", "status": "error", "input": ORDER, "error_has": "The carrier is not answering."}
ASK = {"name": "ask_billing", "status": "ok", "input": {"question": "Is order 123 paid?"}, "output": PAID}

# What one call of the stand-in model costs under each name.
MINI = 600 * 0.15e-6 + 400 * 0.075e-6 + 50 * 0.6e-6
FLASH = 600 * 0.3e-6 + 400 * 0.03e-6 + 50 * 2.5e-6
SONNET = 500 * 3e-6 + 400 * 0.3e-6 + 100 * 3.75e-6 + 50 * 15e-6


def calls(*replies, cached_tokens=400):
    """A reply is a text, or a list of the tools that it asks for."""
    usage = {"input_tokens": 1000, "output_tokens": 50, "cached_tokens": cached_tokens}
    return [{**usage, "reply" if isinstance(reply, str) else "asks_for": reply} for reply in replies]


def totals(count, price):
    return {
        "llm_calls": count,
        "input_tokens": count * 1000,
        "output_tokens": count * 50,
        "cost_usd": count * price,
    }


LOOP = {
    "status": "ok",
    "user_message": QUESTION,
    "final_text": ANSWER,
    "conversation_id": "chat-1",
    "user_id": "user-7",
    "warnings": [],
    "error_count": 1,
    "agents": ["support", "billing"],
    "tools": [LOOKUP, TRACK, ASK],
    "model_calls": calls(["lookup_order"], ["track_parcel"], ["ask_billing"], PAID, ANSWER),
    **totals(5, MINI),
}
# For senders that have no way to say that a function is an agent.
NO_AGENTS = {**LOOP, "agents": []}
GRAPH = {
    **LOOP,
    "agents": ["billing"],
    "model_calls": calls("SAFE", ["lookup_order", "track_parcel", "ask_billing"], PAID, ANSWER, "PASS"),
}
ADK = {
    **LOOP,
    **totals(4, FLASH),
    # ADK names the user only in logs that have content.
    "user_id": None,
    "tools": [LOOKUP, TRACK, {"name": "billing", "input": {"request": "Is order 123 paid?"}, "output_has": PAID}],
    "model_calls": calls(["lookup_order", "track_parcel"], ["billing"], PAID, ANSWER),
}
ADK_TOOL_NAMES = [{"name": "lookup_order"}, {"name": "track_parcel", "status": "error"}, {"name": "billing"}]

RECORDINGS = {
    "langgraph": GRAPH,
    "langfuse-openai": LOOP,
    "langfuse-langgraph": GRAPH,
    "langsmith-openai": NO_AGENTS,
    "langsmith-langgraph": GRAPH,
    "mlflow-openai": {**LOOP, "conversation_id": None, "user_id": None},
    "mlflow-langgraph": {**GRAPH, "user_id": None},
    "laminar": NO_AGENTS,
    "google-adk": ADK,
    "google-adk-legacy": ADK,
    "google-adk-events": {**ADK, "user_id": "user-7", "tools": ADK_TOOL_NAMES},
    "google-adk-transfer": {
        **ADK,
        **totals(3, FLASH),
        "error_count": 0,
        "tools": [LOOKUP, {"name": "transfer_to_agent", "input": {"agent_name": "billing"}}],
        "model_calls": calls(["lookup_order"], ["transfer_to_agent"], ANSWER),
    },
    "google-adk-no-content": {
        **totals(4, FLASH),
        "conversation_id": "chat-1",
        "tools": ADK_TOOL_NAMES,
        "warnings_has": "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT",
    },
    "strands": LOOP,
    "strands-latest": LOOP,
    "crewai": {
        **LOOP,
        # The coworker has no span of its own.
        "agents": ["support"],
        "tools": [LOOKUP, TRACK, {"name": "Ask question to coworker", "input_has": "billing", "output": PAID}],
        "model_calls": calls(["lookup_order"], ["track_parcel"], ["ask_question_to_coworker"], PAID, ANSWER),
    },
    "smolagents": {
        **LOOP,
        # It does not report the cache, so all input has the full price.
        **totals(5, 1000 * 0.15e-6 + 50 * 0.6e-6),
        "tools": [LOOKUP, TRACK, {"name": "final_answer", "output": PAID}, {"name": "final_answer", "output": ANSWER}],
        "model_calls": calls(
            ["lookup_order"], ["track_parcel"], ["billing"], ["final_answer"], ["final_answer"], cached_tokens=None
        ),
    },
    "claude-code": {
        **LOOP,
        **totals(5, SONNET),
        "conversation_id": "bbcc0b0d-5f5f-48f5-ac1f-28f930d0a480",
        "user_id": "dfd823a80ebe93b43a352e5cf662fe06d428a80a40471e062a2ae730269b174e",
        "agents": ["billing"],
        "tools": [
            {**LOOKUP, "name": "mcp__shop__lookup_order"},
            {"name": "Read", "status": "error", "input_has": "parcels.txt", "error_has": "File does not exist."},
            {"name": "Agent", "status": "ok", "input_has": ["billing", "Is order 123 paid?"]},
        ],
        "model_calls": [{"input_tokens": 1000, "cached_tokens": 400, "cache_write_tokens": 100}] * 5,
    },
}


@pytest.fixture(scope="module")
def second_server(tmp_path_factory):
    with closing(Server(tmp_path_factory.mktemp("second"))) as server:
        yield server.start()


@pytest.fixture(scope="module")
def turn_of(shared_server):
    return functools.cache(lambda name: send(shared_server, name)[0])


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_recording_shows_what_its_program_did(turn_of, name):
    assert_holds(turn_of(name), RECORDINGS[name])


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_recording_reads_the_same_when_its_spans_come_one_by_one(turn_of, second_server, name):
    def summary(turn):
        fields = ("status", "user_message", "final_text", "conversation_id", "user_id", "agents", "warnings")
        cards = [(span["name"], span["kind"], span["status"], span.get("folded")) for span in turn["spans"]]
        tools = [(tool["input"], tool["output"]) for tool in turn["tools"]]
        return [turn[field] for field in (*fields, *totals(0, 0))], cards, tools

    (turn,) = send(second_server, name, span_by_span=True)
    assert summary(turn) == summary(turn_of(name))


@pytest.mark.parametrize("name", ["langfuse-openai", "langsmith-openai", "mlflow-openai", "laminar", "strands"])
def test_the_last_model_call_has_the_whole_history(turn_of, name):
    history = {"roles": ["system", "user", *["assistant", "tool"] * 3], "last_message": PAID}
    assert_holds(turn_of(name)["model_calls"][-1], history)
