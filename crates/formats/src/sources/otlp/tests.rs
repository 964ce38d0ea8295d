use serde_json::{Value, json};
use trace::{Kind, SpanUpdate, Status, Usage};

use super::{Encoding, Signal, messages, read, usage, wrappers};

fn spans_of(attributes: Value, more: Value) -> Vec<SpanUpdate> {
    let pair = |(key, value): (&String, &Value)| match value {
        Value::Number(number) => json!({"key": key, "value": {"intValue": number}}),
        other => json!({"key": key, "value": {"stringValue": trace::text_of(other)}}),
    };
    let mut span = json!({
        "traceId": "1".repeat(32), "spanId": "2".repeat(16), "name": "step",
        "startTimeUnixNano": "1798200000000000000", "endTimeUnixNano": "1798200001000000000",
        "attributes": attributes.as_object().unwrap().iter().map(pair).collect::<Value>(),
    });
    json_patch::merge(&mut span, &more);
    let request = json!({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]});
    read(request.to_string().as_bytes(), Encoding::Json, Signal::Traces).unwrap().updates
}

fn span_of(attributes: Value) -> SpanUpdate {
    spans_of(attributes, json!({})).remove(0)
}

fn roles_and_calls(messages: &[Value]) -> Vec<String> {
    let line = |message: &Value| {
        let call = message["tool_calls"][0]["function"]["name"].as_str().unwrap_or_default();
        format!("{} {}{call}", message["role"].as_str().unwrap(), trace::chat::text(message))
    };
    messages.iter().map(line).collect()
}

#[test]
fn one_exchange_reads_the_same_in_every_shape() {
    let lc = |class: &str, kwargs: Value| json!({"lc": 1, "id": ["langchain", class], "kwargs": kwargs});
    let call = json!({"id": "c", "name": "find", "args": {}});
    for body in [
        json!({"messages": [
            {"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hi"},
            {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "find", "arguments": "{}"}}]},
            {"role": "tool", "tool_call_id": "c", "content": "found"},
        ]}),
        json!({"instructions": "Be brief", "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
            {"type": "reasoning", "summary": []},
            {"type": "function_call", "call_id": "c", "name": "find", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "c", "output": "found"},
        ]}),
        json!({"system": [{"type": "text", "text": "Be brief"}], "messages": [
            {"role": "user", "content": "Hi"},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "find", "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "found"}]},
        ]}),
        json!({"config": {"system_instruction": "Be brief"}, "contents": [
            {"role": "user", "parts": [{"text": "Hi"}]},
            {"role": "model", "parts": [{"function_call": {"name": "find"}}]},
            {"role": "user", "parts": [{"function_response": {"name": "find", "response": {"output": "found"}}}]},
        ]}),
        json!({"system": [{"text": "Be brief"}], "messages": [
            {"role": "user", "content": [{"text": "Hi"}]},
            {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c", "name": "find", "input": {}}}]},
            {"role": "user", "content": [{"toolResult": {"toolUseId": "c", "content": [{"text": "found"}]}}]},
        ]}),
        json!({"messages": [[
            lc("SystemMessage", json!({"content": "Be brief"})), ["human", "Hi"],
            {"type": "ai", "data": {"content": "", "tool_calls": [call]}},
            lc("ToolMessage", json!({"content": "found", "tool_call_id": "c"})),
        ]]}),
    ] {
        let request = messages::request_in(&body).unwrap();
        let lines = roles_and_calls(request["messages"].as_array().unwrap());
        assert_eq!(lines, ["system Be brief", "user Hi", "assistant find", "tool found"], "{body}");
    }
}

