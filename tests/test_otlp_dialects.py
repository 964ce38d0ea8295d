"""Attribute names, old and new, that the recordings do not have, and messages that travel as events."""

import json

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from support.traces import TRACE, any_value, detail, key_values, nanos, otlp_span, pick, send_otlp, span_id

ASKED = [{"role": "user", "parts": [{"type": "text", "content": "Hi"}]}]
ANSWERED = [{"role": "assistant", "parts": [{"type": "text", "content": "Hello"}]}]
GEN_AI = {
    "gen_ai.request.model": "gpt-4o",
    "gen_ai.usage.prompt_tokens": 100,
    "gen_ai.usage.completion_tokens": 7,
    "gen_ai.input.messages": json.dumps(ASKED),
    "gen_ai.output.messages": json.dumps(ANSWERED),
}
MODEL_CALLS = {
    "text_completion": {**GEN_AI, "gen_ai.operation.name": "text_completion"},
    "generate_content": {**GEN_AI, "gen_ai.operation.name": "generate_content"},
    "structured messages": {
        **GEN_AI,
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": ASKED,
        "gen_ai.output.messages": ANSWERED,
    },
    "OpenLLMetry 0.40": {
        "llm.request.type": "chat",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.prompt.0.role": "user",
        "gen_ai.prompt.0.content": "Hi",
        "gen_ai.completion.0.role": "assistant",
        "gen_ai.completion.0.content": "Hello",
        "gen_ai.usage.prompt_tokens": 100,
        "gen_ai.usage.completion_tokens": 7,
    },
    "OpenInference contents": {
        "openinference.span.kind": "LLM",
        "llm.model_name": "gpt-4o",
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.contents.0.message_content.text": "Hi",
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.contents.1.message_content.text": "Hello",
        "llm.token_count.prompt": 100,
        "llm.token_count.completion": 7,
    },
    "Vercel doStream": {
        "ai.operationId": "ai.streamText.doStream",
        "ai.model.id": "gpt-4o",
        "ai.prompt.messages": json.dumps([{"role": "user", "content": "Hi"}]),
        "ai.response.text": "Hello",
        "ai.usage.promptTokens": 100,
        "ai.usage.completionTokens": 7,
    },
}
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o"}
EVENTS = [
    ("gen_ai.system.message", {"content": "Be brief."}),
    ("gen_ai.user.message", {"content": "Hi"}),
    ("gen_ai.choice", {"index": 0, "finish_reason": "stop", "message": {"content": "Hello"}}),
]


def logs(events):
    ids = {"traceId": TRACE, "spanId": span_id(2), "timeUnixNano": nanos(2)}
    records = [{**ids, "eventName": name, "body": any_value(body)} for name, body in events]
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}


def assert_exchange(server):
    turn = server.turn(TRACE)
    assert pick(turn, "user_message", "final_text", "llm_calls", "status") == ("Hi", "Hello", 1, "ok")
    call = detail(server, turn, "llm")
    assert [message["role"] for message in call["input"]["messages"]] == ["system", "user"]
    assert call["status"] == "ok"


@pytest.mark.parametrize("dialect", MODEL_CALLS)
def test_a_model_call_is_understood(server, dialect):
    turn = send_otlp(server, otlp_span(1), otlp_span(2, MODEL_CALLS[dialect], parent=1))
    assert pick(turn, "user_message", "final_text", "input_tokens", "output_tokens") == ("Hi", "Hello", 100, 7)
    assert pick(turn, "llm_calls", "iterations") == (1, 1)
    assert detail(server, turn, "llm")["model"] == "gpt-4o"


def test_each_name_for_a_share_of_tokens_is_read(server):
    shares = [
        ("text_completion", "gen_ai.usage.cache_creation.input_tokens", "cache_write_tokens"),
        ("OpenLLMetry 0.40", "gen_ai.usage.cache_read_input_tokens", "cached_tokens"),
        ("OpenLLMetry 0.40", "gen_ai.usage.reasoning_tokens", "reasoning_tokens"),
        ("OpenInference contents", "llm.token_count.prompt_details.cache_write", "cache_write_tokens"),
        ("Vercel doStream", "ai.usage.cachedInputTokens", "cached_tokens"),
    ]
    for number, (dialect, attribute, field) in enumerate(shares, 2):
        send_otlp(server, otlp_span(number, {**MODEL_CALLS[dialect], attribute: 5}, parent=1))
        assert server.span(TRACE, span_id(number))["usage"] == {"input_tokens": 100, "output_tokens": 7, field: 5}


