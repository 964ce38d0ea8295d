use serde_json::{Value, json};
use trace::{
    Image, Usage,
    message::{Message, Part, Request, Role, Settings, ToolCall, ToolResult, ToolSpec},
};

use super::*;

fn call(id: &str, arguments: &str) -> ToolCall {
    ToolCall { id: id.into(), name: "lookup".into(), arguments: arguments.into() }
}

fn result(id: &str, text: &str) -> Message {
    Message::of_result(ToolResult { call_id: id.into(), text: text.into(), is_error: false })
}

fn conversation() -> Request {
    let image = Part::Image(Image { mime_type: "image/png".into(), data: "iVBORw0KGgo=".into() });
    let calls = [call("a", r#"{"total":84.50}"#), call("b", "{}")].map(Part::Call);
    Request {
        messages: vec![
            Message::new(Role::System, "Be brief."),
            Message { role: Role::User, parts: vec![Part::Text("Where is it?".into()), image] },
            Message { role: Role::Assistant, parts: [&[Part::Text("Looking.".into())], &calls[..]].concat() },
            result("a", "shipped"),
            result("b", "订单"),
        ],
        tools: vec![ToolSpec {
            name: "lookup".into(),
            description: "Finds it".into(),
            parameters: json!({"type": "object"}),
        }],
        settings: Settings { temperature: Some(0.2), max_output_tokens: Some(4_000), ..Settings::default() },
    }
}

fn read(api: &str, events: &[Value]) -> Reply {
    let mut reply = Reply::default();
    for event in events {
        codec(api).unwrap().read_data(&event.to_string(), &mut reply).unwrap();
    }
    reply
}

fn message(reply: &Reply, api: &str, model: &str) -> Message {
    let mut ids = (1..).map(|number| format!("new{number}"));
    reply.message(api, model, || ids.next().unwrap())
}

fn delta(fields: Value) -> Value {
    json!({"choices": [{"delta": fields}]})
}

#[test]
fn each_api_has_its_own_form_of_one_request() {
    for codec in CODECS {
        let request = codec.write_request("model", &conversation());
        insta::assert_snapshot!(codec.api(), format!("{}\n{:#}", request.path, request.body));
    }
}

#[test]
fn a_request_reads_back_as_it_was_written() {
    for codec in CODECS {
        let body = codec.write_request("model", &conversation()).body;
        assert_eq!(codec.read_request(&body), Ok(conversation()), "{}", codec.api());
    }
}

#[test]
fn a_reply_reads_back_as_it_was_written_however_it_ended() {
    let usage = Usage { input_tokens: Some(9), output_tokens: Some(5), cached_tokens: Some(4), ..Usage::default() };
    let mut said = conversation().messages.remove(2);
    said.parts.insert(0, Part::Reasoning("Hm.".into()));
    for codec in CODECS {
        for ending in [Ending::Done, Ending::TokenLimit, Ending::Refused(None)] {
            let mut written = Reply::of(&said, codec.api(), usage);
            written.ending = Some(ending);
            let mut reply = Reply::default();
            for event in codec.write_events(&written, &Reply::default()) {
                codec.read_data(&event.data, &mut reply).unwrap();
            }
            let mut heard = message(&reply, codec.api(), "model");
            heard.parts.retain(|part| !matches!(part, Part::Opaque(_)));
            assert_eq!((&heard, &reply.ending), (&said, &written.ending), "{}", codec.api());
            assert_eq!(reply.usage.normalized(), Some(usage), "{}", codec.api());
        }
    }
}

#[test]
fn an_edit_changes_one_thing_and_keeps_unknown_fields() {
    let mut wanted = conversation();
    wanted.messages[0] = Message::new(Role::System, "Be kind.");
    wanted.messages[3] = result("a", "lost");
    let result_of = |id: &str| Edit::Result { call_id: id.into(), text: "lost".into() };
    for codec in CODECS {
        let mut body = codec.write_request("model", &conversation()).body;
        body["tomorrow"] = json!({"exact": 1.50});
        codec.edit_request(&mut body, &Edit::Instructions("Be kind.".into())).unwrap();
        codec.edit_request(&mut body, &result_of("a")).unwrap();
        assert_eq!((codec.read_request(&body), &body["tomorrow"]), (Ok(wanted.clone()), &json!({"exact": 1.50})));
        assert_eq!(codec.edit_request(&mut body, &result_of("z")), Err(CodecError::NoSuchResult("z".into())));
        assert!(codec.edit_request(&mut json!("text"), &result_of("a")).is_err());
    }
}

#[test]
fn signed_thinking_goes_back_to_its_own_model_and_to_no_other() {
    let function = json!({"name": "lookup", "arguments": "{}"});
    let replies = [
        ("chat", delta(json!({"tool_calls": [{"id": "a", "function": function, "extra_content": "SIGNED"}]}))),
        (
            "chat",
            delta(json!({"content": "Hi", "reasoning_details": [{"type": "reasoning.text", "signature": "SIGNED"}]})),
        ),
        ("responses", json!({"object": "response", "output": [{"type": "reasoning", "encrypted_content": "SIGNED"}]})),
        (
            "anthropic",
            json!({"type": "message", "content": [{"type": "thinking", "thinking": "", "signature": "SIGNED"}]}),
        ),
        ("gemini", json!({"candidates": [{"content": {"parts": [{"text": "", "thoughtSignature": "SIGNED"}]}}]})),
    ];
    for (api, event) in replies {
        let request = Request { messages: vec![message(&read(api, &[event]), api, "mine")], ..Request::default() };
        for codec in CODECS {
            for model in ["mine", "another"] {
                let is_sent = codec.write_request(model, &request).body.to_string().contains("SIGNED");
                assert_eq!(is_sent, codec.api() == api && model == "mine", "{api} to {} {model}", codec.api());
            }
        }
    }
}

#[test]
fn fragments_of_two_calls_join_however_a_server_numbers_them() {
    const START: &str = r#"{"id":"#;
    let first = r#"{"id":"1"}"#;
    let second = r#"{"id":"2"}"#;
    // Each fragment is an index, an id, a name and a piece of the arguments.
    let habits = [
        json!([
            [null, "a", "f", START],
            [null, null, null, "\"1\"}"],
            [null, "b", "f", START],
            [null, null, null, "\"2\"}"]
        ]),
        json!([[0, "a", "f", START], [0, null, null, "\"1\"}"], [0, "b", "f", START], [0, null, null, "\"2\"}"]]),
        json!([[0, "a", "f", START], [0, "b", "f", START], [0, "a", null, "\"1\"}"], [0, "b", null, "\"2\"}"]]),
        json!([[0, "a", "f", START], [1, "b", "f", START], [0, null, null, "\"1\"}"], [1, null, null, "\"2\"}"]]),
        json!([[0, "a", "f", START], [0, "a", "f", "\"1\"}"], [1, "b", "f", START], [1, "b", "f", "\"2\"}"]]),
        json!([[0, null, "f", first], [1, null, "f", second]]),
        json!([[null, null, "f", first], [null, null, "f", second]]),
        json!([[0, "a", "f", first], [1, "a", "f", second]]),
        json!([[null, "a", "f", {"id": "1"}], [null, "b", "f", {"id": "2"}]]),
    ];
    for habit in habits {
        let chunk = |it: &Value| {
            delta(
                json!({"tool_calls": [{"index": it[0], "id": it[1], "function": {"name": it[2], "arguments": it[3]}}]}),
            )
        };
        let chunks: Vec<Value> = habit.as_array().unwrap().iter().map(chunk).collect();
        let said = message(&read("chat", &chunks), "chat", "model");
        let calls: Vec<&ToolCall> = said.calls().collect();
        let joined: Vec<(&str, &str)> =
            calls.iter().map(|call| (call.name.as_str(), call.arguments.as_str())).collect();
        assert_eq!(joined, [("f", first), ("f", second)], "{habit}");
        assert!(calls[0].id != calls[1].id && calls.iter().all(|call| !call.id.is_empty()), "{habit}");
    }
}

#[test]
fn thinking_is_apart_from_the_answer_under_any_of_its_names() {
    for thinking in [
        json!({"reasoning": "Hm."}),
        json!({"reasoning_content": "Hm."}),
        json!({"reasoning": "Hm.", "reasoning_content": "Hm."}),
        json!({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}]}),
    ] {
        let reply = read("chat", &[delta(thinking), delta(json!({"content": "Four."}))]);
        assert_eq!((reply.reasoning(), reply.text()), ("Hm.".into(), "Four.".into()));
    }
}

