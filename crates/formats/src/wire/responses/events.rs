//! The events of a Responses stream.

use serde_json::{Value, json};
use trace::{Usage, chat};

use crate::{
    json::Loose,
    wire::{
        codec::Event,
        native,
        reply::{Block, BlockKind, Ending, Reply},
    },
};

pub fn read(event: &Value, reply: &mut Reply) {
    reply.event_count += 1;
    reply.name_reply(event["response"].get("id").unwrap_or(&event["id"]));
    let index = event["output_index"].as_u64();
    let delta = event["delta"].as_str().unwrap_or_default();
    match event["type"].as_str().and_then(|name| name.strip_prefix("response.")) {
        Some("output_item.added" | "output_item.done") => read_item(&event["item"], index, reply),
        Some("output_text.delta") => reply.block(BlockKind::Text, index).text.push_str(delta),
        Some("function_call_arguments.delta") => {
            let is_open =
                |block: &&mut Block| block.kind == BlockKind::Call && (index.is_none() || block.index == index);
            if let Some(call) = reply.blocks.iter_mut().rfind(is_open) {
                call.text.push_str(delta);
            }
        }
        Some("reasoning_summary_text.delta" | "reasoning_text.delta") => {
            reply.block(BlockKind::Reasoning, index).text.push_str(delta);
        }
        Some("reasoning_summary_part.added") if event["summary_index"].as_u64() > Some(0) => {
            reply.block(BlockKind::Reasoning, index).text.push_str("\n\n");
        }
        Some("completed" | "incomplete" | "failed") => read_response(&event["response"], reply),
        None if event["object"] == "response" => read_response(event, reply),
        _ => {}
    }
}

/// A finished item replaces what was streamed of it. Only then is its encrypted content whole.
pub fn read_item(item: &Value, index: Option<u64>, reply: &mut Reply) {
    let text = |key: &str| item[key].text().unwrap_or_default();
    match item["type"].as_str().unwrap_or("message") {
        "message" => {
            reply.refusal = item["content"].items().iter().filter_map(|part| part["refusal"].as_str()).collect();
            let block = reply.block(BlockKind::Text, index);
            block.text = chat::text(item);
            block.native = native::pick(item, &["id", "phase"]);
        }
        "function_call" => {
            // Some servers number nothing, and then only its id tells one call from the next.
            let is_same = |block: &Block| block.index == index && (index.is_some() || block.call_id == text("call_id"));
            let block = match reply.blocks.iter().rposition(|block| block.kind == BlockKind::Call && is_same(block)) {
                Some(at) => &mut reply.blocks[at],
                None => reply.begin(BlockKind::Call, index),
            };
            block.call_id = text("call_id");
            block.name = text("name");
            block.text = text("arguments");
            block.native = native::pick(item, &["id"]);
        }
        // The program runs these too: custom tools, shell commands, patches and computer use.
        kind if kind.ends_with("_call") && item["call_id"].is_string() => {
            let block = reply.block(BlockKind::Call, index);
            block.call_id = text("call_id");
            block.name = item["name"].text().unwrap_or_else(|| kind.trim_end_matches("_call").into());
            block.text = trace::text_of(item.field(&["input", "action", "operation", "arguments"])).into_owned();
            block.native = item.as_object().cloned().unwrap_or_default();
        }
        _ => {
            let block = reply.block(BlockKind::Reasoning, index);
            let thoughts = [&item["summary"], &item["content"]].into_iter().flat_map(Loose::items);
            let thoughts: Vec<&str> = thoughts.filter_map(|part| part["text"].as_str()).collect();
            if !thoughts.is_empty() {
                block.text = thoughts.join("\n\n");
            }
            block.native = item.as_object().cloned().unwrap_or_default();
        }
    }
}

fn read_response(response: &Value, reply: &mut Reply) {
    let output = response["output"].items();
    if !output.is_empty() {
        reply.blocks.clear();
    }
    for (item, index) in output.iter().zip(0..) {
        read_item(item, Some(index), reply);
    }
    let usage = &response["usage"];
    reply.usage = Usage {
        input_tokens: usage["input_tokens"].as_u64(),
        output_tokens: usage["output_tokens"].as_u64(),
        cached_tokens: usage["input_tokens_details"]["cached_tokens"].as_u64(),
        cache_write_tokens: usage["input_tokens_details"]["cache_write_tokens"].as_u64(),
        reasoning_tokens: usage["output_tokens_details"]["reasoning_tokens"].as_u64(),
    };
    reply.cost_usd = usage["cost"].as_f64();
    reply.name_model(&response["model"]);
    let reason = response["incomplete_details"]["reason"].as_str().or(response["status"].as_str()).unwrap_or("failed");
    let ending = match reason {
        "completed" => Ending::Done,
        "max_output_tokens" => Ending::TokenLimit,
        "content_filter" => Ending::Refused(None),
        other => Ending::Failed(other.into()),
    };
    reply.end(Some(reason), ending);
    reply.is_closed = true;
}