def test_each_operation_gets_its_kind(server):
    kinds = [
        ({"gen_ai.operation.name": "retrieval"}, "knowledge"),
        ({"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "a"}, "agent"),
        ({"gen_ai.operation.name": "create_agent"}, "other"),
        ({"openinference.span.kind": "RETRIEVER"}, "knowledge"),
        ({"openinference.span.kind": "GUARDRAIL"}, "review"),
        ({"openinference.span.kind": "SOMETHING_NEW"}, "other"),
        ({"traceloop.span.kind": "agent", "traceloop.entity.name": "a"}, "agent"),
        ({"traceloop.span.kind": "task", "traceloop.entity.name": "t"}, "other"),
    ]
    send_otlp(server, *(otlp_span(number, attributes, parent=1) for number, (attributes, _) in enumerate(kinds, 2)))
    found = [server.span(TRACE, span_id(number))["kind"] for number in range(2, len(kinds) + 2)]
    assert found == [kind for _, kind in kinds]


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.operation.name": "embeddings", "gen_ai.request.model": "embedder", "gen_ai.usage.input_tokens": 9},
        {"openinference.span.kind": "EMBEDDING", "embedding.model_name": "embedder", "llm.token_count.prompt": 9},
    ],
)
def test_an_embedding_counts_its_tokens_and_is_no_iteration(server, attributes):
    chat = otlp_span(3, MODEL_CALLS["text_completion"], parent=1)
    turn = send_otlp(server, otlp_span(1), otlp_span(2, attributes, parent=1), chat)
    assert pick(turn, "input_tokens", "iterations", "final_text") == (109, 1, "Hello")


def test_older_pydantic_ai_spans_are_understood(server):
    run = {"agent_name": "support", "final_result": "Done", "gen_ai.usage.input_tokens": 100}
    tool = {"gen_ai.tool.name": "lookup", "tool_arguments": '{"id": "123"}', "tool_response": '{"shipped": true}'}
    spans = [
        otlp_span(1, run, name="agent run"),
        otlp_span(2, MODEL_CALLS["structured messages"], parent=1),
        otlp_span(3, tool, parent=1, name="running tool"),
    ]
    turn = send_otlp(server, *spans, scope="pydantic-ai")
    assert pick(turn, "agents", "final_text", "input_tokens") == (["support"], "Done", 100)
    assert pick(detail(server, turn, "tool"), "name", "input", "output") == ("lookup", {"id": "123"}, {"shipped": True})


@pytest.mark.parametrize("logs_first", [True, False])
def test_messages_sent_as_logs_join_their_span(server, logs_first):
    steps = [
        lambda: server.post("/v1/logs", logs(EVENTS)),
        lambda: send_otlp(server, otlp_span(1), otlp_span(2, CHAT, parent=1)),
    ]
    for step in steps if logs_first else reversed(steps):
        step()
    assert_exchange(server)


def test_messages_sent_as_one_log_request_each_all_join_their_span(server):
    for event in EVENTS:
        server.post("/v1/logs", logs([event]))
    send_otlp(server, otlp_span(1), otlp_span(2, CHAT, parent=1))
    assert_exchange(server)


def test_protobuf_logs_with_the_event_name_as_an_attribute_join_their_span(server):
    request = ExportLogsServiceRequest()
    scope = request.resource_logs.add().scope_logs.add()
    for name, body in EVENTS:
        record = scope.log_records.add(trace_id=bytes.fromhex(TRACE), span_id=bytes.fromhex(span_id(2)))
        record.attributes.add(key="event.name").value.string_value = name
        record.body.string_value = json.dumps(body)
    headers = {"Content-Type": "application/x-protobuf"}
    assert server.http.post("/v1/logs", content=request.SerializeToString(), headers=headers).status_code == 200
    send_otlp(server, otlp_span(1), otlp_span(2, CHAT, parent=1))
    assert_exchange(server)


def test_messages_sent_as_span_events_are_read(server):
    bodies = [*EVENTS[:2], ("gen_ai.choice", {"message": "Hello"})]
    events = [{"name": name, "attributes": key_values(body)} for name, body in bodies]
    send_otlp(server, otlp_span(1), otlp_span(2, CHAT, parent=1, events=events))
    assert_exchange(server)


def test_other_logs_are_accepted_and_make_no_turn(server):
    assert server.post("/v1/logs", logs([("", "cache warmed")])) == {}
    assert server.get("/api/v1/stats") == {"turns": 0, "spans": 0}