#[test]
fn usage_counts_wherever_it_comes_and_includes_thinking() {
    let usage = json!({"prompt_tokens": 11, "completion_tokens": 3, "total_tokens": 34});
    for chunk in [
        json!({"choices": [], "usage": usage}),
        json!({"choices": null, "usage": usage}),
        json!({"x_groq": {"usage": usage}}),
    ] {
        let read = read("chat", &[chunk]).usage;
        assert_eq!((read.input_tokens, read.output_tokens, read.reasoning_tokens), (Some(11), Some(23), Some(20)));
    }
}

#[test]
fn a_refusal_is_no_answer_although_the_reply_ends_as_usual() {
    let reason = Some(Ending::Refused(Some("I cannot.".into())));
    let chat = json!({"choices": [{"delta": {"refusal": "I cannot."}, "finish_reason": "stop"}]});
    let item = json!({"type": "message", "content": [{"type": "refusal", "refusal": "I cannot."}]});
    let responses = json!({"object": "response", "status": "completed", "output": [item]});
    let gemini = json!({"promptFeedback": {"blockReason": "SAFETY", "blockReasonMessage": "I cannot."}});
    for (api, event) in [("chat", chat), ("responses", responses), ("gemini", gemini)] {
        assert_eq!(read(api, &[event]).ending, reason, "{api}");
    }
}