#[test]
fn a_reply_is_found_in_every_providers_response() {
    for body in [
        json!({"choices": [{"message": {"role": "assistant", "content": "Yes"}}]}),
        json!({"output": [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Yes"}]}]}),
        json!({"type": "message", "role": "assistant", "content": [{"type": "text", "text": "Yes"}]}),
        json!({"candidates": [{"content": {"role": "model", "parts": [{"text": "Yes"}]}}]}),
        json!({"output": {"message": {"role": "assistant", "content": [{"text": "Yes"}]}}}),
        json!({"generations": [[{"text": "Yes"}]]}),
    ] {
        assert_eq!(roles_and_calls(&messages::replies_in(&body)), ["assistant Yes"], "{body}");
    }
}

#[test]
fn messages_cut_anywhere_give_only_whole_ones_and_a_warning() {
    let whole = json!([{"role": "user", "content": "One ]}"}, {"role": "user", "content": "Two"}]).to_string();
    for end in 4..whole.len() - 2 {
        let span = span_of(json!({"gen_ai.operation.name": "chat", "gen_ai.input.messages": &whole[..end]}));
        let asked = span.input.as_ref().and_then(trace::chat::last_user_text);
        assert!(asked.as_ref().is_none_or(|text| text == "One ]}"), "{end}: {asked:?}");
        assert!(whole[..end].ends_with(['}', ']']) || span.warnings[0].contains("VALUE_LENGTH_LIMIT"), "{end}");
    }
}

#[test]
fn what_a_count_leaves_out_is_added_once() {
    for (counts, model) in [
        (json!({"prompt_tokens": 1000, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 400}}), ""),
        (json!({"input_tokens": 600, "output_tokens": 50, "cache_read_input_tokens": 400}), "claude"),
        (json!({"input_tokens": 1000, "output_tokens": 50, "total_tokens": 1050, "cache_read_input_tokens": 400}), ""),
        (json!({"input": 600, "output": 20, "input_cache_read": 400, "output_reasoning": 30}), ""),
        (json!({"input": 600, "output": 20, "total": 1050, "input_cache_read": 400, "output_reasoning": 30}), ""),
        (json!({"promptTokenCount": 1000, "candidatesTokenCount": 20, "totalTokenCount": 1050}), "gemini"),
        (json!({"input_tokens": 1000, "output_tokens": 20, "reasoning_tokens": 30}), ""),
        (json!({"input_tokens": 600, "output_tokens": 50, "total_tokens": 1050}), "claude"),
    ] {
        let read = usage::read(&counts, Some(model)).and_then(Usage::normalized).unwrap();
        assert_eq!((read.input_tokens, read.output_tokens), (Some(1000), Some(50)), "{counts}");
    }
}

#[test]
fn the_question_and_the_answer_are_found_in_their_wrappers() {
    for input in [
        json!({"args": ["Where is it?", 3], "kwargs": {"retries": 2}}),
        json!({"task": "Where is it?", "note": "keep it short"}),
        json!({"topic": "Where is it?", "order": "A-1"}),
        json!({"messages": [["user", "Earlier"], ["assistant", "Yes"], ["user", "Where is it?"]]}),
    ] {
        assert_eq!(wrappers::question(&input).as_deref(), Some("Where is it?"), "{input}");
    }
    assert_eq!(wrappers::question(&json!({"order": "A-1", "context": "<app.Context object at 0x7f>"})), None);

    let input = json!({"text": "Where is it?"});
    let answer = |output: Value| wrappers::answer(&output, &input);
    assert_eq!(answer(json!({"text": "Where is it?", "draft": "On its way"})).as_deref(), Some("On its way"));
    assert_eq!(
        answer(json!({"messages": [["ai", "On its way"]], "verdict": "all good"})).as_deref(),
        Some("On its way")
    );
    assert_eq!(answer(json!({"messages": [["ai", "An old answer"], ["user", "Where is it?"]]})), None);
}

#[test]
fn a_tool_keeps_an_argument_that_is_named_args() {
    assert_eq!(wrappers::arguments(json!({"args": ["ls"]})), json!({"args": ["ls"]}));
    assert_eq!(wrappers::arguments(json!({"args": [], "kwargs": {"args": ["ls"]}})), json!({"args": ["ls"]}));
}

#[test]
fn an_unknown_senders_model_call_is_told_by_its_model_and_messages() {
    let request = json!({"model": "m", "messages": [{"role": "user", "content": "Hi"}]});
    let response = json!({"choices": [{"message": {"content": "Yes"}}], "usage": {"prompt_tokens": 7}});
    let call = span_of(json!({"acme.request": request, "acme.response": response}));
    assert_eq!((call.kind, call.usage.unwrap().input_tokens), (Some(Kind::Llm), Some(7)));
    assert_eq!(call.output.unwrap()["content"], "Yes");

    let plain =
        spans_of(json!({"acme.input": {"a": 1}, "http.response": "200"}), json!({"parentSpanId": "3".repeat(16)}));
    assert_eq!((plain[0].kind, &plain[0].input, &plain[0].output), (Some(Kind::Other), &Some(json!({"a": 1})), &None));
}

#[test]
fn only_a_thrown_interrupt_is_no_error() {
    let status_of = |message: &str| spans_of(json!({}), json!({"status": {"code": 2, "message": message}}))[0].status;
    assert_eq!(status_of("GraphInterrupt((Interrupt(value='Charge?'),))"), Some(Status::Ok));
    assert_eq!(status_of("NameError: name 'GraphInterrupt' is not defined"), Some(Status::Error));
}

#[test]
fn an_error_result_of_an_earlier_turn_gets_no_card() {
    let mut messages = vec![
        json!({"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "refund", "input": {}}]}),
        json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "No", "is_error": true}]}),
    ];
    let names = |messages: &[Value]| -> Vec<String> {
        let spans = spans_of(json!({"gen_ai.operation.name": "chat", "gen_ai.input.messages": messages}), json!({}));
        spans.into_iter().filter_map(|span| span.name).collect()
    };
    assert_eq!(names(&messages), ["step", "refund"]);
    messages.push(json!({"role": "user", "content": "Something else"}));
    assert_eq!(names(&messages), ["step"]);
}