pub fn message_item(text: &str) -> Value {
    let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
    json!({"type": "message", "status": "completed", "role": "assistant", "content": content})
}

/// Clients refer back to an item by its id, so a new one must differ from those of other replies.
fn write_item(block: &Block, index: usize, response_id: &str) -> Value {
    if block.native.contains_key("type") {
        return block.native.clone().into();
    }
    let (mut item, id_prefix) = match block.kind {
        BlockKind::Text => (message_item(&block.text), "msg"),
        BlockKind::Reasoning => {
            (json!({"type": "reasoning", "summary": [{"type": "summary_text", "text": block.text}]}), "rs")
        }
        BlockKind::Call => {
            let call = json!({
                "type": "function_call", "status": "completed", "call_id": block.call_id, "name": block.name,
                "arguments": block.arguments(),
            });
            (call, "fc")
        }
    };
    item["id"] = format!("{id_prefix}_{}_{index}", response_id.trim_start_matches("resp_")).into();
    json_patch::merge(&mut item, &block.native.clone().into());
    item
}

fn item_events(block: &Block, item: &Value) -> Vec<Value> {
    let mut begun = item.clone();
    let mut deltas = Vec::new();
    match block.kind {
        BlockKind::Text => {
            begun["content"] = json!([]);
            let part = json!({"type": "output_text", "text": "", "annotations": []});
            deltas.push(json!({"type": "response.content_part.added", "content_index": 0, "part": part}));
            let text =
                |kind: &str, key: &str| json!({"type": kind, "content_index": 0, key: block.text, "logprobs": []});
            deltas.push(text("response.output_text.delta", "delta"));
            deltas.push(text("response.output_text.done", "text"));
            deltas.push(json!({"type": "response.content_part.done", "content_index": 0, "part": item["content"][0]}));
        }
        BlockKind::Call if item["type"] == "function_call" => {
            begun["arguments"] = "".into();
            deltas.push(json!({"type": "response.function_call_arguments.delta", "delta": block.arguments()}));
            let done = "response.function_call_arguments.done";
            deltas.push(json!({"type": done, "name": block.name, "arguments": block.arguments()}));
        }
        BlockKind::Call | BlockKind::Reasoning => {}
    }
    for delta in &mut deltas {
        delta["item_id"] = item["id"].clone();
    }
    let added = json!({"type": "response.output_item.added", "item": begun});
    [added].into_iter().chain(deltas).chain([json!({"type": "response.output_item.done", "item": item})]).collect()
}

fn empty_response(reply: &Reply) -> Value {
    json!({
        "id": reply.id.as_deref().unwrap_or("resp_0"), "object": "response", "created_at": 0, "model": reply.model,
        "status": "in_progress", "output": [], "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
    })
}

pub fn whole(reply: &Reply) -> Value {
    let (status, reason) = match &reply.ending {
        Some(Ending::Done) => ("completed", None),
        Some(Ending::TokenLimit | Ending::ContextWindow) => ("incomplete", Some("max_output_tokens")),
        Some(Ending::Refused(_)) => ("incomplete", Some("content_filter")),
        Some(Ending::Failed(_)) | None => ("failed", None),
    };
    let id = reply.id.as_deref().unwrap_or("resp_0");
    let mut response = empty_response(reply);
    response["status"] = status.into();
    response["incomplete_details"] = reason.map(|reason| json!({"reason": reason})).into();
    response["output"] = reply.blocks.iter().zip(0..).map(|(block, index)| write_item(block, index, id)).collect();
    response["usage"] = write_usage(reply.usage);
    response
}

pub fn write(reply: &Reply, sent: &Reply) -> Vec<Event> {
    let response = whole(reply);
    let mut events = Vec::new();
    if sent.event_count == 0 {
        events.push(json!({"type": "response.created", "response": empty_response(reply)}));
    }
    let items = reply.blocks.iter().zip(response["output"].items());
    for (index, (block, item)) in items.enumerate().skip(sent.blocks.len()) {
        for mut event in item_events(block, item) {
            event["output_index"] = index.into();
            events.push(event);
        }
    }
    events.push(json!({"type": format!("response.{}", trace::text_of(&response["status"])), "response": response}));
    for (event, number) in events.iter_mut().zip(sent.event_count..) {
        event["sequence_number"] = number.into();
    }
    events.iter().map(Event::typed).collect()
}

fn write_usage(usage: Usage) -> Value {
    let count = Option::<u64>::unwrap_or_default;
    json!({
        "input_tokens": count(usage.input_tokens),
        "output_tokens": count(usage.output_tokens),
        "total_tokens": count(usage.input_tokens).saturating_add(count(usage.output_tokens)),
        "input_tokens_details": {
            "cached_tokens": count(usage.cached_tokens), "cache_write_tokens": count(usage.cache_write_tokens),
        },
        "output_tokens_details": {"reasoning_tokens": count(usage.reasoning_tokens)},
    })
}