#[test]
fn an_error_says_whether_a_retry_may_help() {
    for (body, message, is_temporary) in [
        (r#"{"error": {"type": "overloaded_error", "message": "Busy"}}"#, "Busy", true),
        (r#"{"error": {"code": 502, "message": "Upstream"}}"#, "Upstream", true),
        (r#"{"error": {"code": 429, "type": "insufficient_quota", "message": "No credit"}}"#, "No credit", false),
        (r#"[{"error": {"code": 400, "message": "Wrong key"}}]"#, "Wrong key", false),
        (r#"{"error": "Not loaded"}"#, "Not loaded", false),
        (r#"{"detail": "Not found"}"#, "Not found", false),
        ("Bad gateway\n", "Bad gateway", false),
    ] {
        let error = ServerError::in_body(body);
        assert_eq!((error.message.as_str(), error.is_temporary), (message, is_temporary));
    }
}

#[test]
fn openai_is_asked_by_responses_only_where_that_is_needed_or_known_to_work() {
    for (model, at_openai, elsewhere) in [
        ("gpt-4o-mini", "chat", "chat"),
        ("gpt-35-turbo", "chat", "chat"),
        ("gpt-oss-20b", "chat", "chat"),
        ("deepseek-v4-pro", "chat", "chat"),
        ("gpt-5.4-mini", "responses", "chat"),
        ("gpt-5-2025-08-07", "responses", "chat"),
        ("o3", "responses", "chat"),
        ("gpt-5.3-codex", "responses", "responses"),
        ("gpt-5.6-luna", "responses", "responses"),
        ("gpt-6-astra", "responses", "responses"),
    ] {
        let chat = codec("chat").unwrap();
        assert_eq!((chat.api_for(model, true), chat.api_for(model, false)), (at_openai, elsewhere), "{model}");
    }
}

#[test]
fn each_claude_is_asked_to_think_in_the_way_that_it_takes() {
    for (model, effort, kind, max_tokens) in [
        ("claude-3-haiku-20240307", None, None, 4_096),
        ("claude-3-5-sonnet-latest", None, None, 8_192),
        ("claude-sonnet-4-20250514", None, None, 32_000),
        ("claude-haiku-4-5", Some("low"), Some("enabled"), 32_000),
        ("claude-opus-4-6", Some("low"), Some("adaptive"), 32_000),
        ("claude-sonnet-5-5", None, Some("adaptive"), 32_000),
    ] {
        let settings = Settings { reasoning_effort: effort.map(Into::into), ..Settings::default() };
        let body = codec("anthropic").unwrap().write_request(model, &Request { settings, ..conversation() }).body;
        assert_eq!((body["thinking"]["type"].as_str(), &body["max_tokens"]), (kind, &json!(max_tokens)), "{model}");
    }
}
